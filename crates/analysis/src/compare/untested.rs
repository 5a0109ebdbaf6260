//! What a verdict does not cover.

use std::collections::BTreeSet;

use warpwatch_protocol::Unit;

use super::{
    advice::{Benchmarks, names},
    groups::{Group, Groups},
    row::{Row, Standing},
    table::Table,
};
use crate::{
    data::{Board, Dataset, Finding, LeftOut, Policy, Status, Subject, matches_pattern},
    stats::Role,
};

/// No list is empty.
#[derive(Debug, Clone, PartialEq)]
pub enum Untested {
    OlderRuns(LeftOut),
    /// So many runs only repeat another under other labels.
    Copies(usize),
    /// Classes that one side alone has, each with its boards.
    OtherHardware(Vec<(String, Vec<Board>)>),
    /// Boards that have not run this side.
    Boards(Role, BTreeSet<Board>),
    OnOneSide(Benchmarks),
    /// They have no value of the base to be held against.
    Mended(Vec<Mended>),
    /// The sides' agents have other versions of these, or only one has them.
    OfOtherAgent(Benchmarks),
    Skipped(Benchmarks),
    FailingOnBothSides(Vec<Subject>),
    /// One side's step seems to be several of the other's.
    OtherLoop(Benchmarks),
    /// Measures that at most half of the runs had.
    Seldom(Benchmarks),
    /// Added by a caller that could not trace all of a command, with its reason.
    GpuMeasures(String),
    ZeroTime(Benchmarks),
    NoDirection(Benchmarks),
    /// Patterns of the policy that match no benchmark.
    IdleTolerances(Vec<String>),
}

/// A benchmark that only failed in the base, and works in the head.
#[derive(Debug, Clone, PartialEq)]
pub struct Mended {
    pub subject: Subject,
    pub boards: BTreeSet<Board>,
}

fn mended(dataset: &Dataset, table: &Table) -> Vec<Mended> {
    let without_row = table.columns.iter().filter(|(_, column)| !column.is_row());
    let mended = without_row.filter_map(|(&id, column)| {
        let cells = column.cells.iter();
        let cells = cells.filter(|cell| cell.failures.base.failed > 0 && cell.means.head.is_some());
        let boards = any(cells.map(|cell| table.group.members[cell.member].board.clone()))?;
        Some(Mended { subject: (&dataset[id]).into(), boards })
    });
    mended.collect()
}

pub(super) fn untested(
    dataset: &Dataset,
    policy: &Policy,
    groups: &Groups,
    tables: &[Table],
    rows: &[Row],
) -> Vec<Untested> {
    if groups.compared.is_empty() {
        return Vec::new();
    }
    let copies = groups
        .compared
        .iter()
        .chain(&groups.apart)
        .flat_map(|group| &group.members)
        .map(|member| member.copies)
        .sum();
    let boards_of =
        |group: &Group| group.members.iter().map(|member| member.board.clone()).collect();
    let other_hardware = groups.apart.iter().map(|group| (group.name.clone(), boards_of(group)));
    let paired_classes = groups.compared.iter().filter(|group| group.has_board_on_both_sides());
    let without_head = paired_classes
        .clone()
        .flat_map(|group| &group.members)
        .filter(|member| !member.ran(Role::Head));
    let without_base = paired_classes.flat_map(|group| &group.head_only);

    let compared = BTreeSet::from_iter(rows.iter().map(|row| &row.subject.benchmark));
    let columns = tables.iter().flat_map(|table| table.columns.keys()).map(|&id| &dataset[id].name);
    let of_other_agent = BTreeSet::from_iter(tables.iter().flat_map(|table| &table.of_other_agent));
    let on_one_side =
        columns.filter(|name| !compared.contains(name) && !of_other_agent.contains(name));
    let mut on_one_side = BTreeSet::from_iter(on_one_side);
    let latest_entries =
        groups.members().filter_map(|member| member.runs.head.last()).flat_map(|run| &run.entries);
    let skipped = latest_entries.filter(|entry| {
        matches!(entry.status, Status::Skipped(_)) && !dataset.is_traced(entry.benchmark)
    });
    let mut skipped = BTreeSet::from_iter(skipped.map(|entry| &dataset[entry.benchmark].name));
    skipped.retain(|name| !compared.contains(name) && !on_one_side.contains(name));
    let mended = Vec::from_iter(tables.iter().flat_map(|table| mended(dataset, table)));
    for Mended { subject, .. } in &mended {
        on_one_side.remove(&subject.benchmark);
    }
    let idle = policy
        .tolerances
        .keys()
        .filter(|pattern| !compared.iter().any(|name| matches_pattern(pattern, name.as_str())));

    let failing = rows.iter().filter(|row| row.verdict == Finding::Failed && !row.newly_fails());
    let rows_that = |holds: fn(&Row) -> bool| names(rows.iter().filter(|row| holds(row)));
    let untested = [
        dataset.left_out.map(Untested::OlderRuns),
        (copies > 0).then_some(Untested::Copies(copies)),
        any(other_hardware).map(Untested::OtherHardware),
        any(without_head.map(|member| member.board.clone()))
            .map(|boards| Untested::Boards(Role::Head, boards)),
        any(without_base.cloned()).map(|boards| Untested::Boards(Role::Base, boards)),
        any(on_one_side.into_iter().cloned()).map(Untested::OnOneSide),
        any(mended.into_iter()).map(Untested::Mended),
        any(of_other_agent.into_iter().cloned()).map(Untested::OfOtherAgent),
        any(skipped.into_iter().cloned()).map(Untested::Skipped),
        any(failing.map(|row| row.subject.clone())).map(Untested::FailingOnBothSides),
        rows_that(|row| {
            row.subject.unit == Unit::Seconds
                && row.head == Some(0.0)
                && row.subject.measure.is_none()
        })
        .map(Untested::ZeroTime),
        rows_that(|row| row.standing == Standing::OtherLoop).map(Untested::OtherLoop),
        rows_that(|row| row.standing == Standing::Seldom).map(Untested::Seldom),
        rows_that(Row::lacks_direction).map(Untested::NoDirection),
        any(idle.cloned()).map(Untested::IdleTolerances),
    ];
    untested.into_iter().flatten().collect()
}

/// `None` in place of an empty collection.
fn any<T, Collection: FromIterator<T>>(items: impl Iterator<Item = T>) -> Option<Collection> {
    let mut items = items.peekable();
    items.peek()?;
    Some(items.collect())
}
