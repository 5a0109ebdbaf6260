//! Whole runs.

use std::collections::BTreeSet;

use jiff::Timestamp;
use sqlx::{AnyConnection, Row};
use warpwatch_analysis::data::Selection;
use warpwatch_protocol::{DeviceName, Facts, Run};

use super::{
    payload::{Bodies, Parts},
    scope::Scope,
    summary::{Summary, TermId},
};
use crate::store::{
    Result, Store, StoreError, damaged,
    db::sql::{name, time, with_numbers},
};

/// A run may take megabytes.
pub const WHOLE_RUNS_IN_A_STEP: usize = 50;

/// A stored run, as it now stands.
pub struct Kept {
    pub number: i64,
    pub received: Timestamp,
    pub run: Run,
    /// When it was last corrected, and the device and facts with which it came.
    pub corrected: Option<(Timestamp, DeviceName, Facts)>,
}

impl Kept {
    pub fn as_sent(&self) -> Run {
        match self.corrected.clone() {
            Some((_, device, facts)) => Run { device, facts, ..self.run.clone() },
            None => self.run.clone(),
        }
    }
}

impl Store {
    /// Hands over whole runs one at a time, in the order of their arrival.
    pub async fn each_run<E: From<StoreError>>(
        &self,
        scope: &Scope,
        visit: impl FnMut(Run) -> Result<(), E>,
    ) -> Result<(), E> {
        self.each_selected(scope, &Selection::default(), visit).await
    }

    pub(crate) async fn each_selected<E: From<StoreError>>(
        &self,
        scope: &Scope,
        selection: &Selection,
        mut visit: impl FnMut(Run) -> Result<(), E>,
    ) -> Result<(), E> {
        self.each_kept(scope, selection, |kept| visit(kept.run)).await
    }

    /// No query stays open while `visit` runs.
    pub(crate) async fn each_kept<E: From<StoreError>>(
        &self,
        scope: &Scope,
        selection: &Selection,
        visit: impl FnMut(Kept) -> Result<(), E>,
    ) -> Result<(), E> {
        self.each_numbered(&self.pick(scope, selection).await?.numbers, visit).await
    }

    pub(crate) async fn each_numbered<E: From<StoreError>>(
        &self,
        numbers: &[i64],
        mut visit: impl FnMut(Kept) -> Result<(), E>,
    ) -> Result<(), E> {
        for numbers in numbers.chunks(WHOLE_RUNS_IN_A_STEP) {
            self.kept(numbers).await?.into_iter().try_for_each(&mut visit)?;
        }
        Ok(())
    }

    pub(in crate::store) async fn kept(&self, numbers: &[i64]) -> Result<Vec<Kept>> {
        kept(&mut *self.pool.acquire().await?, numbers).await
    }

    /// As [`each_run`](Self::each_run), for a scope that fits in memory.
    pub async fn runs(&self, scope: &Scope) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        let keep = |run| {
            runs.push(run);
            Ok::<_, StoreError>(())
        };
        self.each_run(scope, keep).await?;
        Ok(runs)
    }

    /// The number of the run that arrived last, or zero. That of a removed run is not given again.
    pub async fn arrivals(&self) -> Result<i64> {
        arrivals(&mut *self.pool.acquire().await?).await
    }

    /// A value that all processes on this database share: the first one that was proposed.
    pub async fn agree_on(&self, setting: &str, proposal: &str) -> Result<String> {
        let upsert = "INSERT INTO settings VALUES ($1, $2)
            ON CONFLICT (name) DO UPDATE SET value = settings.value RETURNING value";
        let values = sqlx::query_scalar(upsert).bind(setting).bind(proposal).fetch_all(&self.pool);
        values.await?.pop().ok_or_else(|| damaged("a setting was not kept"))
    }

    /// How many runs there are.
    pub(crate) async fn count_runs(&self) -> Result<i64> {
        let select =
            sqlx::query_scalar("SELECT CAST(COALESCE(SUM(total), 0) AS BIGINT) FROM devices");
        Ok(select.fetch_one(&self.pool).await?)
    }

    /// It changes whenever stored runs are corrected or removed.
    pub(crate) async fn edits(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT edits FROM totals").fetch_one(&self.pool).await?)
    }

    /// The devices whose runs were corrected or removed since [`edits`](Self::edits) had this value.
    pub(crate) async fn edited_since(&self, edits: i64) -> Result<Vec<DeviceName>> {
        let select = sqlx::query("SELECT device FROM edited WHERE edit > $1").bind(edits);
        select.fetch_all(&self.pool).await?.iter().map(|row| name(row, 0)).collect()
    }
}

pub async fn arrivals(connection: &mut AnyConnection) -> Result<i64> {
    Ok(sqlx::query_scalar("SELECT last_number FROM totals").fetch_one(connection).await?)
}

/// Those of these runs that still exist, by number.
pub async fn kept(connection: &mut AnyConnection, numbers: &[i64]) -> Result<Vec<Kept>> {
    let select = "SELECT runs.number, device, runs.id, own.body, summary, payload, received, corrected, sent_by, sent.body
        FROM runs JOIN payloads USING (number) JOIN fact_sets AS own ON own.id = facts
        LEFT JOIN fact_sets AS sent ON sent.id = sent_facts WHERE runs.number IN ";
    let rows = with_numbers(connection, select, numbers, " ORDER BY runs.number").await?;
    let summaries = rows.iter().map(|row| postcard::from_bytes(row.try_get(4)?).map_err(damaged));
    let summaries = summaries.collect::<Result<Vec<Summary>>>()?;
    let ids = BTreeSet::from_iter(summaries.iter().flat_map(Summary::terms).map(|id| id.0));
    let (select, mut bodies) = ("SELECT id, body FROM terms WHERE id IN ", Bodies::default());
    for row in with_numbers(connection, select, &Vec::from_iter(ids), "").await? {
        bodies.texts.insert(TermId(row.try_get(0)?), row.try_get(1)?);
    }
    let mut runs = Vec::new();
    for (row, summary) in rows.iter().zip(summaries) {
        let facts = |column| serde_json::from_str::<Facts>(row.try_get(column)?).map_err(damaged);
        let parts = Parts { device: name(row, 1)?, id: name(row, 2)?, facts: facts(3)?, summary };
        let corrected = match row.try_get::<Option<i64>, _>(7)? {
            Some(_) => Some((time(row, 7)?, name(row, 8)?, facts(9)?)),
            None => None,
        };
        let run = bodies.unpack(parts, row.try_get(5)?)?;
        runs.push(Kept { number: row.try_get(0)?, received: time(row, 6)?, run, corrected });
    }
    Ok(runs)
}
