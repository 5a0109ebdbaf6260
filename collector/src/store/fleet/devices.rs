//! Each device, with its latest run and its daemon's status.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::Serialize;
use sqlx::Row;
use warpwatch_analysis::data::{Condition, Key, Selection};
use warpwatch_protocol::{DeviceName, Facts, Presence, RunId};

use super::statuses::DeviceStatus;
use crate::{
    rules::paste,
    store::{
        Result, Store, damaged,
        db::sql::{Sql, Value::Integer, device_rows, name, time, with_rows},
        runs::fact_set,
    },
};

/// A statement can bind only so many, and for more the whole fleet is read.
const MOST_NAMES: usize = 1000;

/// With the time of its latest run.
pub type Dated<T> = (T, Option<Timestamp>);
pub type LatestRuns = BTreeMap<DeviceName, Dated<Device>>;

/// A device, as its latest run shows it.
#[derive(Debug, Clone, Serialize)]
pub struct Device {
    pub device: DeviceName,
    pub runs: i64,
    pub last_run: RunId,
    /// When any run of it last arrived, by the collector's clock.
    pub last_received: Timestamp,
    pub facts: Arc<Facts>,
}

/// A daemon may have reported before its first run, and runs may come without a daemon.
#[derive(Debug, Serialize)]
pub struct Listed {
    pub device: DeviceName,
    pub runs: i64,
    pub last_run: Option<RunId>,
    pub last_received: Option<Timestamp>,
    pub facts: Arc<Facts>,
    pub status: Option<DeviceStatus>,
}

impl Store {
    /// Those that have a run, by name.
    pub async fn devices(&self) -> Result<Vec<Device>> {
        Ok(self.latest_runs(0).await?.into_values().map(|(device, _)| device).collect())
    }

    /// Every device that has a run or a status, by name.
    pub async fn all_devices(&self) -> Result<Vec<Listed>> {
        Ok(self.dated_devices(&[]).await?.into_iter().map(|one| one.0).collect())
    }

    /// Each with whether its latest run matches. Where some are `named`, or else the selection names
    /// some, the others may be left out.
    pub(crate) async fn match_devices(
        &self,
        selection: &Selection,
        named: &[DeviceName],
    ) -> Result<Vec<(Listed, bool)>> {
        let mut wanted = named.to_vec();
        for condition in selection.conditions().filter(|_| named.is_empty()) {
            if let Condition::OneOf(Key::Device, names) = condition {
                wanted.extend(names.iter().filter_map(|name| name.parse().ok()));
            }
        }
        let matched = |(one, time): (Listed, _)| {
            let matches =
                selection.matches_device(&one.device, (one.last_run.as_ref(), time), &one.facts);
            (one, matches)
        };
        Ok(self.dated_devices(&wanted).await?.into_iter().map(matched).collect())
    }

    /// Those that are connected, or have delivered a run at this time or later.
    pub(crate) async fn heard_since(&self, time: Timestamp) -> Result<BTreeSet<DeviceName>> {
        let select = "SELECT DISTINCT device FROM runs WHERE delivered <> 0 AND received >= $1";
        let rows = sqlx::query(select).bind(time.as_millisecond()).fetch_all(&self.pool).await?;
        let statuses = self.statuses().await?.into_iter();
        let connected = statuses.filter(|(_, status)| status.state != Presence::Offline);
        rows.iter().map(|row| name(row, 0)).chain(connected.map(|(device, _)| Ok(device))).collect()
    }

    /// When each of these made its latest run, unless it is connected or retired.
    pub(crate) async fn last_heard(
        &self,
        devices: &[&DeviceName],
    ) -> Result<BTreeMap<DeviceName, Timestamp>> {
        let names = device_rows(devices.iter().copied());
        let select = "SELECT device, (SELECT time FROM runs WHERE device = own.device ORDER BY place DESC LIMIT 1)
            FROM devices AS own WHERE NOT EXISTS (SELECT 1 FROM retired WHERE device = own.device) AND device IN (";
        let rows = with_rows(&mut *self.pool.acquire().await?, select, &names, ")").await?;
        let mut heard = BTreeMap::new();
        for row in rows {
            if let Some(made) = row.try_get::<Option<i64>, _>(1)? {
                heard.insert(name(&row, 0)?, Timestamp::from_microsecond(made).map_err(damaged)?);
            }
        }
        let statuses = self.statuses_of(devices).await?;
        heard.retain(|device, _| {
            statuses.get(device).is_none_or(|own| own.state == Presence::Offline)
        });
        Ok(heard)
    }

    /// Of those that have a run which is of no paste, in any order.
    pub(crate) async fn device_names(&self) -> Result<Vec<DeviceName>> {
        let select = "SELECT device FROM devices
            WHERE device NOT LIKE $1 OR (SELECT judged FROM runs WHERE number = last_number) <> 2";
        let select = sqlx::query(select).bind(format!("{}%", paste::DEVICE_START));
        select.fetch_all(&self.pool).await?.iter().map(|row| name(row, 0)).collect()
    }

    /// These, or all if none is given.
    async fn dated_devices(&self, only: &[DeviceName]) -> Result<Vec<Dated<Listed>>> {
        let statuses = match only.len() {
            1..=MOST_NAMES => self.statuses_of(&Vec::from_iter(only)).await?,
            _ => self.statuses().await?,
        };
        Ok(with_statuses(self.latest_runs_of(0, only).await?, statuses))
    }

    /// Of the devices of which a run has arrived after the one with this number.
    pub(crate) async fn latest_runs(&self, after: i64) -> Result<LatestRuns> {
        self.latest_runs_of(after, &[]).await
    }

    /// The same. Where `only` has some devices, the others may be left out.
    pub(crate) async fn latest_runs_of(
        &self,
        after: i64,
        only: &[DeviceName],
    ) -> Result<LatestRuns> {
        let select = "SELECT own.device, total, runs.id, arrived.received, body, runs.time
            FROM devices AS own CROSS JOIN runs AS arrived CROSS JOIN runs CROSS JOIN fact_sets
            WHERE arrived.number = last_number AND fact_sets.id = runs.facts
            AND runs.number = (SELECT number FROM runs WHERE device = own.device ORDER BY place DESC LIMIT 1)
            AND runs.judged <> 2 AND last_number > ";
        let mut sql = Sql::new(select);
        sql.bind(Integer(after));
        if (1..=MOST_NAMES).contains(&only.len()) {
            let names = device_rows(only);
            sql.push(" AND own.device IN (").rows(&names).push(")");
        }
        let (mut rows, mut devices) = (sql.query().fetch(&self.pool), BTreeMap::new());
        while let Some(row) = rows.try_next().await? {
            let made = row.try_get::<Option<i64>, _>(5)?.map(Timestamp::from_microsecond);
            let one = Device {
                device: name(&row, 0)?,
                runs: row.try_get(1)?,
                last_run: name(&row, 2)?,
                last_received: time(&row, 3)?,
                facts: fact_set::parse(row.try_get(4)?)?.into(),
            };
            devices.insert(one.device.clone(), (one, made.transpose().map_err(damaged)?));
        }
        Ok(devices)
    }
}

/// Every device that has a run or a status, by name.
pub fn with_statuses(
    latest: LatestRuns,
    mut statuses: BTreeMap<DeviceName, DeviceStatus>,
) -> Vec<Dated<Listed>> {
    let mut all = Vec::from_iter(latest.into_values().map(|(one, time)| {
        let Device { device, runs, last_run, last_received, facts } = one;
        let (last_run, last_received) = (Some(last_run), Some(last_received));
        let status = statuses.remove(&device);
        (Listed { device, runs, last_run, last_received, facts, status }, time)
    }));
    all.extend(statuses.into_iter().map(|(device, status)| {
        let (last_run, last_received, facts) = Default::default();
        (Listed { device, runs: 0, last_run, last_received, facts, status: Some(status) }, None)
    }));
    all.sort_by(|(one, _), (other, _)| one.device.cmp(&other.device));
    all
}
