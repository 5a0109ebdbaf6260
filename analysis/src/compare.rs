//! Version against version: is it slower, on which devices, and in which layer.

mod advice;
mod cells;
mod devices;
mod diagnosis;
mod estimate;
mod groups;
mod replacement;
mod report;
mod rows;
mod rules;

use std::collections::{BTreeMap, BTreeSet};

pub use report::*;
use warpwatch_protocol::{DeviceName, FactName};

use self::groups::{Group, Groups, Member};
use crate::{
    Dataset, Error, Policy, Record, Selection, Shift,
    evidence::{fact_shifts, most_common, typical},
    parallel::each_board,
};

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub base: Selection,
    pub head: Selection,
    pub policy: Policy,
    /// Compare where the sides differ in hardware, in place of refusing.
    pub allow_different_hardware: bool,
}

pub fn compare(dataset: &Dataset, request: &Request) -> Result<Comparison, Error> {
    request.base.check(dataset)?;
    request.head.check(dataset)?;
    let groups = Groups::new(dataset, request)?;
    let tables = Vec::from_iter(
        groups.compared.iter().map(|group| (group, cells::tabulate(dataset, group))),
    );
    let benchmarks = rows::rows(dataset, &tables, &request.policy);
    let troubled = benchmarks.iter().filter(|row| row.newly_fails() || diagnosis::lost(row));
    let affected =
        BTreeSet::from_iter(troubled.flat_map(diagnosis::affected).map(|device| &device.board));
    let shifts = shifts(&groups);
    let facts = changed_facts(&shifts, &affected);
    let evidence = evidence(dataset, &shifts, &affected);
    let replacements =
        tables.iter().flat_map(|(group, table)| replacement::replacements(dataset, group, table));
    let mut report = Comparison {
        verdict: Verdict::Refused,
        diagnosis: String::new(),
        advice: Vec::new(),
        confounders: groups.confounders.iter().map(|shift| shift.name.clone()).collect(),
        overridden: !groups.confounders.is_empty() && !groups.compared.is_empty(),
        changed: facts.iter().map(|fact| fact.shift.name.clone()).collect(),
        facts,
        base: side(&request.base, &groups, |member| &member.base),
        head: side(&request.head, &groups, |member| &member.head),
        replacements: replacements.collect(),
        unreported: unreported(&request.policy, &groups),
        untested: Vec::new(),
        benchmarks,
    };
    if groups.compared.is_empty() {
        let settling = advice::settling_run(groups.all(), &report);
        report.diagnosis = advice::refusal(&groups.confounders, &settling);
        report.advice = vec![settling, "To compare anyway, add --allow-different-hardware.".into()];
    } else {
        report.verdict = verdict(&report);
        report.diagnosis = diagnosis::diagnose(&report, &evidence);
        report.advice = advice::advice(&report, &groups);
        report.untested = advice::untested(dataset, request, &groups, &tables, &report.benchmarks);
    }
    Ok(report)
}

fn verdict(report: &Comparison) -> Verdict {
    let rows = &report.benchmarks;
    let enough_runs = report.base.runs.min(report.head.runs) >= estimate::LEAST_RUNS;
    if rows.iter().any(Row::regressed) {
        Verdict::Regression
    } else if !enough_runs
        || !report.unreported.is_empty()
        || rows.iter().any(|row| row.doubt.is_some())
        || rows.iter().all(|row| row.head.is_none())
    {
        Verdict::Inconclusive
    } else {
        Verdict::Pass
    }
}

/// Counts the runs that were compared; in a refusal, those that were selected.
fn side<'a>(
    selection: &Selection,
    groups: &Groups<'a>,
    runs: impl for<'m> Fn(&'m Member<'a>) -> &'m [&'a Record],
) -> Side {
    let counted = if groups.compared.is_empty() { &groups.apart } else { &groups.compared };
    let members = counted.iter().flat_map(|group| {
        let has_pairs = group.members.iter().any(Member::paired);
        group.members.iter().filter(move |member| !has_pairs || !member.head.is_empty())
    });
    let boards = Vec::from_iter(members.map(runs).filter(|runs| !runs.is_empty()));
    let marked = |run: &&&Record| rules::MARKS.iter().any(|mark| run.fact(mark.fact).is_some());
    Side {
        selection: selection.to_string(),
        devices: boards.len(),
        runs: boards.iter().map(|runs| runs.len()).sum(),
        marked: each_board(&boards, |runs| runs.iter().filter(marked).count()).sum(),
    }
}

/// An expected device needs runs of the head, and something to hold them against.
fn unreported(policy: &Policy, groups: &Groups) -> Vec<DeviceName> {
    let members = groups.compared.iter().flat_map(|group| &group.members);
    let reported = BTreeSet::from_iter(
        members.filter(|member| !member.head.is_empty()).map(|member| &member.board.device),
    );
    policy.expect.iter().filter(|device| !reported.contains(device)).cloned().collect()
}

type Shifts<'a> = Vec<(&'a Member<'a>, Vec<Shift>)>;

/// The facts that changed on each board of the head: against its own base, or else a typical one.
fn shifts<'a>(groups: &'a Groups<'a>) -> Shifts<'a> {
    let everyone = Vec::from_iter(groups.apart.iter().flat_map(Group::base));
    let of_group = |group: &'a Group<'a>| {
        let base = if groups.compared.is_empty() { everyone.clone() } else { group.base() };
        let typical = typical(base);
        each_board(&group.members, move |member| {
            let base = if member.paired() { &member.base } else { &typical };
            (!member.head.is_empty()).then(|| (member, fact_shifts(base, &member.head)))
        })
    };
    let counted = if groups.compared.is_empty() { &groups.apart } else { &groups.compared };
    counted.iter().flat_map(of_group).flatten().collect()
}

fn tally<'a>(shifts: impl Iterator<Item = &'a Shift>) -> Vec<ChangedFact> {
    let mut facts: BTreeMap<&FactName, Vec<&Shift>> = BTreeMap::new();
    shifts.for_each(|shift| facts.entry(&shift.name).or_default().push(shift));
    let fact = |shifts: Vec<&Shift>| {
        Some(ChangedFact { devices: shifts.len(), shift: most_common(shifts)?.clone() })
    };
    facts.into_values().filter_map(fact).collect()
}

/// Somewhere in a fleet a temperature always differs, so an observed fact counts only where it
/// changed on half of the boards, or on half of those that lost.
fn changed_facts(shifts: &Shifts, affected: &BTreeSet<&Board>) -> Vec<ChangedFact> {
    let telling = on_affected(shifts, affected);
    let mut facts = tally(shifts.iter().flat_map(|(_, shifts)| shifts));
    facts.retain(|ChangedFact { shift, devices }| {
        !shift.name.is_observed()
            || 2 * devices >= shifts.len()
            || telling.iter().any(|other| other.name == shift.name)
    });
    facts
}

/// The facts that changed on the boards that lost, or on any board if none did.
fn on_affected(shifts: &Shifts, affected: &BTreeSet<&Board>) -> Vec<Shift> {
    let boards = Vec::from_iter(
        shifts.iter().filter(|(member, _)| affected.is_empty() || affected.contains(&member.board)),
    );
    let mut facts = tally(boards.iter().flat_map(|(_, shifts)| shifts));
    facts.retain(|fact| !fact.shift.name.is_observed() || 2 * fact.devices >= boards.len());
    facts.into_iter().map(|fact| fact.shift).collect()
}

fn evidence(
    dataset: &Dataset,
    shifts: &Shifts,
    affected: &BTreeSet<&Board>,
) -> diagnosis::Evidence {
    let members =
        shifts.iter().map(|(member, _)| member).filter(|member| affected.contains(&member.board));
    let mut clocks = members.take(20).map(|member| dataset.clock_shortfalls(&member.head));
    diagnosis::Evidence {
        facts: on_affected(shifts, affected),
        clocks: clocks.find(|clocks| !clocks.is_empty()).unwrap_or_default(),
    }
}
