//! From cells to a verdict for each benchmark and class, with errors controlled over the report.

use warpwatch_protocol::Better;

use super::{
    DeviceRow, Doubt, Finding, Method, Row,
    cells::{Cell, Table},
    devices,
    estimate::{Estimate, LEAST_RUNS, estimate},
    groups::Group,
};
use crate::{
    BenchmarkId, DEFAULT_TOLERANCE, Dataset, Policy, Record,
    evidence::entries,
    history::loss_sign,
    parallel::each_column,
    stats::{Difference, Sample, false_discovery_cut, log_bound},
};

/// The rate of false discoveries among the classes' verdicts, and among the devices of a class
/// that is known to have changed.
const RATE: f64 = 0.05;
/// The chance that any device is wrongly singled out from a class that did not change.
const DEVICE_RATE: f64 = 0.005;
/// Past this, more runs are no practical advice.
const MOST_RUNS: f64 = 100.0;

struct Draft<'a> {
    group: &'a Group<'a>,
    id: BenchmarkId,
    cells: &'a [Cell],
    estimate: Option<Estimate>,
    sign: Option<f64>,
    demanded: Option<f64>,
}

/// The worst row comes first.
pub fn rows(dataset: &Dataset, tables: &[(&Group, Table)], policy: &Policy) -> Vec<Row> {
    let mut drafts = Vec::new();
    for (group, table) in tables {
        let columns = Vec::from_iter(table.iter().filter(|(_, cells)| is_row(cells)));
        drafts.extend(each_column(columns, group.members.len(), |(&id, cells)| {
            let (estimate, sign) = (estimate(cells, group.as_given), loss_sign(dataset[id].better));
            let demanded = policy.tolerance_for(dataset[id].name.as_str());
            Draft { group, id, cells, estimate, sign, demanded }
        }));
    }
    let tests = Vec::from_iter(drafts.iter().filter_map(Draft::test));
    // Losses and gains are cut apart, so that many true gains never admit a false loss.
    let cuts = [Finding::Slower, Finding::Faster].map(|direction| {
        let p = tests.iter().filter(|test| test.0 == direction).map(|test| test.1);
        (direction, false_discovery_cut(p, tests.len(), RATE))
    });
    let device_rate = DEVICE_RATE / tests.len().max(1) as f64;
    let boards = drafts.iter().map(|draft| draft.cells.len()).max().unwrap_or_default();
    let mut rows = each_column(&drafts, boards, |draft| {
        let verdict = match (draft.test(), draft.difference()) {
            (Some((found, p)), _) if cuts.iter().any(|cut| cut.0 == found && p <= cut.1) => found,
            (Some(_), Some(difference)) if difference.within(draft.tolerance()) => Finding::Same,
            _ => Finding::Inconclusive,
        };
        draft.finish(dataset, verdict, device_rate)
    });
    let order = |row: &Row| {
        let loss = row.change.map_or(0.0, |change| row.subject.rank(change));
        (row.verdict.min(Finding::Inconclusive), !row.judged, -loss)
    };
    rows.sort_by(|left, right| {
        order(left).partial_cmp(&order(right)).unwrap_or(std::cmp::Ordering::Equal)
    });
    rows
}

/// A benchmark that only one side measured has a row only if that is a problem.
pub fn is_row(cells: &[Cell]) -> bool {
    cells.iter().any(|cell| cell.problem.is_some())
        || cells.iter().any(|cell| cell.base.is_some())
            && cells.iter().any(|cell| cell.head.is_some())
}

impl Draft<'_> {
    fn tolerance(&self) -> f64 {
        self.demanded.unwrap_or(DEFAULT_TOLERANCE)
    }

    fn difference(&self) -> Option<Difference> {
        self.estimate.as_ref()?.difference.ok()
    }

    /// The direction of the change, and its p-value.
    fn test(&self) -> Option<(Finding, f64)> {
        let difference = self.difference()?;
        let direction =
            if self.sign? * difference.mean > 0.0 { Finding::Slower } else { Finding::Faster };
        Some((direction, difference.p_beyond(self.tolerance())))
    }

    fn finish(&self, dataset: &Dataset, class_verdict: Finding, device_rate: f64) -> Row {
        let estimate = self.estimate.as_ref();
        let judged = self.sign.is_some() && estimate.is_some();
        let devices = self.devices(class_verdict, device_rate);
        let any = |verdict| devices.iter().any(|device| device.verdict == verdict);
        let problems = self.cells.iter().filter_map(|cell| cell.problem.as_ref());
        let problem = problems.min_by_key(|(verdict, problem)| (!problem.new, *verdict));
        let verdict = match problem {
            Some((Finding::Failed, problem)) if problem.new => Finding::Failed,
            _ if class_verdict == Finding::Slower || any(Finding::Slower) => Finding::Slower,
            Some((verdict, problem)) if problem.new || estimate.is_none() => *verdict,
            _ => class_verdict,
        };
        let largest_loss = self.difference().zip(self.sign).map(|(difference, sign)| {
            difference.interval(0.9).iter().fold(0.0, |largest: f64, end| largest.max(sign * end))
        });
        let doubt = match estimate.map(|estimate| estimate.difference) {
            _ if any(Finding::Missing) => Some(Doubt::Missing),
            _ if !judged || verdict <= Finding::Slower => None,
            Some(Err(doubt)) => Some(doubt),
            _ if devices.iter().any(|device| device.suspect) => Some(Doubt::TooFewRuns),
            _ => (self.demanded.is_some() && largest_loss > self.demanded)
                .then_some(Doubt::Tolerance),
        };
        let sides = self.telling_runs(&devices);
        let level = |side: usize| match estimate {
            Some(estimate) => Some(estimate.levels[side].exp()),
            None => {
                let values = entries(&sides[side], self.id).filter_map(|entry| entry.value());
                Some(Sample::from_iter(values).median()).filter(|median| median.is_finite())
            }
        };
        Row {
            subject: (&dataset[self.id]).into(),
            class: self.group.name.clone(),
            verdict,
            class_verdict: if estimate.is_some() { class_verdict } else { verdict },
            change: estimate.map(|estimate| (estimate.levels[1] - estimate.levels[0]).exp_m1()),
            interval: self.difference().map(|difference| difference.interval(0.95)),
            base: level(0),
            head: level(1),
            runs: estimate.map_or_else(
                || sides.each_ref().map(|runs| entries(runs, self.id).count()),
                |estimate| estimate.runs,
            ),
            method: estimate.map_or(Method::Runs, |estimate| estimate.method),
            tolerance: self.tolerance(),
            judged: judged
                || estimate.is_none()
                    && problem.is_some()
                    && dataset[self.id].better != Better::Neither,
            largest_loss,
            more_runs: self.more_runs().filter(|_| judged && verdict == Finding::Inconclusive),
            doubt,
            problem: problem.map(|(_, problem)| problem.clone()),
            details: dataset.detail_shifts(self.id, [&sides[0], &sides[1]]),
            devices,
        }
    }

    /// Every board that ran the head.
    fn devices(&self, class_verdict: Finding, device_rate: f64) -> Vec<DeviceRow> {
        let changed = matches!(class_verdict, Finding::Slower | Finding::Faster);
        let rate = if changed { RATE } else { device_rate };
        let judgements =
            devices::judge(self.cells, self.sign.unwrap_or(1.0), self.tolerance(), rate);
        let alone = self.estimate.as_ref().filter(|estimate| estimate.devices == 1);
        let row = |(cell, judgement): (&Cell, devices::Judgement)| {
            let is_class = alone.is_some_and(|estimate| {
                cell.pair().is_some() || estimate.method == Method::Observational
            });
            let verdict = match &cell.problem {
                Some((verdict, _)) => *verdict,
                None if cell.head.is_none() => return None,
                None if self.sign.is_none() => Finding::Inconclusive,
                None if is_class => class_verdict,
                None => judgement.verdict,
            };
            Some(DeviceRow {
                board: self.group.members[cell.member].board.clone(),
                verdict,
                change: judgement.change.map(f64::exp_m1),
                suspect: judgement.suspect
                    && verdict == Finding::Inconclusive
                    && self.test().is_some()
                    && !is_class,
            })
        };
        self.cells.iter().zip(judgements).filter_map(row).collect()
    }

    /// The base and head runs of the board that lost the most, in which to look for details.
    fn telling_runs(&self, devices: &[DeviceRow]) -> [Vec<&Record>; 2] {
        let members = || self.cells.iter().map(|cell| (cell, &self.group.members[cell.member]));
        let loss = |device: &DeviceRow| self.sign.unwrap_or(1.0) * device.change.unwrap_or(0.0);
        let worst = devices.iter().max_by(|left, right| loss(left).total_cmp(&loss(right)));
        let head =
            members().find(|(_, member)| worst.is_some_and(|worst| worst.board == member.board));
        let base = head.into_iter().chain(members()).find(|(cell, _)| cell.base.is_some());
        [base.map(|(_, member)| member.base.clone()), head.map(|(_, member)| member.head.clone())]
            .map(Option::unwrap_or_default)
    }

    /// The error falls with the root of the runs. Showing a change takes a wider margin than ruling
    /// one out, since it is one test of many.
    fn more_runs(&self) -> Option<usize> {
        let estimate = self.estimate.as_ref()?;
        let runs = estimate.runs[0].min(estimate.runs[1]);
        let difference = match estimate.difference {
            Err(Doubt::TooFewRuns) => return Some((LEAST_RUNS - runs).div_ceil(estimate.devices)),
            Ok(difference) if estimate.method != Method::Observational || self.group.as_given => {
                difference
            }
            _ => return None,
        };
        let beyond = difference.mean.abs() - log_bound(self.tolerance(), difference.mean);
        let errors = if beyond > 0.0 { 4.0 } else { 2.0 };
        let each = runs as f64 / estimate.devices as f64;
        let more = each * (errors * difference.error / beyond).powi(2) - each;
        (more <= MOST_RUNS).then(|| more.ceil().max(1.0) as usize)
    }
}
