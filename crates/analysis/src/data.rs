//! Runs as every analysis takes them, how they are chosen, and what differs between them.

mod age;
mod catalogue;
mod clocks;
mod dataset;
mod gpus;
mod history;
mod order;
mod policy;
mod selection;
mod sharing;
mod shifts;
mod subject;

pub use age::parse_age;
pub use catalogue::{Catalogue, KnownFact, KnownValue, RunFacts, RunTime, Upgrade, is_of_gpu};
pub use clocks::{ClockShortfall, Processor};
pub use dataset::{
    Benchmark, BenchmarkId, Dataset, Details, DetailsId, Entry, FaultId, LeftOut, Record, Status,
};
pub use gpus::SeenGpu;
pub use history::{Board, Counted, History};
pub(crate) use history::{Class, class_names};
pub use order::Stamp;
pub(crate) use policy::matches_pattern;
pub use policy::{DEFAULT_TOLERANCE, Policy, Tolerance, USUAL_BOUND};
pub use selection::{Condition, Key, Selection, Selector};
pub use shifts::Shift;
pub(crate) use shifts::{
    distinct, fact_shifts, known_shifts, same_settings, shifts_at_step, typical, unusual_facts,
};
pub use subject::{Finding, Subject};
