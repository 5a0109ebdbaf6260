//! The facts that exist, and the upgrades that devices went through: what there is to compare.

mod values;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde::Serialize;
use warpwatch_protocol::{DeviceName, FactKind, FactName, Facts, Property, fact, version_order};

use self::values::{
    ByDevice, DeviceNumber, Devices, Directed, Fact, GpuNumber, Stint, Usage, Value, When,
};
use super::gpus::{self, SeenGpu};

const MOST_FACTS: usize = 500;

/// It learns of runs and keeps none of them. What it tells does not depend on the order of the devices.
#[derive(Debug, Default)]
pub struct Catalogue {
    devices: HashMap<DeviceName, DeviceNumber>,
    /// That of a forgotten device is not given again.
    next_device: u32,
    gpus: HashMap<String, GpuNumber>,
    facts: BTreeMap<FactName, Fact>,
    /// Those of the facts that stay true of a device whose run lacks them.
    lasting: Vec<(FactName, Lasting)>,
    seen_gpus: ByDevice<Vec<SeenGpu>>,
}

/// As much of a run as a catalogue needs.
pub struct RunFacts {
    pub facts: Arc<Facts>,
    pub time: RunTime,
    /// It orders the runs that have the same time.
    pub place: i64,
}

#[derive(Clone, Copy)]
pub enum RunTime {
    Made(Timestamp),
    /// For a run without a time of its own.
    Received(Timestamp),
}

impl RunFacts {
    fn gpu_uuid(&self) -> Option<&String> {
        self.facts.get(fact::GPU_UUID)
    }

    fn made(&self) -> Option<Timestamp> {
        match self.time {
            RunTime::Made(time) => Some(time),
            RunTime::Received(_) => None,
        }
    }

    fn when(&self) -> When {
        let (RunTime::Made(time) | RunTime::Received(time)) = self.time;
        When { microseconds: time.as_microsecond(), place: self.place }
    }
}

#[derive(Debug, Clone, Copy)]
enum Lasting {
    Library,
    Platform,
    Hardware,
}

impl Lasting {
    fn of(name: &FactName) -> Option<Self> {
        if name.kind() == FactKind::Hardware {
            Some(Self::Hardware)
        } else if name.is(Property::NeedsReboot) {
            Some(Self::Platform)
        } else {
            (name.is_version() && (name.library().is_some() || name == fact::CUDA))
                .then_some(Self::Library)
        }
    }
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
    /// How many of them went back to `from`.
    pub rolled_back: usize,
    /// Facts that changed along with it.
    pub with: Vec<FactName>,
}

impl Catalogue {
    /// Learns of runs that a device made in this order, after all that are known of it.
    pub fn add(&mut self, device: DeviceName, runs: &[RunFacts]) {
        let device = *self.devices.entry(device).or_insert_with(|| {
            self.next_device += 1;
            DeviceNumber(self.next_device)
        });
        for runs in runs.chunk_by(|one, next| one.gpu_uuid() == next.gpu_uuid()) {
            let gpu = self.note_gpu(device, runs);
            for (name, stint) in stints(runs, device, gpu) {
                self.add_stint(name, &stint);
            }
        }
    }

    /// Forgets all runs of these devices, so that they can be learnt anew.
    pub fn forget<'a>(&mut self, devices: impl IntoIterator<Item = &'a DeviceName>) {
        let numbers =
            Devices::from_iter(devices.into_iter().filter_map(|name| self.devices.remove(name)));
        if numbers.is_empty() {
            return;
        }
        self.facts.values_mut().for_each(|fact| fact.forget(&numbers));
        self.facts.retain(|_, fact| !fact.latest.is_empty());
        self.lasting.retain(|(name, _)| self.facts.contains_key(name));
        self.seen_gpus.retain(|device, _| !numbers.contains(device));
    }

    /// The runs are all of one GPU, or of none.
    fn note_gpu(&mut self, device: DeviceNumber, runs: &[RunFacts]) -> Option<GpuNumber> {
        let uuid = runs.first()?.gpu_uuid()?;
        let seen = self.seen_gpus.entry(device).or_default();
        for run in runs {
            gpus::note(seen, uuid, run.facts.get(fact::GPU), run.made());
        }
        let next = GpuNumber(self.gpus.len() as u32);
        Some(*self.gpus.entry(uuid.clone()).or_insert(next))
    }

    fn add_stint(&mut self, name: &FactName, stint: &Stint) {
        if let Some(fact) = self.facts.get_mut(name) {
            fact.add(stint);
        } else if name.kind() != FactKind::Identity
            && !name.is_observed()
            && self.facts.len() < MOST_FACTS
        {
            self.lasting.extend(Lasting::of(name).map(|kind| (name.clone(), kind)));
            self.facts.entry(name.clone()).or_default().add(stint);
        }
    }

    /// Those that it has measured lately.
    pub fn gpus(&self, device: &DeviceName) -> &[SeenGpu] {
        self.devices
            .get(device)
            .and_then(|number| self.seen_gpus.get(number))
            .map_or(&[], Vec::as_slice)
    }

    /// What earlier runs knew of a device, and its latest does not: the libraries that it did not load,
    /// and the platform or the hardware if it tells nothing of those.
    pub fn last_known(&self, device: &DeviceName, latest: &Facts) -> Facts {
        let Some(&number) = self.devices.get(device) else { return Facts::new() };
        let lacks = |names: [&FactName; 2]| names.iter().all(|&name| !latest.contains_key(name));
        let lacks_platform = lacks([fact::L4T, fact::DRIVER]);
        let lacks_hardware = lacks([fact::BOARD, fact::GPU]);
        let is_wanted = |(name, kind): &&(FactName, Lasting)| {
            let is_unknown = match kind {
                Lasting::Library => true,
                Lasting::Platform => lacks_platform,
                Lasting::Hardware => lacks_hardware,
            };
            is_unknown && !latest.contains_key(name)
        };
        let known = |(name, _): &(FactName, Lasting)| {
            let last_gpu = self.gpus(device).iter().find(|gpu| is_of_gpu(name) && gpu.is_latest());
            let gpu = last_gpu.and_then(|gpu| self.gpus.get(&gpu.gpu_uuid)).copied();
            Some((name.clone(), self.facts[name].latest.get(&(number, gpu))?.to_string()))
        };
        self.lasting.iter().filter(is_wanted).filter_map(known).collect()
    }

    /// The latest values of a fact, as they appeared.
    pub fn values(&self, fact: &str) -> impl Iterator<Item = &str> + use<'_> {
        let mut values =
            Vec::from_iter(self.facts.get(fact).into_iter().flat_map(|fact| &fact.values));
        values.sort_by_key(|value| value.usage.first);
        values.into_iter().map(|value| &*value.text)
    }

    /// All but identities and what is read off a running device.
    pub fn facts(&self) -> Vec<KnownFact> {
        let known = |(name, fact): (&FactName, &Fact)| {
            let mut values = Vec::from_iter(&fact.values);
            values.sort_by(|one, other| match name.kind() {
                FactKind::Label => one.usage.first.cmp(&other.usage.first),
                _ => version_order(&one.text, &other.text),
            });
            let known = |one: &Value| KnownValue {
                value: one.text.to_string(),
                runs: one.usage.runs as usize,
            };
            KnownFact { fact: name.clone(), values: values.into_iter().map(known).collect() }
        };
        let mut facts = Vec::from_iter(self.facts.iter().map(known));
        facts.sort_by_key(|known| prominence(&known.fact));
        facts
    }

    pub fn has(&self, fact: &str) -> bool {
        self.facts.contains_key(fact)
    }

    pub fn has_device(&self, device: &DeviceName) -> bool {
        self.devices.contains_key(device)
    }

    pub fn devices(&self) -> impl ExactSizeIterator<Item = &DeviceName> {
        self.devices.keys()
    }

    /// The devices that the comparison of some upgrade calls silent: they ran its old value, and were last
    /// heard before anyone ran the new one.
    pub fn silent(&self, last_heard: BTreeMap<DeviceName, Timestamp>) -> HashSet<DeviceName> {
        let mut roll_outs = ByDevice::<When>::default();
        for (_, fact) in self.upgradable() {
            for (device, began) in fact.roll_outs() {
                let latest = roll_outs.entry(device).or_insert(began);
                *latest = began.max(*latest);
            }
        }
        let is_silent = |(device, heard): &(DeviceName, Timestamp)| {
            let began = self.devices.get(device).and_then(|number| roll_outs.get(number));
            began.is_some_and(|began| began.microseconds > heard.as_microsecond())
        };
        last_heard.into_iter().filter(is_silent).map(|(device, _)| device).collect()
    }

    fn upgradable(&self) -> impl Iterator<Item = (&FactName, &Fact)> {
        let facts = self.facts.iter();
        facts.filter(|(name, _)| name.kind() != FactKind::Hardware && !name.is(Property::Path))
    }

    /// The latest first.
    pub fn upgrades(&self) -> Vec<Upgrade> {
        let facts = self.upgradable();
        let mut moves =
            Vec::from_iter(facts.flat_map(|(name, fact)| fact.moves().map(move |one| (name, one))));
        moves.sort_by_key(|(name, one)| (Reverse(one.latest), one.devices(), prominence(name)));
        let upgrade = |together: &[(&FactName, Directed)]| {
            let (name, first) = &together[0];
            Upgrade {
                fact: FactName::clone(name),
                from: first.from.into(),
                to: first.to.into(),
                devices: first.devices(),
                rolled_back: first.returned(),
                with: together[1..].iter().map(|&(name, _)| name.clone()).collect(),
            }
        };
        moves.chunk_by(|(_, one), (_, other)| one.goes_with(other)).map(upgrade).collect()
    }
}

/// Each fact's stints in their order. Most facts have only one, which spares the fleet's tables a search for each run.
fn stints(
    runs: &[RunFacts],
    device: DeviceNumber,
    gpu: Option<GpuNumber>,
) -> Vec<(&FactName, Stint<'_>)> {
    let (mut ended, mut open) = (Vec::new(), BTreeMap::<_, Stint>::new());
    for run in runs {
        let when = run.when();
        for (name, value) in run.facts.iter() {
            if let Some(stint) = open.get_mut(name).filter(|stint| stint.value == value) {
                stint.usage.runs += 1;
                stint.last = stint.last.max(when);
            } else {
                let owner = (device, gpu.filter(|_| is_of_gpu(name)));
                let usage = Usage { runs: 1, first: when, is_dated: run.made().is_some() };
                let earlier = open.insert(name, Stint { value, owner, usage, last: when });
                ended.extend(earlier.map(|stint| (name, stint)));
            }
        }
    }
    ended.extend(open);
    ended
}

/// A device's GPUs take turns to run, and where they differ in one of these, nothing has changed.
pub fn is_of_gpu(name: &FactName) -> bool {
    name.is(Property::OfGpu) || name.starts_with("gpu_")
}

/// The lowest is the fact that people would name first.
fn prominence(name: &FactName) -> (usize, usize) {
    let others = [FactKind::Label, FactKind::Software, FactKind::Condition, FactKind::Hardware];
    (name.version_rank(), others.iter().take_while(|&&kind| kind != name.kind()).count())
}
