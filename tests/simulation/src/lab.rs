//! Made-up runs with a known truth, in the form that the analysis takes.

use std::sync::Arc;

use fastrand::Rng;
use warpwatch_analysis::{
    compare::{Comparison, Request, Row, compare},
    data::{Benchmark, Dataset, Entry, Record, Selection, Status},
    stats::Sides,
};
use warpwatch_protocol::{Code, Fault, Unit};

/// The noise between runs, as a log ratio of times.
#[derive(Debug, Clone, Copy)]
pub enum Noise {
    Normal(f64),
    /// Exponential, with this deviation: runs are delayed, and never hurried.
    Skewed(f64),
    /// This share of runs is 30% slower, and each mode has a deviation of 1%.
    TwoMode(f64),
}

/// A benchmark as steady as device-timed work on an idle GPU, or less.
pub const STEADY: Noise = Noise::Normal(0.005);

pub struct Lab {
    pub dataset: Dataset,
    pub random: Rng,
}

/// What a simulated benchmark does in a run.
#[derive(Clone, Copy)]
pub enum Does {
    Take(f64),
    /// A rate, for which higher is better.
    Reach(f64),
    Fail,
    Skip,
    /// The run is stopped before this benchmark.
    Stop,
}

impl Lab {
    pub fn new(seed: u64) -> Self {
        Self { dataset: Dataset::default(), random: Rng::with_seed(seed) }
    }

    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.random.f64()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.random.f64()).cos()
    }

    pub fn factor(&mut self, noise: Noise) -> f64 {
        f64::exp(match noise {
            Noise::Normal(deviation) => deviation * self.normal(),
            Noise::Skewed(deviation) => -deviation * (1.0 - self.random.f64()).ln(),
            Noise::TwoMode(share) => {
                0.01 * self.normal() + if self.random.f64() < share { 1.3_f64.ln() } else { 0.0 }
            }
        })
    }

    /// Adds runs with steady noise. `facts` is like `gpu=A driver=1`, with `~` for a space.
    pub fn runs(&mut self, count: usize, device: &str, facts: &str, work: &[(&str, Does)]) {
        let work = Vec::from_iter(work.iter().map(|&(name, does)| (name, does, STEADY)));
        self.noisy_runs(count, device, facts, &work);
    }

    pub fn noisy_runs(
        &mut self,
        count: usize,
        device: &str,
        facts: &str,
        work: &[(&str, Does, Noise)],
    ) {
        let facts = facts.split_whitespace().map(|fact| fact.split_once('=').unwrap());
        let facts = self.dataset.add_facts(
            facts.map(|(name, value)| (name.parse().unwrap(), value.replace('~', " "))).collect(),
        );
        let ids = Vec::from_iter(work.iter().map(|&(name, does, _)| {
            let (unit, size) = match does {
                Does::Take(_) => (Unit::Seconds, Some("1M".into())),
                Does::Reach(_) => (Unit::PerSecond, Some("1M".into())),
                Does::Fail | Does::Skip | Does::Stop => (Unit::Count, None),
            };
            let (name, better) = (name.parse().unwrap(), unit.better());
            self.dataset.add_benchmark(Benchmark {
                measure: None,
                name,
                version: 1,
                size,
                unit,
                better,
                layer: None,
            })
        }));
        for _ in 0..count {
            let entries =
                Vec::from_iter(work.iter().zip(&ids).map(|(&(_, does, noise), &benchmark)| {
                    let mut fault = |code| self.dataset.add_fault(Fault::new(code, "simulated"));
                    let status = match does {
                        Does::Fail => Status::Failed(fault(Code::Error)),
                        Does::Stop => Status::Failed(fault(Code::Interrupted)),
                        Does::Skip => Status::Skipped(fault(Code::Unavailable)),
                        Does::Take(value) => {
                            Status::Ok { value: value * self.factor(noise), clock: 0.0 }
                        }
                        Does::Reach(value) => {
                            Status::Ok { value: value / self.factor(noise), clock: 0.0 }
                        }
                    };
                    Entry { benchmark, details: Default::default(), status }
                }));
            self.dataset.push(Record {
                device: device.parse().unwrap(),
                id: self.dataset.records().len().to_string().parse().unwrap(),
                time: None,
                installation: None,
                sequence: None,
                facts: Arc::clone(&facts),
                entries,
            });
        }
    }

    /// Driver 1 against driver 2.
    pub fn compare(&self) -> Comparison {
        compare(&self.dataset, &request("driver=1", "driver=2")).unwrap()
    }
}

pub fn select(selectors: &str) -> Selection {
    Selection::literal(selectors.split_whitespace().map(|selector| selector.parse().unwrap()))
}

pub fn request(base: &str, head: &str) -> Request {
    Request { sides: Sides { base, head }.map(select), ..Request::default() }
}

pub fn row<'a>(report: &'a Comparison, name: &str) -> &'a Row {
    report.benchmarks.iter().find(|row| row.subject.benchmark.as_str() == name).unwrap()
}
