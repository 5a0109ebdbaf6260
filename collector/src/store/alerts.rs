//! Alerts. A change of state and its place in the outbox are one commit.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{AnyConnection, Row, any::AnyRow};
use warpwatch_analysis::{Alert, AlertState};

use super::{Result, Store, StoreError, damaged};

pub(super) const OPEN: &str = "state IN ('raised', 'confirmed', 'acknowledged')";

/// Which alerts to list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    /// All that are not closed, the acknowledged ones included.
    Open,
    All,
}

impl Store {
    /// The newest first.
    pub async fn alerts(&self, listing: Listing) -> Result<Vec<Alert>> {
        let mut sql = super::sql::Sql::new("SELECT body FROM alerts WHERE ");
        sql.push(if listing == Listing::Open { OPEN } else { "TRUE" });
        let rows = sql.query().fetch_all(&self.pool).await?;
        let mut alerts = rows.iter().map(|row| parse(row, 0)).collect::<Result<Vec<Alert>>>()?;
        alerts.sort_by_cached_key(|alert| (Reverse(alert.raised), alert.id.clone()));
        Ok(alerts)
    }

    /// Gives the alert as it then is. One that is closed or acknowledged already stays as it was.
    pub async fn acknowledge(&self, id: &str) -> Result<Alert> {
        let unknown = || StoreError::NoAlert { id: id.into() };
        // PostgreSQL refuses a NUL as an error of its own.
        let id = Some(id).filter(|id| !id.contains('\0')).ok_or_else(unknown)?;
        let mut transaction = self.begin_write().await?;
        let select = sqlx::query("SELECT body FROM alerts WHERE id = $1").bind(id);
        let row = select.fetch_optional(&mut *transaction).await?.ok_or_else(unknown)?;
        let mut alert: Alert = parse(&row, 0)?;
        if alert.advance(AlertState::Acknowledged, Timestamp::now()) {
            sqlx::query("UPDATE alerts SET state = $2, updated = $3, body = $4 WHERE id = $1")
                .bind(id)
                .bind(alert.state.to_string())
                .bind(alert.updated.as_millisecond())
                .bind(json(&alert)?)
                .execute(&mut *transaction)
                .await?;
            announce(&mut transaction, &alert).await?;
        }
        transaction.commit().await?;
        Ok(alert)
    }
}

async fn announce(connection: &mut AnyConnection, alert: &Alert) -> Result<()> {
    let insert = "INSERT INTO outbox VALUES ('topic', $1, $2, $3, 0, 0, $4),
        ('webhook', $1, $2, $3, 0, 0, $4) ON CONFLICT DO NOTHING";
    let insert = sqlx::query(insert).bind(&alert.id).bind(alert.state.to_string());
    insert.bind(alert.updated.as_millisecond()).bind(json(alert)?).execute(connection).await?;
    Ok(())
}

pub(super) fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(damaged)
}

pub(super) fn parse<T: DeserializeOwned>(row: &AnyRow, column: usize) -> Result<T> {
    serde_json::from_str(row.try_get(column)?).map_err(damaged)
}
