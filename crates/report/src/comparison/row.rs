//! One row of a comparison's table.

use warpwatch_analysis::{
    compare::{Problem, Row},
    data::Finding,
};

use crate::words;

pub const TITLES: [&str; 7] =
    ["benchmark", ">base", ">head", ">change", ">95% interval", "verdict", "note"];

/// One for each of the [`TITLES`].
pub fn cells(row: &Row, name: String) -> [String; 7] {
    let human =
        |value: Option<f64>| value.map(|value| row.subject.unit.human(value)).unwrap_or_default();
    [
        name,
        human(row.base),
        human(row.head),
        row.change.map(words::signed).unwrap_or_default(),
        words::interval(row.interval.filter(|_| row.base != Some(0.0))),
        if row.judged || row.problem.is_some() {
            row.verdict.to_string()
        } else {
            "not judged".into()
        },
        note(row),
    ]
}

pub(super) fn note(row: &Row) -> String {
    let mut notes = Vec::new();
    let sharing = row.boards_with(row.verdict).count();
    let is_of_devices = row.verdict <= Finding::Missing || row.verdict != row.class_verdict;
    if is_of_devices && (1..row.devices.len()).contains(&sharing) {
        notes.push(format!("on {sharing} of {}", words::boards(row.devices.len(), row.counted())));
    }
    if let Some(problem) = &row.problem {
        let opening = match row.verdict {
            _ if problem.is_new() => "",
            Finding::Failed => "failed in the base too: ",
            _ => "some runs failed: ",
        };
        notes.push(format!("{opening}{}", reason(problem)));
    }
    if row.judged
        && row.verdict == Finding::Inconclusive
        && !row.problem.as_ref().is_some_and(Problem::is_new)
    {
        notes.push(match row.largest_loss {
            Some(loss) if loss > 0.0 => format!("loss up to {}", size_of_loss(row, loss)),
            Some(_) => "no loss".into(),
            None => "unconfirmed".into(),
        });
        notes.extend(row.more_runs.map(|more| words::count(more, "more run")));
    }
    notes.join("; ")
}

pub(super) fn reason(problem: &Problem) -> String {
    match problem {
        Problem::Failed { fault, .. } | Problem::Skipped(fault) => fault.reason.clone(),
        Problem::BaseInterrupted(fault) => format!("in the base, {}", fault.reason),
        Problem::NotRun => "not run".into(),
        Problem::Redefined => "the head has another version, size or unit".into(),
        Problem::SlowerHost => "the host was slower".into(),
    }
}

/// A rate can lose all of itself, which is no factor of two.
pub(super) fn size_of_loss(row: &Row, loss: f64) -> String {
    words::size(row.subject.loss(loss).unwrap_or(loss))
}
