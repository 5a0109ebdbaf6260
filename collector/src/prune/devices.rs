//! The old runs that each device can spare.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use tokio::task::spawn_blocking;
use warpwatch_analysis::{
    alerts::Alert,
    data::{Key, Record, Selector, Shift},
    retention::Retention,
};
use warpwatch_protocol::{DeviceName, FactName, RunId};

use crate::store::{Listing, Picked, Store};

/// Half of the pool, which leaves connections for ingest.
const DEVICES_AT_ONCE: usize = 4;

/// What devices can spare, each by its own verdicts.
#[derive(Default)]
pub struct Thinned {
    pub spare: Picked,
    /// How many runs could go if no verdict rested on them.
    pub thinnable: usize,
    /// The changes of facts that they went through, each with its number of devices.
    pub shifts: BTreeMap<Shift, usize>,
    /// The facts that hold their versions.
    pub versions: BTreeSet<FactName>,
}

/// What one device can spare.
struct Own {
    spare: Vec<i64>,
    thinnable: usize,
    shifts: Vec<Shift>,
    versions: Vec<FactName>,
}

/// Only the runs in `among` can go.
pub async fn thin(store: &Store, among: &Picked, retention: &Retention) -> Result<Thinned> {
    let mut named = runs_named_by(&store.alerts(Listing::Open).await?);
    let start = |(device, among): (DeviceName, Vec<i64>)| {
        let named = named.remove(&device).unwrap_or_default();
        let (store, retention) = (store.clone(), retention.clone());
        tokio::spawn(async move {
            let own = thin_device(&store, &device, among, &named, retention).await?;
            anyhow::Ok((device, own))
        })
    };
    let mut devices = stream::iter(among.devices.clone()).map(start).buffered(DEVICES_AT_ONCE);
    let (mut thinned, mut spare) = (Thinned::default(), BTreeMap::new());
    while let Some(done) = devices.next().await {
        let (device, own) = done??;
        spare.insert(device, own.spare);
        thinned.thinnable += own.thinnable;
        thinned.versions.extend(own.versions);
        for shift in own.shifts {
            *thinned.shifts.entry(shift).or_default() += 1;
        }
    }
    Ok(Thinned { spare: Picked::of(spare), ..thinned })
}

async fn thin_device(
    store: &Store,
    device: &DeviceName,
    among: Vec<i64>,
    named: &HashSet<RunId>,
    retention: Retention,
) -> Result<Own> {
    let (runs, dataset) = store.candidates(device).await?;
    let (among, mut may_go) = (HashSet::<_>::from_iter(among), HashSet::new());
    for (id, run) in &runs {
        // Its device's clock may be behind.
        let is_newly_delivered = run.delivered && run.received >= retention.before;
        if among.contains(&run.number)
            && !(is_newly_delivered || run.is_in_baseline || named.contains(id))
        {
            may_go.insert(id.clone());
        }
    }
    let evidence = store.device_state(device).await?.onsets().cloned().collect();
    let search = move || {
        let received = |run: &Record| runs.get(&run.id).map_or(Timestamp::MAX, |one| one.received);
        let own = retention.thin(&dataset, |run| may_go.contains(&run.id), received, &evidence);
        let facts = dataset.records().last().into_iter().flat_map(|run| run.facts.keys());
        Own {
            spare: own.spare.into_iter().map(|id| runs[id].number).collect(),
            thinnable: own.thinnable,
            shifts: own.shifts,
            versions: facts.filter(|name| name.is_version()).cloned().collect(),
        }
    };
    Ok(spawn_blocking(search).await?)
}

/// The runs that the alerts' selectors list.
fn runs_named_by(alerts: &[Alert]) -> HashMap<DeviceName, HashSet<RunId>> {
    let mut named = HashMap::<_, HashSet<_>>::new();
    for alert in alerts {
        let selectors = alert.base.iter().chain(&alert.head).filter_map(|text| text.parse().ok());
        let runs = selectors.filter(|one: &Selector| one.key == Key::Run.name());
        let ids = Vec::from_iter(runs.filter_map(|one| one.value.parse::<RunId>().ok()));
        for device in &alert.devices {
            named.entry(device.clone()).or_default().extend(ids.iter().cloned());
        }
    }
    named
}
