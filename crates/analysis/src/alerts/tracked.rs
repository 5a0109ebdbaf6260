//! An alert with what is remembered of it, and its way through its states and back.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use warpwatch_protocol::{BenchmarkName, DeviceName, FactName};

use super::{
    alert::{Alert, AlertState},
    boundary::FleetBoundary,
    trigger::Trigger,
};
use crate::data::Shift;

/// An alert, with what tells who belongs to it.
#[derive(Debug, Clone, PartialEq)]
pub struct TrackedAlert {
    pub alert: Alert,
    pub tracking: Tracking,
}

/// It is stored as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tracking {
    pub cause: Trigger,
    /// Every device that was ever affected, and whether it still is.
    pub(super) members: BTreeMap<DeviceName, bool>,
    /// The affected ones, of each device that has had several.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub gpus: BTreeMap<DeviceName, BTreeSet<String>>,
    pub worst: Option<WorstLoss>,
    /// Each benchmark's largest loss until the alert was acknowledged, as a log ratio.
    pub(super) losses: BTreeMap<BenchmarkName, f64>,
    /// Those affected, of each benchmark that has several. `None` stands for all.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) sizes: BTreeMap<BenchmarkName, BTreeSet<Option<String>>>,
    #[serde(rename = "sides")]
    pub(super) boundary: FleetBoundary,
    /// Its devices are past a limit on names. That is a failure which no run of theirs can end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub past_limit: bool,
    /// The diagnosis, while a correction has made its cause another than this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) outdated_diagnosis: Option<(Vec<Shift>, String)>,
    /// The last device to leave it did so by an edit of its runs or by retiring, and has not recovered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_withdrawn: bool,
    /// Each state that it has left, in order.
    pub(super) earlier_states: Vec<AlertState>,
    /// Whether further runs have shown it, which may be after its acknowledgement.
    pub(super) confirmed: bool,
}

/// The largest loss that an alert has had.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorstLoss {
    pub benchmark: BenchmarkName,
    /// As a log ratio.
    pub(super) loss: f64,
    /// As a share, in the benchmark's own unit.
    pub change: f64,
}

impl Tracking {
    /// The values that its boards had of a fact that changed. An empty one stands for its absence.
    pub fn earlier_values(&self, fact: &FactName) -> Option<&BTreeSet<String>> {
        self.boundary.earlier_values(fact)
    }

    /// The benchmark with the largest loss, which the summary names.
    pub fn worst_benchmark(&self) -> Option<&BenchmarkName> {
        self.worst.as_ref().map(|worst| &worst.benchmark)
    }

    /// The affected ones, where they tell more than the benchmark's name.
    pub fn sizes_of(&self, benchmark: &BenchmarkName) -> Option<Vec<&str>> {
        self.sizes.get(benchmark)?.iter().map(Option::as_deref).collect()
    }

    /// The number of its latest change of state. Being raised is the first.
    pub fn changes(&self) -> u32 {
        self.earlier_states.len() as u32 + 1
    }

    pub fn has_been_before(&self, state: AlertState) -> bool {
        self.earlier_states.contains(&state)
    }
}

impl TrackedAlert {
    /// False where it is acknowledged already, or closed.
    pub fn acknowledge(&mut self, now: Timestamp) -> bool {
        let is_news = self.alert.state < AlertState::Acknowledged;
        if is_news {
            self.move_to(AlertState::Acknowledged);
            self.alert.touch(now);
        }
        is_news
    }

    /// False where there is none.
    pub fn withdraw_acknowledgement(&mut self, now: Timestamp) -> bool {
        let is_acknowledged = self.alert.state == AlertState::Acknowledged;
        if is_acknowledged {
            self.move_to(self.unacknowledged());
            self.alert.touch(now);
        }
        is_acknowledged
    }

    /// Takes the state that its devices now warrant, and tells whether that is another.
    pub(super) fn settle(&mut self, is_over: bool) -> bool {
        let state = if is_over {
            AlertState::Closed
        } else if self.was_accepted() {
            AlertState::Acknowledged
        } else {
            self.unacknowledged()
        };
        let moves = state != self.alert.state;
        if moves {
            self.move_to(state);
        }
        moves
    }

    /// Whether it is acknowledged, or was when it closed.
    pub(super) fn was_accepted(&self) -> bool {
        let while_open = match self.alert.state {
            AlertState::Closed => self.tracking.earlier_states.last().copied(),
            state => Some(state),
        };
        while_open == Some(AlertState::Acknowledged)
    }

    fn unacknowledged(&self) -> AlertState {
        if self.tracking.confirmed { AlertState::Confirmed } else { AlertState::Raised }
    }

    fn move_to(&mut self, state: AlertState) {
        self.tracking.earlier_states.push(std::mem::replace(&mut self.alert.state, state));
    }
}
