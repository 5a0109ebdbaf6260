//! Brings a store's alerts up to date, a few devices at a time.

mod silence;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use anyhow::Result;
use jiff::SignedDuration;
use tokio::{task::spawn_blocking, time::sleep};
use warpwatch_analysis::{
    alerts::{DeviceState, Review, Update},
    data::{Dataset, Policy},
    fleet::{Outlier, Survey},
};
use warpwatch_protocol::DeviceName;

use crate::store::{Progress, Recent, Store};

pub(crate) use self::silence::note_silences;

const BATCH_DEVICES: usize = Review::PEERS;
/// A commit rewrites whole alerts, and one may list the whole fleet. So a large fleet has larger batches.
const MOST_BATCHES: usize = 400;
/// How far ahead to look for the devices of a batch.
const BATCH_RUNS: i64 = 5000;
/// Outliers are sought among up to this many devices of one hardware at a time.
const SURVEY_DEVICES: usize = 250;
/// Between two searches for outliers, for each device: an hour for 10,000.
const SURVEY_PAUSE: SignedDuration = SignedDuration::from_millis(360);
/// Of a commit that other collectors keep overtaking. The next search makes up for it.
const TRIES: usize = 5;

/// Reviews all runs that are new, and looks for outliers and silent devices. What it raises waits in
/// the outbox until a `serve` publishes it.
pub async fn update(store: &Store, policy: &Policy) -> Result<()> {
    let search = AlertSearch { store: store.clone(), policy: Arc::new(policy.clone()), rest: 0 };
    search.review().await?;
    search.survey().await?;
    note_silences(store, SignedDuration::MAX).await
}

pub(crate) struct AlertSearch {
    pub store: Store,
    pub policy: Arc<Policy>,
    /// After each piece of work it rests this many times as long, which leaves the rest to ingest.
    pub rest: u32,
}

/// What a review is to look at.
#[derive(Clone)]
enum Check {
    Runs,
    Upgrade,
    Outliers(Arc<[Outlier]>),
}

fn batch_size(fleet: usize) -> usize {
    BATCH_DEVICES.max(fleet / MOST_BATCHES)
}

impl AlertSearch {
    /// Reviews the runs that have arrived by now.
    pub async fn review(&self) -> Result<()> {
        let goal = self.store.arrivals().await?;
        loop {
            let (start, progress) = (Instant::now(), self.store.progress().await?);
            let batch = batch_size(progress.fleet);
            let edited = self.store.edited(batch).await?;
            let (end, waiting) = if !edited.is_empty() {
                let next = progress.reviewed + 1;
                (progress.reviewed, edited.into_iter().map(|device| (device, next)).collect())
            } else if progress.reviewed < goal.min(progress.arrived) {
                let end = progress.arrived.min(progress.reviewed + BATCH_RUNS);
                (end, self.store.unreviewed([progress.reviewed, end], batch + 1).await?)
            } else {
                return Ok(());
            };
            let (devices, firsts): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
            let (mut recent, devices) = (Recent::default(), &devices[..devices.len().min(batch)]);
            let taken = self.find(&mut recent, devices, progress).await?;
            let reviewed = firsts.get(taken).map_or(end, |first| first - 1);
            let (dataset, updates) = self.ask(Check::Runs, &recent, progress).await?;
            let covered = Some((&recent, reviewed));
            self.store.keep_review(progress, covered, updates, (&dataset, &self.policy)).await?;
            // Until it is through, the alerts are not those of the stored runs.
            if self.store.arrivals().await? > progress.arrived {
                sleep(start.elapsed() * self.rest).await;
            }
        }
    }

    /// Tests upgrades and searches for outliers, if there are new runs, and no collector has done so lately.
    pub async fn survey_if_due(&self) -> Result<()> {
        let Progress { reviewed, surveyed, fleet, .. } = self.store.progress().await?;
        if reviewed != surveyed && self.store.claim_survey(SURVEY_PAUSE * fleet as i32).await? {
            self.survey().await?;
        }
        Ok(())
    }

    /// Leaves out runs that have had no review, so that a step is never first raised as an outlier.
    async fn survey(&self) -> Result<()> {
        let Progress { reviewed, fleet, .. } = self.store.progress().await?;
        for devices in self.store.recently_upgraded().await? {
            // One batch shows whether an upgrade lost, so the others are read only if it did.
            for batch in
                devices.chunks(devices.len().div_ceil(devices.len().div_ceil(BATCH_DEVICES)))
            {
                let start = Instant::now();
                let found = self.check(Check::Upgrade, batch).await?;
                sleep(start.elapsed() * self.rest).await;
                if !found {
                    break;
                }
            }
        }
        for hardware in self.store.common_hardware().await? {
            let devices = self.store.devices_with(&hardware, fleet).await?;
            let mut left = &devices[..];
            while !left.is_empty() {
                let (start, mut recent) = (Instant::now(), Recent::default());
                let share = &left[..left.len().div_ceil(left.len().div_ceil(SURVEY_DEVICES))];
                let wanted = DeviceState::latest_runs_wanted;
                left =
                    &left[self.store.find_recent(&mut recent, share, reviewed, wanted).await?..];
                let dataset = self.store.read_recent(&recent).await?;
                let search = move || Survey::default().outliers(&dataset, &[]);
                // It fails only for want of runs.
                if let Ok(found) = spawn_blocking(search).await? {
                    self.confirm_outliers(found.outliers).await?;
                }
                sleep(start.elapsed() * self.rest).await;
            }
        }
        Ok(self.store.note_survey(reviewed).await?)
    }

    async fn confirm_outliers(&self, outliers: Vec<Outlier>) -> Result<()> {
        let suspects = BTreeSet::from_iter(outliers.iter().map(|found| found.board.device.clone()));
        self.check(Check::Outliers(outliers.into()), &Vec::from_iter(suspects)).await.map(drop)
    }

    /// Looks at runs that have had their review, and tells whether that changed an alert.
    async fn check(&self, check: Check, devices: &[DeviceName]) -> Result<bool> {
        let (mut left, mut tries, mut found) = (devices, 0..TRIES, false);
        while !left.is_empty() {
            let (mut progress, mut recent) = (self.store.progress().await?, Recent::default());
            progress.arrived = progress.reviewed;
            let batch = &left[..left.len().min(BATCH_DEVICES)];
            let taken = self.find(&mut recent, batch, progress).await?;
            let (dataset, mut updates) = self.ask(check.clone(), &recent, progress).await?;
            updates.retain(Update::concerns_alerts);
            found |= !updates.is_empty();
            if updates.is_empty()
                || self.store.keep_review(progress, None, updates, (&dataset, &self.policy)).await?
                || tries.next().is_none()
            {
                left = &left[taken..];
            }
        }
        Ok(found)
    }

    async fn find(
        &self,
        recent: &mut Recent,
        devices: &[DeviceName],
        at: Progress,
    ) -> Result<usize> {
        Ok(self.store.find_recent(recent, devices, at.arrived, DeviceState::runs_wanted).await?)
    }

    /// Most reviews need no peers. One that does is made again with them.
    async fn ask(
        &self,
        check: Check,
        recent: &Recent,
        progress: Progress,
    ) -> Result<(Dataset, Vec<Update>)> {
        let devices = Vec::from_iter(recent.windows.iter().map(|window| window.device.clone()));
        let answer = async |recent: Recent| {
            let dataset = self.store.read_recent(&recent).await?;
            let (check, devices, policy) =
                (check.clone(), devices.clone(), Arc::clone(&self.policy));
            let think = move || {
                let new = devices.iter().filter(|&device| !recent.watches.contains_key(device));
                let fleet = progress.fleet + new.count();
                let review = Review::new(&dataset, &recent.watches, &policy, fleet);
                let updates = Vec::from_iter(devices.iter().map(|device| match &check {
                    Check::Runs => review.runs(device),
                    Check::Upgrade => review.upgrade(device),
                    Check::Outliers(found) => review.outliers(device, found),
                }));
                let asked_peers = review.asked_peers();
                drop(review);
                (dataset, updates, asked_peers)
            };
            anyhow::Ok(spawn_blocking(think).await?)
        };
        let (dataset, updates, asked_peers) = answer(recent.clone()).await?;
        let peers = if asked_peers { self.peers(&updates).await? } else { Vec::new() };
        if peers.is_empty() {
            return Ok((dataset, updates));
        }
        drop(dataset);
        let mut wider = recent.clone();
        self.find(&mut wider, &peers, progress).await?;
        let (dataset, updates, _) = answer(wider).await?;
        Ok((dataset, updates))
    }

    /// Those that each hardware lacks. They take turns, in case not all fit into memory.
    async fn peers(&self, updates: &[Update]) -> Result<Vec<DeviceName>> {
        let mut present = BTreeMap::<_, BTreeSet<_>>::new();
        for Update { device, state, .. } in updates {
            present.entry(&state.hardware).or_default().insert(device);
        }
        let mut peers = Vec::new();
        for (hardware, own) in present {
            let known = self.store.devices_with(hardware, Review::PEERS).await?;
            let others = known.into_iter().filter(|device| !own.contains(device));
            peers.extend((own.len()..Review::PEERS).zip(others));
        }
        peers.sort();
        Ok(peers.into_iter().take(SURVEY_DEVICES).map(|(_, device)| device).collect())
    }
}
