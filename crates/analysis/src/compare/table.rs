//! One hardware class as a table: a column for each benchmark, with a cell for each board.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use warpwatch_protocol::BenchmarkName;

use super::{
    failures::Failures,
    groups::Group,
    levelling::Levelling,
    replacement::Merged,
    results::{Absence, Problem, Reason, Results},
};
use crate::{
    data::{Benchmark, BenchmarkId, Dataset},
    parallel::{each_board, each_column},
    stats::{Average, LogScale, Role, Sample, Sides},
};

/// So many boards show how large a class's columns will be.
const TELLING_BOARDS: usize = 100;

pub struct Table<'a> {
    pub group: &'a Group<'a>,
    pub columns: BTreeMap<BenchmarkId, Column>,
    /// What the two sides' agents do not measure alike, on some board.
    pub of_other_agent: BTreeSet<BenchmarkName>,
}

pub struct Column {
    pub cells: Vec<Cell>,
    pub average: Average,
}

pub struct Cell {
    /// The board's place among the members of its group.
    pub member: usize,
    /// The logarithms of the values. There are none if the column's base has a negative value.
    logs: Sides<Option<Sample>>,
    /// The plain means. A side without a value has none.
    pub means: Sides<Option<f64>>,
    pub failures: Sides<Failures>,
    pub problem: Option<Box<Problem>>,
}

impl Cell {
    pub fn logs(&self, role: Role) -> Option<&Sample> {
        self.logs[role].as_ref()
    }

    pub fn base(&self) -> Option<&Sample> {
        self.logs(Role::Base)
    }

    /// Where the board has values on both sides.
    pub fn pair(&self) -> Option<Sides<&Sample>> {
        Sides::from_fn(|role| self.logs(role)).both()
    }
}

impl Column {
    /// A benchmark that only one side measured has a row only if that is a problem.
    pub fn is_row(&self) -> bool {
        let is_measured = |role| self.cells.iter().any(|cell| cell.means[role].is_some());
        self.cells.iter().any(|cell| cell.problem.is_some())
            || Role::BOTH.into_iter().all(is_measured)
    }

    /// The average of these cells, as a report shows it.
    pub fn level<'c>(&self, cells: impl IntoIterator<Item = &'c Cell>, role: Role) -> Option<f64> {
        let (mut sum, mut count) = (0.0, 0.0);
        for cell in cells {
            let (Some(logs), Some(mean)) = (cell.logs(role), cell.means[role]) else { continue };
            sum += if self.average == Average::Geometric { logs.mean() } else { mean };
            count += 1.0;
        }
        let mean = sum / count;
        (count > 0.0).then(|| if self.average == Average::Geometric { mean.exp() } else { mean })
    }
}

/// A column whose values are still plain, since its scale depends on them all.
#[derive(Default)]
struct PlainColumn {
    /// Cell after cell.
    values: Sides<Vec<f64>>,
    /// Each with the number of its values.
    cells: Vec<(Cell, Sides<usize>)>,
}

impl PlainColumn {
    fn push(
        &mut self,
        member: usize,
        values: Sides<&[f64]>,
        failures: Sides<Failures>,
        problem: Option<Problem>,
    ) {
        self.values.base.extend(values.base);
        self.values.head.extend(values.head);
        let means = values.map(|values| {
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        });
        let cell = Cell {
            member,
            logs: Sides::default(),
            means,
            failures,
            problem: problem.map(Box::new),
        };
        self.cells.push((cell, values.map(<[f64]>::len)));
    }

    /// Growing by doubling would touch twice the memory, which costs a fleet more than filling it.
    fn reserve_for(&mut self, boards: usize) {
        let more = |so_far: usize| so_far * boards / TELLING_BOARDS;
        self.cells.reserve(more(self.cells.len()));
        self.values.base.reserve(more(self.values.base.len()));
        self.values.head.reserve(more(self.values.head.len()));
    }

    /// The scale comes from the base alone, so that no run of the head changes how the others are read.
    /// The samples are made in one go, so they lie together in memory for the many tests.
    fn take_logs(self) -> Column {
        let scale = LogScale::of_base(self.values.base.iter().copied());
        let has_ratios = self.values.base.iter().all(|&value| value >= 0.0);
        let mut rest = self.values.as_slices();
        let with_logs = |(cell, counts): (Cell, Sides<usize>)| {
            let logs = Sides::from_fn(|role| {
                let own = rest[role].split_off(..counts[role])?;
                (has_ratios && !own.is_empty())
                    .then(|| own.iter().map(|&value| scale.log(value)).collect())
            });
            Cell { logs, ..cell }
        };
        Column {
            cells: self.cells.into_iter().map(with_logs).collect(),
            average: Average::suiting(self.values.iter().flatten().copied()),
        }
    }
}

/// With `feels_drift`, the host's speed is taken out of what follows it.
pub fn tabulate<'a>(
    dataset: &Dataset,
    group: &'a Group<'a>,
    merged: &Merged,
    feels_drift: bool,
) -> Table<'a> {
    let mut columns: BTreeMap<BenchmarkId, PlainColumn> = BTreeMap::new();
    let usual = LazyCell::new(|| usual_benchmarks(dataset, group, merged));
    let (mut failed_in_base, mut of_other_agent) = (Vec::new(), BTreeSet::new());
    let boards = each_board(&group.members, |member| {
        let runs = member.runs.as_slices();
        let levelling = if feels_drift { Levelling::new(dataset, runs) } else { None };
        runs.map(|runs| Results::new(dataset, merged, levelling, runs))
    });
    for (member, results) in boards.enumerate() {
        // A board without a base of its own is held to what its class did there.
        let expected =
            if results.base.runs == 0 { usual.clone() } else { results.base.measured().collect() };
        let mut ids = expected.clone();
        ids.extend(results.head.measured());
        let is_new = |ids: &BTreeSet<_>, absence: &Absence| {
            !dataset.covered_by(&dataset[absence.id]).any(|id| ids.contains(&id))
        };
        for absence in results.head.absences() {
            let needs_row =
                absence.reason == Reason::Failed || results.head.cut_short(absence.id).is_some();
            if needs_row && is_new(&ids, absence) {
                let known =
                    dataset.covered_by(&dataset[absence.id]).find(|id| columns.contains_key(id));
                ids.insert(known.unwrap_or(absence.id));
            }
        }
        let only_failed = results
            .base
            .absences()
            .filter(|absence| absence.reason == Reason::Failed && is_new(&ids, absence));
        failed_in_base.extend(only_failed.map(|absence| (member, absence.id, absence.runs)));
        for id in ids {
            let values = results.as_ref().map(|side| side.values(id));
            let failures = results.as_ref().map(|side| side.failures(id));
            let mut problem = problem(&results, &dataset[id].name, id, expected.contains(&id));
            let is_on_both_sides = values.iter().all(|side| !side.is_empty());
            if !is_on_both_sides && is_of_other_agent(&results, &dataset[id], problem.as_ref()) {
                of_other_agent.insert(dataset[id].name.clone());
                problem = None;
            }
            // A program need not have a steady loop, nor a hundred samples.
            let problem = problem.filter(|_| dataset[id].measure.is_none());
            let column = columns.entry(id).or_default();
            column.push(member, values, failures, problem);
            if member + 1 == TELLING_BOARDS {
                column.reserve_for(group.members.len());
            }
        }
    }
    // A board that only ever failed in the base still counts toward the base's failures.
    for (member, absent, runs) in failed_in_base {
        let failures = Sides::new(Failures { failed: runs, runs }, Failures::default());
        for id in dataset.covered_by(&dataset[absent]) {
            columns
                .entry(id)
                .and_modify(|column| column.push(member, Sides::default(), failures, None));
        }
    }
    let columns = each_column(Vec::from_iter(columns), group.members.len(), |(id, plain)| {
        (id, plain.take_logs())
    });
    Table { group, columns: columns.into_iter().collect(), of_other_agent }
}

/// `is_expected` says whether the base gives reason to expect a value of the head.
fn problem(
    Sides { base, head }: &Sides<Results>,
    name: &BenchmarkName,
    id: BenchmarkId,
    is_expected: bool,
) -> Option<Problem> {
    if let Some(fault) = head.fault(id, &[Reason::Failed]) {
        return Some(Problem::Failed { fault, is_new: false });
    }
    if !head.values(id).is_empty() {
        return if base.values(id).is_empty() {
            base.cut_short(id).map(Problem::BaseInterrupted)
        } else {
            None
        };
    }
    if !is_expected || head.runs == 0 {
        return head.cut_short(id).map(Problem::Skipped);
    }
    Some(match head.fault(id, &[Reason::Skipped, Reason::Interrupted]) {
        Some(fault) => Problem::Skipped(fault),
        None if head.has_measured(name.as_str()) => Problem::Redefined,
        None => Problem::NotRun,
    })
}

/// A new agent must not block a gate, so what it raised the version of, or added, is not missing.
fn is_of_other_agent(
    Sides { base, head }: &Sides<Results>,
    benchmark: &Benchmark,
    problem: Option<&Problem>,
) -> bool {
    let name = &benchmark.name;
    if let Some(owner) = benchmark.measure.and_then(|measure| measure.owner(name)) {
        return [base, head]
            .into_iter()
            .any(|side| side.has_measured(owner) && !side.has_measures());
    }
    match problem {
        Some(Problem::Redefined) => name.is_of_suite() && !head.has_version_of(benchmark),
        Some(Problem::NotRun) => name.is_newer_than_first_agent(),
        None => {
            name.is_newer_than_first_agent() && base.runs > 0 && !base.has_measured(name.as_str())
        }
        Some(_) => false,
    }
}

/// The benchmarks that at least half of the base's boards measured.
fn usual_benchmarks(dataset: &Dataset, group: &Group, merged: &Merged) -> BTreeSet<BenchmarkId> {
    let boards = Vec::from_iter(group.members.iter().filter(|member| member.ran(Role::Base)));
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for member in &boards {
        for id in Results::new(dataset, merged, None, &member.runs.base).measured() {
            *counts.entry(id).or_default() += 1;
        }
    }
    counts.into_iter().filter(|&(_, count)| 2 * count >= boards.len()).map(|(id, _)| id).collect()
}
