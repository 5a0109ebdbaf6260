//! The facts and values that exist, for messages and headers. No run is read for them.

use std::collections::BTreeSet;

use sqlx::Row;
use warpwatch_analysis::data::{Condition, Dataset, Key, Selection};
use warpwatch_protocol::FactName;

use crate::store::{
    Result, Store, damaged,
    db::sql::{Sql, Value::Integer, name},
};

/// A message lists far fewer.
const MOST_VALUES: usize = 10_000;

impl Store {
    pub(crate) async fn any_run_has(&self, fact: &str) -> Result<bool> {
        let mut sql = Sql::new("SELECT sets FROM fact_names WHERE name = ");
        sql.fact_name(fact);
        Ok(sql.query().fetch_optional(&self.pool).await?.is_some())
    }

    pub async fn fact_names(&self) -> Result<BTreeSet<FactName>> {
        let rows = sqlx::query("SELECT name FROM fact_names").fetch_all(&self.pool).await?;
        rows.iter().map(|row| name(row, 0)).collect()
    }

    /// Those that a key takes, or many of them.
    pub(crate) async fn values_of(&self, key: &Key) -> Result<BTreeSet<String>> {
        let select = match key {
            Key::Device => "SELECT device FROM devices LIMIT $1",
            Key::Run => "SELECT id FROM runs ORDER BY number DESC LIMIT $1",
            Key::Fact(name) => return self.values_of_fact(name).await,
        };
        let values = sqlx::query_scalar(select).bind(MOST_VALUES as i64).fetch_all(&self.pool);
        Ok(values.await?.into_iter().collect())
    }

    async fn values_of_fact(&self, name: &str) -> Result<BTreeSet<String>> {
        let mut sql = Sql::new("SELECT DISTINCT value FROM fact_sets CROSS JOIN facts WHERE ");
        sql.is_fact_of_set("facts", name)
            .push(" ORDER BY 1 LIMIT ")
            .bind(Integer(MOST_VALUES as i64));
        let mut values = BTreeSet::new();
        for row in sql.query().fetch_all(&self.pool).await? {
            values.insert(String::from_utf8(row.try_get(0)?).map_err(damaged)?);
        }
        Ok(values)
    }

    pub(crate) async fn any_run_with(&self, key: &Key, value: &str) -> Result<bool> {
        let (mut sql, condition) =
            (Sql::new("SELECT number"), Condition::OneOf(key.clone(), [value.into()].into()));
        sql.push(" FROM runs WHERE ").all_of([condition].iter()).push(" LIMIT 1");
        Ok(sql.query().fetch_optional(&self.pool).await?.is_some())
    }

    pub(crate) async fn any_ignored(&self, selection: &Selection) -> Result<bool> {
        let mut sql = Sql::new("SELECT number FROM runs WHERE judged = 0 AND ");
        sql.selection(selection).push(" LIMIT 1");
        Ok(sql.query().fetch_optional(&self.pool).await?.is_some())
    }

    /// A few runs without their values, which show what there is where a selection matches nothing:
    /// the latest combinations of device and facts, and the ends of the time that its keys cover.
    pub(crate) async fn examples(&self, selection: &Selection) -> Result<Dataset> {
        let mut sql = Sql::new("SELECT MAX(number)");
        sql.where_judged().push("TRUE GROUP BY device, facts ORDER BY 1 DESC LIMIT 1000");
        let mut rows = sql.query().fetch_all(&self.pool).await?;
        for order in [" ORDER BY time LIMIT 1", " ORDER BY time DESC LIMIT 1"] {
            let mut sql = Sql::new("SELECT number");
            let keyed = selection.conditions().filter(|condition| condition.key().is_some());
            sql.where_judged().push("time IS NOT NULL AND ").all_of(keyed).push(order);
            rows.extend(sql.query().fetch_optional(&self.pool).await?);
        }
        let numbers = rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<i64>, _>>()?;
        self.without_values(&numbers).await
    }
}
