//! A question about one set of runs, and the tolerances by which it is answered.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use warpwatch_protocol::FactName;

use crate::{
    Error,
    data::{Benchmark, BenchmarkId, Dataset, Policy, Selection, distinct, matches_pattern},
    parallel::each_board,
};

/// Its methods are [`explain`](Self::explain), [`outliers`](Self::outliers) and [`changes`](Self::changes).
#[derive(Debug, Clone, Default)]
pub struct Survey {
    pub runs: Selection,
    /// Patterns of benchmarks' names. None stands for all.
    pub only: Vec<String>,
    pub policy: Policy,
}

impl Survey {
    /// Fails, listing what there is, if its selection or one of its patterns matches nothing.
    pub fn check(&self, dataset: &Dataset) -> Result<(), Error> {
        self.runs.among(dataset).ensure_match(dataset)?;
        let names = || dataset.benchmarks().map(|(_, benchmark)| benchmark.name.as_str());
        match self.only.iter().find(|pattern| !names().any(|name| matches_pattern(pattern, name))) {
            Some(pattern) => Err(Error::NoBenchmark {
                pattern: pattern.clone(),
                existing: names().map(Into::into).collect(),
            }),
            None => Ok(()),
        }
    }

    /// The entries of traces, and what a command uses up, are among them only on request.
    pub(super) fn benchmarks(&self, dataset: &Dataset) -> BTreeSet<BenchmarkId> {
        let is_wanted = |&(id, benchmark): &(BenchmarkId, &Benchmark)| match &self.only[..] {
            [] => {
                !dataset.is_traced(id)
                    && (benchmark.measure.is_none() || self.policy.loss_of(benchmark).is_some())
            }
            patterns => {
                patterns.iter().any(|pattern| matches_pattern(pattern, benchmark.name.as_str()))
            }
        };
        dataset.benchmarks().filter(is_wanted).map(|(id, _)| id).collect()
    }
}

/// How many values a fact takes. One that no run has is an error that lists those that exist.
pub(super) fn count_values(dataset: &Dataset, fact: &FactName) -> Result<usize, Error> {
    let runs = dataset.records();
    match distinct(each_board(runs, |run| run.fact(fact)).flatten()).len() {
        0 => Err(Error::unknown_key(
            fact,
            BTreeSet::from_iter(runs.iter().flat_map(|run| run.facts.keys())),
        )),
        count => Ok(count),
    }
}

/// The tolerances that a report used, as shares.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Tolerances {
    pub tolerance: f64,
    /// The exceptions, by pattern.
    pub tolerances: BTreeMap<String, f64>,
}

impl Tolerances {
    /// Those of a policy, none of them below `least`.
    pub fn new(policy: &Policy, least: f64) -> Self {
        let own = policy.tolerances.iter();
        Self {
            tolerance: policy.usual_tolerance().max(least),
            tolerances: own.map(|(name, own)| (name.clone(), own.share().max(least))).collect(),
        }
    }
}
