//! Names that look alike.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use unicode_normalization::UnicodeNormalization;
use warpwatch_protocol::{DeviceName, Run};

/// In Unicode's composed form, since macOS writes `ü` as two characters and other systems as one.
pub fn composed(name: String) -> String {
    if name.is_ascii() { name } else { name.nfc().collect() }
}

pub fn compose(run: &mut Run) -> Result<()> {
    run.device = composed(run.device.to_string()).try_into()?;
    if run.facts.iter().any(|(name, value)| !name.is_ascii() || !value.is_ascii()) {
        let facts = std::mem::take(&mut run.facts).into_iter();
        let fact = |(name, value): (warpwatch_protocol::FactName, _)| {
            Ok((composed(name.to_string()).try_into()?, composed(value)))
        };
        run.facts = facts.map(fact).collect::<Result<_>>()?;
    }
    for each in run.measurements.iter_mut().filter(|each| !each.benchmark.as_str().is_ascii()) {
        each.benchmark = composed(each.benchmark.to_string()).try_into()?;
    }
    Ok(())
}

/// A sentence for each of the first few devices whose names differ only in case.
pub fn device_notes<'a>(devices: impl IntoIterator<Item = &'a DeviceName>) -> Vec<String> {
    let mut spellings = BTreeMap::<_, BTreeSet<_>>::new();
    for device in devices {
        spellings.entry(device.as_str().to_lowercase()).or_default().insert(device.as_str());
    }
    let note = |names: BTreeSet<&str>| {
        let (one, other) = names.first().zip(names.last()).filter(|(one, other)| one != other)?;
        Some(format!(
            "The names {one:?} and {other:?} differ only in case, and are taken as two devices."
        ))
    };
    spellings.into_values().filter_map(note).take(5).collect()
}
