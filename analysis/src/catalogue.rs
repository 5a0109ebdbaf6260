//! The facts that exist, and the upgrades that devices went through: what there is to compare.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use serde::Serialize;
use warpwatch_protocol::{DeviceName, FactKind, FactName};

use crate::{
    Record,
    facts::{is_path, version_rank},
    version_order,
};

/// A label may be new in every run, so only the latest values and upgrades of a fact are kept.
const MOST_VALUES: usize = 200;
const MOST_FACTS: usize = 500;

/// It learns of runs in the order of their arrival, and keeps none of them.
#[derive(Debug, Default)]
pub struct Catalogue {
    runs: usize,
    devices: HashMap<DeviceName, DeviceNumber>,
    gpus: HashMap<String, GpuNumber>,
    facts: BTreeMap<FactName, Fact>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct DeviceNumber(u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct GpuNumber(u32);

/// What a fact is true of.
type Owner = (DeviceNumber, Option<GpuNumber>);

#[derive(Debug, Default)]
struct Fact {
    /// With the runs that have each, in the order of first appearance.
    values: Vec<(Arc<str>, usize)>,
    latest: HashMap<Owner, Arc<str>>,
    moves: Vec<Move>,
}

#[derive(Debug)]
struct Move {
    ends: [Arc<str>; 2],
    devices: HashSet<DeviceNumber>,
    /// The run in which the latest of them moved.
    run: usize,
}

#[derive(Debug, Clone, Serialize)]
pub struct KnownFact {
    pub fact: FactName,
    /// Versions lowest first, and labels as they appeared.
    pub values: Vec<KnownValue>,
}

#[derive(Debug, Clone, Serialize)]
pub struct KnownValue {
    pub value: String,
    pub runs: usize,
}

/// A version, setting or label that changed between two runs of a device.
#[derive(Debug, Clone, Serialize)]
pub struct Upgrade {
    pub fact: FactName,
    pub from: String,
    pub to: String,
    pub devices: usize,
    /// Facts that changed along with it.
    pub with: Vec<FactName>,
}

impl Catalogue {
    pub fn add(&mut self, run: &Record) {
        self.runs += 1;
        let next = DeviceNumber(self.devices.len() as u32);
        let device = *self.devices.entry(run.device.clone()).or_insert(next);
        let next = GpuNumber(self.gpus.len() as u32);
        let gpu = run.fact("gpu_uuid").map(|uuid| *self.gpus.entry(uuid.into()).or_insert(next));
        for (name, value) in run.facts.iter() {
            let owner = (device, gpu.filter(|_| is_of_gpu(name)));
            if let Some(fact) = self.facts.get_mut(name) {
                fact.add(value, owner, self.runs);
            } else if name.kind() != FactKind::Identity
                && !name.is_observed()
                && self.facts.len() < MOST_FACTS
            {
                self.facts.entry(name.clone()).or_default().add(value, owner, self.runs);
            }
        }
    }

    /// All but identities and what is read off a running device.
    pub fn facts(&self) -> Vec<KnownFact> {
        let known = |(name, fact): (&FactName, &Fact)| {
            let values = fact.values.iter();
            let mut values = Vec::from_iter(
                values.map(|(value, runs)| KnownValue { value: value.to_string(), runs: *runs }),
            );
            if name.kind() != FactKind::Label {
                values.sort_by(|one, other| version_order(&one.value, &other.value));
            }
            KnownFact { fact: name.clone(), values }
        };
        let mut facts = Vec::from_iter(self.facts.iter().map(known));
        facts.sort_by_key(|known| prominence(&known.fact));
        facts
    }

    pub fn devices(&self) -> impl ExactSizeIterator<Item = &DeviceName> {
        self.devices.keys()
    }

    /// The latest first.
    pub fn upgrades(&self) -> Vec<Upgrade> {
        let facts = self
            .facts
            .iter()
            .filter(|(name, _)| name.kind() != FactKind::Hardware && !is_path(name));
        let mut moves = Vec::from_iter(
            facts.flat_map(|(name, fact)| fact.moves.iter().map(move |one| (name, one))),
        );
        moves.sort_by_key(|(name, one)| (Reverse(one.run), one.devices.len(), prominence(name)));
        let together = moves
            .chunk_by(|(_, one), (_, other)| one.run == other.run && one.devices == other.devices);
        let upgrade = |together: &[(&FactName, &Move)]| {
            let (name, Move { ends: [from, to], devices, .. }) = together[0];
            Upgrade {
                fact: name.clone(),
                from: from.to_string(),
                to: to.to_string(),
                devices: devices.len(),
                with: together[1..].iter().map(|&(name, _)| name.clone()).collect(),
            }
        };
        together.map(upgrade).collect()
    }
}

/// A device's GPUs take turns to run, and where they differ in one of these, nothing has changed.
fn is_of_gpu(name: &FactName) -> bool {
    name.as_str().starts_with("gpu_")
        || matches!(
            name.as_str(),
            "vbios"
                | "power_limit"
                | "ecc"
                | "persistence"
                | "compute_mode"
                | "watchdog"
                | "env.cuda_visible_devices"
        )
}

/// The lowest is the fact that people would name first.
fn prominence(name: &FactName) -> (usize, usize) {
    let others = [FactKind::Label, FactKind::Software, FactKind::Condition, FactKind::Hardware];
    (version_rank(name), others.iter().take_while(|&&kind| kind != name.kind()).count())
}

impl Fact {
    fn add(&mut self, value: &str, owner @ (device, _): Owner, run: usize) {
        let known = self.values.iter().rposition(|(known, _)| **known == *value);
        let place = known.unwrap_or_else(|| append(&mut self.values, (value.into(), 0)));
        let (to, runs) = &mut self.values[place];
        *runs += 1;
        let Some(from) = self.latest.insert(owner, Arc::clone(to)).filter(|from| from != to) else {
            return;
        };
        // Runs may alternate between two versions. The way back is the same upgrade.
        let same = |known: &Move| known.ends.contains(&from) && known.ends.contains(to);
        let place = self.moves.iter().rposition(same).unwrap_or_else(|| {
            let ends = [from, Arc::clone(to)];
            append(&mut self.moves, Move { ends, devices: HashSet::new(), run })
        });
        if self.moves[place].devices.insert(device) {
            self.moves[place].run = run;
        }
    }
}

/// Gives the item's place, in a list that forgets its oldest.
fn append<T>(list: &mut Vec<T>, item: T) -> usize {
    if list.len() == MOST_VALUES {
        list.remove(0);
    }
    list.push(item);
    list.len() - 1
}
