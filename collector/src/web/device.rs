//! One device: its history, its peers and its roofline.

mod charts;
mod histories;
mod page;
mod peers;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize, Serializer};
use warpwatch_analysis::{
    alerts::Alert,
    check::{Check, check},
    data::{Counted, Dataset},
    fleet::{Absence, LastSeen, Timeline, timeline},
};
use warpwatch_protocol::{BenchmarkName, DeviceName, RunId, fact};
use warpwatch_report::{Report, fleet::TimelineJson};

use self::histories::{Choice, Window};
use super::{Site, alerts, problem::Missing, site::Extent};
use crate::store::{DatedRun, DeviceStatus, Scope};

pub use self::page::page;

/// Of a longer history, the runs around those that are shown are read.
const MOST_READ: usize = 10_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Query {
    name: DeviceName,
    /// The `gpu_uuid` of one of its GPUs.
    gpu: Option<String>,
    /// The `class` of one of its histories, where its hardware has changed.
    hardware: Option<String>,
    /// Of one of the boards that have used its name.
    serial: Option<String>,
    /// A run of the history that is meant.
    run: Option<RunId>,
    /// The last run to show, if not the latest.
    until: Option<RunId>,
    benchmark: Option<String>,
    size: Option<String>,
    version: Option<u32>,
    /// Of the runs, of the upgrades and steps, and of the ignored runs.
    page: Option<usize>,
    events: Option<usize>,
    ignored: Option<usize>,
}

#[derive(Serialize)]
pub struct Device {
    device: DeviceName,
    /// All that are stored.
    runs: i64,
    status: Option<DeviceStatus>,
    retired: bool,
    /// The open ones that it is in.
    alerts: Vec<Alert>,
    /// Of the boards that take turns under its name.
    sharing_serials: BTreeSet<String>,
    #[serde(flatten)]
    found: Found,
    /// That history's latest run of the suite, held against what its hardware can do.
    #[serde(serialize_with = "as_report")]
    check: Option<Check>,
    /// How many devices might be its peers, where only a sample of them was read.
    peers_sampled_from: Option<usize>,
    /// The latest first.
    ignored: Vec<DatedRun>,
    /// Among the peers.
    #[serde(skip)]
    counted: Counted,
    #[serde(skip)]
    is_latest_ignored: bool,
    #[serde(skip)]
    is_read_whole: bool,
}

#[derive(Default, Serialize)]
struct Found {
    /// None for a daemon that has not run yet.
    #[serde(serialize_with = "with_clocks")]
    history: Option<Timeline>,
    /// One for each of its GPUs, and for each change of hardware.
    histories: Vec<Choice>,
    /// The benchmarks that it still runs, and that last gave no value.
    failing: BTreeMap<BenchmarkName, Absence>,
    checked: Option<LastSeen>,
    #[serde(flatten)]
    window: Window,
    /// The place of that history among all.
    #[serde(skip)]
    shown: usize,
}

fn as_report<S: Serializer>(check: &Option<Check>, serializer: S) -> Result<S::Ok, S::Error> {
    check.as_ref().map(Report::json).serialize(serializer)
}

fn with_clocks<S: Serializer>(
    history: &Option<Timeline>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    history.as_ref().map(TimelineJson::new).serialize(serializer)
}

pub async fn find(site: &Site, query: &Query) -> Result<Device> {
    let (store, device) = (&site.store, query.name.clone());
    let status = store.status(&device).await?;
    let (latest, gpus) = {
        let known = site.known().await?;
        let latest = known.devices.get(&device).map(|(own, _)| own.clone());
        (latest, known.catalogue.gpus(&device).to_vec())
    };
    let runs = latest.as_ref().map_or(0, |own| own.runs);
    if runs == 0 && status.is_none() {
        return Err(Missing(format!("device named {device}")).into());
    }
    let stretch =
        store.stretch(&device, MOST_READ, query.until.as_ref().or(query.run.as_ref())).await?;
    let (query, policy) = (query.clone(), site.policy.clone());
    let analysis = move |dataset: &Dataset| {
        let all = dataset.histories();
        let histories = Choice::all(dataset, &all, &gpus);
        let Some(shown) = query.choose(&all, &histories)? else { return Ok(Found::default()) };
        let window = Window::new(&query, dataset, &all[shown]);
        let history = timeline(&policy, dataset, &all[shown], window.range.clone());
        let (failing, checked) = (history.failing.clone(), history.last_of_suite.clone());
        Ok(Found { history: Some(history), histories, failing, checked, window, shown })
    };
    let load = async { Ok(store.load_part(stretch.runs).await?) };
    let mut found = site.analyse(Extent::Device, load, analysis).await?;

    // Peers are known only as they are now.
    let mut standings = peers::Standings::default();
    if stretch.is_last && found.window.later.is_none() && !found.histories.is_empty() {
        standings = peers::find(site, &device, &found.histories).await?;
    }
    for (place, peers) in standings.peers.into_iter().enumerate() {
        found.histories[place].outlier =
            peers.as_ref().filter(|own| own.judged).map(|own| !own.outliers.is_empty());
        if let Some(history) = found.history.as_mut().filter(|_| place == found.shown) {
            history.peers = peers;
        }
    }
    let check = match &found.checked {
        Some(LastSeen { run, .. }) => {
            let scope = Scope::AllOf(vec![Scope::Device(device.clone()), Scope::Run(run.clone())]);
            store.runs(&scope).await?.first().map(check)
        }
        None => None,
    };
    Ok(Device {
        runs,
        status,
        retired: store.retired().await?.contains(&device),
        alerts: alerts::of_device(site, &device).await?,
        sharing_serials: store.device_state(&device).await?.sharing_serials().clone(),
        found,
        check,
        peers_sampled_from: standings.sampled_from,
        ignored: store.ignored_runs(&device).await?,
        counted: standings.counted,
        is_latest_ignored: latest.is_some_and(|own| own.facts.contains_key(fact::NOT_JUDGED)),
        is_read_whole: stretch.is_first && stretch.is_last,
        device,
    })
}
