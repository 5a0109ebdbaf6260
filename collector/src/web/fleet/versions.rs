//! How many devices have each version.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use warpwatch_protocol::{FactName, version_order};

use super::Row;

#[derive(Serialize)]
pub struct Spread {
    pub fact: FactName,
    /// The highest first.
    pub values: Vec<Share>,
    /// The devices that have none.
    pub lacking: usize,
}

#[derive(Serialize)]
pub struct Share {
    pub value: String,
    pub devices: usize,
    pub hardware: BTreeSet<String>,
}

impl Spread {
    pub fn commonest_first(&self) -> Vec<&Share> {
        let mut values = Vec::from_iter(&self.values);
        values.sort_by_key(|share| std::cmp::Reverse(share.devices));
        values
    }
}

/// Of every version, and of these other facts.
pub(super) fn spreads(devices: &[&Row], others: &[String]) -> Vec<Spread> {
    let mut facts: BTreeMap<_, BTreeMap<_, (usize, BTreeSet<_>)>> = BTreeMap::new();
    let mut having = BTreeMap::<_, usize>::new();
    for row in devices {
        let mut own = BTreeSet::new();
        let wanted = |name: &FactName| {
            name.is_version() || others.iter().any(|other| other == name.as_str())
        };
        for (name, value) in row.facts().filter(|(name, _)| wanted(name)) {
            let (devices, hardware) = facts.entry(name).or_default().entry(value).or_default();
            *devices += 1;
            hardware.extend(row.hardware_with(name, value));
            // Its GPUs may give it several values.
            *having.entry(name).or_default() += usize::from(own.insert(name));
        }
    }
    let share = |(value, (devices, hardware)): (&str, (usize, BTreeSet<&str>))| Share {
        value: value.into(),
        devices,
        hardware: hardware.into_iter().filter(|name| !name.is_empty()).map(Into::into).collect(),
    };
    let mut spreads = Vec::from_iter(facts.into_iter().map(|(fact, values)| {
        let mut values = Vec::from_iter(values.into_iter().map(share));
        values.sort_by(|one, other| version_order(&other.value, &one.value));
        Spread { fact: fact.clone(), values, lacking: devices.len() - having[fact] }
    }));
    spreads.sort_by_key(|spread| spread.fact.version_rank());
    spreads
}
