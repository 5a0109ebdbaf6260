//! What pages know of the whole fleet without reading it: each device's latest run, and the catalogue.

use std::collections::BTreeSet;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use warpwatch_analysis::data::Catalogue;
use warpwatch_protocol::DeviceName;

use crate::store::{LatestRuns, Scope, Store};

/// Each run may have facts of its own, and this bounds their memory.
const RUNS_IN_A_STEP: i64 = 5000;
const DEVICES_IN_A_STEP: usize = 100;
const STEPS_AT_ONCE: usize = 3;

/// A request that is cancelled may leave it at any `await`, and the next one goes on from there.
#[derive(Default)]
pub struct Known {
    /// It has the runs up to the number `up_to`, but none of the `unread` devices.
    pub catalogue: Catalogue,
    pub devices: LatestRuns,
    up_to: i64,
    edits: i64,
    unread: BTreeSet<DeviceName>,
}

impl Known {
    pub async fn catch_up(&mut self, store: &Store) -> Result<()> {
        let (last, edits) = (store.arrivals().await?, store.edits().await?);
        // A restored database has fewer.
        if self.up_to == 0 || last < self.up_to || edits < self.edits {
            let devices = store.latest_runs(0).await?;
            let unread = devices.keys().cloned().collect();
            *self = Self { catalogue: Catalogue::default(), devices, up_to: last, edits, unread };
        }
        if self.edits < edits {
            let edited = store.edited_since(self.edits).await?;
            let latest = store.latest_runs_of(0, &edited).await?;
            edited.iter().for_each(|device| _ = self.devices.remove(device));
            self.devices.extend(latest);
            self.forget(edited);
            self.edits = edits;
        }
        if self.up_to < last {
            self.devices.extend(store.latest_runs(self.up_to).await?);
        }
        while self.up_to < last {
            self.read_arrivals(store, last.min(self.up_to + RUNS_IN_A_STEP)).await?;
        }
        self.read_unread(store).await
    }

    fn forget(&mut self, devices: Vec<DeviceName>) {
        self.catalogue.forget(&devices);
        self.unread.extend(devices);
    }

    async fn read_arrivals(&mut self, store: &Store, up_to: i64) -> Result<()> {
        let arrived = store.run_facts(&Scope::Arrived { after: self.up_to, up_to }).await?;
        self.forget(store.out_of_turn(self.up_to, up_to).await?);
        for (device, runs) in arrived {
            if !self.unread.contains(&device) {
                self.catalogue.add(device, &runs);
            }
        }
        self.up_to = up_to;
        Ok(())
    }

    async fn read_unread(&mut self, store: &Store) -> Result<()> {
        let arrived = Scope::Arrived { after: 0, up_to: self.up_to };
        let read = |devices: Vec<DeviceName>| {
            let scope = Scope::AllOf(vec![Scope::Devices(devices.clone()), arrived.clone()]);
            let store = store.clone();
            let task = tokio::spawn(async move { store.run_facts(&scope).await });
            async { anyhow::Ok((devices, task.await??)) }
        };
        let mut steps = stream::iter(self.unread_in_steps()).map(read).buffered(STEPS_AT_ONCE);
        while let Some((devices, found)) = steps.try_next().await? {
            for (device, runs) in found {
                self.catalogue.add(device, &runs);
            }
            devices.iter().for_each(|device| _ = self.unread.remove(device));
        }
        Ok(())
    }

    fn unread_in_steps(&self) -> Vec<Vec<DeviceName>> {
        let (mut steps, mut runs) = (Vec::<Vec<_>>::new(), 0);
        for device in &self.unread {
            let own = self.devices.get(device).map_or(0, |(latest, _)| latest.runs);
            match steps.last_mut() {
                Some(step) if step.len() < DEVICES_IN_A_STEP && runs + own <= RUNS_IN_A_STEP => {
                    step.push(device.clone());
                    runs += own;
                }
                _ => {
                    steps.push(vec![device.clone()]);
                    runs = own;
                }
            }
        }
        steps
    }
}
