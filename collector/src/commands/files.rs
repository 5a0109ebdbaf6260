//! `import` and `export`.

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result};
use warpwatch_analysis::data::Selector;
use warpwatch_command::{label, print, unless_reader_left};
use warpwatch_formats::{self as formats, CsvWriter, DateOrder, DecimalMark, Options, Text};
use warpwatch_protocol::{Better, DeviceName, FactName, Metric, Outcome, Run, Unit, printable};
use warpwatch_report::words;

use super::Database;
use crate::{
    import::store_all,
    store::{Imported, Scope},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store the results in files: warpwatch's own, or those of other benchmark tools and profilers
    Import(Import),
    /// Print every run, in the order of arrival
    Export(Export),
}

impl Command {
    pub async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Import(command) => command.run().await?,
            Self::Export(command) => unless_reader_left(command.run().await)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub struct Import {
    /// The files, oldest first; - is standard input. Each format is recognised from the content
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The device that ran them [default: the one that the file names, or "imported"]
    #[arg(long, value_name = "NAME")]
    device: Option<DeviceName>,
    /// A fact to set on every run, such as cuda=12.4
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(FactName, String)>,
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
    database: Database,
}

impl Import {
    async fn run(self) -> Result<()> {
        let options = Options {
            device: self.device,
            labels: self.labels.into_iter().collect(),
            decimal_mark: self.decimal,
            date_order: self.date_order,
            metrics: self.metrics,
            unit: self.unit,
            choice: None,
        };
        let names =
            Vec::from_iter(self.files.iter().map(|path| printable(&path.to_string_lossy())));
        let failed = |place: usize| format!("nothing was imported: {}", names[place]);
        let read = |(place, path): (usize, &PathBuf)| {
            formats::read_file(path).and_then(Text::new).with_context(|| failed(place))
        };
        let texts = self.files.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?;
        let (mut streams, mut files) = (Vec::new(), Vec::new());
        for (place, text) in texts.iter().enumerate() {
            let stream = formats::stream(text, &options).with_context(|| failed(place))?;
            files.push(FileReport { format: stream.format, notes: stream.notes, ..<_>::default() });
            streams.push(stream.runs.map(move |run| (place, run)));
        }
        let runs = streams.into_iter().flatten().map(|(place, run)| {
            run.inspect(|run| files[place].count(run)).with_context(|| names[place].clone())
        });
        let store = self.database.open_or_create().await?;
        let Imported { new, known } =
            store_all(&store, runs).await.context("nothing was imported")?;
        let report =
            String::from_iter(files.iter().zip(&names).map(|(file, name)| file.lines(name)));
        let alike = formats::device_notes(&store.device_names().await?)
            .into_iter()
            .map(|note| printable(&note) + "\n");
        let report = report + &String::from_iter(alike);
        print(format!("{report}Stored {}; {known} already stored.", words::count(new, "new run")))
    }
}

#[derive(Default)]
struct FileReport {
    format: &'static str,
    notes: Vec<String>,
    runs: usize,
    measurements: usize,
    failed: usize,
    first_failure: Option<String>,
    /// A mistyped unit would otherwise pass unnoticed as one of the user's own.
    unjudged_units: BTreeSet<String>,
}

impl FileReport {
    fn count(&mut self, run: &Run) {
        self.runs += 1;
        self.measurements += run.measurements.len();
        for measurement in &run.measurements {
            if let Outcome::Failed(fault) = &measurement.outcome {
                self.failed += 1;
                self.first_failure.get_or_insert_with(|| fault.reason.clone());
            }
        }
        let unjudged = (run.measurements.iter()).filter(|each| {
            each.direction() == Better::Neither && matches!(each.unit, Unit::Other(_))
        });
        self.unjudged_units.extend(unjudged.map(|each| each.unit.symbol().into()));
    }

    fn lines(&self, name: &str) -> String {
        let (runs, measurements) =
            (words::count(self.runs, "run"), words::count(self.measurements, "measurement"));
        let units = self.unjudged_units.iter().map(|unit| {
            format!("{unit:?} is taken as a unit of your own: set `better` to have it judged.\n")
        });
        let failed = self.first_failure.as_ref().map(|reason| {
            format!(
                "{} failed, and gave no value: {reason:.200}",
                words::count(self.failed, "measurement")
            )
        });
        let notes = failed
            .iter()
            .chain(&self.notes)
            .map(|note| format!("{}\n", printable(note)))
            .chain(units);
        format!("{name}: {}, {runs}, {measurements}\n{}", self.format, String::from_iter(notes))
    }
}

#[derive(clap::Args)]
pub struct Export {
    #[arg(long)]
    format: Format,
    /// Print only these runs, such as device=orin-1 or since=30d
    #[arg(long = "where", value_name = "KEY=VALUE", num_args = 1..)]
    selectors: Vec<Selector>,
    #[command(flatten)]
    database: Database,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One row for each measurement, for spreadsheets
    Csv,
    /// One line for each run, with nothing lost
    Jsonl,
}

impl Export {
    async fn run(self) -> Result<()> {
        let store = self.database.read().await?;
        // A run that arrives meanwhile may bring a fact for which the header has no column.
        let scope = Scope::Arrived { after: 0, up_to: store.arrivals().await? };
        let wanted = crate::select::parse(&store, self.selectors).await?;
        let mut output = BufWriter::new(io::stdout());
        match self.format {
            Format::Csv => {
                let mut csv =
                    CsvWriter::new(&mut output, store.fact_names().await?.into_iter().collect())?;
                store.each_selected(&scope, &wanted, |run| anyhow::Ok(csv.write(&run)?)).await?;
                csv.finish()?;
            }
            Format::Jsonl => {
                let write = |run| anyhow::Ok(formats::write_json_line(&mut output, &run)?);
                store.each_selected(&scope, &wanted, write).await?;
            }
        }
        Ok(output.flush()?)
    }
}
