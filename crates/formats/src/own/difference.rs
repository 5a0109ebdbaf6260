//! Whether a run in a file says anything that its stored namesake does not.

use std::collections::HashMap;

use warpwatch_protocol::{Estimate, Measurement, Outcome, Property, Run, detail};

use crate::{draft::without_estimate, text::quoted};

/// The first thing that `run` adds to `stored` or changes, in words. What it leaves out is no
/// difference, since CSV cannot hold all of a run.
pub fn difference(stored: &Run, run: &Run) -> Option<String> {
    for (name, value) in &run.facts {
        // An earlier release stored the same file without its work.
        if !stored.facts.get(name).map_or(name.is(Property::Work), |known| same_words(known, value))
        {
            return Some(format!("sets {name} to {}", quoted(value)));
        }
    }
    let key = |each: &Measurement| (each.benchmark.clone(), each.version, each.size.clone());
    let measurements: HashMap<_, _> = stored.measurements.iter().map(|m| (key(m), m)).collect();
    for measurement in &run.measurements {
        let verb = match measurements.get(&key(measurement)) {
            None => "adds",
            // An earlier release stored the same file without estimated quartiles, and CSV has none.
            Some(known)
                if !repeats(known, measurement)
                    && !repeats(&without_estimate(known), &without_estimate(measurement)) =>
            {
                "has another result for"
            }
            Some(_) => continue,
        };
        return Some(format!("{verb} {}", quoted(measurement.benchmark.as_str())));
    }
    let same = within(&stored.time, &run.time)
        && within(&stored.installation, &run.installation)
        && within(&stored.sequence, &run.sequence)
        && within(&stored.sensors, &run.sensors);
    (!same).then(|| "has another time, installation, sequence or sensor reading".into())
}

fn repeats(known: &Measurement, new: &Measurement) -> bool {
    let outcome = match (&known.outcome, &new.outcome) {
        (Outcome::Ok(known), Outcome::Ok(new)) => {
            *known
                == Estimate {
                    peak: new.peak.or(known.peak),
                    clock: new.clock.or(known.clock),
                    ..*new
                }
        }
        (Outcome::Skipped(known), Outcome::Skipped(new))
        | (Outcome::Failed(known), Outcome::Failed(new)) => {
            known.code == new.code && same_words(&known.reason, &new.reason)
        }
        _ => false,
    };
    let mut details = new.details.iter().filter(|(name, _)| *name != detail::UNJUDGED);
    outcome
        && (&known.unit, known.layer) == (&new.unit, new.layer)
        && (known.better == new.better || known.direction() == new.direction())
        && details.all(|(name, value)| known.details.get(name) == Some(value))
        && within(&known.series, &new.series)
}

/// Left out, or the same.
fn within<T: Default + PartialEq>(known: &T, new: &T) -> bool {
    *new == T::default() || new == known
}

/// CSV keeps neither the spaces around a cell nor the kind of its line breaks.
fn same_words(one: &str, other: &str) -> bool {
    one.split_whitespace().eq(other.split_whitespace())
}
