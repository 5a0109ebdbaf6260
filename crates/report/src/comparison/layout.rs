//! The layout of a comparison.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use warpwatch_analysis::{
    compare::{Method, Row},
    data::Finding,
    stats::Role,
};

use super::{
    ComparisonReport, Diagnosis,
    row::{TITLES, cells},
};
use crate::{
    Document, Report,
    names::{self, RowNames},
    time_lost, words,
};

/// The most devices that are listed one by one. The JSON has them all.
const LISTED_DEVICES: usize = 30;
/// The same for the entries of an imported profile.
const LISTED_ENTRIES: usize = 15;

/// The rows of one hardware class, the worst first, each with a name of its own.
pub struct ClassRows<'a> {
    /// The class, and how far a claim about it goes.
    pub title: String,
    pub rows: Vec<(String, &'a Row)>,
}

impl Report for ComparisonReport {
    fn document(&self) -> Document {
        let mut document = Document::default();
        document.heading(format!("Verdict: {}", self.verdict()));
        let Diagnosis { headline, evidence } = self.diagnosis();
        document.paragraph(headline);
        if !evidence.is_empty() {
            document.paragraph(evidence);
        }
        let sides = Role::BOTH.map(|role| format!("{}: {}", role.name(), self.side(role)));
        let tolerance = self.tolerances().map(|tolerances| format!("tolerance: {tolerances}"));
        document.list("Compared", sides.into_iter().chain(tolerance));
        time_lost::add_tables(&self.comparison.time_lost, &mut document);
        self.classes().into_iter().for_each(|class| self.add_class(class, &mut document));
        self.list_devices(&mut document);
        document.list("What changed", self.what_changed());
        document.list("Not tested", self.untested());
        document.list("Next", self.advice());
        document
    }

    fn json(&self) -> impl Serialize {
        self
    }
}

impl ComparisonReport {
    pub fn side(&self, role: Role) -> String {
        let side = &self.comparison.sides[role];
        let marked = match side.marked {
            0 => String::new(),
            marked => format!(", {marked} of them throttled or disturbed"),
        };
        format!(
            "{} ({} on {}{marked})",
            side.selection,
            words::count(side.runs, "run"),
            words::boards(side.devices, side.counted)
        )
    }

    fn add_class(&self, ClassRows { title, rows }: ClassRows, document: &mut Document) {
        let (mut listed, mut entries, mut left_out) = (Vec::new(), 0, 0);
        for (name, row) in rows {
            let is_entry = self.comparison.time_lost.covers(&row.class, &row.subject.benchmark);
            entries += usize::from(is_entry);
            if is_entry && entries > LISTED_ENTRIES && !row.regressed() {
                left_out += 1;
            } else {
                listed.push(cells(row, name));
            }
        }
        document.heading(title);
        document.table(&TITLES, listed);
        if left_out > 0 {
            document.paragraph(format!("--json has the profile's other {left_out} entries."));
        }
    }

    /// `2%`, or `2%, and 10% for a and b`. `None` if nothing was judged.
    pub fn tolerances(&self) -> Option<String> {
        let mut shares: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for row in self.comparison.benchmarks.iter().filter(|row| row.judged) {
            shares.entry(row.tolerance.to_bits()).or_default().insert(&row.subject.benchmark);
        }
        let percent = |bits| words::percent(f64::from_bits(bits));
        let general = self.comparison.tolerance.to_bits();
        let usual =
            *shares.iter().max_by_key(|&(&share, names)| (share == general, names.len()))?.0;
        shares.remove(&usual);
        let own = shares.into_iter().map(|(bits, names)| {
            format!(", and {} for {}", percent(bits), words::list_up_to(3, names))
        });
        Some(percent(usual) + &String::from_iter(own))
    }

    pub fn classes(&self) -> Vec<ClassRows<'_>> {
        let mut classes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.comparison
            .benchmarks
            .iter()
            .for_each(|row| classes.entry(&row.class).or_default().push(row));
        let classes = classes.into_iter().map(|(class, rows)| ClassRows {
            title: format!("On {class}{}", scope(&rows)),
            rows: names::distinct(rows.iter().map(|row| &row.subject))
                .into_iter()
                .zip(rows)
                .collect(),
        });
        classes.collect()
    }

    /// A line for each fact that changed, and for each benchmark whose details did.
    pub fn what_changed(&self) -> Vec<String> {
        let head = &self.comparison.sides.head;
        let all = words::boards(head.devices, head.counted);
        let facts = self.comparison.facts.iter().map(|fact| match head.devices {
            1 => words::shift(&fact.shift),
            _ if fact.otherwise > 0 && !fact.shift.name.is_observed() => format!(
                "{} ({} of {all}, and another change on {})",
                words::shift(&fact.shift),
                fact.devices - fact.otherwise,
                fact.otherwise
            ),
            _ => format!("{} ({} of {all})", words::shift(&fact.shift), fact.devices),
        });
        let names = RowNames::differing_in(&self.comparison.benchmarks, |row| &row.details);
        let details = self
            .comparison
            .benchmarks
            .iter()
            .filter(|row| {
                row.verdict != Finding::Same
                    && !row.details.is_empty()
                    && (row.regressed() || row.subject.measure.is_none())
            })
            .map(|row| {
                format!("{}: {}", names.of(row), words::list(row.details.iter().map(words::shift)))
            });
        facts.chain(details).collect()
    }

    /// The devices that fared worse than their class.
    fn list_devices(&self, document: &mut Document) {
        let rows = self.comparison.benchmarks.iter().filter(|row| row.devices.len() > 1);
        let singled_out = Vec::from_iter(rows.flat_map(|row| {
            let bad = |verdict| verdict <= Finding::Missing;
            let everyone = row.devices.iter().all(|device| device.verdict == row.verdict);
            let devices = row
                .devices
                .iter()
                .filter(move |device| !everyone && (bad(device.verdict) || device.suspect));
            devices.map(move |device| (row, device))
        }));
        if singled_out.is_empty() {
            return;
        }
        document.heading(match singled_out.len() {
            ..=LISTED_DEVICES => "Devices that stand out".into(),
            all => format!("Devices that stand out (the first {LISTED_DEVICES} of {all} entries; --json has all)"),
        });
        let names = RowNames::new(&self.comparison.benchmarks);
        let rows = singled_out.iter().take(LISTED_DEVICES).map(|(row, device)| {
            let verdict =
                if device.suspect { "unconfirmed".into() } else { device.verdict.to_string() };
            [
                device.board.to_string(),
                names.of(row),
                device.change.map(words::signed).unwrap_or_default(),
                verdict,
            ]
        });
        document.table(&["device", "benchmark", ">change", "verdict"], rows);
    }
}

fn scope(rows: &[&Row]) -> String {
    let widest = rows.iter().max_by_key(|row| (row.change.is_some(), row.devices.len()));
    let Some(row) = widest else { return String::new() };
    let boards = words::boards(row.devices.len(), row.counted());
    match row.method {
        Method::Observational => " (different devices: observational)".into(),
        Method::Runs if row.devices.len() > 1 => format!(" (these {boards} only)"),
        Method::Paired => format!(" ({boards}, each against itself)"),
        _ => String::new(),
    }
}
