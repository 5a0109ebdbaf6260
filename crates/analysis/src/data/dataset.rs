//! The input of every analysis: runs in a form compact enough for a large fleet.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::{BuildHasher, Hash},
    ops::Index,
    sync::Arc,
};

use jiff::Timestamp;
use warpwatch_protocol::{
    BenchmarkName, Better, Code, DeviceName, Facts, Fault, InstallationId, Layer, Measure,
    Measurement, Outcome, Quartiles, Run, RunId, Unit, detail, fact, profile, secret::Secrets,
};

use crate::stats::{LogScale, Sample};

/// What a value measures. Values of different benchmarks are never compared.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Benchmark {
    pub name: BenchmarkName,
    pub version: u32,
    pub size: Option<String>,
    pub unit: Unit,
    pub better: Better,
    pub layer: Option<Layer>,
    /// A [`Dataset`] learns it from the details.
    pub measure: Option<Measure>,
}

impl Benchmark {
    /// Whether a measurement of this one without a value, which often lacks a size, may be of `other`.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.name == other.name && (self.size.is_none() || self.size == other.size)
    }
}

impl From<&Measurement> for Benchmark {
    fn from(measurement: &Measurement) -> Self {
        Self {
            name: measurement.benchmark.clone(),
            version: measurement.version,
            size: measurement.size.clone(),
            unit: measurement.unit.clone(),
            better: measurement.better,
            layer: measurement.layer,
            measure: Measure::of(&measurement.details),
        }
    }
}

/// What may explain a value: registers, a hash of the code, the algorithm that a library chose.
pub type Details = BTreeMap<String, String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BenchmarkId(u32);

/// The default stands for no details.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct DetailsId(u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FaultId(u32);

/// One measurement. Its ids belong to the [`Dataset`] that gave them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Entry {
    pub benchmark: BenchmarkId,
    pub details: DetailsId,
    pub status: Status,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Status {
    /// `clock` is the processor's measured clock in hertz, or zero where there is none.
    Ok {
        value: f64,
        clock: f32,
    },
    Skipped(FaultId),
    Failed(FaultId),
}

impl Entry {
    pub fn value(&self) -> Option<f64> {
        match self.status {
            Status::Ok { value, .. } => Some(value),
            Status::Skipped(_) | Status::Failed(_) => None,
        }
    }
}

/// One run.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    pub device: DeviceName,
    pub id: RunId,
    pub time: Option<Timestamp>,
    pub installation: Option<InstallationId>,
    pub sequence: Option<u64>,
    pub facts: Arc<Facts>,
    pub entries: Vec<Entry>,
}

impl Record {
    pub fn fact(&self, name: &str) -> Option<&str> {
        self.facts.get(name).map(String::as_str)
    }
}

/// Runs in the order of their arrival, with everything that repeats held once.
///
/// A store adds each distinct benchmark, set of facts, set of details and fault, and then pushes
/// [`Record`]s. Whole runs can be pushed or collected too.
#[derive(Debug, Clone)]
pub struct Dataset {
    benchmarks: Interner<Benchmark>,
    /// One for each benchmark.
    scales: Vec<LogScale>,
    /// The benchmarks under the hash of their name alone, and of their name and size.
    by_name: HashMap<u64, Vec<BenchmarkId>>,
    /// The matching runs that a store did not load.
    pub left_out: Option<LeftOut>,
    /// When devices made their latest runs, of any selection. It lacks those that are connected or retired.
    pub last_heard: BTreeMap<DeviceName, Timestamp>,
    details: Interner<Details>,
    faults: Vec<Fault>,
    facts: HashSet<Arc<Facts>>,
    records: Vec<Record>,
    /// The names of GPUs that begin with their maker's, by their [`fact::gpu_model`].
    pub(crate) full_gpu_names: HashMap<String, String>,
    /// Whether any details hold [`detail::UNJUDGED`]. If not, a fleet's entries need no search.
    has_unjudged: bool,
    /// The same for [`profile::TRACED`].
    has_traced: bool,
    traced: BTreeSet<BenchmarkId>,
    /// What each set of details says of its benchmark, where that is a measure.
    measures: HashMap<DetailsId, Measure>,
    as_measures: HashMap<(BenchmarkId, Measure), BenchmarkId>,
    /// One for each record, where a store has put them in order.
    pub(crate) places: Vec<i64>,
    /// The spread of the samples inside a run, by the run's place. Only whole runs bring one.
    deviations: HashMap<(usize, BenchmarkId), f64>,
    /// The entries of each run that has very many, in the order of their benchmarks, by the run's place.
    sorted_entries: HashMap<usize, Vec<Entry>>,
}

/// In a very large selection, each series of runs counts only with its latest ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LeftOut {
    pub runs: usize,
    /// How many of each series were loaded.
    pub latest: usize,
}

/// Up to this many entries of a run are searched one by one.
const FEW_ENTRIES: usize = 256;

impl Default for Dataset {
    fn default() -> Self {
        let mut details = Interner::default();
        details.intern(Details::new());
        Self {
            benchmarks: Interner::default(),
            scales: Vec::new(),
            by_name: HashMap::new(),
            left_out: None,
            last_heard: BTreeMap::new(),
            details,
            faults: Vec::new(),
            facts: HashSet::new(),
            records: Vec::new(),
            sorted_entries: HashMap::new(),
            full_gpu_names: HashMap::new(),
            has_unjudged: false,
            has_traced: false,
            measures: HashMap::new(),
            traced: BTreeSet::new(),
            as_measures: HashMap::new(),
            places: Vec::new(),
            deviations: HashMap::new(),
        }
    }
}

/// Freeing a fleet's facts takes about as long as comparing them, and no one need wait for it.
impl Drop for Dataset {
    fn drop(&mut self) {
        if self.records.len() > 1000 {
            let records = std::mem::take(&mut self.records);
            rayon::spawn(|| drop(records));
        }
    }
}

impl Dataset {
    /// The layer is no part of a benchmark's identity, since imported files often leave it out.
    pub fn add_benchmark(&mut self, benchmark: Benchmark) -> BenchmarkId {
        let better = benchmark.better.or_implied_by(&benchmark.unit);
        self.intern(Benchmark { better, ..benchmark })
    }

    fn intern(&mut self, mut benchmark: Benchmark) -> BenchmarkId {
        let stated = benchmark.layer.take();
        let place = self.benchmarks.intern(benchmark);
        if place as usize == self.scales.len() {
            self.scales.push(LogScale::OF_A_HISTORY);
            let Benchmark { name, size, .. } = &self.benchmarks.values[place as usize];
            for key in BTreeSet::from([None, size.as_deref()].map(|size| self.key(name, size))) {
                self.by_name.entry(key).or_default().push(BenchmarkId(place));
            }
        }
        let known = &mut self.benchmarks.values[place as usize];
        known.layer = stated.or(known.layer).or_else(|| known.name.layer());
        BenchmarkId(place)
    }

    fn key(&self, name: &BenchmarkName, size: Option<&str>) -> u64 {
        self.by_name.hasher().hash_one((name, size))
    }

    /// The benchmarks that this one [covers](Benchmark::covers), in the order of their ids.
    pub(crate) fn covered_by<'a>(
        &'a self,
        benchmark: &'a Benchmark,
    ) -> impl Iterator<Item = BenchmarkId> + 'a {
        let ids = self.by_name.get(&self.key(&benchmark.name, benchmark.size.as_deref()));
        ids.into_iter().flatten().copied().filter(|&id| benchmark.covers(&self[id]))
    }

    /// A benchmark's measurements that gave a value.
    pub(crate) fn entries<'a>(
        &'a self,
        runs: &[&'a Record],
        benchmark: BenchmarkId,
    ) -> impl Iterator<Item = &'a Entry> {
        let sorted = move |run: &Record| {
            let entries = self.sorted_entries.get(&self.records.element_offset(run)?)?;
            let from = &entries[entries.partition_point(|entry| entry.benchmark < benchmark)..];
            Some(&from[..from.partition_point(|entry| entry.benchmark == benchmark)])
        };
        let near = runs.iter().flat_map(move |run| sorted(run).unwrap_or(&run.entries));
        near.filter(move |entry| entry.benchmark == benchmark && entry.value().is_some())
    }

    pub fn add_facts(&mut self, facts: Facts) -> Arc<Facts> {
        if let Some(name) = facts.get(fact::GPU)
            && let model = fact::gpu_model(name)
            && model != name
            && !self.full_gpu_names.contains_key(model)
        {
            self.full_gpu_names.insert(model.into(), name.into());
        }
        Arc::new(facts)
    }

    pub fn add_details(&mut self, details: Details) -> DetailsId {
        self.has_unjudged |= details.contains_key(detail::UNJUDGED);
        self.has_traced |= profile::is_traced(&details);
        let (measure, id) = (Measure::of(&details), DetailsId(self.details.intern(details)));
        self.measures.extend(measure.map(|measure| (id, measure)));
        id
    }

    /// An older agent or another tool may have left a secret in its reason, which reports would quote.
    pub fn add_fault(&mut self, fault: Fault) -> FaultId {
        self.faults.push(Fault::new(fault.code, Secrets::default().hide(&fault.reason)));
        FaultId(self.faults.len() as u32 - 1)
    }

    /// Makes room for so many more runs.
    pub fn reserve(&mut self, runs: usize) {
        self.records.reserve_exact(runs);
    }

    /// Adds a run that arrived after all those before it.
    pub fn push(&mut self, mut record: Record) {
        if self.has_unjudged {
            for entry in &mut record.entries {
                if self[entry.details].contains_key(detail::UNJUDGED) {
                    let judged = self[entry.benchmark].clone();
                    entry.benchmark = self.intern(Benchmark { better: Better::Neither, ..judged });
                }
            }
        }
        for entry in &mut record.entries {
            if let Some(&measure) = self.measures.get(&entry.details) {
                entry.benchmark = self.as_measure(entry.benchmark, measure);
            }
            if self.has_traced && profile::is_traced(&self[entry.details]) {
                self.traced.insert(entry.benchmark);
            }
            if let Some(value) = entry.value() {
                self.scales[entry.benchmark.0 as usize].include(value);
            }
        }
        if record.entries.len() > FEW_ENTRIES {
            let mut entries = record.entries.clone();
            entries.sort_by_key(|entry| entry.benchmark);
            self.sorted_entries.insert(self.records.len(), entries);
        }
        self.records.push(record);
    }

    fn as_measure(&mut self, plain: BenchmarkId, measure: Measure) -> BenchmarkId {
        if let Some(&known) = self.as_measures.get(&(plain, measure)) {
            return known;
        }
        let id = self.intern(Benchmark { measure: Some(measure), ..self[plain].clone() });
        self.as_measures.insert((plain, measure), id);
        id
    }

    /// As [`push`](Self::push), from a whole run.
    pub fn push_run(&mut self, run: &Run) {
        let facts = self.facts.get(&run.facts).cloned().unwrap_or_else(|| {
            let facts = self.add_facts(run.facts.clone());
            self.facts.insert(Arc::clone(&facts));
            facts
        });
        let entries = Vec::from_iter(run.measurements.iter().map(|one| self.entry(one)));
        for (entry, measurement) in entries.iter().zip(&run.measurements) {
            if let Some(Quartiles { q1, q3 }) = measurement.estimate().and_then(|one| one.quartiles)
            {
                // The quartiles of normal values lie 1.349 deviations apart.
                self.deviations.insert((self.records.len(), entry.benchmark), (q3 - q1) / 1.349);
            }
        }
        self.push(Record {
            device: run.device.clone(),
            id: run.id.clone(),
            time: run.time,
            installation: run.installation.clone(),
            sequence: run.sequence,
            facts,
            entries,
        });
    }

    pub fn records(&self) -> &[Record] {
        &self.records
    }

    pub(crate) fn deviation(&self, run: &Record, benchmark: BenchmarkId) -> Option<f64> {
        self.deviations.get(&(self.records.element_offset(run)?, benchmark)).copied()
    }

    pub fn count_benchmarks(&self) -> usize {
        self.benchmarks.values.len()
    }

    pub(crate) fn benchmarks(&self) -> impl Iterator<Item = (BenchmarkId, &Benchmark)> {
        (0..).map(BenchmarkId).zip(&self.benchmarks.values)
    }

    pub(crate) fn scale(&self, benchmark: BenchmarkId) -> LogScale {
        self.scales[benchmark.0 as usize]
    }

    /// The logarithm of a measurement's value, unless it is negative: a ratio of those means nothing.
    pub(crate) fn log(&self, entry: &Entry) -> Option<f64> {
        Some(self.scale(entry.benchmark).log(entry.value().filter(|&value| value >= 0.0)?))
    }

    /// The logarithm of each value that has one, by benchmark.
    pub(crate) fn samples(&self, runs: &[&Record]) -> BTreeMap<BenchmarkId, Sample> {
        let mut logs: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in runs.iter().flat_map(|run| &run.entries) {
            if let Some(log) = self.log(entry) {
                logs.entry(entry.benchmark)
                    .or_insert_with(|| Vec::with_capacity(runs.len()))
                    .push(log);
            }
        }
        logs.into_iter().map(|(benchmark, logs)| (benchmark, Sample::from_iter(logs))).collect()
    }

    /// Whether it is an entry of a traced profile. Those say where time went, and are never judged.
    pub(crate) fn is_traced(&self, benchmark: BenchmarkId) -> bool {
        self.traced.contains(&benchmark)
    }

    /// Whether it tells how its benchmark stands, as neither a trace's entry nor an interruption does.
    pub fn is_result(&self, entry: &Entry) -> bool {
        !self.is_traced(entry.benchmark) && self.interruption(entry).is_none()
    }

    /// Whether any measurement has it. This spares a search through a fleet's runs.
    pub(crate) fn has_detail(&self, name: &str) -> bool {
        self.details.values.iter().any(|details| details.contains_key(name))
    }

    /// Why a measurement was never made, if its run was stopped. That says nothing of the benchmark.
    pub(crate) fn interruption(&self, entry: &Entry) -> Option<&Fault> {
        let Status::Failed(fault) = entry.status else { return None };
        Some(&self[fault]).filter(|fault| fault.code == Code::Interrupted)
    }

    /// Such a run also lacks the facts of whatever it had not yet loaded.
    pub(crate) fn was_interrupted(&self, run: &Record) -> bool {
        run.entries.iter().any(|entry| self.interruption(entry).is_some())
    }

    fn entry(&mut self, measurement: &Measurement) -> Entry {
        Entry {
            benchmark: self.add_benchmark(measurement.into()),
            details: self.add_details(measurement.details.clone()),
            status: match &measurement.outcome {
                Outcome::Ok(estimate) => Status::Ok {
                    value: estimate.value,
                    clock: estimate.clock.unwrap_or_default() as f32,
                },
                Outcome::Skipped(fault) => Status::Skipped(self.add_fault(fault.clone())),
                Outcome::Failed(fault) => Status::Failed(self.add_fault(fault.clone())),
            },
        }
    }
}

impl<'a> FromIterator<&'a Run> for Dataset {
    fn from_iter<I: IntoIterator<Item = &'a Run>>(runs: I) -> Self {
        let mut dataset = Self::default();
        runs.into_iter().for_each(|run| dataset.push_run(run));
        dataset
    }
}

impl Index<BenchmarkId> for Dataset {
    type Output = Benchmark;

    fn index(&self, id: BenchmarkId) -> &Benchmark {
        &self.benchmarks.values[id.0 as usize]
    }
}

impl Index<DetailsId> for Dataset {
    type Output = Details;

    fn index(&self, id: DetailsId) -> &Details {
        &self.details.values[id.0 as usize]
    }
}

impl Index<FaultId> for Dataset {
    type Output = Fault;

    fn index(&self, id: FaultId) -> &Fault {
        &self.faults[id.0 as usize]
    }
}

#[derive(Debug, Clone)]
struct Interner<T> {
    values: Vec<T>,
    places: HashMap<T, u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), places: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    fn intern(&mut self, value: T) -> u32 {
        *self.places.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}
