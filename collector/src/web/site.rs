//! What all views share.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::sync::{Mutex, MutexGuard, OwnedSemaphorePermit, Semaphore};
use tracing::debug;
use warpwatch_analysis::data::{Catalogue, Dataset, Policy};
use warpwatch_protocol::FactName;

use super::known::Known;
use crate::store::{Listed, Store, with_statuses};

const CATCH_UP_EVERY: Duration = Duration::from_secs(10);

/// A handle that is cheap to clone.
#[derive(Clone)]
pub struct Site {
    pub(super) store: Store,
    pub(super) first_steps: Arc<FirstSteps>,
    /// The policy given to `serve`, by which every page judges.
    pub(super) policy: Arc<Policy>,
    known: Arc<Mutex<Known>>,
    turns: [Arc<Semaphore>; 3],
}

/// The commands that bring a first run to this collector.
pub struct FirstSteps {
    pub agent: String,
    pub import: String,
}

/// An analysis of the fleet holds all its runs in memory, so those take turns. One of a device
/// does not wait behind them.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    Fleet,
    Device,
    /// A paste, from its first byte to its answer. Its analysis takes the fleet's turn too.
    Paste,
}

impl Site {
    pub fn new(store: Store, first_steps: FirstSteps, policy: Policy) -> Self {
        let turns = [1, 2, 4].map(|at_once| Arc::new(Semaphore::new(at_once)));
        Self {
            store,
            first_steps: first_steps.into(),
            policy: policy.into(),
            known: Arc::default(),
            turns,
        }
    }

    /// The policy, with a form's tolerance unless that is empty.
    pub(super) fn policy_with(&self, tolerance: &str) -> Result<Policy> {
        let tolerance =
            if tolerance.is_empty() { self.policy.tolerance } else { Some(tolerance.parse()?) };
        Ok(Policy { tolerance, ..Policy::clone(&self.policy) })
    }

    /// Follows the database, so that no page has many runs to catch up with.
    pub async fn follow(self) -> Result<()> {
        loop {
            if let Err(error) = self.known().await {
                debug!("cannot list the facts: {error:#}");
            }
            tokio::time::sleep(CATCH_UP_EVERY).await;
        }
    }

    /// The devices, and the facts and upgrades of every stored run.
    pub(super) async fn known(&self) -> Result<MutexGuard<'_, Known>> {
        let mut known = self.known.lock().await;
        known.catch_up(&self.store).await?;
        Ok(known)
    }

    /// A run knows only what it could read, so each device gets the versions and hardware that earlier runs knew.
    pub async fn devices(&self) -> Result<Vec<Listed>> {
        let (statuses, known) = (self.store.statuses().await?, self.known().await?);
        let mut devices = Vec::from_iter(
            with_statuses(known.devices.clone(), statuses).into_iter().map(|(one, _)| one),
        );
        devices.iter_mut().for_each(|device| _ = add_last_known(&known.catalogue, device));
        Ok(devices)
    }

    pub(super) async fn turn(&self, extent: Extent) -> Result<OwnedSemaphorePermit> {
        Ok(Arc::clone(&self.turns[extent as usize]).acquire_owned().await?)
    }

    /// Loads runs and analyses them, away from the threads that ingest runs on.
    pub(super) async fn analyse<T: Send + 'static>(
        &self,
        extent: Extent,
        load: impl Future<Output = Result<Dataset>>,
        analysis: impl FnOnce(&Dataset) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turn(extent).await?;
        let dataset = load.await?;
        let (answer, answered) = tokio::sync::oneshot::channel();
        // The turn lasts until the runs are freed, even if the reader has left. The answer does not wait for that.
        tokio::task::spawn_blocking(move || {
            answer.send(analysis(&dataset)).ok();
            drop((dataset, turn));
        });
        answered.await?
    }
}

/// Tells which facts it added.
pub(super) fn add_last_known(
    catalogue: &Catalogue,
    Listed { device, facts, .. }: &mut Listed,
) -> Vec<FactName> {
    let added = catalogue.last_known(device, facts);
    let names = added.keys().cloned().collect();
    if !added.is_empty() {
        Arc::make_mut(facts).extend(added);
    }
    names
}
