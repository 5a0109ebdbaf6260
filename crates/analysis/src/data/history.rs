//! Which runs belong to one board.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
};

use serde::Serialize;
use warpwatch_protocol::{
    DeviceName, FactKind, FactName,
    fact::{self, MAIN_HARDWARE},
};

use super::{
    dataset::{Dataset, Record},
    selection::Selection,
    shifts::{changed_labels, same_settings},
};
use crate::parallel::each_board;

/// Hardware facts. Boards of one class share them all.
pub(crate) type Class<'a> = Vec<(&'a FactName, &'a str)>;

/// A device, with the GPU and the serial that are meant where it has had several.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Board {
    pub device: DeviceName,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_uuid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<String>,
}

/// What a number of boards is a number of.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counted {
    #[default]
    Devices,
    /// Some device has several.
    Gpus,
    /// Several have used one device's name.
    Boards,
}

impl Counted {
    pub fn of<'a>(boards: impl IntoIterator<Item = &'a Board>) -> Self {
        let (mut first_of, mut counted) = (HashMap::new(), Self::Devices);
        for board in boards.into_iter().filter(|one| one.gpu_uuid.is_some() || one.serial.is_some())
        {
            let first = *first_of.entry(&board.device).or_insert(board);
            if first.serial != board.serial {
                return Self::Boards;
            } else if first != board {
                counted = Self::Gpus;
            }
        }
        counted
    }
}

impl From<&History<'_>> for Board {
    fn from(history: &History) -> Self {
        Self {
            device: history.device.clone(),
            gpu_uuid: history.gpu_uuid.map(Into::into),
            serial: history.serial.map(Into::into),
        }
    }
}

impl fmt::Display for Board {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.device)?;
        self.serial.iter().try_for_each(|serial| write!(formatter, " (serial {serial:.64})"))?;
        self.gpu_uuid.iter().try_for_each(|uuid| write!(formatter, " ({uuid:.12})"))
    }
}

/// The runs of one device with one serial, one GPU and the same hardware throughout, oldest first.
#[derive(Debug, Clone)]
pub struct History<'a> {
    pub device: &'a DeviceName,
    /// Present only where the device has had several GPUs.
    pub gpu_uuid: Option<&'a str>,
    /// Present only where several boards have used the device's name. Jetsons of one model may share a GPU's id.
    pub serial: Option<&'a str>,
    pub runs: Vec<&'a Record>,
    pub(crate) class: Class<'a>,
}

impl History<'_> {
    /// The places at which a version, a setting or a label changed. A label counts only after it has
    /// held for a few runs, since one such as a commit may be new in each.
    pub(crate) fn upgrades(&self) -> Vec<usize> {
        let is_upgrade = |&at: &usize| {
            let (before, after) = (self.runs[at - 1], self.runs[at]);
            let lasted = |name: &FactName| self.has_held(name, at);
            !same_settings(before, after) || changed_labels(before, after).any(lasted)
        };
        (1..self.runs.len()).filter(is_upgrade).collect()
    }

    /// Whether a fact had one value, or none, in the three runs before this place.
    pub(crate) fn has_held(&self, name: &FactName, place: usize) -> bool {
        let before = self.runs[..place].last_chunk::<3>();
        before.is_some_and(|runs| runs.iter().all(|run| run.fact(name) == runs[0].fact(name)))
    }

    /// A name for the hardware of each, which tells it from that of the others.
    pub fn class_names(histories: &[Self]) -> Vec<String> {
        class_names(&Vec::from_iter(histories.iter().map(|history| &history.class)))
    }
}

impl Dataset {
    /// Every board's history, by device name.
    pub fn histories(&self) -> Vec<History<'_>> {
        each_board(&self.by_device(), |runs| self.split(self.in_order(runs))).flatten().collect()
    }

    /// The histories, cut down to the selected runs.
    pub fn histories_of(&self, runs: &Selection) -> Vec<History<'_>> {
        let (mut histories, runs) = (self.histories(), runs.among(self));
        histories.iter_mut().for_each(|history| history.runs.retain(|run| runs.matches(run)));
        histories.retain(|history| !history.runs.is_empty());
        histories
    }

    fn split<'a>(&'a self, runs: Vec<&'a Record>) -> Vec<History<'a>> {
        let device = &runs[0].device;
        // Runs often share their facts, which are then searched once.
        let mut sets = Vec::from_iter(runs.iter().map(|run| &run.facts));
        sets.sort_unstable_by_key(|&facts| Arc::as_ptr(facts));
        sets.dedup_by_key(|&mut facts| Arc::as_ptr(facts));
        let has_several = |name: &FactName| {
            let mut values = sets.iter().filter_map(|facts| facts.get(name));
            values.next().is_some_and(|first| values.any(|other| other != first))
        };
        let several_gpus = has_several(fact::GPU_UUID);
        let several_serials = has_several(fact::SERIAL);
        let all_name_a_gpu = sets.iter().all(|facts| facts.contains_key(fact::GPU));
        let mut gpu_seen = runs.iter().copied().find(|run| run.fact(fact::GPU).is_some());
        let (mut histories, mut places) = (Vec::<History>::new(), BTreeMap::new());
        let has_one_name =
            sets.iter().all(|facts| facts.get(fact::BOARD) == sets[0].get(fact::BOARD));
        let latest_names = if has_one_name { BTreeMap::new() } else { latest_board_names(&runs) };
        for run in runs {
            let mut gpu_run = run;
            if !all_name_a_gpu {
                gpu_run = gpu_seen.filter(|_| self.never_reached_gpu(run)).unwrap_or(run);
                gpu_seen = gpu_run.fact(fact::GPU).and(Some(gpu_run)).or(gpu_seen);
            }
            let facts = [run, gpu_run].map(|run| Arc::as_ptr(&run.facts));
            let place = *places.entry(facts).or_insert_with(|| {
                let mut class = self.hardware_with_gpu_of(run, gpu_run);
                if let Some(latest) =
                    run.fact(fact::SERIAL).and_then(|serial| latest_names.get(serial))
                    && let Some((_, name)) = class.iter_mut().find(|(name, _)| *name == fact::BOARD)
                {
                    *name = latest;
                }
                let gpu_uuid = several_gpus.then(|| gpu_run.fact(fact::GPU_UUID)).flatten();
                let serial = several_serials.then(|| run.fact(fact::SERIAL)).flatten();
                let is_it = |known: &History| {
                    known.gpu_uuid == gpu_uuid && known.serial == serial && known.class == class
                };
                histories.iter().rposition(is_it).unwrap_or_else(|| {
                    histories.push(History { device, gpu_uuid, serial, runs: Vec::new(), class });
                    histories.len() - 1
                })
            });
            histories[place].runs.push(run);
        }
        histories
    }

    fn hardware_with_gpu_of<'a>(&'a self, run: &'a Record, gpu_run: &'a Record) -> Class<'a> {
        let mut class = self.hardware(run);
        if !std::ptr::eq(gpu_run, run) {
            let is_of_gpu = |(name, _): &(&FactName, _)| name.as_str().starts_with("gpu");
            class.retain(|fact| !is_of_gpu(fact));
            class.extend(self.hardware(gpu_run).into_iter().filter(is_of_gpu));
            class.sort();
        }
        class
    }

    /// A broken driver hides the GPU's name too. That is a fault of the same board, not another board.
    fn never_reached_gpu(&self, run: &Record) -> bool {
        let named = |start| {
            run.entries
                .iter()
                .filter(move |entry| self[entry.benchmark].name.as_str().starts_with(start))
        };
        run.fact(fact::GPU).is_none()
            && named("gpu.").all(|entry| entry.value().is_none())
            && (named("gpu.").chain(named("cpu.")).next().is_some() || self.was_interrupted(run))
    }

    /// A GPU that drivers name in two ways goes by the later one.
    fn hardware<'a>(&'a self, run: &'a Record) -> Class<'a> {
        let facts = run.facts.iter().filter(|(name, _)| name.kind() == FactKind::Hardware);
        let full = |name, value| self.full_gpu_names.get(value).filter(|_| name == fact::GPU);
        facts.map(|(name, value)| (name, full(name, value).unwrap_or(value).as_str())).collect()
    }
}

/// By serial. An upgrade may bring a device tree that gives the same board another name.
fn latest_board_names<'a>(runs: &[&'a Record]) -> BTreeMap<&'a str, &'a str> {
    let mut names = BTreeMap::new();
    names.extend(runs.iter().filter_map(|run| run.fact(fact::SERIAL).zip(run.fact(fact::BOARD))));
    names
}

/// A short name for each class: its board, GPU or CPU, and whatever tells it from a namesake.
pub(crate) fn class_names(classes: &[&Class]) -> Vec<String> {
    fn lead<'a>(class: &Class<'a>) -> Option<&'a str> {
        let value = |wanted| class.iter().find(|(name, _)| *name == wanted);
        MAIN_HARDWARE.into_iter().find_map(value).map(|&(_, value)| value)
    }
    let mut namesakes: HashMap<_, Vec<_>> = HashMap::new();
    classes.iter().for_each(|class| namesakes.entry(lead(class)).or_default().push(class));
    let name = |class: &&Class| {
        let others = &namesakes[&lead(class)];
        let own = class.iter().filter(|fact| others.iter().any(|other| !other.contains(fact)));
        let parts = Vec::from_iter(lead(class).into_iter().chain(own.map(|&(_, value)| value)));
        if parts.is_empty() { "unknown hardware".into() } else { parts.join(", ") }
    };
    classes.iter().map(name).collect()
}
