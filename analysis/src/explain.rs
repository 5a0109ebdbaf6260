//! The share of each fact in a change, from an incomplete grid of versions.

mod fit;
mod report;

use std::collections::{BTreeMap, BTreeSet};

pub use report::*;
use warpwatch_protocol::{FactKind, FactName};

use self::fit::{Cell, Fit};
use crate::{
    BenchmarkId, Dataset, Error, History, Record, Selection, Subject,
    evidence::fact_shifts,
    history::class_names,
    parallel::{each_board, each_column},
    select::known_values,
    stats::Sample,
    version::distinct,
    words,
};

/// The fit's cost grows with the cube of the values.
pub const MOST_LEVELS: usize = 100;
/// Facts that take root and a reboot to change.
const COSTLY: [&str; 6] = ["driver", "cuda_driver_api", "l4t", "kernel", "os", "vbios"];

/// A board's runs, by their values of the facts.
type Combinations<'a> = BTreeMap<Vec<&'a str>, Vec<&'a Record>>;
type Samples<'a> = Vec<(&'a [&'a str], Sample)>;

/// Fits every benchmark whose name matches one of `only`, or all if that is empty.
pub fn explain(
    dataset: &Dataset,
    runs: &Selection,
    by: &[FactName],
    only: &[String],
) -> Result<Explanation, Error> {
    runs.check(dataset)?;
    let mut report = Explanation::default();
    for fact in by {
        let count = known_values(dataset, fact.as_str())?.len();
        if count > MOST_LEVELS {
            return Err(Error::TooManyLevels { fact: fact.to_string(), count, limit: MOST_LEVELS });
        }
        if !report.by.contains(fact) {
            report.by.push(fact.clone());
        }
    }
    let histories = dataset.histories_of(runs);
    let mut classes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let fitted = &report.by.clone();
    let boards = each_board(&histories, |history| {
        let combinations = combinations(history, fitted);
        (history, also_varied(&combinations, fitted), combinations)
    });
    for (history, varied, combinations) in boards {
        report.also_varied.extend(varied);
        report.runs_left_out +=
            history.runs.len() - combinations.values().map(Vec::len).sum::<usize>();
        if !combinations.is_empty() {
            classes.entry(&history.class).or_default().push((history, combinations));
        }
    }
    if classes.is_empty() {
        return Err(Error::NeverTogether { facts: words::list(by) });
    }
    let wanted = dataset.matching(only)?;
    for (boards, class) in
        classes.values().zip(class_names(&Vec::from_iter(classes.keys().copied())))
    {
        let mut benchmarks: BTreeMap<BenchmarkId, (Vec<&History>, Vec<Samples>)> = BTreeMap::new();
        let samples = each_board(boards, |(_, combinations)| samples(dataset, combinations));
        for ((history, _), samples) in boards.iter().zip(samples) {
            for (id, samples) in samples.into_iter().filter(|(id, _)| wanted.contains(id)) {
                benchmarks.entry(id).or_default().extend([(*history, samples)]);
            }
        }
        let models =
            each_column(Vec::from_iter(benchmarks), boards.len(), |(id, (histories, samples))| {
                let model = Model::new((&dataset[id]).into(), &class, fitted, samples);
                (histories, model.grid(), model)
            });
        for (histories, grid, model) in models {
            report.effects.extend(model.effects());
            for group in model.inseparable() {
                report.joint_effects.extend(model.joint_effects(&group));
                let mut names = Vec::from_iter(group.iter().map(|&fact| fitted[fact].to_string()));
                names.extend((group.len() == 1).then(|| "device".into()));
                if report.inseparable.insert(names.clone()) {
                    report.separating_runs.extend(model.separating_run(&group, names, &histories));
                }
            }
            report.grids.push(grid);
        }
    }
    Ok(report)
}

/// A run that lacks one of the facts is left out.
fn combinations<'a>(history: &History<'a>, by: &[FactName]) -> Combinations<'a> {
    let mut combinations = Combinations::new();
    for &run in &history.runs {
        if let Some(values) = by.iter().map(|fact| run.fact(fact.as_str())).collect() {
            combinations.entry(values).or_default().push(run);
        }
    }
    combinations
}

fn samples<'a>(dataset: &Dataset, board: &'a Combinations) -> BTreeMap<BenchmarkId, Samples<'a>> {
    let mut samples = BTreeMap::new();
    for (values, runs) in board {
        for (id, sample) in
            dataset.samples(runs).into_iter().filter(|(_, sample)| !sample.is_empty())
        {
            let known = samples.entry(id).or_insert_with(|| Vec::with_capacity(board.len()));
            known.push((&values[..], sample));
        }
    }
    samples
}

/// The other facts that changed along with those that are fitted.
fn also_varied(combinations: &Combinations, by: &[FactName]) -> Vec<FactName> {
    let groups = Vec::from_iter(combinations.values());
    let varied =
        groups.windows(2).flat_map(|pair| fact_shifts(pair[0], pair[1])).map(|shift| shift.name);
    let telling = |name: &FactName| {
        // Another version of a library always lies at another path.
        let subject = name.as_str().trim_end_matches("_path");
        let fitted = by.iter().any(|fact| fact == name || fact.as_str() == subject);
        name.kind() != FactKind::Label && !name.is_observed() && !fitted
    };
    varied.filter(telling).collect()
}

/// The fit of one benchmark on one class.
struct Model<'a> {
    subject: Subject,
    class: &'a str,
    by: &'a [FactName],
    /// The value that each column stands for.
    values: Vec<&'a str>,
    /// Each fact's columns, lowest version first.
    facts: Vec<std::ops::Range<usize>>,
    boards: Vec<Vec<Cell>>,
    fit: Fit,
}

impl<'a> Model<'a> {
    fn new(
        subject: Subject,
        class: &'a str,
        by: &'a [FactName],
        samples: Vec<Samples<'a>>,
    ) -> Self {
        let (mut values, mut facts) = (Vec::new(), Vec::new());
        for fact in 0..by.len() {
            let start = values.len();
            values.extend(distinct(samples.iter().flatten().map(|(values, _)| values[fact])));
            facts.push(start..values.len());
        }
        let cell = |(at, sample): (&[&str], Sample)| {
            let columns = facts.iter().zip(at).filter_map(|(columns, value)| {
                columns.clone().find(|&column| values[column] == *value)
            });
            Cell { columns: columns.collect(), sample }
        };
        let boards =
            Vec::from_iter(samples.into_iter().map(|board| board.into_iter().map(cell).collect()));
        let fit = Fit::new(&boards, values.len());
        Self { subject, class, by, values, facts, boards, fit }
    }

    fn effect(&self, facts: &[usize], from: &[usize], to: &[usize]) -> Option<Effect> {
        let (mean, difference) = self.fit.contrast(from, to)?;
        let [from, to] = [from, to].map(|columns| self.named(columns).join(" + "));
        Some(Effect {
            subject: self.subject.clone(),
            class: self.class.into(),
            fact: Vec::from_iter(facts.iter().map(|&fact| self.by[fact].as_str())).join(" + "),
            from,
            to,
            change: mean.exp_m1(),
            interval: difference.map(|difference| difference.interval(0.95)),
            share: None,
        })
    }

    fn named(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&column| self.values[column].into()).collect()
    }

    /// From a fact's lowest version to each other one.
    fn steps(&self, fact: usize) -> impl Iterator<Item = [usize; 2]> + Clone {
        let columns = self.facts[fact].clone();
        columns.clone().skip(1).map(move |column| [columns.start, column])
    }

    fn effects(&self) -> Vec<Effect> {
        let size = |[from, to]: [usize; 2]| Some(self.fit.contrast(&[from], &[to])?.0.abs());
        let whole = (0..self.by.len()).filter_map(|fact| self.steps(fact).last()).map(size);
        let several = whole.clone().count() > 1;
        let total = whole.sum::<Option<f64>>().filter(|&total| several && total > 1e-9);
        let of_fact = |fact| {
            self.steps(fact).filter_map(move |[from, to]| {
                let share = total
                    .filter(|_| to + 1 == self.facts[fact].end)
                    .and_then(|total| Some(size([from, to])? / total));
                Some(Effect { share, ..self.effect(&[fact], &[from], &[to])? })
            })
        };
        (0..self.by.len()).flat_map(of_fact).collect()
    }

    /// Groups of facts. One that stands alone is entangled with the boards.
    fn inseparable(&self) -> Vec<Vec<usize>> {
        let entangled = |one: usize, other: usize| {
            self.steps(one).any(|step| self.steps(other).any(|next| self.fit.entangled(step, next)))
        };
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for fact in (0..self.by.len()).filter(|&fact| entangled(fact, fact)) {
            let linked =
                groups.extract_if(.., |group| group.iter().any(|&other| entangled(fact, other)));
            let group = BTreeSet::from_iter(linked.flatten().chain([fact]));
            groups.push(group.into_iter().collect());
        }
        groups
    }

    fn joint_effects(&self, group: &[usize]) -> Vec<Effect> {
        let cells = self.boards.iter().flatten();
        let mut seen = BTreeSet::from_iter(
            cells.map(|cell| Vec::from_iter(group.iter().map(|&fact| cell.columns[fact]))),
        );
        let lowest = seen.pop_first().filter(|_| group.len() > 1);
        seen.iter().filter_map(|to| self.effect(group, lowest.as_ref()?, to)).collect()
    }

    /// One change to a board's latest versions that the grid knows nothing of, without a reboot if possible.
    fn separating_run(
        &self,
        group: &[usize],
        names: Vec<String>,
        histories: &[&History],
    ) -> Option<SeparatingRun> {
        let mut facts = group.to_vec();
        facts.sort_by_key(|&fact| COSTLY.contains(&self.by[fact].as_str()));
        let on = |fact: usize, history: &History| {
            let values = |run: &&Record| {
                Option::<BTreeMap<_, _>>::from_iter(
                    self.by
                        .iter()
                        .map(|name| Some((name.clone(), run.fact(name.as_str())?.to_string()))),
                )
            };
            let mut facts = history.runs.iter().rev().find_map(values)?;
            let value = facts.get_mut(&self.by[fact])?;
            let mut columns = self.facts[fact].clone();
            let now = columns.clone().find(|&column| self.values[column] == value)?;
            *value = self.values
                [columns.rfind(|&column| self.fit.contrast(&[now], &[column]).is_none())?]
            .into();
            Some(SeparatingRun { group: names.clone(), board: history.into(), facts })
        };
        facts.into_iter().find_map(|fact| histories.iter().find_map(|history| on(fact, history)))
    }

    fn grid(&self) -> Grid {
        let offset = |cells: &Vec<Cell>| {
            Sample::from_iter(
                cells.iter().map(|cell| cell.sample.mean() - self.fit.level(&cell.columns)),
            )
            .mean()
        };
        let usual = Sample::from_iter(self.boards.iter().map(offset)).mean();
        // Where boards and facts are entangled, an adjustment would erase the very difference.
        let adjust = self.inseparable().iter().all(|group| group.len() > 1);
        let mut cells: BTreeMap<&[usize], (Vec<f64>, usize)> = BTreeMap::new();
        for board in &self.boards {
            let correction = if adjust { usual - offset(board) } else { 0.0 };
            for cell in board {
                let (means, runs) = cells.entry(&cell.columns).or_default();
                means.push(cell.sample.mean() + correction);
                *runs += cell.sample.len();
            }
        }
        let cell = |(columns, (means, runs))| GridCell {
            at: self.named(columns),
            value: Sample::from_iter(means).mean().exp(),
            runs,
        };
        Grid {
            subject: self.subject.clone(),
            class: self.class.into(),
            levels: self
                .facts
                .iter()
                .map(|columns| self.named(&Vec::from_iter(columns.clone())))
                .collect(),
            cells: cells.into_iter().map(cell).collect(),
        }
    }
}
