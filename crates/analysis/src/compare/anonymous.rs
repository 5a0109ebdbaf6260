//! The same runs with only what is known to be harmless, for a report that goes to others.
//!
//! The runs are rewritten before they are compared, so no sentence of the report can hold a name.

mod nvidia;
mod plain;
mod run;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use warpwatch_protocol::{
    BenchmarkName, DeviceName, FactKind, FactName, Facts, Fault, Measure, Property, Unit, detail,
    fact, package::Package, profile, suite::WORKLOADS,
};

use self::plain::{is_plain, start_of};
pub use self::run::anonymous_run;
use super::{
    request::Request,
    steps::compare,
    suspects::{SIDE, Suspect},
};
use crate::{
    data::{Benchmark, Dataset, Details, Entry, Key, Policy, Record, Status},
    profile::{function_name, holds_stacks},
};

/// In the list of what to keep, it stands for the names, sizes and units of all benchmarks.
const BENCHMARKS: &str = "benchmark";
/// What stands in place of a message, which may hold a path.
pub const MESSAGE_LEFT_OUT: &str = "its message is left out";
/// What `ab` and a stored paste call their sides.
const SIDE_NAMES: [&str; 4] = ["base", "head", "before", "after"];
const DETAILS: [&str; 18] = [
    detail::CALLS,
    detail::CODE_HASH,
    detail::DEFINITION,
    detail::GATE,
    detail::LAUNCHES,
    detail::REGISTERS,
    detail::SPREAD,
    detail::STEPS,
    detail::UNJUDGED,
    profile::BLOCKS,
    profile::BYTES,
    profile::CHOSEN_KERNEL,
    profile::PAGEABLE,
    profile::SHAPE,
    "algorithm",
    "instruction",
    "local_bytes",
    "target",
];

#[derive(Debug, Clone)]
pub struct Anonymous {
    pub dataset: Dataset,
    pub request: Request,
    pub redaction: Redaction,
}

#[derive(Debug, Clone)]
pub struct Redaction {
    pub hidden: BTreeSet<Hidden>,
    /// The names that were kept on request.
    pub kept: BTreeSet<String>,
}

/// A kind of text that was replaced or left out.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hidden {
    Labels,
    VariableNames,
    PackageNames,
    /// The values of variables, and the names of other programs.
    PrivateValues,
    DeviceNames,
    RunIds,
    /// Host names, serials and the ids of GPUs.
    Identities,
    Paths,
    /// In the values of this fact.
    UnknownWords(String),
    BenchmarkNames,
    SizesAndUnits,
    Details,
    FailureMessages,
    /// The host's, and with them the functions that lost time.
    Stacks,
}

impl Anonymous {
    /// Devices become `device-1`, labels `label-1`, and so on. `keep` names the facts that stay as they are.
    pub fn new(named: &Dataset, request: &Request, keep: &[String]) -> Self {
        let keep = BTreeSet::from_iter(keep.iter().map(|name| name.trim().to_lowercase()));
        let names = named.benchmarks().map(|(_, benchmark)| &benchmark.name);
        let workloads = names.filter(|name| name.is_workload()).map(ToString::to_string).collect();
        let aliases = Aliases { keep, workloads, ..Aliases::default() };
        let (mut dataset, names) = aliases.dataset(named);
        let Policy { tolerance, expect, .. } = &request.policy;
        let tolerances = names.iter().filter_map(|(benchmark, alias)| {
            Some((alias.to_string(), request.policy.own_tolerance(benchmark)?))
        });
        let policy = Policy {
            cpu_probes_only_watch: false,
            tolerance: *tolerance,
            tolerances: tolerances.collect(),
            expect: expect.iter().map(|device| aliases.device(device)).collect(),
        };
        let sides = request.sides.as_ref().map(|side| {
            side.among(named).renamed(
                |key| aliases.key(key),
                |key, value| aliases.value(key, value),
                "baseline-1",
            )
        });
        let last_heard = named.last_heard.iter();
        dataset.last_heard = last_heard.map(|(name, &time)| (aliases.device(name), time)).collect();
        let mut ruled_out = BTreeSet::new();
        if aliases.hidden.borrow().contains(&Hidden::Stacks) {
            let facts = unlikely_causes(named, request);
            ruled_out.extend(facts.filter_map(|name| aliases.fact_name(&name).parse().ok()));
        }
        Self {
            dataset,
            request: Request { sides, policy, examined: None, ruled_out, ..*request },
            redaction: Redaction { hidden: aliases.hidden.into_inner(), kept: aliases.keep },
        }
    }
}

/// The facts that changed, and that the report with all its names does not blame.
fn unlikely_causes(named: &Dataset, request: &Request) -> impl Iterator<Item = FactName> {
    // A request that is refused here is refused for the anonymous runs too.
    let suspects =
        compare(named, request).into_iter().flat_map(|report| report.loss_suspects.others);
    suspects.filter_map(|suspect| match suspect {
        Suspect::Fact(shift) => Some(shift.name),
        _ => None,
    })
}

#[derive(Default)]
struct Aliases {
    keep: BTreeSet<String>,
    /// The names of the commands, and of their values.
    workloads: BTreeSet<String>,
    /// The numbers of the texts of each kind.
    given: RefCell<HashMap<String, HashMap<String, usize>>>,
    hidden: RefCell<BTreeSet<Hidden>>,
}

impl Aliases {
    /// The same text of a kind always gets the same alias.
    fn alias(&self, kind: &str, text: &str, what: Hidden) -> String {
        self.note(what);
        let mut given = self.given.borrow_mut();
        let own = given.entry(kind.into()).or_default();
        let next = own.len() + 1;
        format!("{kind}-{}", own.entry(text.into()).or_insert(next))
    }

    fn note(&self, what: Hidden) {
        self.hidden.borrow_mut().insert(what);
    }

    /// Its harmless start, and an alias for the rest.
    fn cut(&self, kind: &str, text: &str, between: &str, what: Hidden) -> String {
        match start_of(text) {
            start if start == text => text.into(),
            "" => self.alias(kind, text, what),
            start => format!("{start:.100}{between}{}", self.alias(kind, text, what)),
        }
    }

    fn device(&self, device: &DeviceName) -> DeviceName {
        self.value(&Key::Device, device.as_str()).parse().expect("an alias is a name")
    }

    fn key(&self, key: &Key) -> Key {
        match key {
            Key::Fact(name) => Key::Fact(self.fact_name(name)),
            other => other.clone(),
        }
    }

    fn fact_name(&self, text: &str) -> String {
        let label = || self.alias("label", text, Hidden::Labels);
        let Ok(name) = text.parse::<FactName>() else { return label() };
        // A comparison treats these apart from other labels, so an alias would change its verdict or its cause.
        if name.is_work_of_tool() && !self.keep.contains(text) {
            return fact::of_work(&label()).expect("an alias is a name").to_string();
        }
        let is_ours = [fact::SIMULATED, fact::COMMAND].contains(&&name) || text == SIDE;
        if self.keep.contains(text) || is_ours || name.is(Property::Work) {
            return text.into();
        }
        if let Some((command, package)) = name.package() {
            return self.package_fact(command, package).map_or_else(label, |one| one.to_string());
        }
        match (name.kind(), text.strip_prefix(WORKLOADS).and_then(|rest| rest.rsplit_once('.'))) {
            (FactKind::Label, _) => label(),
            (_, Some((workload, own))) => {
                format!("{}.{own}", self.benchmark_name(&format!("{WORKLOADS}{workload}")))
                    .to_lowercase()
            }
            _ if name.is_variable() => self.cut("variable", text, ".", Hidden::VariableNames),
            _ => text.into(),
        }
    }

    fn package_fact(&self, command: &str, package: Package) -> Option<FactName> {
        let name = self.cut("package", &package.name, "-", Hidden::PackageNames);
        Package { name, ..package }.fact(&self.benchmark_name(command).parse().ok()?).ok()
    }

    fn value(&self, key: &Key, value: &str) -> String {
        let text = match key {
            _ if value.is_empty() => return String::new(),
            Key::Device => return self.alias("device", value, Hidden::DeviceNames),
            Key::Run => return self.alias("run", value, Hidden::RunIds),
            Key::Fact(text) if self.keep.contains(text) => return value.into(),
            Key::Fact(text) if text == SIDE && SIDE_NAMES.contains(&value) => return value.into(),
            Key::Fact(text) => text,
        };
        let name = text
            .parse::<FactName>()
            .ok()
            .filter(|name| name.kind() != FactKind::Label || name == fact::SIMULATED);
        match name {
            None => self.alias("value", value, Hidden::Labels),
            Some(name) if name.kind() == FactKind::Identity => {
                self.alias(name.trim_end_matches("_uuid"), value, Hidden::Identities)
            }
            Some(name) if name.is(Property::Path) => self.alias("path", value, Hidden::Paths),
            // A switch or a small count.
            Some(name) if name.is_variable() && value.parse::<u8>().is_ok() => value.into(),
            Some(name) if name.is(Property::Private) && !name.is_version() => {
                self.alias("value", value, Hidden::PrivateValues)
            }
            Some(_) if is_plain(value) => value.into(),
            Some(name) => {
                let value = if name == *fact::GPU { fact::gpu_model(value) } else { value };
                self.cut("variant", value, " ", Hidden::UnknownWords(self.fact_name(&name)))
            }
        }
    }

    /// The start of a name in the suite's style tells its layer and its clock, so that stays. A value stays
    /// under its command's name, which ties its loss to that command's trace.
    fn benchmark_name(&self, name: &str) -> String {
        if self.keep.contains(BENCHMARKS) {
            return name.into();
        }
        let cut = |text| self.cut("benchmark", text, ".", Hidden::BenchmarkNames);
        let mut dots = name.match_indices('.').map(|(place, _)| place);
        match dots.find(|&place| self.workloads.contains(&name[..place])) {
            Some(place) => format!("{}.{}", cut(&name[..place]), cut(&name[place + 1..])),
            None => cut(name),
        }
    }

    /// Lost time is told by the names of a profile's entries. A template's arguments may be the user's own.
    fn entry_name(&self, name: &str) -> String {
        let function = function_name(name);
        if profile::Summary::named(name).is_some() || nvidia::is_own(name) {
            name.into()
        } else if nvidia::is_own(&function) && !self.keep.contains(BENCHMARKS) {
            format!("{function}.{}", self.alias("kernel", name, Hidden::BenchmarkNames))
        } else {
            self.benchmark_name(name)
        }
    }

    fn benchmark(&self, own: &Benchmark, command: Option<&String>) -> Benchmark {
        let name = match command {
            Some(command) => {
                let entry = profile::entry_name(&own.name, Some(command));
                format!("{}/{}", self.benchmark_name(command), self.entry_name(entry))
            }
            None => {
                match own.measure.and_then(|measure| Some((measure.owner(&own.name)?, measure))) {
                    Some((owner, measure)) => {
                        format!("{}.{}", self.benchmark_name(owner), measure.ending())
                    }
                    None => self.entry_name(own.name.as_str()),
                }
            }
        };
        let text = |kind, text: &str| match self.keep.contains(BENCHMARKS) {
            true => text.into(),
            false => self.cut(kind, text, " ", Hidden::SizesAndUnits),
        };
        Benchmark {
            name: name.parse().expect("an alias is a name"),
            size: own.size.as_deref().map(|size| text("size", size)),
            unit: match &own.unit {
                Unit::Other(symbol) => Unit::Other(text("unit", symbol)),
                base => base.clone(),
            },
            ..own.clone()
        }
    }

    fn details(&self, details: &Details) -> Details {
        let known = |(name, text): (&String, &String)| match name.as_str() {
            profile::TRACED => Some((name.clone(), self.benchmark_name(text))),
            profile::CHOSEN_KERNEL if nvidia::is_own(text) => Some((name.clone(), text.clone())),
            detail::MEASURE => Measure::with_ending(text).map(|_| (name.clone(), text.clone())),
            name if DETAILS.contains(&name) => {
                Some((name.into(), self.cut("detail", text, " ", Hidden::Details)))
            }
            _ => {
                self.note(Hidden::Details);
                None
            }
        };
        details.iter().filter_map(known).collect()
    }

    fn facts(&self, facts: &Facts) -> Facts {
        let fact = |(name, value): (&FactName, &String)| {
            Some((
                self.fact_name(name).parse().ok()?,
                self.value(&Key::Fact(name.to_string()), value),
            ))
        };
        facts.iter().filter_map(fact).collect()
    }

    /// Also gives each benchmark's new name.
    fn dataset<'a>(&self, named: &'a Dataset) -> (Dataset, BTreeMap<&'a Benchmark, BenchmarkName>) {
        let mut dataset = Dataset::default();
        dataset.places.clone_from(&named.places);
        dataset.left_out = named.left_out;
        let (mut facts, mut details, mut benchmarks) =
            (HashMap::new(), HashMap::new(), BTreeMap::new());
        for run in named.records() {
            let entry = |entry: &Entry| {
                let own = &named[entry.details];
                let details = *details
                    .entry(entry.details)
                    .or_insert_with(|| dataset.add_details(self.details(own)));
                let benchmark = *benchmarks.entry(entry.benchmark).or_insert_with(|| {
                    dataset.add_benchmark(
                        self.benchmark(&named[entry.benchmark], own.get(profile::TRACED)),
                    )
                });
                let mut fault = |Fault { code, .. }: &Fault| {
                    self.note(Hidden::FailureMessages);
                    dataset.add_fault(Fault::new(*code, format_args!("{code}: {MESSAGE_LEFT_OUT}")))
                };
                let status = match entry.status {
                    Status::Skipped(id) => Status::Skipped(fault(&named[id])),
                    Status::Failed(id) => Status::Failed(fault(&named[id])),
                    measured @ Status::Ok { .. } => measured,
                };
                Entry { benchmark, details, status }
            };
            let has_stacks = |entry: &&Entry| holds_stacks(&named[entry.details]);
            if run.entries.iter().any(|entry| has_stacks(&entry)) {
                self.note(Hidden::Stacks);
            }
            let entries =
                run.entries.iter().filter(|entry| !has_stacks(entry)).map(entry).collect();
            let facts = facts.entry(Arc::as_ptr(&run.facts));
            let facts =
                Arc::clone(facts.or_insert_with(|| dataset.add_facts(self.facts(&run.facts))));
            dataset.push(Record {
                device: self.device(&run.device),
                id: self.value(&Key::Run, run.id.as_str()).parse().expect("an alias is a name"),
                time: run.time,
                installation: run.installation.as_ref().and_then(|id| {
                    self.alias("installation", id.as_str(), Hidden::RunIds).parse().ok()
                }),
                sequence: run.sequence,
                facts,
                entries,
            });
        }
        let names = benchmarks
            .into_iter()
            .map(|(id, alias)| (&named[id], dataset[alias].name.clone()))
            .collect();
        (dataset, names)
    }
}
