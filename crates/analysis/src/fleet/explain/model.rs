//! The fit of one benchmark on one class, and what it says of each fact.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use warpwatch_protocol::{FactName, Property};

use super::{
    Failed, Samples,
    fit::{Fit, Observation, PairTerm},
    interaction,
    levels::Levels,
    report::{Effect, Explanation, FailedCell, Grid, GridCell, Interaction, SeparatingRun},
};
use crate::{
    data::{BenchmarkId, Dataset, History, Record, Subject},
    stats::{Difference, Direction, LogScale, Sample},
};

pub struct Model<'a> {
    subject: Subject,
    class: &'a str,
    by: &'a [FactName],
    levels: &'a Levels<'a>,
    /// The value that each column stands for.
    values: Vec<&'a str>,
    /// Each fact's columns, the oldest value first.
    facts: Vec<Range<usize>>,
    boards: Vec<Vec<Observation>>,
    failed: Failed<'a>,
    scale: LogScale,
    tolerance: f64,
    fit: Fit,
}

impl<'a> Model<'a> {
    pub fn new(
        dataset: &Dataset,
        id: BenchmarkId,
        class: &'a str,
        levels: &'a Levels<'a>,
        samples: Vec<Samples<'a>>,
        failed: Failed<'a>,
        tolerance: f64,
    ) -> Self {
        let by = levels.by;
        let (mut values, mut facts) = (Vec::new(), Vec::new());
        for fact in 0..by.len() {
            let start = values.len();
            values.extend(
                levels.in_order(fact, samples.iter().flatten().map(|(values, _)| values[fact])),
            );
            facts.push(start..values.len());
        }
        let cell = |(at, sample): (&[&str], Sample)| {
            let columns = facts.iter().zip(at).filter_map(|(columns, value)| {
                columns.clone().find(|&column| values[column] == *value)
            });
            Observation { columns: columns.collect(), sample }
        };
        let boards =
            Vec::from_iter(samples.into_iter().map(|board| board.into_iter().map(cell).collect()));
        let subject = Subject::from(&dataset[id]);
        let fit = interaction::fit(&boards, &facts, Direction::of_loss(subject.better), tolerance);
        let scale = dataset.scale(id);
        Self { subject, class, by, levels, values, facts, boards, failed, scale, tolerance, fit }
    }

    pub fn add_to(&self, explanation: &mut Explanation, histories: &[&History]) {
        let shares = self.shares();
        let share = |column: usize| shares.get(&column).copied();
        for fact in 0..self.by.len() {
            explanation.effects.extend(self.steps(fact).filter_map(|[from, to]| {
                Some(Effect { share: share(to), ..self.effect(&[fact], &[from], &[to])? })
            }));
        }
        for (column, pair) in self.fit.pairs() {
            let Some(found) = self.interaction(column, pair, share(column)) else { continue };
            explanation.joint_effects.push(found.effect.clone());
            explanation.interactions.push(found);
        }
        for group in self.inseparable() {
            let mut names = Vec::from_iter(group.iter().map(|&fact| self.by[fact].to_string()));
            if let [fact] = group[..] {
                names.push("device".into());
                explanation.joint_effects.extend(self.across_devices(fact, names.join(" + ")));
            } else {
                explanation.joint_effects.extend(self.joint_effects(&group));
            }
            let places = explanation.inseparable_in.entry(names.clone()).or_default();
            places.push((self.subject.clone(), self.class.into()));
            if explanation.inseparable.insert(names.clone()) {
                explanation.separating_runs.extend(self.separating_run(&group, names, histories));
            }
        }
        explanation.failures.extend(self.failed.iter().map(|(at, &(failed, reason))| FailedCell {
            subject: self.subject.clone(),
            class: self.class.into(),
            at: at.iter().map(ToString::to_string).collect(),
            failed,
            reason: reason.lines().next().unwrap_or_default().into(),
        }));
    }

    fn effect(&self, facts: &[usize], from: &[usize], to: &[usize]) -> Option<Effect> {
        let fact = Vec::from_iter(facts.iter().map(|&fact| self.by[fact].as_str())).join(" + ");
        Some(self.described(fact, [from, to], self.fit.contrast(from, to)?))
    }

    fn described(
        &self,
        fact: String,
        ends: [&[usize]; 2],
        (mean, difference): (f64, Option<Difference>),
    ) -> Effect {
        let [from, to] = ends.map(|columns| self.named(columns).join(" + "));
        let level = self.means_at(ends[0]).mean();
        let change = self.scale.change(level, level + mean);
        let is_ratio = [level, level + mean].iter().all(|&log| self.scale.value(log) > 0.0);
        Effect {
            subject: self.subject.clone(),
            class: self.class.into(),
            fact,
            from,
            to,
            change,
            interval: difference.filter(|_| is_ratio).map(|difference| difference.interval(0.95)),
            share: None,
        }
    }

    /// The mean of each board that ran with these values.
    fn means_at(&self, columns: &[usize]) -> Sample {
        let mean = |cells: &Vec<Observation>| {
            let has =
                |cell: &&Observation| columns.iter().all(|column| cell.columns.contains(column));
            let (sum, count) = (cells.iter().filter(has))
                .fold((0.0, 0.0), |(sum, count), cell| (sum + cell.sample.mean(), count + 1.0));
            (count > 0.0).then(|| sum / count)
        };
        self.boards.iter().filter_map(mean).collect()
    }

    fn named(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&column| self.values[column].into()).collect()
    }

    /// From a fact's lowest version to each other one.
    fn steps(&self, fact: usize) -> impl Iterator<Item = [usize; 2]> + Clone {
        let columns = self.facts[fact].clone();
        columns.clone().skip(1).map(move |column| [columns.start, column])
    }

    /// By column: its part of the loss from the lowest versions to the highest. Where nothing
    /// lost, it is the part of the gain.
    fn shares(&self) -> BTreeMap<usize, f64> {
        let highest = Vec::from_iter(self.facts.iter().map(|columns| columns.end - 1));
        let own = (0..self.by.len()).filter_map(|fact| self.steps(fact).last());
        let own = own.map(|[from, to]| Some((to, self.fit.contrast(&[from], &[to])?.0)));
        let joint = self.fit.pairs().filter(|(_, pair)| pair.applies(&highest));
        let joint = joint.map(|(column, _)| Some((column, self.fit.contrast(&[], &[column])?.0)));
        let parts = Option::<Vec<_>>::from_iter(own.chain(joint)).filter(|parts| parts.len() > 1);
        let parts = parts.unwrap_or_default();
        let loss = Direction::of_loss(self.subject.better).unwrap_or(Direction::Up);
        let moved = |way: &Direction| {
            parts.iter().any(|&(_, size)| way.along(size) > way.margin(self.tolerance))
        };
        let Some(way) = [loss, loss.opposite()].into_iter().find(moved) else {
            return BTreeMap::new();
        };
        let parts = parts.iter().map(|&(column, size)| (column, way.along(size)));
        let parts = parts.filter(|&(_, size)| size > -way.opposite().margin(self.tolerance));
        let total: f64 = parts.clone().map(|(_, size)| size.max(0.0)).sum();
        parts.map(|(column, size)| (column, size.max(0.0) / total)).collect()
    }

    fn interaction(
        &self,
        column: usize,
        pair: &PairTerm,
        share: Option<f64>,
    ) -> Option<Interaction> {
        let names = pair.facts.map(|fact| self.by[fact].clone());
        let lowest = pair.facts.map(|fact| self.facts[fact].start);
        let values = pair.columns.clone().map(|columns| columns.start);
        let fact = format!("{} + {}", names[0], names[1]);
        let effect = self.described(fact, [&lowest, &values], self.fit.contrast(&[], &[column])?);
        Some(Interaction {
            effect: Effect { share, ..effect },
            facts: names,
            values: pair.columns.clone().map(|columns| self.named(&Vec::from_iter(columns))),
        })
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
        let Some(lowest) = seen.pop_first() else { return Vec::new() };
        let effect = |to: &Vec<usize>| {
            self.effect(group, &lowest, to).or_else(|| {
                let names = group.iter().map(|&fact| self.by[fact].as_str()).chain(["device"]);
                Some(self.observed(Vec::from_iter(names).join(" + "), [&lowest, to]))
            })
        };
        seen.iter().filter_map(effect).collect()
    }

    /// The steps of a fact that no board took, measured between the boards on their two sides.
    fn across_devices(&self, fact: usize, name: String) -> impl Iterator<Item = Effect> {
        let untaken =
            self.steps(fact).filter(|&[from, to]| self.fit.contrast(&[from], &[to]).is_none());
        untaken.map(move |[from, to]| self.observed(name.clone(), [&[from], &[to]]))
    }

    fn observed(&self, name: String, ends: [&[usize]; 2]) -> Effect {
        let [from, to] = ends.map(|columns| self.means_at(columns));
        let difference = (from.len().min(to.len()) > 1).then(|| Difference::welch(&from, &to));
        self.described(name, ends, (to.mean() - from.mean(), difference))
    }

    /// One change to a board's latest versions that the grid knows nothing of, without a reboot if possible.
    fn separating_run(
        &self,
        group: &[usize],
        names: Vec<String>,
        histories: &[&History],
    ) -> Option<SeparatingRun> {
        let mut facts = group.to_vec();
        facts.sort_by_key(|&fact| self.by[fact].is(Property::NeedsReboot));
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
            // Where the benchmark failed in such a run, another would tell no more.
            let was_run = history.runs.iter().any(|run| values(run).as_ref() == Some(&facts));
            (!was_run).then(|| SeparatingRun { group: names.clone(), board: history.into(), facts })
        };
        facts.into_iter().find_map(|fact| histories.iter().find_map(|history| on(fact, history)))
    }

    pub fn grid(&self) -> Grid {
        let offset = |cells: &Vec<Observation>| {
            let offsets = cells.iter().map(|one| one.sample.mean() - self.fit.level(&one.columns));
            Sample::from_iter(offsets).mean()
        };
        let usual = Sample::from_iter(self.boards.iter().map(offset)).mean();
        // Where boards and facts are entangled, an adjustment would erase the very difference.
        let adjust = self.fit.connects(&self.boards);
        let mut measured: BTreeMap<&[usize], (Vec<f64>, usize)> = BTreeMap::new();
        for board in &self.boards {
            let correction = if adjust { usual - offset(board) } else { 0.0 };
            for cell in board {
                let (means, runs) = measured.entry(&cell.columns).or_default();
                means.push(cell.sample.mean() + correction);
                *runs += cell.sample.len();
            }
        }
        let mut cells =
            Vec::from_iter(measured.into_iter().map(|(columns, (means, runs))| GridCell {
                at: self.named(columns),
                value: self.scale.value(Sample::from_iter(means).mean()),
                runs,
            }));
        for &at in self.failed.keys() {
            if !cells.iter().any(|cell| cell.at == at) {
                let at = at.iter().map(ToString::to_string).collect();
                cells.push(GridCell { at, value: f64::NAN, runs: 0 });
            }
        }
        let level = |fact: usize| {
            self.levels.in_order(fact, cells.iter().map(|cell| cell.at[fact].as_str()))
        };
        let levels =
            (0..self.by.len()).map(|fact| level(fact).into_iter().map(String::from).collect());
        let levels: Vec<Vec<String>> = levels.collect();
        cells.sort_by_cached_key(|cell| {
            let places = levels.iter().zip(&cell.at);
            Vec::from_iter(places.map(|(values, own)| values.iter().position(|value| value == own)))
        });
        Grid { subject: self.subject.clone(), class: self.class.into(), levels, cells }
    }
}
