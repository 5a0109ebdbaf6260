//! What a comparison leaves open, and what to run about it.

use std::collections::BTreeSet;

use warpwatch_protocol::{Code, FactKind};

use super::{
    Comparison, Doubt, Finding, Request, Row,
    cells::Table,
    diagnosis::likely_lost,
    estimate::LEAST_RUNS,
    groups::{Group, Groups},
    rows::is_row,
};
use crate::{Dataset, Shift, Status, policy, words};

/// The diagnosis of a refusal.
pub fn refusal(confounders: &[Shift], settling: &str) -> String {
    let differences = confounders.iter().map(|Shift { name, from, to }| {
        let [from, to] = [from, to].map(|value| value.as_deref().unwrap_or("unknown"));
        format!("{name} ({from} against {to})")
    });
    format!(
        "The sides differ in {}, so a change could come from the hardware. {settling}",
        words::list(differences)
    )
}

/// The run that would put both sides on the same hardware.
pub fn settling_run<'a>(
    groups: impl Iterator<Item = &'a Group<'a>>,
    report: &Comparison,
) -> String {
    let members = Vec::from_iter(groups.flat_map(|group| &group.members));
    let base = members.iter().find(|member| !member.base.is_empty()).map(|member| &member.board);
    let head = members.iter().find(|member| !member.head.is_empty()).map(|member| &member.board);
    let software = report
        .facts
        .iter()
        .map(|fact| &fact.shift)
        .filter(|shift| matches!(shift.name.kind(), FactKind::Software | FactKind::Label));
    let [old, new] = [false, true].map(|is_head| {
        let values = software.clone().filter_map(|shift| {
            let value = if is_head { &shift.to } else { &shift.from };
            Some(format!("{}={}", shift.name, value.as_ref()?))
        });
        words::list_up_to(3, values)
    });
    match base.zip(head) {
        _ if old.is_empty() || new.is_empty() => {
            "To settle it, run both sides on one device.".into()
        }
        Some((base, head)) if base != head => {
            format!("To settle it, run {new} on {base}, or {old} on {head}.")
        }
        _ => format!("To settle it, run {old} again on the hardware that ran {new}."),
    }
}

pub fn advice(report: &Comparison, groups: &Groups) -> Vec<String> {
    let doubted = |doubt| report.benchmarks.iter().filter(move |row| row.doubt == Some(doubt));
    let names = |rows: &[&Row]| {
        words::list(BTreeSet::from_iter(rows.iter().map(|row| &row.subject.benchmark)))
    };
    let mut advice = Vec::new();
    if report.overridden || doubted(Doubt::TooFewDevices).next().is_some() {
        advice.push(settling_run(groups.compared.iter().rev(), report));
    }
    let short = Vec::from_iter(doubted(Doubt::TooFewRuns).filter(|row| row.interval.is_none()));
    let lacking = ["base", "head"].into_iter().enumerate().filter_map(|(side, name)| {
        let more = short.iter().map(|row| LEAST_RUNS.saturating_sub(row.runs[side])).max();
        Some(format!("{} of the {name}", words::count(more.filter(|&more| more > 0)?, "more run")))
    });
    if !short.is_empty() {
        let everything = report.benchmarks.iter().all(|row| row.interval.is_none());
        let scope = if everything { String::new() } else { format!(" for {}", names(&short)) };
        advice.push(format!(
            "Make {}{scope}: a verdict takes {LEAST_RUNS} a side.",
            words::list(lacking)
        ));
    }
    let suspects =
        doubted(Doubt::TooFewRuns).flat_map(|row| &row.devices).filter(|device| device.suspect);
    let suspects = BTreeSet::from_iter(suspects.map(|device| &device.board));
    if !suspects.is_empty() {
        advice.push(format!(
            "Bring {} to {LEAST_RUNS} runs a side, to confirm the loss there.",
            words::list(suspects)
        ));
    }
    let undecided = report
        .benchmarks
        .iter()
        .filter(|row| row.doubt == Some(Doubt::Tolerance) || likely_lost(row));
    let (near, far): (Vec<_>, Vec<_>) = undecided.partition(|row| row.more_runs.is_some());
    if let Some(more) = near.iter().filter_map(|row| row.more_runs).max() {
        advice.push(format!(
            "About {} a side, on each device, would decide {}.",
            words::count(more, "more run"),
            names(&near)
        ));
    }
    if !far.is_empty() {
        advice.push(format!("No practical number of runs would decide {}: widen the tolerance, or steady the device.", names(&far)));
    }
    let (interrupted, missing): (Vec<_>, Vec<_>) = report.missing().partition(|row| {
        row.problem.as_ref().is_some_and(|problem| problem.code == Some(Code::Interrupted))
    });
    if !interrupted.is_empty() {
        advice.push(format!("Repeat the interrupted runs, to measure {}.", names(&interrupted)));
    }
    if !missing.is_empty() {
        advice.push(format!("Run {} on the head as on the base.", names(&missing)));
    }
    if !report.unreported.is_empty() {
        advice.push(format!("Run both sides on {}.", words::list(&report.unreported)));
    }
    advice
}

/// What the verdict does not cover.
pub fn untested(
    dataset: &Dataset,
    request: &Request,
    groups: &Groups,
    tables: &[(&Group, Table)],
    rows: &[Row],
) -> Vec<String> {
    let mut notes = Vec::new();
    let mut note = |what: &str, names: BTreeSet<String>| {
        notes.extend((!names.is_empty()).then(|| format!("{what}: {}", words::list(names))));
    };
    note(
        "hardware seen on one side only",
        groups
            .apart
            .iter()
            .map(|group| {
                format!(
                    "{} ({})",
                    group.name,
                    words::list_up_to(3, group.members.iter().map(|member| &member.board))
                )
            })
            .collect(),
    );
    let with_pairs =
        groups.compared.iter().filter(|group| group.members.iter().any(|member| member.paired()));
    let waiting =
        with_pairs.flat_map(|group| &group.members).filter(|member| member.head.is_empty());
    note(
        "devices that have not run the head",
        waiting.map(|member| member.board.to_string()).collect(),
    );

    let compared = BTreeSet::from_iter(rows.iter().map(|row| &row.subject.benchmark));
    let columns = tables.iter().flat_map(|(_, table)| table);
    let one_sided = columns.filter(|(_, cells)| !is_row(cells)).map(|(&id, _)| &dataset[id].name);
    let one_sided = BTreeSet::from_iter(one_sided.filter(|name| !compared.contains(name)));
    note("measured on one side only", one_sided.iter().map(ToString::to_string).collect());
    let mut skipped = BTreeSet::new();
    let head = groups
        .compared
        .iter()
        .flat_map(|group| &group.members)
        .flat_map(|member| member.head.last());
    skipped.extend(head.flat_map(|run| &run.entries).filter_map(|entry| {
        matches!(entry.status, Status::Skipped(_)).then_some(&dataset[entry.benchmark].name)
    }));
    skipped.retain(|name| !compared.contains(name) && !one_sided.contains(name));
    note("skipped", skipped.iter().map(ToString::to_string).collect());
    let broken = rows.iter().filter(|row| row.verdict == Finding::Failed && !row.newly_fails());
    note("failing on both sides", broken.map(|row| row.subject.benchmark.to_string()).collect());
    let idle = request
        .policy
        .tolerances
        .keys()
        .filter(|pattern| !compared.iter().any(|name| policy::matches(pattern, name.as_str())));
    note("tolerances that match no benchmark", idle.cloned().collect());
    notes
}
