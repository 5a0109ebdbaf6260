//! What a comparison found of one benchmark on one hardware class.

use std::cmp::Ordering;

use serde::Serialize;
use warpwatch_protocol::{Better, Timing, detail};

use super::{
    estimate::{FEW_DEVICES, Method},
    failures::{FailureTest, Rise},
    results::Problem,
};
use crate::{
    data::{Board, Counted, Finding, Shift, Subject},
    stats::{Interval, Sample, Sides},
};

/// Without enough runs for a test, a loss is spoken of only from this size.
pub const NOTABLE_LOSS: f64 = 0.05;

#[derive(Debug, Clone, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub subject: Subject,
    pub class: String,
    /// The worst of the class's verdict and of each device's loss, failure or absence. Where only some
    /// devices gained, it is their gain.
    pub verdict: Finding,
    pub class_verdict: Finding,
    pub change: Option<f64>,
    /// The 95% interval of the change.
    pub interval: Option<Interval>,
    /// Geometric means; plain ones where a value is zero.
    pub base: Option<f64>,
    pub head: Option<f64>,
    #[serde(serialize_with = "Sides::as_array")]
    pub runs: Sides<usize>,
    pub method: Method,
    pub tolerance: f64,
    /// The largest loss that a pass may hide, as a positive share.
    pub bound: Option<f64>,
    /// False for a value that is neither better nor worse when it grows, is negative in the base, or is only watched.
    pub judged: bool,
    /// The largest loss that the data allow, with 95% confidence, as a positive share. `None` without a test.
    pub largest_loss: Option<f64>,
    /// About how many more runs a side, on each device, would decide.
    pub more_runs: Option<usize>,
    pub doubt: Option<Doubt>,
    /// Details of the measurement that differ, such as registers or the measured clock.
    pub details: Vec<Shift<String>>,
    /// Every board that ran the head.
    pub devices: Vec<DeviceRow>,
    #[serde(skip)]
    pub problem: Option<Problem>,
    /// `None` where there is no sign of a loss.
    #[serde(skip)]
    pub certainty: Option<Certainty>,
    /// `None` if no run of the head failed.
    #[serde(skip)]
    pub failures: Option<FailureTest>,
    /// Whose clock timed it.
    #[serde(skip)]
    pub timing: Option<Timing>,
    /// Where each side is one run: the change, in standard deviations of the samples inside those runs.
    #[serde(skip)]
    pub effect_size: Option<f64>,
    /// What the command's other benchmarks make of this one.
    #[serde(skip)]
    pub standing: Standing,
}

#[derive(Debug, Clone, Serialize)]
pub struct DeviceRow {
    #[serde(flatten)]
    pub board: Board,
    pub verdict: Finding,
    pub change: Option<f64>,
    /// A loss that stands out from the peers', on too few runs to confirm it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub suspect: bool,
}

/// Why a benchmark keeps a comparison from passing, though no loss is confirmed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    /// Too few for a test, or to confirm a loss or a rise in failures that is likely.
    TooFewRuns,
    /// No device ran both sides, and there are too few to tell devices from versions.
    TooFewDevices,
    Missing,
    /// A loss beyond the tolerance that the user set cannot be ruled out.
    Tolerance,
    /// Nor one beyond the benchmark's own bound.
    Bound,
}

/// What a command's other benchmarks make of one of its measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Judged,
    /// The GPU may well be busier where the steps or the wall time got faster.
    Excused,
    /// They look faster, and that is not shown yet.
    MayBeExcused,
    /// One side's step seems to be several of the other's.
    OtherLoop,
    /// At most half of the runs had it.
    Seldom,
}

/// How sure a loss is, from the most to the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// It is significant, which makes a regression.
    Shown,
    /// Noise would seldom make it, but it is not significant, or may be a streak. That blocks a pass.
    Likely,
    /// The ratio is notable, on too little data for a test.
    Untested,
    /// The host was slower by enough to explain it.
    Host,
}

impl Row {
    /// Whether this row makes the comparison a regression.
    pub fn regressed(&self) -> bool {
        self.verdict == Finding::Slower || self.newly_fails()
    }

    /// Whether the noise could hide more than a pass may.
    pub fn is_beyond_bound(&self) -> bool {
        matches!(self.doubt, Some(Doubt::Tolerance | Doubt::Bound))
    }

    /// Whether no practical number of runs would decide it. What looks clearly slower is worth more runs
    /// all the same, since a wider tolerance would only accept that loss.
    pub(super) fn is_out_of_reach(&self) -> bool {
        let loss = self.change.and_then(|change| self.subject.loss(change));
        self.more_runs.is_none() && loss.is_none_or(|loss| loss <= self.tolerance + NOTABLE_LOSS)
    }

    /// Leaves it inconclusive wherever this was found.
    pub(super) fn withdraw(&mut self, finding: Finding) {
        let verdicts = self.devices.iter_mut().map(|device| &mut device.verdict);
        for verdict in verdicts.chain([&mut self.verdict, &mut self.class_verdict]) {
            if *verdict == finding {
                *verdict = Finding::Inconclusive;
            }
        }
    }

    pub fn newly_fails(&self) -> bool {
        self.verdict == Finding::Failed && self.problem.as_ref().is_some_and(Problem::is_new)
    }

    pub fn rise_in_failures(&self) -> Rise {
        self.failures.map_or(Rise::None, |failures| failures.rise)
    }

    /// Whether both sides have values that can be judged.
    pub fn is_compared(&self) -> bool {
        self.judged && self.base.is_some() && self.head.is_some()
    }

    /// Whether there is a ratio, and too little data to test it.
    pub fn is_untested(&self) -> bool {
        self.is_compared() && self.largest_loss.is_none()
    }

    pub fn lacks_direction(&self) -> bool {
        self.subject.better == Better::Neither
            && self.subject.measure.is_none()
            && self.base.is_some()
            && self.head.is_some()
    }

    pub(super) fn is_edited(&self) -> bool {
        self.details.iter().any(|shift| shift.name == detail::DEFINITION)
    }

    pub fn counted(&self) -> Counted {
        Counted::of(self.devices.iter().map(|device| &device.board))
    }

    pub fn boards_with(&self, verdict: Finding) -> impl Iterator<Item = &Board> {
        self.devices
            .iter()
            .filter(move |device| device.verdict == verdict)
            .map(|device| &device.board)
    }

    /// The boards on which it lost: those that stand out, and the others that moved with their class.
    pub(super) fn affected(&self) -> Vec<&DeviceRow> {
        let measured = self.devices.iter().filter(|device| device.verdict != Finding::Missing);
        let stands_out = |device: &DeviceRow| device.verdict <= Finding::Slower || device.suspect;
        let loss = |device: &DeviceRow| self.subject.loss(device.change?);
        let others = measured.clone().filter(|device| !stands_out(device));
        let class_moved = self.class_verdict == Finding::Slower
            && Sample::from_iter(others.filter_map(loss)).median() > self.tolerance;
        let others_count = class_moved || !measured.clone().any(stands_out);
        // In a large class, noise alone puts some boards within the tolerance.
        let is_spared = |device: &DeviceRow| {
            let is_telling = device.verdict >= Finding::Same || self.devices.len() <= FEW_DEVICES;
            is_telling && loss(device).is_some_and(|loss| loss <= self.tolerance)
        };
        let has_lost =
            |device: &&DeviceRow| stands_out(device) || (others_count && !is_spared(device));
        let lost = Vec::from_iter(measured.clone().filter(has_lost));
        if lost.is_empty() { measured.collect() } else { lost }
    }

    pub(super) fn worst_first(&self, other: &Self) -> Ordering {
        let order = |row: &Self| {
            let loss = row.subject.log_loss(row.change.unwrap_or(f64::INFINITY));
            (
                row.verdict.min(Finding::Inconclusive),
                !row.judged,
                if row.is_compared() { -loss } else { 0.0 },
            )
        };
        order(self).partial_cmp(&order(other)).unwrap_or(Ordering::Equal)
    }
}
