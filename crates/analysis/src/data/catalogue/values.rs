//! The values of one fact, and the moves between them. Each device's share is kept apart, so that it can
//! be taken out again.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use foldhash::fast::RandomState;

/// A label may be new in every run, so only the latest values and moves of a fact are kept.
const MOST_VALUES: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DeviceNumber(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct GpuNumber(pub u32);

pub type ByDevice<T> = HashMap<DeviceNumber, T, RandomState>;
pub type Devices = HashSet<DeviceNumber, RandomState>;

/// What a fact is true of.
pub type Owner = (DeviceNumber, Option<GpuNumber>);

/// The order of runs across devices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct When {
    /// Of the run's time, or else of its arrival.
    pub microseconds: i64,
    pub place: i64,
}

/// Runs in a row in which a fact had one value.
pub struct Stint<'a> {
    pub value: &'a str,
    pub owner: Owner,
    pub usage: Usage,
    pub last: When,
}

/// The runs that have a value.
#[derive(Debug, Clone, Copy)]
pub struct Usage {
    pub runs: u32,
    pub first: When,
    /// Whether the first run has a time of its own.
    pub is_dated: bool,
}

#[derive(Debug, Default)]
pub struct Fact {
    pub values: Vec<Value>,
    pub latest: HashMap<Owner, Arc<str>, RandomState>,
    moves: Vec<Move>,
}

#[derive(Debug)]
pub struct Value {
    pub text: Arc<str>,
    pub usage: Usage,
    by_device: ByDevice<Usage>,
    /// Only for choosing the value to drop.
    last: When,
}

/// Runs may alternate between two versions, so the way back is the same move.
#[derive(Debug)]
struct Move {
    /// The lower text first.
    ends: [Arc<str>; 2],
    by_device: ByDevice<Trips>,
    /// Only for choosing the move to drop.
    last: When,
}

/// One device's changes between the ends of a move.
#[derive(Debug, Clone, Copy)]
struct Trips {
    first: When,
    first_way: Way,
    last_way: Way,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Way {
    Up,
    Down,
}

/// A move, in the direction in which it was first made.
pub struct Directed<'a> {
    pub from: &'a str,
    pub to: &'a str,
    /// The run in which the latest device made it.
    pub latest: When,
    way: Way,
    by_device: &'a ByDevice<Trips>,
}

impl Usage {
    fn joined(self, other: Self) -> Self {
        let earlier = if self.first <= other.first { self } else { other };
        Self { runs: self.runs.saturating_add(other.runs), ..earlier }
    }
}

impl Fact {
    /// The stint follows all that its device is known to have had.
    pub fn add(&mut self, stint: &Stint) {
        let to = self.add_value(stint);
        if let Some(from) = self.latest.insert(stint.owner, Arc::clone(&to))
            && from != to
        {
            self.add_move(from, to, stint);
        }
    }

    fn add_value(&mut self, &Stint { value, owner: (device, _), usage, last }: &Stint) -> Arc<str> {
        if let Some(known) = self.values.iter_mut().rfind(|known| *known.text == *value) {
            known.usage = known.usage.joined(usage);
            known.last = known.last.max(last);
            known
                .by_device
                .entry(device)
                .and_modify(|own| *own = own.joined(usage))
                .or_insert(usage);
            return Arc::clone(&known.text);
        }
        let text = Arc::from(value);
        let by_device = ByDevice::from_iter([(device, usage)]);
        self.values.push(Value { text: Arc::clone(&text), usage, by_device, last });
        drop_oldest(&mut self.values, |value| value.last);
        text
    }

    fn add_move(&mut self, from: Arc<str>, to: Arc<str>, stint: &Stint) {
        let (way, ends) = if from < to { (Way::Up, [from, to]) } else { (Way::Down, [to, from]) };
        let first = stint.usage.first;
        let place = self.moves.iter().rposition(|known| known.ends == ends).unwrap_or_else(|| {
            self.moves.push(Move { ends, by_device: ByDevice::default(), last: first });
            self.moves.len() - 1
        });
        let (known, (device, _)) = (&mut self.moves[place], stint.owner);
        let new = Trips { first, first_way: way, last_way: way };
        let trips = known.by_device.entry(device).or_insert(new);
        trips.last_way = way;
        known.last = known.last.max(trips.first);
        drop_oldest(&mut self.moves, |one| one.last);
    }

    pub fn forget(&mut self, devices: &Devices) {
        self.latest.retain(|(device, _), _| !devices.contains(device));
        self.values.retain_mut(|value| {
            value.by_device.retain(|device, _| !devices.contains(device));
            let Some(usage) = value.by_device.values().copied().reduce(Usage::joined) else {
                return false;
            };
            value.usage = usage;
            true
        });
        self.moves.retain_mut(|one| {
            one.by_device.retain(|device, _| !devices.contains(device));
            !one.by_device.is_empty()
        });
    }

    pub fn moves(&self) -> impl Iterator<Item = Directed<'_>> {
        self.moves.iter().filter_map(|Move { ends: [low, high], by_device, .. }| {
            let way = by_device.values().min_by_key(|trips| trips.first)?.first_way;
            let latest = by_device.values().map(|trips| trips.first).max()?;
            let (from, to) = if way == Way::Up { (low, high) } else { (high, low) };
            Some(Directed { from, to, latest, way, by_device })
        })
    }

    /// For each value that a device has had: when the latest upgrade from that value began.
    pub fn roll_outs(&self) -> impl Iterator<Item = (DeviceNumber, When)> {
        let mut began = HashMap::new();
        for Directed { from, to, .. } in self.moves() {
            let new = self.values.iter().find(|value| *value.text == *to && value.usage.is_dated);
            if let Some(Value { usage, .. }) = new {
                let latest = began.entry(from).or_insert(usage.first);
                *latest = usage.first.max(*latest);
            }
        }
        let present = self.latest.iter().map(|(&(device, _), value)| (device, value));
        let past = self.moves.iter().flat_map(|Move { ends, by_device, .. }| {
            by_device.keys().flat_map(move |&device| ends.iter().map(move |value| (device, value)))
        });
        present.chain(past).filter_map(move |(device, value)| Some((device, *began.get(&**value)?)))
    }
}

impl Directed<'_> {
    pub fn devices(&self) -> usize {
        self.by_device.len()
    }

    /// The devices whose latest change was the way back.
    pub fn returned(&self) -> usize {
        self.by_device.values().filter(|trips| self.is_undone(trips)).count()
    }

    /// Whether the same devices made both, the latest in the same run, and the same ones went back.
    pub fn goes_with(&self, other: &Self) -> bool {
        let is_alike = |(device, own)| {
            let theirs = other.by_device.get(device);
            theirs.is_some_and(|theirs| self.is_undone(own) == other.is_undone(theirs))
        };
        self.latest == other.latest
            && self.devices() == other.devices()
            && self.by_device.iter().all(is_alike)
    }

    fn is_undone(&self, trips: &Trips) -> bool {
        trips.last_way != self.way
    }
}

fn drop_oldest<T>(list: &mut Vec<T>, when: impl Fn(&T) -> When) {
    if list.len() > MOST_VALUES {
        let oldest = (0..list.len()).min_by_key(|&place| when(&list[place]));
        list.remove(oldest.unwrap_or_default());
    }
}
