//! Statements whose shape depends on their arguments. Text is always bound, never spliced.

use std::str::FromStr;

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    Any, AnyConnection, Arguments, AssertSqlSafe, Row,
    any::{AnyArguments, AnyRow},
    query::Query,
};
use warpwatch_protocol::DeviceName;

use crate::store::{Result, damaged};

/// Bounds the memory that one step of a large transaction takes.
pub const RUNS_IN_A_STEP: usize = 500;
/// Enough to hide the cost of a round trip. SQLite's cost grows with the square of the count.
const ROWS_IN_A_STATEMENT: usize = 50;

#[derive(Clone, Copy, Serialize)]
pub enum Value<'a> {
    Integer(i64),
    MaybeInteger(Option<i64>),
    Text(&'a str),
    MaybeText(Option<&'a str>),
    Bytes(&'a [u8]),
    MaybeBytes(Option<&'a [u8]>),
}

pub struct Sql {
    text: String,
    arguments: AnyArguments,
    /// The start of a condition that leaves out the runs which do not count among "the latest".
    pub standing: &'static str,
}

impl Sql {
    pub fn new(text: &'static str) -> Self {
        Self { text: text.into(), arguments: AnyArguments::default(), standing: "" }
    }

    pub fn push(&mut self, text: &'static str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    /// Only for a name from our own schema.
    pub fn table(&mut self, name: &str) -> &mut Self {
        self.text.push_str(name);
        self
    }

    pub fn bind(&mut self, value: Value) -> &mut Self {
        match value {
            Value::Integer(number) => self.arguments.add(number),
            Value::MaybeInteger(number) => self.arguments.add(number),
            Value::Text(text) => self.arguments.add(text),
            Value::MaybeText(text) => self.arguments.add(text),
            Value::Bytes(bytes) => self.arguments.add(bytes),
            Value::MaybeBytes(bytes) => self.arguments.add(bytes),
        }
        .expect("the Any driver holds these types as they are");
        self.text.push_str(&format!("${}", self.arguments.len()));
        self
    }

    /// Binds ` (row), (row), ...`.
    pub fn rows<'a>(&mut self, rows: &[impl AsRef<[Value<'a>]>]) -> &mut Self {
        for (place, row) in rows.iter().enumerate() {
            self.push(if place == 0 { " (" } else { ", (" });
            for (column, &value) in row.as_ref().iter().enumerate() {
                self.push(if column == 0 { "" } else { ", " }).bind(value);
            }
            self.push(")");
        }
        self
    }

    /// Written out, since SQLite is slow to bind thousands of values.
    pub fn list<'a>(&mut self, numbers: impl Iterator<Item = &'a i64>) -> &mut Self {
        let numbers: Vec<_> = numbers.map(i64::to_string).collect();
        self.text.push_str(&format!("({})", numbers.join(", ")));
        self
    }

    /// A test for these numbers, which ascend. A database reads a range much faster than a list.
    pub fn among(&mut self, numbers: &[i64]) -> &mut Self {
        match numbers {
            [first, .., last] if numbers.windows(2).all(|pair| pair[0].abs_diff(pair[1]) == 1) => {
                self.push(" BETWEEN ").bind(Value::Integer(*first));
                self.push(" AND ").bind(Value::Integer(*last))
            }
            _ => self.push(" IN ").list(numbers.iter()),
        }
    }

    pub fn query(self) -> Query<'static, Any, AnyArguments> {
        sqlx::query_with(AssertSqlSafe(self.text), self.arguments)
    }
}

/// Runs `before (number, ...) after` as often as the numbers need, and gathers what it returns.
pub async fn with_numbers(
    connection: &mut AnyConnection,
    before: &'static str,
    numbers: &[i64],
    after: &'static str,
) -> Result<Vec<AnyRow>> {
    let mut returned = Vec::new();
    for numbers in numbers.chunks(RUNS_IN_A_STEP) {
        let mut sql = Sql::new(before);
        sql.list(numbers.iter()).push(after);
        returned.extend(sql.query().persistent(false).fetch_all(&mut *connection).await?);
    }
    Ok(returned)
}

/// Runs `before (row), (row), ... after` as often as the rows need, and gathers what it returns.
pub async fn with_rows<const COLUMNS: usize>(
    connection: &mut AnyConnection,
    before: &'static str,
    rows: &[[Value<'_>; COLUMNS]],
    after: &'static str,
) -> Result<Vec<AnyRow>> {
    let mut returned = Vec::new();
    for rows in rows.chunks(ROWS_IN_A_STATEMENT) {
        let mut sql = Sql::new(before);
        sql.rows(rows).push(" ").push(after);
        returned.extend(sql.query().fetch_all(&mut *connection).await?);
    }
    Ok(returned)
}

/// One row for each, as for `device IN (...)`.
pub fn device_rows<'a>(devices: impl IntoIterator<Item = &'a DeviceName>) -> Vec<[Value<'a>; 1]> {
    devices.into_iter().map(|device| [Value::Text(device.as_str())]).collect()
}

pub fn name<T: FromStr<Err: std::fmt::Display>>(row: &AnyRow, column: usize) -> Result<T> {
    row.try_get::<&str, _>(column)?.parse().map_err(damaged)
}

/// The collector's own times are stored as Unix milliseconds.
pub fn time(row: &AnyRow, column: usize) -> Result<Timestamp> {
    Timestamp::from_millisecond(row.try_get(column)?).map_err(damaged)
}

pub fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(damaged)
}

pub fn parse<T: DeserializeOwned>(row: &AnyRow, column: usize) -> Result<T> {
    serde_json::from_str(row.try_get(column)?).map_err(damaged)
}
