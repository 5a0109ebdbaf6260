//! Steps in each board's history, or over the values of a fact, with the facts that changed there.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use jiff::Timestamp;
use serde::Serialize;
use warpwatch_protocol::{BenchmarkName, FactKind, FactName, RunId, version_order};

use super::survey::{Survey, Tolerances, count_values};
use crate::{
    Error,
    data::{
        BenchmarkId, Board, ClockShortfall, Counted, Dataset, Finding, History, Record, Shift,
        Status, Subject, known_shifts, shifts_at_step,
    },
    parallel::each_board,
    stats::{Sample, Sides, change_points, planned_change_points},
};

/// The runs on either side of a step in which observed facts and details are looked for.
const NEARBY_RUNS: usize = 5;
/// Enough boards, and enough of their latest runs, to see that releases are measured in turn.
const SEARCHED_FOR_TURNS: usize = 100;

#[derive(Debug, Clone, Serialize)]
pub struct Changes {
    /// By device, then in the order of the search, then the largest loss first.
    #[serde(skip)]
    pub steps: Vec<Step>,
    pub devices: usize,
    #[serde(skip)]
    pub counted: Counted,
    pub runs: usize,
    /// The fact over whose values the search went, in place of time.
    pub by: Option<FactName>,
    /// Runs that lack that fact.
    pub runs_left_out: usize,
    /// Facts whose values were measured in turn, so that a search over time cannot see their steps.
    pub interleaved: BTreeSet<FactName>,
    /// Benchmarks that worked and now fail on some device. A failure is no step, having no value.
    pub failing: BTreeSet<BenchmarkName>,
    #[serde(flatten)]
    pub tolerances: Tolerances,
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
    #[serde(serialize_with = "Sides::as_array")]
    pub runs: Sides<usize>,
    /// In a search over a fact: its last value before the step, and its first after.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    pub changed: Vec<FactName>,
    pub facts: Vec<Shift>,
    pub details: Vec<Shift<String>>,
    /// After the step.
    #[serde(skip)]
    pub clocks: Vec<ClockShortfall>,
}

impl Survey {
    /// Finds the steps over time, or over the values of `by` in version order.
    pub fn changes(&self, dataset: &Dataset, by: Option<&FactName>) -> Result<Changes, Error> {
        self.check(dataset)?;
        by.map(|fact| count_values(dataset, fact)).transpose()?;
        Ok(self.search(dataset, dataset.histories_of(&self.runs), by))
    }

    /// As [`changes`](Self::changes), for some devices of a [checked](Self::check) survey, whose runs are all selected.
    pub fn changes_in_part(&self, dataset: &Dataset, by: Option<&FactName>) -> Changes {
        self.search(dataset, dataset.histories(), by)
    }

    pub(super) fn search(
        &self,
        dataset: &Dataset,
        mut histories: Vec<History>,
        by: Option<&FactName>,
    ) -> Changes {
        let wanted = self.benchmarks(dataset).into_iter();
        let tolerances =
            BTreeMap::from_iter(wanted.map(|id| (id, self.policy.tolerance_of(&dataset[id].name))));
        let count = |histories: &[History]| histories.iter().map(|one| one.runs.len()).sum();
        let selected: usize = count(&histories);
        let mut interleaved = BTreeSet::new();
        if let Some(fact) = by {
            for History { runs, .. } in &mut histories {
                runs.retain(|run| run.facts.contains_key(fact));
                sort_by_value(runs, fact);
            }
            histories.retain(|history| !history.runs.is_empty());
        } else {
            interleaved.extend(histories.iter().take(SEARCHED_FOR_TURNS).flat_map(taken_in_turn));
        }
        let found =
            each_board(&histories, |history| BoardSearch { dataset, history, by }.run(&tolerances));
        Changes {
            steps: found.flatten().collect(),
            devices: histories.len(),
            counted: Counted::of(&Vec::from_iter(histories.iter().map(Board::from))),
            runs: count(&histories),
            by: by.cloned(),
            runs_left_out: selected - count(&histories),
            interleaved,
            failing: (histories.iter().flat_map(failing))
                .filter(|id| tolerances.contains_key(id))
                .map(|id| dataset[id].name.clone())
                .collect(),
            tolerances: Tolerances::new(&self.policy, 0.0),
        }
    }
}

impl Changes {
    /// Takes in the report on devices that come later by name.
    pub fn append(&mut self, other: Self) {
        self.steps.extend(other.steps);
        self.devices += other.devices;
        self.counted = self.counted.max(other.counted);
        self.runs += other.runs;
        self.runs_left_out += other.runs_left_out;
        self.interleaved.extend(other.interleaved);
        self.failing.extend(other.failing);
    }
}

/// In version order. A commit's hash or a word has none, so those stand as they were first measured.
fn sort_by_value(runs: &mut [&Record], fact: &FactName) {
    let values = || runs.iter().filter_map(|&run| run.fact(fact));
    if !fact.orders_as_versions(values()) {
        let first: BTreeMap<_, _> =
            values().zip(0..).collect::<Vec<_>>().into_iter().rev().collect();
        runs.sort_by_key(|run| run.fact(fact).map(|value| first[value]));
    } else {
        runs.sort_by(|one, other| version_order(&one.facts[fact], &other.facts[fact]));
    }
}

/// The benchmarks that gave a value, and then failed in each of the last two runs.
fn failing(history: &History) -> Vec<BenchmarkId> {
    let [earlier @ .., before, last] = &history.runs[..] else { return Vec::new() };
    let with = |runs: &[&Record], state: fn(&Status) -> bool| {
        let entries = runs.iter().flat_map(|run| &run.entries).filter(|entry| state(&entry.status));
        BTreeSet::from_iter(entries.map(|entry| entry.benchmark))
    };
    let [before, last] =
        [before, last].map(|&run| with(&[run], |status| matches!(status, Status::Failed(_))));
    let mut failing = Vec::from_iter(&before & &last);
    if !failing.is_empty() {
        let worked = with(earlier, |status| matches!(status, Status::Ok { .. }));
        failing.retain(|id| worked.contains(id));
    }
    failing
}

/// The versions and labels that went back to an earlier value in at least half of a board's runs.
fn taken_in_turn(history: &History) -> Vec<FactName> {
    let runs = &history.runs[history.runs.len().saturating_sub(SEARCHED_FOR_TURNS)..];
    let in_turn = |name: &&FactName| {
        let mut values = Vec::from_iter(runs.iter().filter_map(|run| run.fact(name)));
        values.dedup();
        let returns = values.len() - BTreeSet::from_iter(&values).len();
        returns >= runs.len().div_ceil(2).max(3)
    };
    let names = runs.last().into_iter().flat_map(|run| run.facts.keys());
    let versions = names.filter(|name| name.kind() == FactKind::Label || name.is_version());
    versions.filter(in_turn).cloned().collect()
}

/// One board's runs, in the order of time or of a fact's values.
struct BoardSearch<'a> {
    dataset: &'a Dataset,
    history: &'a History<'a>,
    by: Option<&'a FactName>,
}

/// One benchmark's values, each with the place of its run.
#[derive(Default)]
struct Points {
    places: Vec<usize>,
    logs: Vec<f64>,
}

impl BoardSearch<'_> {
    fn run(&self, tolerances: &BTreeMap<BenchmarkId, f64>) -> Vec<Step> {
        let runs = &self.history.runs;
        let mut series: BTreeMap<BenchmarkId, Points> = BTreeMap::new();
        for (place, run) in runs.iter().enumerate() {
            for entry in
                run.entries.iter().filter(|entry| tolerances.contains_key(&entry.benchmark))
            {
                let Some(log) = self.dataset.log(entry) else { continue };
                let points = series.entry(entry.benchmark).or_default();
                points.places.push(place);
                points.logs.push(log);
            }
        }
        let upgrades = match self.by {
            Some(by) => {
                (1..runs.len()).filter(|&at| runs[at - 1].fact(by) != runs[at].fact(by)).collect()
            }
            None => self.history.upgrades(),
        };
        let mut found = Vec::new();
        for (&id, points) in &series {
            let mut planned = Vec::from_iter(
                upgrades
                    .iter()
                    .map(|upgrade| points.places.partition_point(|place| place < upgrade)),
            );
            planned.dedup();
            let find = if self.by.is_some() { planned_change_points } else { change_points };
            let bounds =
                [vec![0], find(&points.logs, &planned, tolerances[&id]), vec![points.logs.len()]]
                    .concat();
            for &[start, cut, end] in bounds.array_windows() {
                let step = self.step(id, points, Sides::new(start..cut, cut..end));
                found.extend(step.map(|step| (points.places[cut], step)));
            }
        }
        let loss = |step: &Step| step.subject.log_loss(step.change);
        found.sort_by(|(place, step), (other_place, other)| {
            place.cmp(other_place).then(loss(other).total_cmp(&loss(step)))
        });
        found.into_iter().map(|(_, step)| step).collect()
    }

    /// `None` for a benchmark that is not judged.
    fn step(&self, id: BenchmarkId, points: &Points, levels: Sides<Range<usize>>) -> Option<Step> {
        let runs = levels.clone().map(|level| {
            Vec::from_iter(points.places[level].iter().map(|&place| self.history.runs[place]))
        });
        let medians =
            levels.map(|level| Sample::from_iter(points.logs[level].iter().copied()).median());
        let (last_before, first_after) = (*runs.base.last()?, *runs.head.first()?);
        // A few runs in time, or all those of the two neighbouring values.
        let count_near = |level: &[&Record], nearest: &Record| match self.by {
            Some(by) => level.iter().filter(|run| run.fact(by) == nearest.fact(by)).count(),
            None => level.len().min(NEARBY_RUNS),
        };
        let nearby = Sides {
            base: &runs.base[runs.base.len() - count_near(&runs.base, last_before)..],
            head: &runs.head[..count_near(&runs.head, first_after)],
        };
        let facts = if self.by.is_some() { known_shifts(nearby) } else { shifts_at_step(nearby) };
        let (subject, scale) = (Subject::from(&self.dataset[id]), self.dataset.scale(id));
        let change = scale.change(medians.base, medians.head);
        let value_of = |run: &Record| run.fact(self.by?).map(String::from);
        Some(Step {
            board: self.history.into(),
            run: first_after.id.clone(),
            time: first_after.time,
            verdict: if subject.loss(change)? > 0.0 { Finding::Slower } else { Finding::Faster },
            subject,
            change,
            before: scale.value(medians.base),
            after: scale.value(medians.head),
            runs: runs.as_ref().map(Vec::len),
            from: value_of(last_before),
            to: value_of(first_after),
            changed: facts.iter().map(|shift| shift.name.clone()).collect(),
            facts,
            details: self.dataset.detail_shifts(id, nearby),
            clocks: self.dataset.clock_shortfalls(nearby.head),
        })
    }
}
