//! Chooses the advice that a comparison gives.

use std::{cmp::Reverse, collections::BTreeSet};

use warpwatch_protocol::{Code, FactKind, FactName};

use super::{
    advice::{Advice, SettlingRun, names},
    comparison::Comparison,
    estimate::LEAST_RUNS,
    failures::Rise,
    groups::{Group, Groups, Hardware},
    losses::losses,
    request::Request,
    results::Problem,
    row::{Doubt, Row},
};
use crate::{
    data::{Finding, Key, Selection, Selector},
    stats::{Role, Sides},
};

/// With this many runs a side, a rise from no failures to one in four can be shown.
const RUNS_FOR_FAILURES: u64 = 25;
/// Noise that could hide this loss is worth explaining.
const WIDE_LOSS: f64 = 0.1;
const SEARCHED_BOARDS: usize = 20;

pub(super) fn advice(comparison: &Comparison, request: &Request, groups: &Groups) -> Vec<Advice> {
    if let Hardware::Refused(_) = comparison.hardware {
        return vec![settle(groups.apart.iter(), comparison), Advice::AllowDifferentHardware];
    }
    let rows = &comparison.benchmarks;
    let mut advice = Vec::from_iter(
        names(rows.iter().filter(|row| row.is_edited() && row.subject.measure.is_none()))
            .map(Advice::UndoEdit),
    );
    let unsettled =
        BTreeSet::from_iter(comparison.doubted(Doubt::TooFewDevices).map(|row| &row.class));
    if comparison.hardware.is_overridden() {
        advice.push(settle(groups.compared.iter().rev(), comparison));
    } else if let Some(group) =
        groups.compared.iter().rfind(|group| unsettled.contains(&group.name))
    {
        advice.push(settle([group].into_iter(), comparison));
    }
    advice.extend(
        comparison.slower_host.as_ref().map(|host| Advice::Interleave(host.devices.clone())),
    );
    let more_runs = [
        reach_least_runs(comparison),
        confirm_suspects(comparison, groups),
        decide(comparison),
        count_failures(comparison),
    ];
    if more_runs.iter().any(Option::is_some) {
        advice.extend(more_runs.into_iter().flatten());
        advice.extend(
            Role::BOTH.into_iter().filter_map(|role| admit_new_runs(role, &request.sides[role])),
        );
    }
    advice.extend(widen_tolerance(comparison));
    advice.extend(select_one_value(rows, groups));
    advice.extend(measure_missing(comparison));
    advice.extend(hear_from_unreported(comparison, groups));
    if !rows.iter().any(Row::is_compared) {
        advice.extend(
            names(rows.iter().filter(|row| row.lacks_direction())).map(Advice::RecordDirection),
        );
    }
    advice
}

fn settle<'a>(groups: impl Iterator<Item = &'a Group<'a>>, comparison: &Comparison) -> Advice {
    let members = Vec::from_iter(groups.flat_map(|group| &group.members));
    // The board that ran a side last is the likeliest to be there still.
    let first = Sides::from_fn(|role| {
        let ran = members.iter().filter(|member| member.ran(role));
        ran.min_by_key(|member| Reverse(member.runs[role].last().and_then(|run| run.time)))
    });
    let boards = first.map(|member| Some(member?.board.clone()));
    // A side may mix several values of a fact, and only those of one run can be run again.
    let latest = Sides::from_fn(|role| first[role]?.runs[role].last());
    let mut software = Sides::<Vec<_>>::default();
    for name in comparison.facts.iter().map(|fact| &fact.shift.name) {
        let Sides { base, head } = latest.map(|run| run?.fact(name));
        if base != head && matches!(name.kind(), FactKind::Software | FactKind::Label) {
            software.base.extend(base.map(|value| Selector::new(name, value)));
            software.head.extend(head.map(|value| Selector::new(name, value)));
        }
    }
    Advice::Settle(SettlingRun {
        software,
        boards: boards.both().filter(|boards| boards.base != boards.head),
    })
}

fn reach_least_runs(comparison: &Comparison) -> Option<Advice> {
    let short = comparison.doubted(Doubt::TooFewRuns).filter(|row| row.is_untested());
    let more = Sides::from_fn(|role| {
        short.clone().map(|row| LEAST_RUNS.saturating_sub(row.runs[role])).max()
    })
    .both()?;
    let some_are_tested = comparison.benchmarks.iter().any(|row| row.largest_loss.is_some());
    (more.base + more.head > 0).then(|| Advice::ReachLeastRuns {
        more,
        benchmarks: if some_are_tested { names(short.clone()) } else { None },
        boards: short.flat_map(|row| &row.devices).map(|device| device.board.clone()).collect(),
    })
}

fn confirm_suspects(comparison: &Comparison, groups: &Groups) -> Option<Advice> {
    let suspects = comparison
        .doubted(Doubt::TooFewRuns)
        .flat_map(|row| &row.devices)
        .filter(|device| device.suspect);
    let boards = BTreeSet::from_iter(suspects.map(|device| device.board.clone()));
    let runs = groups
        .members()
        .filter(|member| boards.contains(&member.board))
        .map(|member| member.runs.head.len())
        .max()?;
    Some(Advice::ConfirmSuspects { boards, runs: runs + 2 })
}

fn decide(comparison: &Comparison) -> Option<Advice> {
    let lost =
        losses(&comparison.benchmarks, &comparison.time_lost).into_iter().map(|loss| loss.row);
    let likely = lost.filter(|row| {
        row.doubt == Some(Doubt::TooFewRuns)
            && !row.is_untested()
            && !row.devices.iter().any(|device| device.suspect)
    });
    let within_reach = comparison.beyond_bounds().filter(|row| !row.is_out_of_reach());
    let undecided = Vec::from_iter(likely.chain(within_reach));
    // A likely loss is large, so as many runs again tell much, whatever the noise.
    let more_runs = undecided
        .iter()
        .map(|row| row.more_runs.unwrap_or(row.runs.head.div_ceil(row.devices.len())))
        .max()?;
    Some(Advice::Decide { benchmarks: names(undecided)?, more_runs })
}

fn count_failures(comparison: &Comparison) -> Option<Advice> {
    let flaky = comparison.failing(Rise::Likely);
    let benchmarks = names(flaky.clone())?;
    let boards = BTreeSet::from_iter(
        flaky.clone().flat_map(|row| row.boards_with(Finding::Failed)).cloned(),
    );
    if !boards.is_empty() {
        return Some(Advice::RepeatHead { benchmarks, boards });
    }
    let twice_as_many =
        flaky.filter_map(|row| row.failures).map(|failures| 2 * failures.rates.head.runs);
    Some(Advice::CountFailures {
        benchmarks,
        runs: twice_as_many.fold(RUNS_FOR_FAILURES, u64::max),
    })
}

fn admit_new_runs(role: Role, selection: &Selection) -> Option<Advice> {
    match selection.baseline() {
        Some(name) => Some(Advice::SaveBaselineAgain { role, name: name.into() }),
        None => selection.names(&Key::Run).then_some(Advice::ExtendListOfRuns(role)),
    }
}

fn widen_tolerance(comparison: &Comparison) -> Option<Advice> {
    let out_of_reach = comparison.beyond_bounds().filter(|row| row.is_out_of_reach());
    let largest_loss = out_of_reach.clone().filter_map(|row| row.largest_loss).fold(0.0, f64::max);
    Some(Advice::WidenTolerance { benchmarks: names(out_of_reach)?, largest_loss })
}

fn select_one_value(rows: &[Row], groups: &Groups) -> Option<Advice> {
    if !rows
        .iter()
        .any(|row| row.verdict == Finding::Inconclusive && row.largest_loss > Some(WIDE_LOSS))
    {
        return None;
    }
    let mut sides = groups
        .members()
        .take(SEARCHED_BOARDS)
        .flat_map(|member| Role::BOTH.map(|role| (role, &member.runs[role])));
    sides.find_map(|(role, runs)| {
        // A label that is new in each run, such as a date, makes no groups.
        let is_mixed = |name: &&FactName| {
            let values = BTreeSet::from_iter(runs.iter().filter_map(|run| run.fact(name)));
            !name.is_observed() && (2..=runs.len() / 3).contains(&values.len())
        };
        let facts = Vec::from_iter(runs.last()?.facts.keys().filter(is_mixed).cloned());
        (!facts.is_empty()).then_some(Advice::SelectOneValue { role, facts })
    })
}

fn measure_missing(comparison: &Comparison) -> impl Iterator<Item = Advice> {
    let (mut interrupted, mut redefined, mut absent) = (Vec::new(), Vec::new(), Vec::new());
    for row in comparison.doubted(Doubt::Missing) {
        match &row.problem {
            Some(problem)
                if problem.fault().is_some_and(|fault| fault.code == Code::Interrupted) =>
            {
                interrupted.push(row)
            }
            Some(Problem::Redefined) => redefined.push(row),
            _ => absent.push(row),
        }
    }
    let boards = absent.iter().flat_map(|row| row.boards_with(Finding::Missing)).cloned().collect();
    let advice = [
        names(interrupted).map(Advice::RepeatInterrupted),
        names(redefined).map(Advice::MeasureAsInBase),
        names(absent).map(|benchmarks| Advice::MeasureInHead { benchmarks, boards }),
    ];
    advice.into_iter().flatten()
}

/// A device that has run the base need not go back to it.
fn hear_from_unreported(comparison: &Comparison, groups: &Groups) -> impl Iterator<Item = Advice> {
    let members = groups.compared.iter().chain(&groups.apart).flat_map(|group| &group.members);
    let waiting = members.filter(|member| !member.ran(Role::Head));
    let waiting = BTreeSet::from_iter(waiting.map(|member| &member.board.device));
    // Other hardware under the same name has run the head, and has no base.
    let apart = groups.apart.iter().flat_map(|group| &group.members);
    let without_base = apart.filter(|member| member.ran(Role::Head));
    let without_base = BTreeSet::from_iter(without_base.map(|member| &member.board.device));
    let lacks_only_head = |device: &_| waiting.contains(device) && !without_base.contains(device);
    let (head, both): (Vec<_>, Vec<_>) =
        comparison.unreported.iter().cloned().partition(lacks_only_head);
    let head = (!head.is_empty()).then_some(Advice::RunHeadOn(head));
    head.into_iter().chain((!both.is_empty()).then_some(Advice::RunBothSidesOn(both)))
}
