//! Each benchmark's values on each board of a class, and where the head has none.

use std::collections::{BTreeMap, BTreeSet};

use warpwatch_protocol::{BenchmarkName, Fault};

use super::{Finding, Problem, groups::Group};
use crate::{Benchmark, BenchmarkId, Dataset, Record, Status, parallel::each_board, stats::Sample};

/// One benchmark on one board. A side without a measurement is `None`; one whose values are not
/// positive is empty.
pub struct Cell {
    /// The board's place among the members of its group.
    pub member: usize,
    pub base: Option<Sample>,
    pub head: Option<Sample>,
    /// `Failed` or `Missing`.
    pub problem: Option<(Finding, Problem)>,
}

impl Cell {
    pub fn base(&self) -> Option<&Sample> {
        self.base.as_ref().filter(|sample| !sample.is_empty())
    }

    pub fn head(&self) -> Option<&Sample> {
        self.head.as_ref().filter(|sample| !sample.is_empty())
    }

    pub fn pair(&self) -> Option<(&Sample, &Sample)> {
        self.base().zip(self.head())
    }
}

pub type Table = BTreeMap<BenchmarkId, Vec<Cell>>;

/// The measurements without a value in some runs, by name: they often lack a size and a unit.
struct Faults<'a>(BTreeMap<&'a BenchmarkName, Vec<Lapse<'a>>>);

struct Lapse<'a> {
    id: BenchmarkId,
    benchmark: &'a Benchmark,
    /// False if it was skipped or interrupted.
    failed: bool,
    fault: &'a Fault,
}

impl<'a> Faults<'a> {
    fn new<'r>(dataset: &'a Dataset, runs: impl IntoIterator<Item = &'r &'r Record>) -> Self {
        let mut faults: BTreeMap<_, Vec<Lapse>> = BTreeMap::new();
        for entry in runs.into_iter().flat_map(|run| &run.entries) {
            if let Status::Failed(fault) | Status::Skipped(fault) = entry.status {
                let (id, benchmark) = (entry.benchmark, &dataset[entry.benchmark]);
                let failed = matches!(entry.status, Status::Failed(_))
                    && dataset.interruption(entry).is_none();
                let known = faults.entry(&benchmark.name).or_default();
                if !known.iter().any(|lapse| lapse.id == id && lapse.failed == failed) {
                    known.push(Lapse { id, benchmark, failed, fault: &dataset[fault] });
                }
            }
        }
        Self(faults)
    }

    fn find(&self, benchmark: &Benchmark, failed: bool) -> Option<&'a Fault> {
        let mut lapses = self.0.get(&benchmark.name)?.iter();
        let lapse =
            lapses.find(|lapse| lapse.failed == failed && covers(lapse.benchmark, benchmark));
        lapse.map(|lapse| lapse.fault)
    }
}

/// Whether a measurement without a value may be of this benchmark.
fn covers(lapse: &Benchmark, benchmark: &Benchmark) -> bool {
    lapse.name == benchmark.name && (lapse.size.is_none() || lapse.size == benchmark.size)
}

/// The interruption, if each of these runs was stopped before it had measured this benchmark.
fn cut_short<'a>(
    dataset: &'a Dataset,
    runs: &[&Record],
    benchmark: &Benchmark,
) -> Option<&'a Fault> {
    let interruption = |run: &Record| {
        let mut own =
            run.entries.iter().filter(|entry| covers(&dataset[entry.benchmark], benchmark));
        own.find_map(|entry| dataset.interruption(entry))
    };
    runs.iter().try_fold(None, |_, run| interruption(run).map(Some))?
}

/// A board that ran only the head is held to what its class did in the base.
pub fn tabulate(dataset: &Dataset, group: &Group) -> Table {
    let class_runs = group.base();
    let class_faults = Faults::new(dataset, &class_runs);
    let mut table = Table::new();
    let mut usual = None;
    let boards = each_board(&group.members, |member| {
        let side = |runs: &Vec<_>| (dataset.samples(runs), Faults::new(dataset, runs));
        (member, side(&member.base), side(&member.head))
    });
    for (place, (member, (base, own_faults), (head, faults))) in boards.enumerate() {
        let mut ids = BTreeSet::from_iter(base.keys().chain(head.keys()).copied());
        let (base_faults, expected) = if member.base.is_empty() {
            (&class_faults, Some(&*usual.get_or_insert_with(|| usual_benchmarks(dataset, group))))
        } else {
            (&own_faults, None)
        };
        ids.extend(expected.into_iter().flatten());
        let has_row = |lapse: &&Lapse| {
            lapse.failed || cut_short(dataset, &member.head, lapse.benchmark).is_some()
        };
        for lapse in faults.0.values().flatten().filter(has_row) {
            if !ids.iter().any(|&id| covers(lapse.benchmark, &dataset[id])) {
                let known = table.keys().find(|&&id| covers(lapse.benchmark, &dataset[id]));
                ids.insert(known.copied().unwrap_or(lapse.id));
            }
        }
        let measured = Vec::from_iter(head.keys().copied());
        let mut sides = [base, head].map(|samples| samples.into_iter().peekable());
        for id in ids {
            let benchmark = &dataset[id];
            let [base, head] =
                sides.each_mut().map(|side| Some(side.next_if(|next| next.0 == id)?.1));
            let worked = base.is_some() || expected.is_some_and(|usual| usual.contains(&id));
            let lost = worked && head.is_none() && !member.head.is_empty();
            let problem = |fault: &Fault, new| Problem {
                code: Some(fault.code),
                reason: fault.reason.clone(),
                new,
            };
            let problem = match faults.find(benchmark, true) {
                Some(fault) if lost || base_faults.find(benchmark, true).is_none() => {
                    Some((Finding::Failed, problem(fault, true)))
                }
                Some(fault) if head.is_none() => Some((Finding::Failed, problem(fault, false))),
                _ if lost => {
                    let renamed =
                        measured.iter().any(|&other| dataset[other].name == benchmark.name);
                    let reason = if renamed {
                        "the head has another version, size or unit"
                    } else {
                        "not run"
                    };
                    let absent = Problem { code: None, reason: reason.into(), new: true };
                    let skipped = faults.find(benchmark, false).map(|fault| problem(fault, true));
                    Some((Finding::Missing, skipped.unwrap_or(absent)))
                }
                _ if head.is_none() => cut_short(dataset, &member.head, benchmark)
                    .map(|fault| (Finding::Missing, problem(fault, true))),
                _ if base.is_none() => cut_short(dataset, &member.base, benchmark).map(|fault| {
                    let reason = format!("in the base, {}", fault.reason);
                    (Finding::Missing, Problem { reason, ..problem(fault, true) })
                }),
                _ => None,
            };
            table.entry(id).or_default().push(Cell { member: place, base, head, problem });
        }
    }
    table
}

/// The benchmarks that at least half of the base's boards measured.
fn usual_benchmarks(dataset: &Dataset, group: &Group) -> BTreeSet<BenchmarkId> {
    let boards = Vec::from_iter(group.members.iter().filter(|member| !member.base.is_empty()));
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for id in boards.iter().flat_map(|member| dataset.samples(&member.base).into_keys()) {
        *counts.entry(id).or_default() += 1;
    }
    counts.into_iter().filter(|&(_, count)| 2 * count >= boards.len()).map(|(id, _)| id).collect()
}
