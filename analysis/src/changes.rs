//! Steps in each board's history, with the facts that changed there.

mod steps;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
pub use steps::steps;
use warpwatch_protocol::{FactName, RunId};

use crate::{
    BenchmarkId, Board, Dataset, Error, Finding, History, Record, Selection, Shift, Subject,
    evidence::fact_shifts,
    parallel::each_board,
    stats::{Difference, Sample},
};

/// The runs on either side of a step in which observed facts and details are looked for.
const NEARBY_RUNS: usize = 5;

#[derive(Debug, Clone, Serialize)]
pub struct Changes {
    /// By device, then in the order of its history, then the largest loss first.
    pub changes: Vec<Step>,
    pub devices: usize,
    pub runs: usize,
}

#[derive(Debug, Clone, Serialize)]
pub struct Step {
    #[serde(flatten)]
    pub board: Board,
    #[serde(flatten)]
    pub subject: Subject,
    /// The first run after the step.
    pub run: RunId,
    pub time: Option<Timestamp>,
    /// `slower` or `faster`.
    pub verdict: Finding,
    pub change: f64,
    /// The medians of the two levels.
    pub before: f64,
    pub after: f64,
    /// The runs of the two levels.
    pub runs: [usize; 2],
    /// Welch's p-value against the tolerance. It overstates the evidence, since the place was chosen.
    #[serde(skip)]
    pub p: f64,
    pub changed: Vec<FactName>,
    pub facts: Vec<Shift>,
    pub details: Vec<Shift<String>>,
    /// Processors that ran far below the clock that they reported, after the step.
    pub clocks: Vec<String>,
}

/// Finds the steps larger than `tolerance`, a share, in benchmarks that match one of `only`, or in
/// all if that is empty.
pub fn changes(
    dataset: &Dataset,
    runs: &Selection,
    only: &[String],
    tolerance: f64,
) -> Result<Changes, Error> {
    runs.check(dataset)?;
    let (wanted, histories) = (dataset.matching(only)?, dataset.histories_of(runs));
    let found = each_board(&histories, |history| {
        let mut series: BTreeMap<BenchmarkId, Vec<(usize, f64)>> = BTreeMap::new();
        for (place, run) in history.runs.iter().enumerate() {
            for entry in run.entries.iter().filter(|entry| wanted.contains(&entry.benchmark)) {
                let point =
                    entry.value().filter(|&value| value > 0.0).map(|value| (place, value.ln()));
                series.entry(entry.benchmark).or_default().extend(point);
            }
        }
        let upgrades = history.upgrades();
        let mut found = Vec::from_iter(series.iter().flat_map(|(&id, points)| {
            in_series(dataset, history, &upgrades, id, points, tolerance)
        }));
        let loss = |step: &Step| step.subject.rank(step.change);
        found.sort_by(|left, right| {
            left.0.cmp(&right.0).then(loss(&right.1).total_cmp(&loss(&left.1)))
        });
        found
    });
    Ok(Changes {
        changes: found.flatten().map(|(_, step)| step).collect(),
        devices: histories.len(),
        runs: histories.iter().map(|history| history.runs.len()).sum(),
    })
}

/// Each step with its place in the history.
fn in_series(
    dataset: &Dataset,
    history: &History,
    upgrades: &[usize],
    id: BenchmarkId,
    points: &[(usize, f64)],
    tolerance: f64,
) -> Vec<(usize, Step)> {
    let (places, values): (Vec<_>, Vec<_>) = points.iter().copied().unzip();
    let runs = Vec::from_iter(places.iter().map(|&place| history.runs[place]));
    let mut planned = Vec::from_iter(
        upgrades.iter().map(|upgrade| places.partition_point(|place| place < upgrade)),
    );
    planned.dedup();
    let bounds = [vec![0], steps(&values, &planned, tolerance), vec![values.len()]].concat();
    let step = |three: &[usize]| {
        let &[start, cut, end] = three else { return None };
        let [before, after] =
            [start..cut, cut..end].map(|level| Sample::from_iter(values[level].iter().copied()));
        let nearby = [
            &runs[start.max(cut.saturating_sub(NEARBY_RUNS))..cut],
            &runs[cut..end.min(cut + NEARBY_RUNS)],
        ];
        let (subject, facts) = (Subject::from(&dataset[id]), facts_at(nearby));
        let change = (after.median() - before.median()).exp_m1();
        let step = Step {
            board: history.into(),
            run: runs[cut].id.clone(),
            time: runs[cut].time,
            verdict: if subject.loss(change)? > 0.0 { Finding::Slower } else { Finding::Faster },
            subject,
            change,
            before: before.median().exp(),
            after: after.median().exp(),
            runs: [before.len(), after.len()],
            p: Difference::welch(&before, &after).p_beyond(tolerance),
            changed: facts.iter().map(|shift| shift.name.clone()).collect(),
            facts,
            details: dataset.detail_shifts(id, nearby),
            clocks: dataset.clock_shortfalls(nearby[1]),
        };
        Some((places[cut], step))
    };
    bounds.windows(3).filter_map(step).collect()
}

/// Versions and settings that changed at the very run, and observed facts that moved around it.
fn facts_at([before, after]: [&[&Record]; 2]) -> Vec<Shift> {
    let mut facts = fact_shifts(&before[before.len() - 1..], &after[..1]);
    facts.retain(|shift| !shift.name.is_observed());
    facts.extend(fact_shifts(before, after).into_iter().filter(|shift| shift.name.is_observed()));
    facts
}
