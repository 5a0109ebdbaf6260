//! What the form of the Paste page holds, within its limits.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use axum::{
    extract::{Multipart, multipart::MultipartError},
    http::StatusCode,
};
use warpwatch_formats::{self as formats, BeforeAndAfter, Options, Text};
use warpwatch_protocol::{FactKind, Run, fact};
use warpwatch_report::words;

use crate::{rules::paste::SIDES, web::problem::Problem};

/// The most that one form may hold.
pub const BYTES: usize = 16 << 20;
/// With these, a report takes a second or two and well under a gigabyte.
const MEASUREMENTS: usize = 200_000;
const BENCHMARKS: usize = 20_000;
const BOARDS: usize = 1000;
/// Each board is held against each benchmark.
const CELLS: usize = 500_000;

#[derive(Default)]
pub struct Pasted {
    before: String,
    after: String,
    /// Empty, unless the runs are to be stored.
    pub name: String,
    /// Empty, unless the user chose among the outputs of one box.
    pub choice: String,
    /// Empty, unless the figures have none.
    pub unit: String,
    pub anyway: bool,
}

pub fn cut_short() -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, "the form did not arrive whole; send it again")
}

pub fn check_size(runs: &[&Run]) -> Result<()> {
    let within = |count: usize, limit: usize, what: &str| {
        ensure!(
            count <= limit,
            "this page takes up to {limit} {what}, and the paste has {count}; use `warpwatch diff` for more"
        );
        Ok(())
    };
    within(runs.iter().map(|run| run.measurements.len()).sum(), MEASUREMENTS, "measurements")?;
    let measurements = runs.iter().flat_map(|run| &run.measurements);
    let benchmarks = measurements.map(|one| (&one.benchmark, one.version, &one.size, &one.unit));
    let benchmarks = HashSet::<_>::from_iter(benchmarks).len();
    within(benchmarks, BENCHMARKS, "benchmarks")?;
    let boards = runs.iter().map(|run| {
        let facts = run.facts.iter();
        let hardware =
            facts.filter(|&(name, _)| name.kind() == FactKind::Hardware || name == fact::GPU_UUID);
        (&run.device, Vec::from_iter(hardware))
    });
    let boards = HashSet::<_>::from_iter(boards).len();
    within(boards, BOARDS, "devices")?;
    within(boards * benchmarks, CELLS, "pairs of a device and a benchmark")
}

impl Pasted {
    /// A file follows its box in the form, and takes its place. What could be read is kept after a mistake.
    pub async fn read(&mut self, mut form: Multipart) -> Result<(), Problem> {
        let broken = |error: MultipartError| match error.status() {
            StatusCode::PAYLOAD_TOO_LARGE => Problem::new(
                error.status(),
                format!("this page takes up to {} MiB; use `warpwatch diff` for more", BYTES >> 20),
            ),
            _ => cut_short(),
        };
        let mut outcome = Ok(());
        while let Some(field) = form.next_field().await.map_err(broken)? {
            let name = field.name().unwrap_or_default().to_owned();
            let text = Text::new(field.bytes().await.map_err(broken)?.into());
            match (name.as_str(), text.map(String::from)) {
                (_, Err(error)) => {
                    outcome =
                        Err(Problem::new(StatusCode::BAD_REQUEST, format!("{name}: {error}")));
                }
                (_, Ok(text)) if text.is_empty() => {}
                ("before", Ok(text)) => self.before = text,
                ("after", Ok(text)) => self.after = text,
                ("name", Ok(text)) => self.name = text,
                ("sides", Ok(text)) => self.choice = text,
                ("unit", Ok(text)) => self.unit = text,
                ("anyway", _) => self.anyway = true,
                _ => {}
            }
        }
        outcome
    }

    pub fn boxes(&self) -> Vec<(&'static str, &str)> {
        SIDES.into_iter().zip([&*self.before, &self.after]).collect()
    }

    pub fn sides(&self) -> Result<BeforeAndAfter> {
        let choice = Some(self.choice.trim()).filter(|choice| !choice.is_empty());
        let unit = Some(self.unit.trim()).filter(|unit| !unit.is_empty()).map(Into::into);
        let options =
            Options { choice: choice.map(str::parse).transpose()?, unit, ..Options::default() };
        if self.before.trim().is_empty() || self.after.trim().is_empty() {
            return formats::sides([&*self.before, &self.after].concat().as_bytes(), &options);
        }
        ensure!(choice.is_none(), "the two boxes are the sides; clear \"Sides\", or fill one box");
        let (mut runs, mut notes) = ([Vec::new(), Vec::new()], Vec::new());
        let mut has_unread = false;
        for ((side, text), runs) in self.boxes().into_iter().zip(&mut runs) {
            let read = formats::side(text.as_bytes(), &options)
                .with_context(|| format!("cannot read the box {side:?}"))?;
            notes.push(format!(
                "{}: {} of {}.",
                words::capital(side),
                words::count(read.runs.len(), "run"),
                read.format
            ));
            notes.extend(read.notes);
            has_unread |= read.has_unread;
            *runs = read.runs;
        }
        let mut sides = BeforeAndAfter::new(runs, notes)?;
        sides.has_unread = has_unread;
        Ok(sides)
    }
}
