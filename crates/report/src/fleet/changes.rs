//! The steps in each board's history.

use serde::Serialize;
use warpwatch_analysis::fleet::{Changes, Step};
use warpwatch_protocol::FactName;

use super::clocks::{Clocked, clocked_steps, possible_causes};
use crate::{Document, Report, words};

#[derive(Serialize)]
struct ChangesJson<'a> {
    changes: Vec<Clocked<'a, Step>>,
    #[serde(flatten)]
    rest: &'a Changes,
}

impl Report for Changes {
    fn document(&self) -> Document {
        let mut document = Document::default();
        document.paragraph(format!(
            "{} in {} of {}. A step shows once it has 3 runs on each side. {}",
            words::count(self.steps.len(), "step"),
            words::count(self.runs, "run"),
            words::boards(self.devices, self.counted),
            words::tolerances(&self.tolerances)
        ));
        let heading = |step: &Step| format!("{}, {}", step.board, place_of(step, self.by.as_ref()));
        for together in self.steps.chunk_by(|one, next| heading(one) == heading(next)) {
            document.heading(heading(&together[0]));
            add_steps(together, &mut document);
        }
        if !self.failing.is_empty() {
            document.paragraph(format!(
                "Worked before, and failing in the last runs: {}.",
                words::list(&self.failing)
            ));
        }
        let in_turn = self.interleaved.iter().map(|fact| {
            format!("The values of {fact} were measured in turn. To find a step between them, use --by {fact}.")
        });
        let left_out = self.by.iter().filter(|_| self.runs_left_out > 0).map(|fact| {
            format!("Left out for lack of {fact}: {}.", words::count(self.runs_left_out, "run"))
        });
        document.list("Notes", in_turn.chain(left_out));
        document
    }

    fn json(&self) -> impl Serialize {
        ChangesJson { changes: clocked_steps(&self.steps), rest: self }
    }
}

fn place_of(Step { run, time, from, to, .. }: &Step, by: Option<&FactName>) -> String {
    match (by, from, to) {
        (Some(by), Some(from), Some(to)) => format!("from {by} {from} to {to}"),
        _ => format!(
            "from run {run}{}",
            time.map(|time| format!(" ({time:.0})")).unwrap_or_default()
        ),
    }
}

/// Those at one place of one board.
fn add_steps(steps: &[Step], document: &mut Document) {
    let Step { facts, clocks, .. } = &steps[0];
    document.paragraph(possible_causes(
        clocks,
        facts.iter().map(words::shift),
        "no recorded fact changed",
    ));
    let rows = steps.iter().map(|step| {
        let [before, after] = [step.before, step.after].map(|value| step.subject.unit.human(value));
        [
            step.subject.benchmark.to_string(),
            before,
            after,
            words::signed(step.change),
            step.verdict.to_string(),
        ]
    });
    document.table(&["benchmark", ">before", ">after", ">change", "verdict"], rows);
    for step in steps.iter().filter(|step| !step.details.is_empty()) {
        let details = words::list(step.details.iter().map(words::shift));
        document.paragraph(format!("In {}, {details}.", step.subject.benchmark));
    }
}
