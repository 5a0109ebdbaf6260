//! Choosing runs by fact, device or id.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use warpwatch_protocol::{DeviceName, RunId};

use crate::{BenchmarkId, Dataset, Error, Record, policy::matches, version::distinct, words};

/// The most values that a message about a selector lists.
const LISTED: usize = 30;

/// `KEY=VALUE`, where the key is a fact, `device` or `run`. An empty value stands for an absent fact.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selector {
    pub key: String,
    pub value: String,
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
        let (key, value) = pair.ok_or_else(|| Error::Selector { text: text.into() })?;
        Ok(Self { key: key.trim().to_lowercase(), value: value.trim().into() })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.key, self.value)
    }
}

/// The runs that match every key. A key that is given twice matches either value.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    values: BTreeMap<String, BTreeSet<String>>,
    baseline: Option<String>,
    frozen: Option<BTreeMap<DeviceName, BTreeSet<RunId>>>,
}

impl FromIterator<Selector> for Selection {
    fn from_iter<I: IntoIterator<Item = Selector>>(selectors: I) -> Self {
        let mut selection = Self::default();
        for Selector { key, value } in selectors {
            selection.values.entry(key).or_default().insert(value);
        }
        selection
    }
}

impl Selection {
    /// Narrows this selection to the runs of a named baseline.
    pub fn within_baseline(
        self,
        name: &str,
        runs: impl IntoIterator<Item = (DeviceName, RunId)>,
    ) -> Self {
        let mut frozen: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (device, run) in runs {
            frozen.entry(device).or_default().insert(run);
        }
        Self { baseline: Some(name.into()), frozen: Some(frozen), ..self }
    }

    pub fn baseline(&self) -> Option<&str> {
        self.baseline.as_deref()
    }

    /// The values that each key may take.
    pub fn values(&self) -> &BTreeMap<String, BTreeSet<String>> {
        &self.values
    }

    /// The same selection, of runs whose values were all passed through `rename(key, value)`.
    pub(crate) fn renamed(&self, rename: impl Fn(&str, &str) -> String) -> Self {
        let values = self.values.iter().map(|(key, values)| {
            (key.clone(), values.iter().map(|value| rename(key, value)).collect())
        });
        let device = |(device, runs): (&DeviceName, &BTreeSet<RunId>)| {
            let runs = runs.iter().filter_map(|run| rename("run", run.as_str()).parse().ok());
            Some((rename("device", device.as_str()).parse().ok()?, runs.collect()))
        };
        Self {
            values: values.collect(),
            baseline: self.baseline.as_ref().map(|name| rename("baseline", name)),
            frozen: self.frozen.as_ref().map(|frozen| frozen.iter().filter_map(device).collect()),
        }
    }

    pub fn matches(&self, run: &Record) -> bool {
        let listed = |frozen: &BTreeMap<_, BTreeSet<_>>| {
            frozen.get(&run.device).is_some_and(|runs| runs.contains(&run.id))
        };
        self.values.iter().all(|(key, values)| values.contains(value(run, key).unwrap_or_default()))
            && self.frozen.as_ref().is_none_or(listed)
    }

    /// Fails, listing what exists, if any one selector or the whole selection matches no run.
    pub fn check(&self, dataset: &Dataset) -> Result<(), Error> {
        let runs = dataset.records();
        for (key, values) in &self.values {
            let occurs =
                |wanted: &str| runs.iter().any(|run| value(run, key).unwrap_or_default() == wanted);
            if let Some(value) = values.iter().find(|value| !occurs(value)) {
                let (selector, known) = (format!("{key}={value}"), known_values(dataset, key)?);
                return Err(Error::NoMatch { selector, existing: existing(key, known) });
            }
        }
        if runs.iter().any(|run| self.matches(run)) {
            return Ok(());
        }
        let combination = |run| {
            let values = self.values.keys().map(|key| value(run, key).unwrap_or_default());
            Vec::from_iter(values).join(" / ")
        };
        let combinations = BTreeSet::from_iter(runs.iter().map(combination));
        let keys = Vec::from_iter(self.values.keys().map(String::as_str)).join(" / ");
        Err(match runs {
            [] => Error::NoRuns,
            _ => Error::NoMatch {
                selector: self.to_string(),
                existing: existing(&keys, combinations.iter().map(String::as_str)),
            },
        })
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = self.values.iter().map(|(key, values)| match values.len() {
            ..=3 => format!("{key}={}", Vec::from_iter(values.iter().cloned()).join("|")),
            many => format!("{many} values of {key}"),
        });
        let parts = self.baseline.iter().map(|name| format!("baseline {name}")).chain(keys);
        formatter.write_str(&Vec::from_iter(parts).join(", "))
    }
}

impl Dataset {
    /// The benchmarks whose names match one of these patterns; all, if there is none.
    pub(crate) fn matching(&self, patterns: &[String]) -> Result<BTreeSet<BenchmarkId>, Error> {
        let names = || self.benchmarks().map(|(_, benchmark)| benchmark.name.as_str());
        if let Some(pattern) =
            patterns.iter().find(|pattern| !names().any(|name| matches(pattern, name)))
        {
            let existing = words::list_up_to(LISTED, distinct(names()));
            return Err(Error::NoBenchmark { pattern: pattern.clone(), existing });
        }
        let wanted =
            |name| patterns.is_empty() || patterns.iter().any(|pattern| matches(pattern, name));
        Ok(self
            .benchmarks()
            .filter(|(_, benchmark)| wanted(benchmark.name.as_str()))
            .map(|(id, _)| id)
            .collect())
    }
}

/// The values that a key takes. A key that no run has is an error that lists those that exist.
pub(crate) fn known_values<'a>(
    dataset: &'a Dataset,
    key: &str,
) -> Result<BTreeSet<&'a str>, Error> {
    let mut known = BTreeSet::new();
    known.extend(dataset.records().iter().filter_map(|run| value(run, key)));
    if dataset.records().is_empty() {
        return Err(Error::NoRuns);
    }
    if known.is_empty() {
        let facts = dataset.records().iter().flat_map(|run| run.facts.keys());
        let keys = distinct(facts.map(|name| name.as_str()).chain(["device", "run"]));
        return Err(Error::UnknownKey { key: key.into(), existing: words::list_up_to(100, keys) });
    }
    Ok(known)
}

fn existing<'a>(key: &str, values: impl IntoIterator<Item = &'a str>) -> String {
    format!("the values of {key} are {}", words::list_up_to(LISTED, distinct(values)))
}

fn value<'a>(run: &'a Record, key: &str) -> Option<&'a str> {
    match key {
        "device" => Some(run.device.as_str()),
        "run" => Some(run.id.as_str()),
        fact => run.fact(fact),
    }
}
