//! Correcting the facts and the devices of stored runs. What each run came with stays in its row.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sqlx::{AnyConnection, Row, any::AnyRow};
use warpwatch_analysis::data::{Condition, Key};
use warpwatch_protocol::{DeviceName, FactName, Facts, limits};
use warpwatch_report::words;

use super::changes::Edit;
use crate::{
    rules::{
        correction::{Correctable, Correction, Labels},
        series::{SUITES, Standing, board},
    },
    store::{
        Result, Store, StoreError,
        alerts::{
            retirement::hand_over_retirement,
            states::state_of,
            tracked::{keep, open_alerts},
        },
        db::sql::{
            RUNS_IN_A_STEP, Sql,
            Value::{Integer, Text},
            json, name, parse, with_numbers, with_rows,
        },
        runs::{
            fact_set::{self, FactSets, forget_unused_facts},
            picks::Picked,
        },
    },
};

const SELECT_CORRECTABLE: &str =
    "SELECT number, device, runs.id, own.body, replaced, COALESCE(sent.body, own.body), facts
    FROM runs JOIN fact_sets AS own ON own.id = facts
    LEFT JOIN fact_sets AS sent ON sent.id = sent_facts WHERE number IN ";

/// Of such a row, with the facts that its run came with.
fn correctable(row: &AnyRow) -> Result<(Correctable, Facts)> {
    let run = Correctable { facts: fact_set::parse(row.try_get(3)?)?, replaced: parse(row, 4)? };
    Ok((run, fact_set::parse(row.try_get(5)?)?))
}

impl Store {
    /// Those of these runs in which the labels would replace a value, or take one away.
    pub(crate) async fn overwritten(&self, runs: &Picked, labels: &Labels) -> Result<Picked> {
        self.those_of(runs, |run, _| {
            labels
                .iter()
                .any(|(name, new)| run.facts.get(name).is_some_and(|old| Some(old) != new.as_ref()))
        })
        .await
    }

    /// Those of these runs that a correction would change.
    pub(crate) async fn changed_by(
        &self,
        runs: &Picked,
        correction: &Correction,
    ) -> Result<Picked> {
        self.those_of(runs, |run, sent| {
            let mut corrected = run.clone();
            corrected.apply(correction, sent);
            corrected != *run
        })
        .await
    }

    /// The test also gets the facts that a run came with.
    async fn those_of(
        &self,
        runs: &Picked,
        test: impl Fn(&Correctable, &Facts) -> bool,
    ) -> Result<Picked> {
        let (mut connection, mut found) =
            (self.pool.acquire().await?, BTreeMap::<_, Vec<_>>::new());
        for numbers in runs.numbers.chunks(RUNS_IN_A_STEP) {
            for row in with_numbers(&mut connection, SELECT_CORRECTABLE, numbers, "").await? {
                let (run, sent) = correctable(&row)?;
                if test(&run, &sent) {
                    found.entry(name(&row, 1)?).or_default().push(row.try_get(0)?);
                }
            }
        }
        Ok(Picked::of(found))
    }

    pub(crate) async fn correct_facts(&self, runs: &Picked, correction: &Correction) -> Result<()> {
        let (mut transaction, mut edit) = (self.begin_write().await?, Edit::default());
        let mut successors = Successors::new();
        let change = |run: &mut Correctable, sent: &Facts| {
            let before = run.facts.clone();
            run.apply(correction, sent);
            for (name, old) in before {
                let new = run.facts.get(&name);
                if new != Some(&old) {
                    successors.entry(name).or_default().insert(old, new.cloned());
                }
            }
        };
        correct(&mut transaction, &runs.numbers, None, change, Timestamp::now(), &mut edit).await?;
        forget_unused_facts(&mut transaction, Some(&edit.former_facts)).await?;
        correct_alerts(&mut transaction, successors).await?;
        edit.finish(&mut transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// Gives runs to another device. If they are all that their device had, its alerts go with them.
    pub(crate) async fn move_runs(&self, runs: &Picked, to: &DeviceName) -> Result<()> {
        let (mut transaction, mut edit) = (self.begin_write().await?, Edit::default());
        let now = Timestamp::now();
        correct(&mut transaction, &runs.numbers, Some(to), |_, _| {}, now, &mut edit).await?;
        for from in runs.devices.keys() {
            let left = sqlx::query("SELECT number FROM runs WHERE device = $1 LIMIT 1")
                .bind(from.as_str());
            if left.fetch_optional(&mut *transaction).await?.is_none() {
                hand_over(&mut transaction, from, to).await?;
            }
        }
        edit.finish(&mut transaction).await?;
        Ok(transaction.commit().await?)
    }
}

/// For each fact, what took the place of each of its values.
type Successors = BTreeMap<FactName, BTreeMap<String, Option<String>>>;

/// An alert stops naming a value once no run has it.
async fn correct_alerts(connection: &mut AnyConnection, successors: Successors) -> Result<()> {
    let mut open = open_alerts(connection, None).await?;
    for (fact, mut gone) in successors {
        // An alert names few values, and a label that is new in each run has very many.
        gone.retain(|value, _| open.mentions(&fact, value));
        if gone.is_empty() {
            continue;
        }
        let mut sql = Sql::new(
            "SELECT DISTINCT body FROM runs JOIN fact_sets ON fact_sets.id = facts WHERE ",
        );
        let values = gone.keys().cloned().collect();
        sql.all_of([Condition::OneOf(Key::Fact(fact.to_string()), values)].iter());
        for row in sql.query().fetch_all(&mut *connection).await? {
            gone.remove(&parse::<Facts>(&row, 0)?.remove(&fact).unwrap_or_default());
        }
        for (old, new) in gone {
            open.replace_value(&fact, &old, new.as_deref());
        }
    }
    keep(connection, open).await
}

/// Changes runs' facts, and perhaps their device. `change` also gets the facts that a run came with.
pub async fn correct(
    connection: &mut AnyConnection,
    numbers: &[i64],
    device: Option<&DeviceName>,
    mut change: impl FnMut(&mut Correctable, &Facts),
    time: Timestamp,
    edit: &mut Edit,
) -> Result<()> {
    for numbers in numbers.chunks(RUNS_IN_A_STEP) {
        if let Some(device) = device {
            refuse_same_ids(connection, numbers, device).await?;
        }
        let rows = with_numbers(connection, SELECT_CORRECTABLE, numbers, "").await?;
        let mut corrected = Vec::new();
        for row in &rows {
            let (mut run, sent) = correctable(row)?;
            change(&mut run, &sent);
            if run.facts.len() > limits::ENTRIES {
                let reason = format!("a run may have at most {} facts", limits::ENTRIES);
                return Err(StoreError::Refused(reason));
            }
            corrected.push((run.facts, json(&run.replaced)?));
        }
        let (mut changes, mut fact_sets) = (Vec::new(), FactSets::default());
        for (row, (facts, replaced)) in rows.iter().zip(&corrected) {
            let own: DeviceName = name(row, 1)?;
            let moved = device.filter(|&device| *device != own);
            changes.push([
                Integer(row.try_get(0)?),
                Text(moved.map_or(row.try_get(1)?, DeviceName::as_str)),
                Integer(fact_sets.add(facts)),
                Text(replaced),
                Integer(board(facts)),
                Integer(Standing::of(&name(row, 2)?, facts) as i64),
                Integer(time.as_millisecond()),
                Integer(SUITES),
            ]);
            edit.note_correction(own, moved);
            edit.former_facts.insert(row.try_get(6)?);
        }
        fact_sets.write(connection).await?;
        let update = ") UPDATE runs SET device = own.device, facts = own.facts, judged = own.judged,
            replaced = own.replaced, series = board + series % suites, corrected = own.time,
            sent_by = COALESCE(sent_by, runs.device), sent_facts = COALESCE(sent_facts, runs.facts)
            FROM own WHERE runs.number = own.number
            AND (runs.device <> own.device OR runs.facts <> own.facts OR runs.replaced <> own.replaced)";
        let own =
            "WITH own (number, device, facts, replaced, board, judged, time, suites) AS (VALUES";
        with_rows(connection, own, &changes, update).await?;
    }
    Ok(())
}

async fn refuse_same_ids(
    connection: &mut AnyConnection,
    numbers: &[i64],
    device: &DeviceName,
) -> Result<()> {
    let mut sql =
        Sql::new("SELECT own.id FROM runs AS own CROSS JOIN runs AS other WHERE other.device = ");
    sql.bind(Text(device.as_str()))
        .push(" AND other.id = own.id AND other.number <> own.number AND own.number IN ");
    sql.list(numbers.iter());
    let rows = sql.query().persistent(false).fetch_all(connection).await?;
    match &rows.iter().map(|row| name(row, 0)).collect::<Result<Vec<String>>>()?[..] {
        [] => Ok(()),
        ids => Err(StoreError::Refused(format!(
            "{device} has runs with the same ids: {}",
            words::list(ids)
        ))),
    }
}

async fn hand_over(
    connection: &mut AnyConnection,
    from: &DeviceName,
    to: &DeviceName,
) -> Result<()> {
    hand_over_retirement(connection, from, to).await?;
    if let Some(mut state) = state_of(connection, from).await? {
        state.merge(state_of(connection, to).await?.unwrap_or_default());
        let copy = "INSERT INTO watches SELECT $2, reviewed, updated, hardware, heard, period, $3
            FROM watches WHERE device = $1 ON CONFLICT (device) DO UPDATE SET body = excluded.body";
        let copy = sqlx::query(copy).bind(from.as_str()).bind(to.as_str()).bind(json(&state)?);
        copy.execute(&mut *connection).await?;
    }
    let mut open = open_alerts(connection, None).await?;
    open.rename(from, to);
    open.leave(from);
    keep(connection, open).await?;
    let copy = "INSERT INTO removed SELECT $2, id, installation, sequence, pruned, fingerprint
        FROM removed WHERE device = $1 ON CONFLICT DO NOTHING";
    sqlx::query(copy).bind(from.as_str()).bind(to.as_str()).execute(&mut *connection).await?;
    for delete in
        ["DELETE FROM watches WHERE device = $1", "DELETE FROM statuses WHERE device = $1"]
    {
        sqlx::query(delete).bind(from.as_str()).execute(&mut *connection).await?;
    }
    Ok(())
}
