//! `baseline`: named sets of runs, which later runs never join.

use anyhow::{Result, ensure};
use serde_json::json;
use warpwatch_analysis::data::Selector;
use warpwatch_command::{Format, print};
use warpwatch_protocol::{limits::NAME_BYTES, printable};
use warpwatch_report::{Document, words};

use crate::{commands::Database, select, store::IfTaken};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Freeze the runs that match now
    Save(Save),
    /// List the saved baselines
    List(List),
    /// Forget a baseline. Its runs stay
    Delete(Delete),
}

#[derive(clap::Args)]
pub struct Save {
    #[arg(value_parser = name)]
    name: String,
    /// KEY is a fact, `device`, `run`, `since`, `until`, `latest`, `has` or `lacks`, and KEY!=VALUE excludes
    #[arg(value_name = "KEY=VALUE", required = true)]
    selectors: Vec<Selector>,
    /// Move the baseline to these runs, if it exists
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    output: Format,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Args)]
pub struct Delete {
    name: String,
    #[command(flatten)]
    database: Database,
}

fn name(text: &str) -> Result<String> {
    ensure!(!text.contains('='), "the name comes first, and has no `=`");
    ensure!(
        (1..=NAME_BYTES).contains(&text.len()) && printable(text).trim() == text,
        "a name is 1 to {NAME_BYTES} bytes of printable text"
    );
    Ok(text.into())
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Save(Save { name, selectors, replace, database }) => {
                let store = database.open().await?;
                let (selection, if_taken) = if replace {
                    (select::parse_strictly(&store, selectors).await?, IfTaken::Replace)
                } else {
                    (select::parse(&store, selectors).await?, IfTaken::Refuse)
                };
                select::ensure_alternatives_exist(&store, &selection).await?;
                let runs = store.save_baseline(&name, &selection, if_taken).await?;
                select::ensure_found(&store, &selection, runs).await?;
                print(format!("Saved {} as the baseline {name}.", words::count(runs, "run")))
            }
            Self::List(List { output, database }) => {
                let baselines = database.read().await?.baselines().await?;
                output.print_with(&json!({ "baselines": baselines }), || {
                    let mut document = Document::default();
                    if baselines.is_empty() {
                        document
                            .paragraph("There are no baselines. Make one with `baseline save`.");
                    }
                    let rows = baselines.iter().map(|saved| {
                        [
                            saved.name.clone(),
                            saved.devices.to_string(),
                            saved.runs.to_string(),
                            format!("{:.0}", saved.created),
                        ]
                    });
                    document.table(&["baseline", ">devices", ">runs", "saved"], rows);
                    document
                })
            }
            Self::Delete(Delete { name, database }) => {
                Ok(database.open().await?.delete_baseline(&name).await?)
            }
        }
    }
}
