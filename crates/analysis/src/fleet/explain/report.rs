//! The result of `explain`. The serde form of [`Explanation`] is the JSON of `explain --json`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use warpwatch_protocol::FactName;

use crate::{
    data::{Board, Subject},
    fleet::survey::Tolerances,
    stats::Interval,
};

/// What two facts do only together, beyond their own effects. It is also among the joint effects.
#[derive(Debug, Clone, Serialize)]
pub struct Interaction {
    #[serde(flatten)]
    pub effect: Effect,
    pub facts: [FactName; 2],
    /// For each fact, the values with which it happens.
    pub values: [Vec<String>; 2],
}

/// The runs of a benchmark that failed at one combination of values.
#[derive(Debug, Clone, Serialize)]
pub struct FailedCell {
    #[serde(flatten)]
    pub subject: Subject,
    pub class: String,
    pub at: Vec<String>,
    pub failed: usize,
    pub reason: String,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Explanation {
    pub by: Vec<FactName>,
    pub effects: Vec<Effect>,
    /// Facts that always moved together. `device` stands in a group whose fact never changed on one board.
    pub inseparable: BTreeSet<Vec<String>>,
    /// For each of those groups, the benchmarks and classes in which it is inseparable.
    #[serde(skip)]
    pub inseparable_in: BTreeMap<Vec<String>, Vec<(Subject, String)>>,
    /// For each inseparable group, the cheapest run that would tell its facts apart.
    pub separating_runs: Vec<SeparatingRun>,
    /// What facts did together, or a fact with the devices. `fact`, `from` and `to` join theirs with `+`.
    pub joint_effects: Vec<Effect>,
    pub grids: Vec<Grid>,
    /// Versions and settings outside the fit that varied on a board, and may be the true cause.
    pub also_varied: BTreeSet<FactName>,
    /// Runs that lack one of the facts.
    pub runs_left_out: usize,
    pub interactions: Vec<Interaction>,
    pub failures: Vec<FailedCell>,
    #[serde(flatten)]
    pub tolerances: Tolerances,
}

#[derive(Debug, Clone, Serialize)]
pub struct Effect {
    #[serde(flatten)]
    pub subject: Subject,
    pub class: String,
    pub fact: String,
    /// The lowest version.
    pub from: String,
    pub to: String,
    pub change: f64,
    pub interval: Option<Interval>,
    /// For a fact's highest version: its part of the loss, by size in logarithms. A gain has a
    /// share only where nothing lost.
    pub share: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct SeparatingRun {
    pub group: Vec<String>,
    #[serde(flatten)]
    pub board: Board,
    pub facts: BTreeMap<FactName, String>,
}

/// One benchmark on one hardware class, at each combination of values that was run.
#[derive(Debug, Clone, Serialize)]
pub struct Grid {
    #[serde(flatten)]
    pub subject: Subject,
    pub class: String,
    /// Each fact's values, lowest first, in the order of `by`.
    pub levels: Vec<Vec<String>>,
    pub cells: Vec<GridCell>,
}

#[derive(Debug, Clone, Serialize)]
pub struct GridCell {
    /// One value for each fact of `by`.
    pub at: Vec<String>,
    /// The geometric mean, adjusted for which boards ran it. NaN where every run failed.
    pub value: f64,
    /// Those that gave a value.
    pub runs: usize,
}
