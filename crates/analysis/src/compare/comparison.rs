//! The result of a comparison.

use std::collections::BTreeSet;

use warpwatch_protocol::{BenchmarkName, DeviceName, Measure, Property};

use super::{
    advice::Advice,
    caveat::Caveat,
    failures::Rise,
    groups::Hardware,
    host::SlowerHost,
    losses::{Loss, losses},
    replacement::Replacement,
    row::{Certainty, Doubt, Row},
    suspects::{ChangedFact, Suspects},
    untested::Untested,
};
use crate::{
    data::{Counted, Shift},
    profile::{Breakdown, TimeLost},
    stats::Sides,
};

/// As log ratios, beyond what two executions of one program usually differ by.
const LARGE_ON_THE_GPU: f64 = 0.08;
const LARGE_ON_THE_HOST: f64 = 0.22;
const LARGE_IN_A_TAIL: f64 = 0.9;

#[derive(Debug, Clone)]
pub struct Comparison {
    pub sides: Sides<Side>,
    /// One for each benchmark on each hardware class, the worst first.
    pub benchmarks: Vec<Row>,
    pub hardware: Hardware,
    /// Versions, settings and labels that differ.
    pub facts: Vec<ChangedFact>,
    /// Expected devices that lack runs on a side.
    pub unreported: Vec<DeviceName>,
    /// Devices of the base that have not been heard since the head began. They stop no pass.
    pub silent: Vec<DeviceName>,
    pub slower_host: Option<SlowerHost>,
    /// What the caller knows that the runs do not show. These count toward the [verdict](Self::verdict).
    pub caveats: Vec<Caveat>,
    /// The first line in which the sides' outputs differ, if the caller compared them.
    pub output: Option<Sides<Option<String>>>,
    /// The tolerance of the benchmarks that have none of their own, as a share.
    pub tolerance: f64,
    /// Whether the sides ran in turn, so that any drift of the host fell on both alike.
    pub is_interleaved: bool,
    /// Whether some runs were made up.
    pub is_simulated: bool,

    // What follows explains the verdict.
    /// Of the surest and largest loss.
    pub loss_suspects: Suspects,
    /// Of the first benchmark that fails more often.
    pub failure_suspects: Suspects,
    pub time_lost: TimeLost,
    pub replacements: Vec<Replacement>,
    pub advice: Vec<Advice>,
    pub untested: Vec<Untested>,
}

#[derive(Debug, Clone, serde::Serialize)]
pub struct Side {
    /// What a report calls this side.
    pub selection: String,
    pub devices: usize,
    #[serde(skip)]
    pub counted: Counted,
    pub runs: usize,
    /// Runs marked as throttled or disturbed. They count like any other.
    pub marked: usize,
}

impl Comparison {
    pub fn rename_sides(&mut self, titles: Sides<String>) {
        self.sides.base.selection = titles.base;
        self.sides.head.selection = titles.head;
    }

    pub fn doubted(&self, doubt: Doubt) -> impl Iterator<Item = &Row> + Clone {
        self.benchmarks.iter().filter(move |row| row.doubt == Some(doubt))
    }

    pub fn beyond_bounds(&self) -> impl Iterator<Item = &Row> + Clone {
        self.benchmarks.iter().filter(|row| row.is_beyond_bound())
    }

    /// The rows that keep it from passing, and that more runs of both sides would decide in the end.
    pub fn undecided(&self) -> impl Iterator<Item = &Row> + Clone {
        self.benchmarks.iter().filter(|row| {
            let is_loss_likely = row.certainty == Some(Certainty::Likely);
            row.certainty != Some(Certainty::Host) && (row.is_beyond_bound() || is_loss_likely)
        })
    }

    /// From one run a side: a loss that is too large for the usual noise, and where its time went.
    pub fn first_cause(&self) -> Option<(Loss<'_>, &Breakdown)> {
        let is_large = |loss: &Loss| {
            let least = match loss.row.subject.measure {
                Some(Measure::GpuTime) => LARGE_ON_THE_GPU,
                Some(Measure::StepTime) | None => LARGE_ON_THE_HOST,
                Some(Measure::StepTail | Measure::Tail) => LARGE_IN_A_TAIL,
                Some(_) => return false,
            };
            loss.change.is_some_and(|change| loss.row.subject.log_loss(change) > least)
        };
        let loss = losses(&self.benchmarks, &self.time_lost).into_iter().find(is_large)?;
        Some((loss, self.time_lost.breakdowns.iter().find(|breakdown| breakdown.is_loss)?))
    }

    /// The rows whose failures rose, as surely as this.
    pub fn failing(&self, rise: Rise) -> impl Iterator<Item = &Row> + Clone {
        self.benchmarks.iter().filter(move |row| row.rise_in_failures() == rise)
    }

    /// The workloads whose command or source changed, though their version did not.
    pub fn edited(&self) -> BTreeSet<&BenchmarkName> {
        self.benchmarks
            .iter()
            .filter(|row| row.is_edited() && row.subject.measure.is_none())
            .map(|row| &row.subject.benchmark)
            .collect()
    }

    /// The changes in what a tool was asked to do. Work that one side does not record is none.
    pub fn other_work(&self) -> impl Iterator<Item = &Shift> {
        let shifts = self.facts.iter().map(|fact| &fact.shift);
        shifts.filter(|shift| shift.name.is(Property::Work) && shift.has_both_values())
    }
}
