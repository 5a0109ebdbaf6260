//! What each daemon last said of itself.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use sqlx::{Row, any::AnyRow};
use warpwatch_protocol::{DeviceName, Presence, Status};

use crate::store::{
    Result, Store, damaged,
    db::sql::{device_rows, name, time, with_rows},
};

/// Times are by the collector's clock.
#[derive(Debug, Serialize)]
pub struct DeviceStatus {
    pub state: Presence,
    pub received: Timestamp,
    pub spool: Option<i64>,
    pub last_good_run: Option<Timestamp>,
    /// Seconds between scheduled runs.
    pub interval: Option<i64>,
    pub reason: Option<String>,
}

impl Store {
    /// In one commit. A retained status that comes again is no sign of life, and changes nothing.
    /// `None` forgets a device's status. A device that is online gets its open jobs again.
    pub async fn note_statuses(&self, statuses: &[(DeviceName, Option<Status>)]) -> Result<()> {
        let upsert = "INSERT INTO statuses VALUES ($1, $2, $3, $4, $5, $6)
            ON CONFLICT (device) DO UPDATE SET received = excluded.received, message = excluded.message,
                spool = COALESCE(excluded.spool, statuses.spool),
                last_good_run = COALESCE(excluded.last_good_run, statuses.last_good_run),
                run_interval = COALESCE(excluded.run_interval, statuses.run_interval)
            WHERE statuses.message <> excluded.message";
        let resend = "UPDATE jobs SET due = $2 WHERE due > $2 AND device = $1";
        let now = Timestamp::now().as_millisecond();
        let mut transaction = self.begin_write().await?;
        for (device, status) in statuses {
            let query = |text| sqlx::query(text).bind(device.as_str());
            let Some(status) = status else {
                query("DELETE FROM statuses WHERE device = $1").execute(&mut *transaction).await?;
                continue;
            };
            query(upsert)
                .bind(now)
                .bind(serde_json::to_string(status).map_err(damaged)?)
                .bind(status.spool.map(i64::from))
                .bind(status.since_good_run.map(|seconds| now - 1000 * i64::from(seconds)))
                .bind(status.interval.map(i64::from))
                .execute(&mut *transaction)
                .await?;
            if status.state == Presence::Online {
                query(resend).bind(now).execute(&mut *transaction).await?;
            }
        }
        Ok(transaction.commit().await?)
    }

    /// A device that has missed three heartbeats is offline, whatever it said last.
    pub async fn statuses(&self) -> Result<BTreeMap<DeviceName, DeviceStatus>> {
        let select =
            "SELECT device, received, message, spool, last_good_run, run_interval FROM statuses";
        read(&sqlx::query(select).fetch_all(&self.pool).await?)
    }

    pub(crate) async fn status(&self, device: &DeviceName) -> Result<Option<DeviceStatus>> {
        Ok(self.statuses_of(&[device]).await?.into_values().next())
    }

    pub(crate) async fn statuses_of(
        &self,
        devices: &[&DeviceName],
    ) -> Result<BTreeMap<DeviceName, DeviceStatus>> {
        let names = device_rows(devices.iter().copied());
        let select = "SELECT device, received, message, spool, last_good_run, run_interval FROM statuses WHERE device IN (";
        read(&with_rows(&mut *self.pool.acquire().await?, select, &names, ")").await?)
    }
}

fn read(rows: &[AnyRow]) -> Result<BTreeMap<DeviceName, DeviceStatus>> {
    let heard_since = Timestamp::now() - 3 * Status::HEARTBEAT;
    let mut statuses = BTreeMap::new();
    for row in rows {
        let Status { state, reason, .. } =
            serde_json::from_str(row.try_get(2)?).map_err(damaged)?;
        let (received, good) = (time(row, 1)?, row.try_get::<Option<i64>, _>(4)?);
        let status = DeviceStatus {
            state: if received < heard_since { Presence::Offline } else { state },
            received,
            spool: row.try_get(3)?,
            last_good_run: good.map(|_| time(row, 4)).transpose()?,
            interval: row.try_get(5)?,
            reason,
        };
        statuses.insert(name(row, 0)?, status);
    }
    Ok(statuses)
}
