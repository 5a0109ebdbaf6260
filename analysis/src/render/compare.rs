//! The layout of a comparison.

use std::{collections::BTreeMap, fmt};

use super::Document;
use crate::{Comparison, Finding, Method, Row, Side, Subject, Verdict, words};

/// The most devices that are listed one by one. The JSON has them all.
const LISTED_DEVICES: usize = 30;

/// The rows of one hardware class, the worst first, each with a name of its own.
pub struct ClassRows<'a> {
    /// The class, and how far a claim about it goes.
    pub title: String,
    pub rows: Vec<(String, &'a Row)>,
}

impl Comparison {
    pub fn document(&self) -> Document {
        let mut document = Document::default();
        document.heading(format!("Verdict: {}", self.verdict));
        document.paragraph(&self.diagnosis);
        document.list("Compared", [format!("base: {}", self.base), format!("head: {}", self.head)]);
        for ClassRows { title, rows } in self.classes() {
            document.heading(title);
            let titles =
                ["benchmark", ">base", ">head", ">change", ">95% interval", "verdict", "note"];
            document.table(&titles, rows.into_iter().map(|(name, row)| row.cells(name)));
        }
        self.list_devices(&mut document);
        document.list("What changed", self.what_changed());
        document.list("Not tested", self.untested.iter().cloned());
        // A refusal's diagnosis already holds its first piece of advice.
        document.list(
            "Next",
            self.advice.iter().skip(usize::from(self.verdict == Verdict::Refused)).cloned(),
        );
        document
    }

    pub fn classes(&self) -> Vec<ClassRows<'_>> {
        let mut classes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.benchmarks.iter().for_each(|row| classes.entry(&row.class).or_default().push(row));
        let classes = classes.into_iter().map(|(class, rows)| ClassRows {
            title: format!("On {class}{}", scope(&rows)),
            rows: Subject::names(rows.iter().map(|row| &row.subject))
                .into_iter()
                .zip(rows)
                .collect(),
        });
        classes.collect()
    }

    /// A line for each fact that changed, and for each benchmark whose details did.
    pub fn what_changed(&self) -> Vec<String> {
        let facts = self.facts.iter().map(|fact| match self.head.devices {
            1 => fact.shift.to_string(),
            all => format!("{} ({} of {all} devices)", fact.shift, fact.devices),
        });
        let details = self
            .benchmarks
            .iter()
            .filter(|row| row.verdict != Finding::Same && !row.details.is_empty())
            .map(|row| format!("{}: {}", row.subject.benchmark, words::list(&row.details)));
        facts.chain(details).collect()
    }

    /// The devices that fared worse than their class.
    fn list_devices(&self, document: &mut Document) {
        let rows = self.benchmarks.iter().filter(|row| row.devices.len() > 1);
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
        let rows = singled_out.iter().take(LISTED_DEVICES).map(|(row, device)| {
            let verdict =
                if device.suspect { "unconfirmed".into() } else { device.verdict.to_string() };
            [
                device.board.to_string(),
                row.subject.benchmark.to_string(),
                device.change.map(words::signed).unwrap_or_default(),
                verdict,
            ]
        });
        document.table(&["device", "benchmark", ">change", "verdict"], rows);
    }
}

impl fmt::Display for Side {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let marked = match self.marked {
            0 => String::new(),
            marked => format!(", {marked} of them throttled or disturbed"),
        };
        let (runs, devices) =
            (words::count(self.runs, "run"), words::count(self.devices, "device"));
        write!(formatter, "{} ({runs} on {devices}{marked})", self.selection)
    }
}

fn scope(rows: &[&Row]) -> String {
    let widest = rows.iter().max_by_key(|row| (row.change.is_some(), row.devices.len()));
    match widest.map(|row| (row.method, row.devices.len())) {
        Some((Method::Observational, _)) => " (different devices: observational)".into(),
        Some((Method::Runs, devices @ 2..)) => format!(" (these {devices} devices only)"),
        Some((Method::Paired, devices)) => format!(" ({devices} devices, each against itself)"),
        _ => String::new(),
    }
}

impl Subject {
    /// Each benchmark's name, with its size and version where another has the same name.
    pub fn names<'a>(subjects: impl Iterator<Item = &'a Subject> + Clone) -> Vec<String> {
        let mut kinds: BTreeMap<_, Vec<_>> = BTreeMap::new();
        subjects
            .clone()
            .for_each(|subject| kinds.entry(&subject.benchmark).or_default().push(subject));
        let name = |subject: &Subject| {
            let others = &kinds[&subject.benchmark];
            let size = subject
                .size
                .clone()
                .filter(|_| others.iter().any(|other| other.size != subject.size));
            let version = others
                .iter()
                .any(|other| other.version != subject.version)
                .then(|| format!("v{}", subject.version));
            Vec::from_iter([subject.benchmark.to_string()].into_iter().chain(size).chain(version))
                .join(" ")
        };
        subjects.map(name).collect()
    }
}

impl Row {
    /// The name, base, head, change, interval, verdict and note, as text.
    pub fn cells(&self, name: String) -> [String; 7] {
        let [base, head] = [self.base, self.head]
            .map(|value| value.map(|value| self.subject.unit.human(value)).unwrap_or_default());
        let verdict = if self.judged || self.problem.is_some() {
            self.verdict.to_string()
        } else {
            "not judged".into()
        };
        [
            name,
            base,
            head,
            self.change.map(words::signed).unwrap_or_default(),
            words::interval(self.interval),
            verdict,
            self.note(),
        ]
    }

    pub(super) fn note(&self) -> String {
        let mut notes = Vec::new();
        let sharing = self.devices_with(self.verdict).count();
        if self.verdict <= Finding::Missing && (1..self.devices.len()).contains(&sharing) {
            notes.push(format!("on {sharing} of {} devices", self.devices.len()));
        }
        if let Some(problem) = &self.problem {
            notes.push(format!(
                "{}{}",
                if problem.new { "" } else { "failed in the base too: " },
                problem.reason
            ));
        }
        if self.judged && self.verdict == Finding::Inconclusive {
            notes.push(match self.largest_loss {
                Some(loss) if loss > 0.0 => format!("loss up to {}", words::size(loss)),
                Some(_) => "no loss".into(),
                None => "unconfirmed".into(),
            });
            notes.extend(self.more_runs.map(|more| words::count(more, "more run")));
        }
        notes.join("; ")
    }
}
