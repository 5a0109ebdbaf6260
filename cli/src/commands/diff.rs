//! `diff`: results that are already in files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tracing::info;
use warpwatch_analysis::{
    compare::Verdict,
    stats::{Role, Sides},
};
use warpwatch_command::caveats_of;
use warpwatch_formats::{self as formats, BeforeAndAfter, Choice, DateOrder, DecimalMark, Options};
use warpwatch_protocol::{Metric, Run, printable, secret::hide_in_runs};
use warpwatch_report::words;

use crate::{
    findings::{Findings, Reading},
    judging::Judging,
    output::{Output, role_label},
};

#[derive(clap::Args)]
pub struct Args {
    /// The results before the change, or one file with both a before and an after; - is standard input
    #[arg(required_unless_present = "base", conflicts_with_all = ["base", "head"])]
    old: Option<PathBuf>,
    /// The results after the change
    new: Option<PathBuf>,
    /// Several files from before. A verdict takes three runs a side
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "head")]
    base: Vec<PathBuf>,
    /// Several files from after
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "base")]
    head: Vec<PathBuf>,
    /// Which outputs of one file are the sides, by the numbers that a refusal lists: 1:3, or 1-3:4-6
    #[arg(long, value_name = "BEFORE:AFTER", conflicts_with_all = ["new", "base", "head"])]
    sides: Option<Choice>,
    /// Read a program's own lines: the first group is the number, and the second its unit; may be repeated
    #[arg(long = "metric", value_name = "NAME=REGEX")]
    metrics: Vec<Metric>,
    /// The unit of the figures for which a table, a list or a --metric gives none, such as ms or tok/s
    #[arg(long, value_name = "UNIT")]
    unit: Option<String>,
    /// The decimal mark, where a file leaves it open
    #[arg(long, value_name = "point|comma")]
    decimal: Option<DecimalMark>,
    /// Whether the day or the month comes first, where a file leaves it open
    #[arg(long, value_name = "dmy|mdy")]
    date_order: Option<DateOrder>,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn run(self) -> Result<Verdict> {
        let rules = self.judging.rules(None)?;
        let (sides, titles) = self.read()?;
        let caveats = caveats_of(&sides);
        let BeforeAndAfter { mut base, mut head, chosen, notes, assumed, .. } = sides;
        hide_in_runs(base.iter_mut().chain(&mut head));
        notes.iter().for_each(|note| info!("{}", printable(note)));
        let (printer, mut kept) = (self.output.open()?, self.output.keeping.open()?);
        for (role, runs) in Role::BOTH.into_iter().zip([&base, &head]) {
            runs.iter().try_for_each(|run| kept.write(run, role_label(role).as_ref()))?;
        }
        let mut comparison = rules.compare(Sides::new(&base, &head), titles, None)?;
        comparison.caveats = caveats;
        let mut findings = Findings::new(comparison);
        findings.report.closing.clone_from(&assumed);
        findings.sides = Some(Reading { chosen, notes, assumed });
        findings.print(printer)
    }

    fn read(&self) -> Result<(BeforeAndAfter, Sides<String>)> {
        let options = Options {
            device: self.output.keeping.device.clone(),
            decimal_mark: self.decimal,
            date_order: self.date_order,
            metrics: self.metrics.clone(),
            unit: self.unit.clone(),
            choice: self.sides.clone(),
            ..Options::default()
        };
        let files = match (&self.old, &self.new) {
            (Some(old), Some(new)) => Sides::new(old, new).map(std::slice::from_ref),
            (None, _) => Sides::new(&self.base[..], &self.head),
            (Some(both), None) => {
                let sides = read(both, |bytes| formats::sides(bytes, &options))?;
                let titles =
                    Sides::new("before", "after").map(|part| format!("{}, {part}", both.display()));
                return Ok((sides, titles));
            }
        };
        let titles =
            files.map(|files| words::list_up_to(3, files.iter().map(|file| file.display())));
        let (mut notes, mut has_unread) = (Vec::new(), false);
        let Sides { base, head } =
            files.map(|files| read_side(files, &options, &mut notes, &mut has_unread));
        let mut sides = BeforeAndAfter::new([base?, head?], notes)?;
        sides.has_unread = has_unread;
        Ok((sides, titles))
    }
}

fn read_side(
    files: &[PathBuf],
    options: &Options,
    notes: &mut Vec<String>,
    has_unread: &mut bool,
) -> Result<Vec<Run>> {
    let mut each: Vec<Vec<Run>> = Vec::new();
    for path in files {
        let contents = read(path, |bytes| formats::side(bytes, options))?;
        ensure!(!contents.runs.is_empty(), "{} holds no runs", path.display());
        notes.extend(contents.notes.iter().map(|note| format!("{}: {note}", path.display())));
        *has_unread |= contents.has_unread;
        // Copies of one run would pass for runs that agree exactly. Failures do agree.
        let mut results = contents.runs.iter().flat_map(|run| &run.measurements);
        if results.any(|each| each.estimate().is_some()) && each.contains(&contents.runs) {
            notes.push(format!("{}: it repeats an earlier file, and is left out", path.display()));
        } else {
            each.push(contents.runs);
        }
    }
    Ok(each.concat())
}

fn read<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let parsed = formats::read_file(path).and_then(|bytes| parse(&bytes));
    parsed.with_context(|| format!("cannot read {}", path.display()))
}
