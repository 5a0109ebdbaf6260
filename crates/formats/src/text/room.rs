//! Keeps the memory that a text takes in line with its size, however short its rows are.

use std::cell::Cell;

use anyhow::{Result, ensure};
use warpwatch_protocol::Run;

/// About the bytes that are held for a result while it is read, beside its name.
pub const RESULT: usize = 600;
/// About the bytes of a run, of a measurement in it, and of a fact, beside their texts.
const RUN: usize = 700;
const MEASUREMENT: usize = 250;
const FACT: usize = 100;

const BYTES_FOR_ANY_TEXT: usize = 32 << 20;
const BYTES_FOR_EACH_BYTE: usize = 8;

pub struct Room {
    limit: usize,
    spent: Cell<usize>,
}

impl Room {
    pub fn of_text(bytes: usize) -> Self {
        Self { limit: BYTES_FOR_ANY_TEXT + BYTES_FOR_EACH_BYTE * bytes, spent: Cell::new(0) }
    }

    pub fn count(&self, bytes: usize) {
        self.spent.set(self.spent.get().saturating_add(bytes));
    }

    pub fn is_full(&self) -> bool {
        self.spent.get() > self.limit
    }

    /// Fails unless so many more results fit.
    pub fn check(&self, results: usize) -> Result<()> {
        ensure!(
            self.spent.get().saturating_add(results.saturating_mul(RESULT)) <= self.limit,
            "the text holds too many results to read at once; split it, or import it as CSV into a collector"
        );
        Ok(())
    }

    pub fn spend(&self, bytes: usize) -> Result<()> {
        self.count(bytes);
        self.check(0)
    }

    pub fn hold(&self, run: &Run) -> Result<()> {
        let facts = run.facts.iter().map(|(name, value)| FACT + name.len() + value.len());
        let measurements =
            run.measurements.iter().map(|each| MEASUREMENT + each.benchmark.as_str().len());
        self.spend(RUN + facts.chain(measurements).sum::<usize>())
    }
}
