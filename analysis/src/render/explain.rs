//! The layout of an explanation.

use warpwatch_protocol::FactName;

use super::Document;
use crate::{Effect, Explanation, Grid, GridCell, Subject, words};

impl Explanation {
    pub fn document(&self) -> Document {
        let mut document = Document::default();
        let several_classes = self.grids.iter().any(|grid| grid.class != self.grids[0].class);
        if self.effects.is_empty() && self.inseparable.is_empty() {
            document.paragraph(format!(
                "There is nothing to explain: {} never varied within one hardware class.",
                words::list(&self.by)
            ));
        }
        for (grid, name) in
            self.grids.iter().zip(Subject::names(self.grids.iter().map(|grid| &grid.subject)))
        {
            document.heading(if several_classes {
                format!("{name} on {}", grid.class)
            } else {
                name
            });
            document.table(
                &["fact", "from", "to", ">change", ">95% interval", ">share"],
                self.effects_in(grid).map(Effect::cells),
            );
            self.lay_out(grid, &mut document);
        }
        document.list("Inseparable", self.entanglements());
        document.list("Notes", self.notes());
        document
    }

    pub fn effects_in(&self, grid: &Grid) -> impl Iterator<Item = &Effect> {
        let effects = self.effects.iter().chain(&self.joint_effects);
        effects.filter(|effect| effect.subject == grid.subject && effect.class == grid.class)
    }

    /// A sentence for each inseparable group, and one for the run that would part it.
    pub fn entanglements(&self) -> Vec<String> {
        let sentences = self.inseparable.iter().map(|group| {
            let run = self.separating_runs.iter().find(|run| run.group == *group).map(|run| {
                let facts = run.facts.iter().map(|(name, value)| format!("{name}={value}"));
                format!(" To separate them, run {} on {}.", words::list(facts), run.board)
            });
            format!("{} always moved together.{}", words::list(group), run.unwrap_or_default())
        });
        sentences.collect()
    }

    fn notes(&self) -> Vec<String> {
        let varied = (!self.also_varied.is_empty()).then(|| {
            format!(
                "{} also varied, and may be the cause; add to --by to find out.",
                words::list(&self.also_varied)
            )
        });
        let left_out = (self.runs_left_out > 0).then(|| {
            format!("Left out for lack of a fact: {}.", words::count(self.runs_left_out, "run"))
        });
        varied.into_iter().chain(left_out).collect()
    }

    fn lay_out(&self, grid: &Grid, document: &mut Document) {
        let Layout { down, across, rows } = self.layout(grid);
        let across = across.iter().map(|title| format!(">{title}"));
        let titles = Vec::from_iter(down.iter().map(ToString::to_string).chain(across));
        let value = |cell: Option<&GridCell>| {
            cell.map_or("-".into(), |cell| grid.subject.unit.human(cell.value))
        };
        let rows = rows.into_iter().map(|(at, cells)| {
            Vec::from_iter(at.iter().cloned().chain(cells.into_iter().map(value)))
        });
        document.table(&Vec::from_iter(titles.iter().map(String::as_str)), rows);
    }

    /// The last fact runs across, and the others down. A single fact runs down.
    pub fn layout<'a>(&'a self, grid: &'a Grid) -> Layout<'a> {
        let down = (self.by.len() - 1).max(1);
        let (levels, across): (Vec<_>, Vec<_>) = match grid.levels.get(down) {
            Some(levels) => levels
                .iter()
                .map(|level| (Some(level), format!("{} {level}", self.by[down])))
                .unzip(),
            None => (vec![None], vec!["value".into()]),
        };
        let rows =
            grid.cells.chunk_by(|left, right| left.at[..down] == right.at[..down]).map(|cells| {
                let cell =
                    |level: &Option<_>| cells.iter().find(|cell| cell.at.get(down) == *level);
                (&cells[0].at[..down], levels.iter().map(cell).collect())
            });
        Layout { down: &self.by[..down], across, rows: rows.collect() }
    }
}

/// A grid as a table.
pub struct Layout<'a> {
    pub down: &'a [FactName],
    /// The title of each column of values.
    pub across: Vec<String>,
    /// The values of the facts that run down, and a cell for each combination that was run.
    pub rows: Vec<(&'a [String], Vec<Option<&'a GridCell>>)>,
}

impl Effect {
    /// The fact, from, to, change, interval and share, as text.
    pub fn cells(&self) -> [String; 6] {
        let share = self.share.map(|share| format!("{:.0}%", share * 100.0)).unwrap_or_default();
        [
            self.fact.clone(),
            self.from.clone(),
            self.to.clone(),
            words::signed(self.change),
            words::interval(self.interval),
            share,
        ]
    }
}
