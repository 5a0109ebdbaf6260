//! The same runs without device names and serials, for a report that goes to others.
//!
//! The runs are renamed before they are compared, so no sentence of the report can hold a name.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use aho_corasick::{AhoCorasick, MatchKind};
use warpwatch_protocol::{DeviceName, FactKind, FactName, Facts, Fault};

use crate::{Dataset, Entry, Policy, Record, Request, Status, facts::is_path};

/// Devices become `device-1`, serials `serial-1`, and so on: also where they stand as words in
/// labels, paths, details and reasons. Hardware, versions and the names of benchmarks stay.
pub fn anonymise(dataset: &Dataset, request: &Request) -> (Dataset, Request) {
    let aliases = Aliases::new(dataset, &request.policy);
    let rename = |key: &str, value: &str| aliases.value(key, value);
    let expect = request.policy.expect.iter().map(|device| aliases.device(device)).collect();
    let request = Request {
        base: request.base.renamed(rename),
        head: request.head.renamed(rename),
        policy: Policy { expect, ..request.policy.clone() },
        ..*request
    };
    (aliases.dataset(dataset), request)
}

struct Aliases<'a> {
    /// By key and value. The key is `device`, `run` or a fact.
    whole: HashMap<(&'a str, &'a str), String>,
    finder: AhoCorasick,
    /// One for each of the finder's patterns.
    replacements: Vec<String>,
}

impl<'a> Aliases<'a> {
    fn new(dataset: &'a Dataset, policy: &'a Policy) -> Self {
        let runs = dataset.records();
        let devices = runs.iter().map(|run| &run.device).chain(&policy.expect);
        let facts = runs.iter().flat_map(|run| run.facts.iter());
        let identities = facts.filter(|(name, _)| name.kind() == FactKind::Identity);
        let names = devices
            .map(|device| ("device", device.as_str()))
            .chain(identities.map(|(name, value)| (name.as_str(), value.as_str())))
            .chain(runs.iter().map(|run| ("run", run.id.as_str())));

        let (mut whole, mut counts) = (HashMap::new(), BTreeMap::<_, usize>::new());
        let (mut patterns, mut replacements) = (Vec::new(), Vec::new());
        for (key, value) in names.filter(|(_, value)| !value.is_empty()) {
            whole.entry((key, value)).or_insert_with(|| {
                let count = counts.entry(key).or_default();
                *count += 1;
                let alias = format!("{}-{count}", key.trim_end_matches("_uuid"));
                // An imported run's id may hold a name, but is often a mere number.
                if key != "run" {
                    patterns.push(value);
                    replacements.push(alias.clone());
                }
                alias
            });
        }
        let mut finder = AhoCorasick::builder();
        finder.match_kind(MatchKind::LeftmostLongest).ascii_case_insensitive(true);
        let finder = finder.build(patterns).expect("it has room for billions of bytes");
        Self { whole, finder, replacements }
    }

    fn value(&self, key: &str, value: &str) -> String {
        let public = |name: FactName| match name.kind() {
            FactKind::Hardware => true,
            FactKind::Software => !is_path(&name),
            FactKind::Condition => !key.starts_with("env."),
            FactKind::Identity | FactKind::Label => false,
        };
        match self.whole.get(&(key, value)) {
            Some(alias) => alias.clone(),
            None if key.parse().is_ok_and(public) => value.into(),
            None => self.text(value),
        }
    }

    fn device(&self, device: &DeviceName) -> DeviceName {
        self.value("device", device.as_str()).parse().expect("an alias is a name")
    }

    fn text(&self, text: &str) -> String {
        let mut scrubbed = String::new();
        self.finder.replace_all_with(text, &mut scrubbed, |found, word, scrubbed| {
            let inside_a_word = text[..found.start()].ends_with(char::is_alphanumeric)
                || text[found.end()..].starts_with(char::is_alphanumeric);
            scrubbed.push_str(if inside_a_word {
                word
            } else {
                &self.replacements[found.pattern()]
            });
            true
        });
        scrubbed
    }

    fn facts(&self, facts: &Facts) -> Facts {
        facts.iter().map(|(name, value)| (name.clone(), self.value(name.as_str(), value))).collect()
    }

    fn dataset(&self, named: &Dataset) -> Dataset {
        let mut dataset = Dataset::default();
        let benchmarks: BTreeMap<_, _> =
            named.benchmarks().map(|(id, one)| (id, dataset.add_benchmark(one.clone()))).collect();
        let (mut facts, mut details) = (HashMap::new(), HashMap::new());
        for run in named.records() {
            let entry = |entry: &Entry| {
                let details = *details.entry(entry.details).or_insert_with(|| {
                    let own = named[entry.details].iter();
                    dataset.add_details(
                        own.map(|(name, text)| (name.clone(), self.text(text))).collect(),
                    )
                });
                let mut fault = |Fault { code, reason }: &Fault| {
                    dataset.add_fault(Fault::new(*code, self.text(reason)))
                };
                let status = match entry.status {
                    Status::Skipped(id) => Status::Skipped(fault(&named[id])),
                    Status::Failed(id) => Status::Failed(fault(&named[id])),
                    measured @ Status::Ok { .. } => measured,
                };
                Entry { benchmark: benchmarks[&entry.benchmark], details, status }
            };
            let entries = run.entries.iter().map(entry).collect();
            let facts = facts.entry(Arc::as_ptr(&run.facts));
            dataset.push(Record {
                device: self.device(&run.device),
                id: self.value("run", run.id.as_str()).parse().expect("an alias is a name"),
                time: run.time,
                installation: run.installation.clone(),
                sequence: run.sequence,
                facts: Arc::clone(facts.or_insert_with(|| Arc::new(self.facts(&run.facts)))),
                entries,
            });
        }
        dataset
    }
}
