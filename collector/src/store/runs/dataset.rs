//! Loading runs for analysis, from their summaries alone.

use std::{collections::HashMap, sync::Arc};

use foldhash::fast::RandomState;
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use sqlx::{Row, any::AnyRow};
use warpwatch_analysis::data::{
    Benchmark, BenchmarkId, Dataset, DetailsId, Entry, FaultId, Record, RunFacts, RunTime, Status,
};
use warpwatch_protocol::{DeviceName, Facts, RunId};

use super::{
    fact_set::FactSet,
    order::microseconds,
    scope::Scope,
    summary::{Cell, CellStatus, Definition, Summary, TermId},
};
use crate::store::{
    Result, Store, StoreError, damaged,
    db::sql::{Sql, name, parse},
};

struct Stored {
    number: i64,
    place: i64,
    device: DeviceName,
    id: RunId,
    facts: TermId,
    /// Where a clock was wrong, it is not the run's own.
    time: Option<Timestamp>,
    summary: Summary,
}

impl Store {
    /// For each device, the facts of its runs in a scope that are judged, in the order of their making.
    pub(crate) async fn run_facts(
        &self,
        scope: &Scope,
    ) -> Result<Vec<(DeviceName, Vec<RunFacts>)>> {
        let mut sql = Sql::new(
            "SELECT device, '[' || string_agg('[' || place || ',' || facts || ',' ||
            COALESCE(time || ',null', 'null,' || received) || ']', ',') || ']'",
        );
        sql.where_judged().scope(scope).push(" GROUP BY device");
        let (mut loader, mut devices) = (Loader::default(), Vec::new());
        for row in sql.query().fetch_all(&self.pool).await? {
            let mut runs: Vec<(i64, i64, Option<i64>, Option<i64>)> = parse(&row, 1)?;
            runs.sort_unstable();
            runs.iter().for_each(|&(_, facts, ..)| loader.facts.want(TermId(facts)));
            devices.push((name(&row, 0)?, runs));
        }
        loader.learn_facts(self).await?;
        let run = |(place, facts, made, received): (_, _, _, Option<i64>)| {
            let time = match made {
                Some(made) => Timestamp::from_microsecond(made).map(RunTime::Made),
                None => Timestamp::from_millisecond(received.unwrap_or(0)).map(RunTime::Received),
            };
            let facts = Arc::clone(loader.facts.get(TermId(facts)).ok_or(StoreError::Edited)?);
            Ok(RunFacts { facts, time: time.map_err(damaged)?, place })
        };
        let device = |(name, runs): (_, Vec<_>)| {
            Ok((name, runs.into_iter().map(run).collect::<Result<_>>()?))
        };
        devices.into_iter().map(device).collect()
    }

    /// These runs in the order of their arrival, with their facts and none of their measurements.
    pub(in crate::store) async fn without_values(&self, numbers: &[i64]) -> Result<Dataset> {
        let mut sql = Sql::new("SELECT facts, device, id, time, place");
        // The list may not be empty.
        sql.where_judged()
            .push("number IN ")
            .list(numbers.iter().chain(&[0]))
            .push(" ORDER BY number");
        let (rows, mut loader) = (sql.query().fetch_all(&self.pool).await?, Loader::default());
        for row in &rows {
            loader.facts.want(TermId(row.try_get(0)?));
        }
        loader.learn_facts(self).await?;
        for row in &rows {
            let time = row.try_get::<Option<_>, _>(3)?.map(Timestamp::from_microsecond);
            let record = Record {
                facts: Arc::clone(
                    loader.facts.get(TermId(row.try_get(0)?)).ok_or(StoreError::Edited)?,
                ),
                device: name(row, 1)?,
                id: name(row, 2)?,
                time: time.transpose().map_err(damaged)?,
                installation: None,
                sequence: None,
                entries: Vec::new(),
            };
            loader.dataset.push_placed(record, row.try_get(4)?);
        }
        Ok(loader.dataset)
    }

    /// Each run is given by its number and the id of its facts.
    pub(in crate::store) async fn load(&self, runs: Vec<(i64, i64)>) -> Result<Dataset> {
        let mut loader = Loader::default();
        runs.iter().for_each(|&(_, facts)| loader.facts.want(TermId(facts)));
        loader.learn_facts(self).await?;
        loader.dataset.reserve(runs.len());

        let select = || Sql::new(self.dialect.select_summaries);
        let mut steps = self.in_steps(select, runs.into_iter().map(|run| run.0).collect(), unpack);
        while let Some(mut step) = steps.try_next().await? {
            step.sort_unstable_by_key(|run| run.number);
            loader.learn(self, &step).await?;
            for run in step {
                loader.push(run).ok_or(StoreError::Edited)?;
            }
        }
        Ok(loader.dataset)
    }
}

/// No name holds a tab or a line break, and each summary knows its own end.
fn unpack(row: &AnyRow) -> Result<Vec<Stored>> {
    // Both are null if all of the step's runs have just been removed.
    let lines = row.try_get::<Option<&str>, _>(0)?.unwrap_or_default();
    let mut summaries = row.try_get::<Option<&[u8]>, _>(1)?.unwrap_or_default();
    let mut runs = Vec::new();
    for line in lines.lines() {
        let mut fields = line.split('\t');
        let mut field = || fields.next().unwrap_or_default();
        let summary;
        (summary, summaries) = postcard::take_from_bytes(summaries).map_err(damaged)?;
        runs.push(Stored {
            number: field().parse().map_err(damaged)?,
            place: field().parse().map_err(damaged)?,
            facts: TermId(field().parse().map_err(damaged)?),
            device: field().parse().map_err(damaged)?,
            id: field().parse().map_err(damaged)?,
            time: field()
                .parse()
                .ok()
                .map(Timestamp::from_microsecond)
                .transpose()
                .map_err(damaged)?,
            summary,
        });
    }
    if !summaries.is_empty() {
        return Err(damaged("a summary is longer than its content"));
    }
    Ok(runs)
}

/// Turns the store's ids into the dataset's, and reads each shared value once.
#[derive(Default)]
struct Loader {
    dataset: Dataset,
    facts: Known<Arc<Facts>>,
    suites: Known<Vec<BenchmarkId>>,
    details: Known<DetailsId>,
    faults: Known<FaultId>,
}

impl Loader {
    async fn learn_facts(&mut self, store: &Store) -> Result<()> {
        self.facts.fetch(store, "fact_sets", |FactSet(facts)| self.dataset.add_facts(facts)).await
    }

    async fn learn(&mut self, store: &Store, runs: &[Stored]) -> Result<()> {
        for Stored { summary: Summary::V1 { suite, cells, .. }, .. } in runs {
            self.suites.want(*suite);
            for Cell { details, status } in cells {
                if let Some(details) = details {
                    self.details.want(*details);
                }
                if let CellStatus::Skipped(fault) | CellStatus::Failed(fault) = status {
                    self.faults.want(*fault);
                }
            }
        }
        let dataset = &mut self.dataset;
        self.details.fetch(store, "terms", |details| dataset.add_details(details)).await?;
        self.faults.fetch(store, "terms", |fault| dataset.add_fault(fault)).await?;
        let mut add = |(name, version, size, unit, better, layer): Definition| {
            dataset.add_benchmark(Benchmark {
                name,
                version,
                size,
                unit,
                better,
                layer,
                measure: None,
            })
        };
        let add_all = |suite: Vec<_>| suite.into_iter().map(&mut add).collect();
        self.suites.fetch(store, "terms", add_all).await
    }

    fn push(
        &mut self,
        Stored { place, device, id, facts, time, summary, .. }: Stored,
    ) -> Option<()> {
        let Summary::V1 { time: own, installation, sequence, suite, cells } = summary;
        // Its own has more digits.
        let time = if microseconds(own) == microseconds(time) { own } else { time };
        let mut entries = Vec::with_capacity(cells.len());
        for (&benchmark, Cell { details, status }) in self.suites.get(suite)?.iter().zip(cells) {
            let details = match details {
                Some(details) => *self.details.get(details)?,
                None => DetailsId::default(),
            };
            let status = match status {
                CellStatus::Ok { value, clock } => Status::Ok { value, clock },
                CellStatus::Skipped(fault) => Status::Skipped(*self.faults.get(fault)?),
                CellStatus::Failed(fault) => Status::Failed(*self.faults.get(fault)?),
            };
            entries.push(Entry { benchmark, details, status });
        }
        let facts = Arc::clone(self.facts.get(facts)?);
        let record = Record { device, id, time, installation, sequence, facts, entries };
        self.dataset.push_placed(record, place);
        Some(())
    }
}

struct Known<T> {
    values: HashMap<TermId, Option<T>, RandomState>,
    wanted: Vec<TermId>,
}

impl<T> Default for Known<T> {
    fn default() -> Self {
        Self { values: HashMap::default(), wanted: Vec::new() }
    }
}

impl<T> Known<T> {
    fn want(&mut self, id: TermId) {
        self.values.entry(id).or_insert_with(|| {
            self.wanted.push(id);
            None
        });
    }

    fn get(&self, id: TermId) -> Option<&T> {
        self.values.get(&id)?.as_ref()
    }

    /// Converts in the order of first use, so that both databases give the same ids.
    async fn fetch<Body: DeserializeOwned + Send + 'static>(
        &mut self,
        store: &Store,
        table: &'static str,
        mut convert: impl FnMut(Body) -> T,
    ) -> Result<()> {
        let bodies = store.bodies(table, self.wanted.iter().map(|id| id.0).collect()).await?;
        let mut bodies = HashMap::<_, _, RandomState>::from_iter(bodies);
        for id in self.wanted.drain(..) {
            self.values.insert(id, bodies.remove(&id.0).map(&mut convert));
        }
        Ok(())
    }
}
