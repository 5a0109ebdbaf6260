//! What follows from any edit: totals, order, and a new review.

use std::collections::BTreeSet;

use jiff::Timestamp;
use sqlx::AnyConnection;
use warpwatch_protocol::DeviceName;

use crate::store::{
    Result,
    alerts::{
        retirement::leave_alerts,
        states::{NEXT_REVISION, state_of},
        tracked::{keep, open_alerts},
    },
    db::sql::{
        Value::{Integer, Text},
        json, with_rows,
    },
    runs::{
        names::{Recount, recount},
        order::Unordered,
    },
};

/// The devices whose runs a transaction has changed.
#[derive(Default)]
#[must_use = "call `finish` before the commit"]
pub struct Edit {
    changed: BTreeSet<DeviceName>,
    to_review: BTreeSet<DeviceName>,
    /// Those that got another's runs.
    joined: Unordered,
    /// The sets of facts that those runs had, or came with.
    pub former_facts: BTreeSet<i64>,
}

impl Edit {
    pub fn note_correction(&mut self, device: DeviceName, moved_to: Option<&DeviceName>) {
        self.joined.0.extend(moved_to.cloned());
        self.to_review.extend(moved_to.cloned());
        self.to_review.insert(device);
    }

    pub fn note_pruning(&mut self, device: DeviceName) {
        self.changed.insert(device);
    }

    /// The device has got runs from another database.
    pub fn note_gain(&mut self, device: DeviceName) {
        self.changed.insert(device.clone());
        self.joined.0.insert(device);
    }

    pub async fn finish(self, connection: &mut AnyConnection) -> Result<()> {
        let changed = &self.changed | &self.to_review;
        if changed.is_empty() {
            return Ok(());
        }
        count_edit(connection, &changed).await?;
        sqlx::query(NEXT_REVISION).execute(&mut *connection).await?;
        let mut with_room = Vec::new();
        for device in &changed {
            let what = if self.joined.0.contains(device) { Recount::All } else { Recount::Runs };
            if recount(connection, device, what).await? {
                with_room.push(device);
            }
        }
        if !with_room.is_empty() {
            let mut open = open_alerts(connection, None).await?;
            with_room.into_iter().for_each(|device| open.leave_limit(device));
            keep(connection, open).await?;
        }
        self.joined.settle(connection).await?;
        let mut unjudged = Vec::new();
        for device in self.to_review {
            if !review_again(connection, &device).await? {
                unjudged.push(device);
            }
        }
        leave_alerts(connection, &unjudged).await
    }
}

/// It tells a running `serve` which devices to read again.
async fn count_edit(connection: &mut AnyConnection, devices: &BTreeSet<DeviceName>) -> Result<()> {
    let count = sqlx::query_scalar("UPDATE totals SET edits = edits + 1 RETURNING edits");
    let edit = count.fetch_one(&mut *connection).await?;
    let rows = Vec::from_iter(devices.iter().map(|device| [Text(device.as_str()), Integer(edit)]));
    let conflict = "ON CONFLICT (device) DO UPDATE SET edit = excluded.edit";
    with_rows(connection, "INSERT INTO edited VALUES", &rows, conflict).await.map(drop)
}

/// False where no run of the device is left to judge. The review is left to `serve`, which knows the policy.
async fn review_again(connection: &mut AnyConnection, device: &DeviceName) -> Result<bool> {
    let query = |text| sqlx::query(text).bind(device.as_str());
    let mut state = state_of(connection, device).await?.unwrap_or_default();
    state.note_edit();
    let (now, state) = (Timestamp::now().as_millisecond(), json(&state)?);
    let judged = query("SELECT number FROM runs WHERE device = $1 AND judged = 1 LIMIT 1");
    if judged.fetch_optional(&mut *connection).await?.is_some() {
        let upsert = "INSERT INTO watches VALUES ($1, -1, $2, '', $2, NULL, $3)
            ON CONFLICT (device) DO UPDATE SET reviewed = -1, updated = $2, body = $3";
        query(upsert).bind(now).bind(state).execute(connection).await?;
        return Ok(true);
    }
    // While runs are only ignored, its state stays for an undo.
    query("DELETE FROM watches WHERE device = $1 AND NOT EXISTS (SELECT 1 FROM runs WHERE device = $1)")
        .execute(&mut *connection)
        .await?;
    let update =
        "UPDATE watches SET reviewed = 0, updated = $2, hardware = '', period = NULL, body = $3
        WHERE device = $1";
    query(update).bind(now).bind(state).execute(connection).await?;
    Ok(false)
}
