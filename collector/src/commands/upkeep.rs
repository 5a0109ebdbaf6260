//! The commands that delete and correct runs, and rename and retire devices.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Result, bail, ensure};
use warpwatch_analysis::data::{Selection, Selector};
use warpwatch_command::print;
use warpwatch_protocol::{DeviceName, FactName, Presence, limits::TEXT_BYTES, printable};
use warpwatch_report::words;

use super::Database;
use crate::{
    rules::{
        correction::{Correction, Labels},
        departure::Departure,
    },
    select,
    store::{Picked, Scope, Store},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Delete runs for good
    Delete {
        #[command(flatten)]
        runs: Runs,
        #[command(flatten)]
        consent: Consent,
    },
    /// Keep runs, but leave them out of every verdict and alert
    Ignore {
        #[command(flatten)]
        runs: Runs,
        /// Why; it becomes the value of the fact not_judged
        #[arg(long, default_value = "yes", value_parser = text)]
        reason: String,
        /// Have them judged again
        #[arg(long, conflicts_with = "reason")]
        undo: bool,
        #[command(flatten)]
        consent: Consent,
    },
    /// Correct a label or another fact of runs. What they came with is kept
    Label {
        /// The right value; an empty one takes the fact away
        #[arg(value_name = "KEY=VALUE", required_unless_present = "undo")]
        labels: Vec<String>,
        /// Take back the latest change of each KEY, or with none the latest `label` of each run
        #[arg(long)]
        undo: bool,
        #[command(flatten)]
        runs: Runs,
        #[command(flatten)]
        consent: Consent,
    },
    /// Give a device's runs and alerts a new name
    Rename(Move),
    /// Give a device's runs and alerts to another device that has runs
    Merge(Move),
    /// Take devices out of their alerts and the metrics, and stop missing them. Their runs stay
    Retire(Retire),
}

#[derive(clap::Args)]
pub struct Runs {
    /// The runs: KEY is a fact, `device`, `run`, `since`, `until`, `latest`, `has` or `lacks`, and KEY!=VALUE excludes
    #[arg(long = "where", value_name = "KEY=VALUE", num_args = 1.., required = true)]
    selectors: Vec<Selector>,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Args)]
pub struct Move {
    from: DeviceName,
    to: DeviceName,
    /// Only these of its runs
    #[arg(long = "where", value_name = "KEY=VALUE", num_args = 1..)]
    selectors: Vec<Selector>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Args)]
pub struct Retire {
    #[arg(value_name = "DEVICE", required_unless_present = "selectors")]
    devices: Vec<DeviceName>,
    /// The devices whose latest run matches, such as until=90d
    #[arg(long = "where", value_name = "KEY=VALUE", num_args = 1..)]
    selectors: Vec<Selector>,
    /// Expect them again
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Args)]
pub struct Consent {
    /// Only show what would be done
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

#[derive(PartialEq)]
pub enum Undo {
    Possible,
    /// A slip would be hard to notice, so it asks all the same.
    WithThisCommand(&'static str),
    Impossible,
}

impl Consent {
    /// A dry run does not even migrate it.
    pub async fn open(&self, database: &Database) -> Result<Store> {
        if self.dry_run { database.read().await } else { database.open().await }
    }

    /// Shows what is to be done, and tells whether to do it.
    pub fn to(&self, deed: &str, undo: Undo) -> Result<bool> {
        print(printable(&format!("This {} {deed}.", if self.dry_run { "would" } else { "will" })))?;
        let warning = match undo {
            Undo::Possible => None,
            Undo::WithThisCommand(command) => Some(format!("`{command}` takes it back.")),
            Undo::Impossible => Some("It cannot be undone.".into()),
        };
        if let Some(warning) = warning.filter(|_| !self.dry_run && !self.yes) {
            write!(io::stderr(), "{warning} Go on? [y/N] ")?;
            let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
            let agreed = ["y", "yes"].contains(&&*answer.trim().to_lowercase());
            ensure!(agreed, "nothing was changed: answer y, or give --yes");
        }
        Ok(!self.dry_run)
    }
}

/// `12 runs of a (7) and b (5)`.
pub fn describe(runs: &Picked) -> String {
    let own = runs.devices.iter().map(|(device, own)| match runs.devices.len() {
        1 => device.to_string(),
        _ => format!("{device} ({})", own.len()),
    });
    format!("{} of {}", words::count(runs.runs(), "run"), words::list_up_to(10, own))
}

fn text(text: &str) -> Result<String> {
    ensure!((1..=TEXT_BYTES).contains(&text.trim().len()), "a value has 1 to {TEXT_BYTES} bytes");
    Ok(text.trim().into())
}

fn label(pair: &str) -> Result<(FactName, Option<String>)> {
    let (name, value) = warpwatch_command::label_or_removal(pair)?;
    Ok((name, value.as_deref().map(text).transpose()?))
}

impl Command {
    pub async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Delete { runs, consent } => runs.delete(&consent).await?,
            Self::Ignore { runs, reason, undo, consent } => {
                let verb = if undo { "judge" } else { "stop judging" };
                runs.correct(verb, Correction::Ignore((!undo).then_some(reason)), &consent).await?;
            }
            Self::Label { labels, undo: true, runs, consent } => {
                let name = |pair: &String| pair.split('=').next().unwrap_or_default().parse();
                let names = labels.iter().map(name).collect::<Result<_, _>>()?;
                let verb = "take back the latest label in";
                runs.correct(verb, Correction::Unlabel(names), &consent).await?;
            }
            Self::Label { labels, undo: false, runs, consent } => {
                let labels = labels.iter().map(|pair| label(pair)).collect::<Result<_>>()?;
                runs.label(labels, &consent).await?;
            }
            Self::Rename(change) => change.run(Undo::Possible).await?,
            Self::Merge(change) => change.run(Undo::Impossible).await?,
            Self::Retire(retire) => retire.run().await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Runs {
    async fn pick(self, consent: &Consent) -> Result<(Store, Selection, Picked)> {
        let store = consent.open(&self.database).await?;
        let selection = select::parse_strictly(&store, self.selectors).await?;
        let runs = select::pick(&store, &selection).await?;
        Ok((store, selection, runs))
    }

    async fn delete(self, consent: &Consent) -> Result<()> {
        let (store, selection, mut runs) = self.pick(consent).await?;
        if let Some(end) = selection.older_than() {
            let dated = runs.runs();
            runs = store.pick(&Scope::NotDeliveredSince(end), &selection).await?;
            let unsure = format!(
                "{} arrived after {end:.0}, and may be dated by a clock that is behind",
                words::count(dated - runs.runs(), "run")
            );
            ensure!(runs.runs() > 0, "nothing was changed: {unsure}; add since= to take them");
            if runs.runs() < dated {
                print(format_args!("{unsure}. They stay, unless you add since=."))?;
            }
        }
        spare_baselines(&store, &runs).await?;
        if consent.to(&format!("delete {}", describe(&runs)), Undo::Impossible)? {
            print(format_args!("Deleted {}.", words::count(store.delete(&runs).await?, "run")))?;
        }
        Ok(())
    }

    async fn label(self, labels: Labels, consent: &Consent) -> Result<()> {
        let (store, _, runs) = self.pick(consent).await?;
        let overwritten = store.overwritten(&runs, &labels).await?;
        spare_baselines(&store, &overwritten).await?;
        let changes = labels.iter().map(|(name, value)| match value {
            Some(value) => format!("set {name} to {value}"),
            None => format!("take away {name}"),
        });
        let (mut deed, mut undo) =
            (format!("{} in {}", words::list(changes), describe(&runs)), Undo::Possible);
        if overwritten.runs() > 0 {
            deed += &format!(", and so replace a value in {}", overwritten.runs());
            undo = Undo::WithThisCommand("label --undo");
        }
        if consent.to(&deed, undo)? {
            store.correct_facts(&runs, &Correction::Label(labels)).await?;
            print("Done.")?;
        }
        Ok(())
    }

    async fn correct(self, verb: &str, correction: Correction, consent: &Consent) -> Result<()> {
        let (store, _, runs) = self.pick(consent).await?;
        let runs = store.changed_by(&runs, &correction).await?;
        if runs.runs() == 0 {
            return print("That changes none of these runs.");
        }
        if consent.to(&format!("{verb} {}", describe(&runs)), Undo::Possible)? {
            store.correct_facts(&runs, &correction).await?;
            print("Done.")?;
        }
        Ok(())
    }
}

async fn spare_baselines(store: &Store, runs: &Picked) -> Result<()> {
    let baselines = store.baselines_with(runs).await?;
    ensure!(
        baselines.is_empty(),
        "nothing was changed: some of these runs are in the baseline {}; delete or replace it first",
        words::list(baselines)
    );
    Ok(())
}

impl Move {
    /// Only a merge cannot be undone.
    async fn run(mut self, undo: Undo) -> Result<()> {
        let (store, from, to) = (self.consent.open(&self.database).await?, &self.from, &self.to);
        ensure!(from != to, "give two different names");
        ensure!(
            self.selectors.iter().all(|one| one.key != "device"),
            "the first name is the device; --where cannot name one"
        );
        let exists =
            store.any_run_with(&warpwatch_analysis::data::Key::Device, to.as_str()).await?;
        match (exists, &undo) {
            (true, Undo::Possible) => bail!("{to} has runs already; `merge` adds to them"),
            (false, Undo::Impossible) => bail!("{to} has no runs; `rename` gives a new name"),
            _ => {}
        }
        self.selectors.push(Selector { key: "device".into(), value: from.to_string() });
        let runs =
            select::pick(&store, &select::parse_strictly(&store, self.selectors).await?).await?;
        let is_running =
            store.status(from).await?.is_some_and(|own| own.state != Presence::Offline);
        if self.consent.to(&format!("give {} to {to}", describe(&runs)), undo)? {
            store.move_runs(&runs, to).await?;
            print("Done.")?;
        }
        if is_running {
            print(format_args!(
                "A daemon still reports as {from}, and its next runs will have that name. Change it in its config."
            ))?;
        }
        Ok(())
    }
}

impl Retire {
    async fn run(self) -> Result<()> {
        let store = self.consent.open(&self.database).await?;
        let selection = select::parse_strictly(&store, self.selectors).await?;
        let all = store.match_devices(&selection, &self.devices).await?;
        let named = BTreeSet::from_iter(self.devices);
        let known = BTreeSet::from_iter(all.iter().map(|(one, _)| &one.device));
        if let Some(name) = named.iter().find(|name| !known.contains(name)) {
            bail!("there is no device named {name}; `devices` shows them");
        }
        let matching = all.into_iter().filter_map(|(one, matches)| matches.then_some(one.device));
        let mut chosen =
            Vec::from_iter(matching.filter(|name| named.is_empty() || named.contains(name)));
        ensure!(!chosen.is_empty(), "no device's latest run matches");
        if let Some(end) = selection.older_than().filter(|_| !self.undo) {
            // Their clocks may be behind.
            let heard = store.heard_since(end).await?;
            let live = Vec::from_iter(chosen.extract_if(.., |device| heard.contains(device)));
            let stay = format!("{} reported after {end:.0}", words::list_up_to(20, &live));
            ensure!(!chosen.is_empty(), "nothing was changed: {stay}");
            if !live.is_empty() {
                print(printable(&format!("{stay}, and will stay.")))?;
            }
        }
        let deed = format!(
            "{} {}",
            if self.undo { "bring back" } else { "retire" },
            words::list_up_to(20, &chosen)
        );
        if self.consent.to(&deed, Undo::Possible)? {
            if self.undo {
                store.reinstate(&chosen).await?;
            } else {
                store.retire(&chosen, Departure::Retired).await?;
            }
            print("Done.")?;
        }
        Ok(())
    }
}
