//! Named sets of runs, which later runs never join.

use jiff::Timestamp;
use serde::Serialize;
use sqlx::Row;
use warpwatch_analysis::data::Selection;
use warpwatch_protocol::{DeviceName, RunId};

use crate::store::{
    Result, Store, StoreError,
    db::sql::{Sql, Value::Text, name, time},
};

const DELETE: &str = "DELETE FROM baselines WHERE name = $1";

#[derive(Debug, Serialize)]
pub struct Baseline {
    pub name: String,
    pub created: Timestamp,
    pub devices: i64,
    pub runs: i64,
}

/// What to do where a baseline has that name already.
#[derive(Clone, Copy, PartialEq)]
pub enum IfTaken {
    Refuse,
    /// In one step, so that no comparison finds it missing.
    Replace,
}

impl Store {
    /// Freezes the selected runs under a name, and counts them. Where there are none, nothing changes.
    pub async fn save_baseline(
        &self,
        name: &str,
        runs: &Selection,
        if_taken: IfTaken,
    ) -> Result<usize> {
        let mut transaction = self.begin_write().await?;
        if if_taken == IfTaken::Replace {
            sqlx::query(DELETE).bind(name).execute(&mut *transaction).await?;
        }
        let create = sqlx::query("INSERT INTO baselines VALUES ($1, $2) ON CONFLICT DO NOTHING");
        let create = create.bind(name).bind(Timestamp::now().as_millisecond());
        if create.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Err(StoreError::BaselineExists { name: name.into() });
        }
        let mut insert = Sql::new("INSERT INTO baseline_runs SELECT ");
        insert.bind(Text(name)).push(", number").where_selected(runs).push(" ORDER BY number");
        let count = insert.query().execute(&mut *transaction).await?.rows_affected();
        if count > 0 {
            transaction.commit().await?;
        }
        Ok(count as usize)
    }

    /// Sorted by name.
    pub async fn baselines(&self) -> Result<Vec<Baseline>> {
        let select = "SELECT name, created, COUNT(DISTINCT device), COUNT(device) FROM baselines
            LEFT JOIN baseline_runs ON baseline = name LEFT JOIN runs USING (number)
            GROUP BY name, created";
        let mut baselines = Vec::new();
        for row in sqlx::query(select).fetch_all(&self.pool).await? {
            baselines.push(Baseline {
                name: row.try_get(0)?,
                created: time(&row, 1)?,
                devices: row.try_get(2)?,
                runs: row.try_get(3)?,
            });
        }
        baselines.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(baselines)
    }

    /// Which runs a baseline holds.
    pub async fn baseline(&self, baseline: &str) -> Result<Vec<(DeviceName, RunId)>> {
        let exists = sqlx::query("SELECT name FROM baselines WHERE name = $1").bind(baseline);
        if exists.fetch_optional(&self.pool).await?.is_none() {
            return Err(StoreError::NoBaseline { name: baseline.into() });
        }
        let select = "SELECT device, id FROM baseline_runs JOIN runs USING (number)
            WHERE baseline = $1 ORDER BY number";
        let rows = sqlx::query(select).bind(baseline).fetch_all(&self.pool).await?;
        rows.iter().map(|row| Ok((name(row, 0)?, name(row, 1)?))).collect()
    }

    /// Forgets the name. The runs stay.
    pub async fn delete_baseline(&self, name: &str) -> Result<()> {
        let delete = sqlx::query(DELETE).bind(name);
        match delete.execute(&self.pool).await?.rows_affected() {
            0 => Err(StoreError::NoBaseline { name: name.into() }),
            _ => Ok(()),
        }
    }
}
