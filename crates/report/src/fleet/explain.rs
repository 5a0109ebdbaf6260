//! The layout of an explanation.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;
use warpwatch_analysis::fleet::{Effect, Explanation, FailedCell, Grid, GridCell, Interaction};
use warpwatch_protocol::FactName;

use crate::{Document, Report, names, words};

impl Report for Explanation {
    fn document(&self) -> Document {
        let mut document = Document::default();
        let several_classes = self.grids.iter().any(|grid| grid.class != self.grids[0].class);
        if self.grids.iter().all(|grid| grid.cells.len() < 2) {
            document.paragraph(format!(
                "There is nothing to explain: {} never varied within one hardware class.",
                words::list(&self.by)
            ));
        }
        let mut effects = HashMap::<_, Vec<_>>::new();
        for one in self.effects.iter().chain(&self.joint_effects) {
            effects.entry((&one.subject, &one.class)).or_default().push(one);
        }
        for (grid, name) in
            self.grids.iter().zip(names::distinct(self.grids.iter().map(|grid| &grid.subject)))
        {
            document.heading(if several_classes {
                format!("{name} on {}", grid.class)
            } else {
                name
            });
            document.table(
                &["fact", "from", "to", ">change", ">95% interval", ">share"],
                effects
                    .get(&(&grid.subject, &grid.class))
                    .into_iter()
                    .flatten()
                    .map(|one| effect_cells(one)),
            );
            lay_out(self, grid, &mut document);
        }
        document.list("Inseparable", entanglements(self));
        document.list("Notes", notes(self));
        document.list("Findings", findings(self));
        document.paragraph(words::tolerances(&self.tolerances));
        document
    }

    fn json(&self) -> impl Serialize {
        self
    }
}

/// What the tables of effects do not say: failures, and changes that take two facts.
pub fn findings(explanation: &Explanation) -> Vec<String> {
    let failures = explanation
        .failures
        .chunk_by(|one, other| (&one.subject, &one.class) == (&other.subject, &other.class));
    let failures = failures.map(|cells| failure(explanation, cells));
    failures.chain(explanation.interactions.iter().map(interaction)).collect()
}

fn failure(explanation: &Explanation, cells: &[FailedCell]) -> String {
    let place = |cell: &FailedCell| {
        let values = explanation.by.iter().zip(&cell.at);
        let values = Vec::from_iter(values.map(|(fact, value)| format!("{fact} {value}")));
        let reason = &cell.reason;
        let reason = if reason.is_empty() { String::new() } else { format!(" ({reason:.200})") };
        format!("{} with {}{reason}", words::count(cell.failed, "run"), values.join(" + "))
    };
    let subject = &cells[0].subject;
    let size = subject.size.as_ref().map(|size| format!(" at {size}")).unwrap_or_default();
    format!("{}{size} failed in {}.", subject.benchmark, words::list(cells.iter().map(place)))
}

/// A sentence for each inseparable group, and one for the run that would part it.
pub fn entanglements(explanation: &Explanation) -> Vec<String> {
    let sentences = explanation.inseparable.iter().map(|group| {
        let run = explanation.separating_runs.iter().find(|run| run.group == *group).map(|run| {
            let facts = run.facts.iter().map(|(name, value)| format!("{name}={value}"));
            format!(" To separate them, run {} on {}.", words::list(facts), run.board)
        });
        let (group, scope) = (words::list(group), scope(explanation, group));
        format!("{group} always moved together{scope}.{}", run.unwrap_or_default())
    });
    sentences.collect()
}

/// Empty for a group that is inseparable in every benchmark and class.
fn scope(explanation: &Explanation, group: &[String]) -> String {
    let places = &explanation.inseparable_in[group];
    if places.len() >= explanation.grids.iter().filter(|grid| grid.cells.len() > 1).count() {
        return String::new();
    }
    let subjects = places.iter().map(|(subject, _)| subject);
    let benchmarks = subjects.map(|own| {
        names::at_sizes(names::short(&own.benchmark), own.size.as_deref().into_iter().collect())
    });
    let classes = BTreeSet::from_iter(places.iter().map(|(_, class)| class));
    format!(
        " for {} on {}",
        words::list_up_to(3, BTreeSet::from_iter(benchmarks)),
        words::list_up_to(3, classes)
    )
}

fn notes(explanation: &Explanation) -> Vec<String> {
    let varied = (!explanation.also_varied.is_empty()).then(|| {
        format!(
            "{} also varied, and may be the cause; add to --by to find out.",
            words::list(&explanation.also_varied)
        )
    });
    let left_out = (explanation.runs_left_out > 0).then(|| {
        format!("Left out for lack of a fact: {}.", words::count(explanation.runs_left_out, "run"))
    });
    varied.into_iter().chain(left_out).collect()
}

fn lay_out(explanation: &Explanation, grid: &Grid, document: &mut Document) {
    let GridLayout { down, across, rows } = layout(explanation, grid);
    let across = across.iter().map(|title| format!(">{title}"));
    let titles = Vec::from_iter(down.iter().map(ToString::to_string).chain(across));
    let value = |cell: Option<&GridCell>| match cell {
        None => "-".into(),
        Some(GridCell { runs: 0, .. }) => "failed".into(),
        Some(cell) => grid.subject.unit.human(cell.value),
    };
    let rows = rows
        .into_iter()
        .map(|(at, cells)| Vec::from_iter(at.iter().cloned().chain(cells.into_iter().map(value))));
    document.table(&Vec::from_iter(titles.iter().map(String::as_str)), rows);
}

/// The last fact runs across, and the others down. A single fact runs down.
pub fn layout<'a>(explanation: &'a Explanation, grid: &'a Grid) -> GridLayout<'a> {
    let down = (explanation.by.len() - 1).max(1);
    let (levels, across): (Vec<_>, Vec<_>) = match grid.levels.get(down) {
        Some(levels) => levels
            .iter()
            .map(|level| (Some(level), format!("{} {level}", explanation.by[down])))
            .unzip(),
        None => (vec![None], vec!["value".into()]),
    };
    let rows =
        grid.cells.chunk_by(|left, right| left.at[..down] == right.at[..down]).map(|cells| {
            let cell = |level: &Option<_>| cells.iter().find(|cell| cell.at.get(down) == *level);
            (&cells[0].at[..down], levels.iter().map(cell).collect())
        });
    GridLayout { down: &explanation.by[..down], across, rows: rows.collect() }
}

fn interaction(Interaction { effect, facts, values }: &Interaction) -> String {
    let [one, other] = [0, 1].map(|side| {
        let later = if values[side].len() > 1 { " or later" } else { "" };
        format!("{} {}{later}", facts[side], values[side][0])
    });
    let kind = match effect.subject.loss(effect.change) {
        Some(0.0..) => "loss",
        Some(_) => "gain",
        None => "change",
    };
    format!(
        "A {kind} in {} takes both {one} and {other}. Together they change it by {}, beyond what each does alone.",
        effect.subject.benchmark,
        words::signed(effect.change)
    )
}

/// A grid as a table.
pub struct GridLayout<'a> {
    pub down: &'a [FactName],
    /// The title of each column of values.
    pub across: Vec<String>,
    /// The values of the facts that run down, and a cell for each combination that was run.
    pub rows: Vec<(&'a [String], Vec<Option<&'a GridCell>>)>,
}

/// The fact, from, to, change, interval and share, as text.
pub fn effect_cells(effect: &Effect) -> [String; 6] {
    let share = effect.share.map(|share| format!("{:.0}%", share * 100.0)).unwrap_or_default();
    [
        effect.fact.clone(),
        effect.from.clone(),
        effect.to.clone(),
        words::signed(effect.change),
        words::interval(effect.interval),
        share,
    ]
}
