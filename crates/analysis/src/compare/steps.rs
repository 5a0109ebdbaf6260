//! The steps from runs to a comparison, in their order.

use warpwatch_protocol::{Measure, Unit, fact};

use super::{
    absent, advising,
    comparison::{Comparison, Side},
    estimate::FEW_DEVICES,
    groups::{Group, Groups},
    host,
    losses::{Loss, losses},
    measures,
    replacement::{Merged, Replacement},
    request::Request,
    row::Row,
    rows,
    sequential::Pairs,
    suspects::{BoardShifts, Harm},
    table, untested,
};
use crate::{
    Error,
    data::{Counted, Dataset},
    profile::{Breakdown, Examined, Focus, TimeLost},
    stats::{Role, Sides},
};

/// The head against the base, where each side's runs were made on their own.
pub fn compare(dataset: &Dataset, request: &Request) -> Result<Comparison, Error> {
    comparison(dataset, request, None)
}

/// The same for sides that ran in these pairs on one device. Drift falls on both alike, so the host is
/// no suspect. A benchmark that never failed in the base regresses at its first failure.
pub fn compare_pairs(
    dataset: &Dataset,
    request: &Request,
    pairs: &Pairs,
) -> Result<Comparison, Error> {
    comparison(dataset, request, Some(pairs))
}

fn comparison(
    dataset: &Dataset,
    request: &Request,
    pairs: Option<&Pairs>,
) -> Result<Comparison, Error> {
    let groups = Groups::new(dataset, request)?;
    let shifts = BoardShifts::new(dataset, &groups);
    let time_lost = time_lost(dataset, &groups);
    let tables = Vec::from_iter(groups.compared.iter().map(|group| {
        let merged = Merged::new(dataset, time_lost.imported(&group.name));
        // Drift falls on both sides of a pair, and evens out over a fleet.
        let feels_drift = pairs.is_none() && group.members.len() <= FEW_DEVICES;
        table::tabulate(dataset, group, &merged, feels_drift)
    }));
    let mut benchmarks = rows::rows(dataset, &tables, &request.policy, pairs);
    measures::reconcile(&mut benchmarks);
    let slower_host = match pairs {
        None => host::discount(&mut benchmarks, |board| shifts.has_cause_on_host(board)),
        Some(_) => None,
    };
    benchmarks.sort_by(Row::worst_first);

    let losses = losses(&benchmarks, &time_lost);
    let time_lost = of_commands(time_lost, &losses, &examined(dataset, request, &groups, &losses));
    let (lost, failing) = (Harm::of_surest(&losses), Harm::of_failures(&benchmarks));
    let mut comparison = Comparison {
        sides: Sides::from_fn(|role| side(request, &groups, role)),
        hardware: groups.hardware.clone(),
        facts: shifts.changed_facts(&(&lost.boards | &failing.boards)),
        unreported: absent::unreported(dataset, request, &groups),
        silent: absent::silent(dataset, &groups),
        slower_host,
        caveats: Vec::new(),
        output: None,
        tolerance: request.policy.usual_tolerance(),
        is_interleaved: pairs.is_some(),
        is_simulated: dataset.records().iter().any(|run| run.facts.contains_key(fact::SIMULATED)),
        loss_suspects: shifts.suspects(&lost).preferring(&time_lost, &request.ruled_out),
        failure_suspects: shifts.suspects(&failing),
        replacements: time_lost.breakdowns.iter().flat_map(Replacement::all_in).collect(),
        time_lost,
        advice: Vec::new(),
        untested: untested::untested(dataset, &request.policy, &groups, &tables, &benchmarks),
        benchmarks,
    };
    comparison.advice = advising::advice(&comparison, request, &groups);
    Ok(comparison)
}

fn time_lost(dataset: &Dataset, groups: &Groups) -> TimeLost {
    let of_class = |group: &Group| Breakdown::all(dataset, &group.name, &group.runs_by_board());
    TimeLost { breakdowns: groups.compared.iter().flat_map(of_class).collect() }
}

/// By class: what the caller saw of a command, or else what the runs keep of those that lost.
fn examined<'a>(
    dataset: &Dataset,
    request: &Request,
    groups: &'a Groups,
    losses: &[Loss],
) -> Vec<(&'a str, Examined)> {
    let of_class = |group: &'a Group| {
        let has_lost = |Examined { command, .. }: &Examined| {
            losses.iter().any(|loss| is_of(loss, &group.name, command))
        };
        let own = match &request.examined {
            Some(examined) => vec![examined.clone()],
            None if losses.is_empty() => Vec::new(),
            None => Examined::kept_in(dataset, &group.runs_by_board())
                .into_iter()
                .filter(has_lost)
                .collect(),
        };
        own.into_iter().map(|examined| (group.name.as_str(), examined))
    };
    groups.compared.iter().flat_map(of_class).collect()
}

fn is_of(loss: &Loss, class: &str, command: &str) -> bool {
    loss.row.class == class && loss.row.subject.is_of_command(command)
}

/// Tracing slows a program, so a trace claims a loss only where a benchmark of its command lost too.
fn of_commands(
    mut time_lost: TimeLost,
    losses: &[Loss],
    examined: &[(&str, Examined)],
) -> TimeLost {
    let is_about = |(class, examined): &(&str, Examined), breakdown: &Breakdown| {
        breakdown.class == *class && breakdown.command.as_ref() == Some(&examined.command)
    };
    for one @ (class, Examined { command, .. }) in examined {
        if !losses.is_empty() && !time_lost.breakdowns.iter().any(|known| is_about(one, known)) {
            time_lost.breakdowns.push(Breakdown::empty(Some(command), class));
        }
    }
    for breakdown in &mut time_lost.breakdowns {
        let Some(command) = breakdown.command.clone() else { continue };
        let own =
            Vec::from_iter(losses.iter().filter(|loss| is_of(loss, &breakdown.class, &command)));
        let focus = focus(&own);
        breakdown.narrow_to(focus);
        if let Some((_, examined)) = examined.iter().find(|one| is_about(one, breakdown)) {
            breakdown.deepen(examined, focus);
        }
        breakdown.is_loss &= !own.is_empty();
    }
    time_lost
}

/// From a command's losses, the surest first.
fn focus(losses: &[&Loss]) -> Focus {
    let surest = losses.iter().take_while(|loss| loss.certainty == losses[0].certainty);
    let of = |measure: Option<Measure>| {
        surest.clone().filter(move |loss| loss.row.subject.measure == measure)
    };
    let seconds = |loss: &&Loss| {
        Some(loss.row.head? - loss.row.base?).filter(|_| loss.row.subject.unit == Unit::Seconds)
    };
    let on_the_gpu = of(Some(Measure::GpuTime)).find_map(seconds);
    // A wall time that lost far less than the GPU did has lost by chance, if at all.
    let is_slight =
        |loss: &&Loss| seconds(loss).zip(on_the_gpu).is_some_and(|(own, gpu)| own < gpu / 3.0);
    let is_wall = |loss: &&Loss| {
        of(Some(Measure::GpuTime)).any(|gpu| {
            Measure::GpuTime.owner(&gpu.row.subject.benchmark)
                == Some(loss.row.subject.benchmark.as_str())
        })
    };
    if of(None).any(|loss| !(is_wall(loss) && is_slight(loss))) {
        Focus::Whole
    } else if of(Some(Measure::StepTime)).chain(of(Some(Measure::Mean))).next().is_some() {
        Focus::Loop
    } else if on_the_gpu.is_some() {
        Focus::Gpu
    } else if of(Some(Measure::StepTail)).chain(of(Some(Measure::Tail))).next().is_some() {
        Focus::Tail
    } else {
        Focus::Whole
    }
}

/// Counts the runs that were compared; in a refusal, those that were selected.
fn side(request: &Request, groups: &Groups, role: Role) -> Side {
    let members = groups.counted().iter().flat_map(|group| {
        let has_board_on_both_sides = group.has_board_on_both_sides();
        group
            .members
            .iter()
            .filter(move |member| !has_board_on_both_sides || member.ran(Role::Head))
    });
    let members = Vec::from_iter(members.filter(|member| member.ran(role)));
    Side {
        selection: request.sides[role].to_string(),
        devices: members.len(),
        counted: Counted::of(members.iter().map(|member| &member.board)),
        runs: members.iter().map(|member| member.runs[role].len()).sum(),
        marked: members.iter().map(|member| member.marked[role]).sum(),
    }
}
