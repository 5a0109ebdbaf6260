//! Choosing runs from the index alone, so that only those are read which a question needs.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
};

use foldhash::fast::RandomState;
use futures_util::TryStreamExt;
use sqlx::Row;
use warpwatch_analysis::{
    data::{Dataset, LeftOut, Selection},
    retention::draw,
};
use warpwatch_protocol::{DeviceName, FactName, RunId};

use super::scope::{Scope, is_narrow};
use crate::store::{
    Result, Store, damaged,
    db::sql::{Sql, Value, name, parse},
};

/// A device's runs as one row, since handing over a row costs more than decoding it.
const JOINED: &str =
    "'[[' || string_agg(concat_ws(',', place, number, facts, series), '],[') || ']]'";
const DEVICES_IN_A_STATEMENT: usize = 100;

/// A run's number, and the id of its facts.
pub type Key = (i64, i64);

/// How many of each series' latest runs an analysis takes. A series is one suite on one GPU.
#[derive(Clone, Default)]
pub struct Depth {
    pub least: usize,
    /// It takes more where that makes no more runs than this in all.
    pub budget: usize,
    /// Each combination of these facts' values makes a series of its own.
    pub by: Vec<FactName>,
}

/// Runs to list or to edit, including those that are not judged.
#[derive(Default)]
pub struct Picked {
    /// Ascending.
    pub(in crate::store) numbers: Vec<i64>,
    /// The same, by device.
    pub devices: BTreeMap<DeviceName, Vec<i64>>,
}

impl Picked {
    pub fn runs(&self) -> usize {
        self.numbers.len()
    }

    pub fn of(mut devices: BTreeMap<DeviceName, Vec<i64>>) -> Self {
        devices.retain(|_, own| !own.is_empty());
        let mut numbers = Vec::from_iter(devices.values().flatten().copied());
        numbers.sort_unstable();
        Self { numbers, devices }
    }

    pub fn has(&self, number: i64) -> bool {
        self.numbers.binary_search(&number).is_ok()
    }

    pub fn meets(&self, part: &Part) -> bool {
        part.0.iter().any(|&(number, _)| self.has(number))
    }

    /// Gives up runs of a part, until it lacks twice as many of them as it did.
    pub fn give_back_some(&mut self, part: &Part) {
        let (own, others): (Vec<_>, Vec<_>) =
            part.0.iter().map(|&(number, _)| number).partition(|&number| self.has(number));
        let gone = HashSet::<_>::from_iter(draw(own, others.len()));
        let mut devices = std::mem::take(&mut self.devices);
        devices.values_mut().for_each(|own| own.retain(|number| !gone.contains(number)));
        *self = Self::of(devices);
    }
}

/// Runs that are chosen and not yet read.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Part(Vec<Key>);

impl Part {
    pub fn union(parts: Vec<Self>) -> Self {
        let mut keys = Vec::from_iter(parts.into_iter().flat_map(|part| part.0));
        keys.sort_unstable();
        keys.dedup();
        Self(keys)
    }
}

/// The latest runs of some selections.
pub struct Latest {
    /// Of each selection.
    pub runs: Vec<Part>,
    /// How many older ones were left out, and the least depth at which that began.
    left_out: Option<(usize, usize)>,
}

/// Runs that a device made in a row.
pub struct Stretch {
    pub runs: Part,
    /// Whether it has made none before them, and none after.
    pub is_first: bool,
    pub is_last: bool,
}

impl Store {
    pub(crate) async fn pick(&self, scope: &Scope, selection: &Selection) -> Result<Picked> {
        let mut sql = Sql::new(
            "SELECT device, '[' || string_agg(CAST(number AS TEXT), ',') || ']' FROM runs WHERE ",
        );
        sql.scope(scope).push(" AND ").selection(selection).push(" GROUP BY device");
        let (mut rows, mut devices) = (sql.query().fetch(&self.pool), BTreeMap::new());
        while let Some(row) = rows.try_next().await? {
            devices.insert(name(&row, 0)?, serde_json::from_str(row.try_get(1)?).map_err(damaged)?);
        }
        Ok(Picked::of(devices))
    }

    /// The runs that any of these selections matches, to a depth. One with `latest` has chosen its own.
    pub async fn select_latest(&self, selections: &[Selection], depth: &Depth) -> Result<Dataset> {
        let latest = self.choose_latest(selections, depth, &Picked::default()).await?;
        let mut dataset = self.load_part(Part::union(latest.runs)).await?;
        dataset.left_out = latest.left_out.map(|(runs, latest)| LeftOut { runs, latest });
        Ok(dataset)
    }

    /// The runs that [`select_latest`](Self::select_latest) would read, if these were gone.
    pub(crate) async fn choose_latest(
        &self,
        selections: &[Selection],
        depth: &Depth,
        gone: &Picked,
    ) -> Result<Latest> {
        let combinations = self.combinations(&depth.by, selections).await?;
        let lists = selections.iter().map(async |selection| {
            let (mut all, mut total) = (Vec::<Vec<Key>>::new(), 0);
            let most = |series: usize| match selection.latest() {
                Some(_) => usize::MAX,
                None => depth.least.max(depth.budget / series.max(1)),
            };
            self.each_device(selection, |_, mut runs| {
                runs.retain(|&[_, number, ..]| !gone.has(number));
                total += runs.len();
                for mut own in by_series(runs, &combinations) {
                    own.truncate(most(all.len() + 1));
                    own.shrink_to_fit();
                    all.push(own);
                }
            })
            .await?;
            let most = most(all.len());
            let keys = Vec::from_iter(all.into_iter().flat_map(|own| own.into_iter().take(most)));
            Result::<_>::Ok((total - keys.len(), most, keys))
        });
        let lists = futures_util::future::try_join_all(Vec::from_iter(lists)).await?;
        let cut =
            Vec::from_iter(lists.iter().filter(|list| list.0 > 0).map(|list| (list.0, list.1)));
        let least = cut.iter().map(|one| one.1).min();
        Ok(Latest {
            left_out: least.map(|least| (cut.iter().map(|one| one.0).sum(), least)),
            runs: lists.into_iter().map(|list| Part(list.2)).collect(),
        })
    }

    /// How many runs match, and the numbers of so many of them, the last to arrive.
    pub(crate) async fn last_arrived(
        &self,
        selection: &Selection,
        most: usize,
    ) -> Result<(usize, Vec<i64>)> {
        let mut sql =
            Sql::new("SELECT '[' || string_agg(CAST(number AS TEXT), ',') || ']' FROM runs WHERE ");
        sql.selection(selection);
        let row = sql.query().fetch_one(&self.pool).await?;
        let list = row.try_get::<Option<_>, _>(0)?.unwrap_or("[]");
        let mut numbers: Vec<i64> = serde_json::from_str(list).map_err(damaged)?;
        numbers.sort_unstable();
        let total = numbers.len();
        Ok((total, numbers.split_off(total.saturating_sub(most))))
    }

    /// Those that have a selected run which is judged.
    pub(crate) async fn devices_of(&self, selection: &Selection) -> Result<Vec<DeviceName>> {
        let mut devices = Vec::new();
        self.each_device(selection, |device, _| devices.push(device)).await?;
        Ok(devices)
    }

    /// All selected runs, in parts of about this many. Each has whole devices, in the order of their names.
    pub(crate) async fn parts(&self, selection: &Selection, runs: usize) -> Result<Vec<Part>> {
        let mut devices = BTreeMap::new();
        self.each_device(selection, |device, runs| {
            devices.insert(
                device,
                Vec::from_iter(runs.iter().map(|&[_, number, facts, _]| (number, facts))),
            );
        })
        .await?;
        let mut parts: Vec<Part> = Vec::new();
        for own in devices.into_values() {
            match parts.last_mut().filter(|part| part.0.len() + own.len() <= runs) {
                Some(part) => part.0.extend(own),
                None => parts.push(Part(own)),
            }
        }
        Ok(parts)
    }

    pub(crate) async fn load_part(&self, part: Part) -> Result<Dataset> {
        self.load(part.0).await
    }

    /// Among each device's latest 100 runs, the latest so many of each series.
    pub(crate) async fn latest_of(&self, devices: &[DeviceName], most: usize) -> Result<Part> {
        let mut keys = Vec::new();
        for devices in devices.chunks(DEVICES_IN_A_STATEMENT) {
            let mut sql = Sql::new("SELECT (SELECT ");
            sql.push(JOINED).push(" FROM (SELECT place, number, facts, series").where_judged();
            sql.push("device = own.device ORDER BY place DESC LIMIT 100) AS latest) FROM devices AS own WHERE device IN (''");
            devices.iter().for_each(|device| _ = sql.push(", ").bind(Value::Text(device.as_str())));
            sql.push(")");
            for row in sql.query().fetch_all(&self.pool).await? {
                let runs = serde_json::from_str(row.try_get::<Option<_>, _>(0)?.unwrap_or("[]"));
                let series = by_series(runs.map_err(damaged)?, &Combinations::default());
                keys.extend(series.flat_map(|own| own.into_iter().take(most)));
            }
        }
        Ok(Part(keys))
    }

    /// So many of a device's runs that are judged: those around one of them, or else the latest.
    pub(crate) async fn stretch(
        &self,
        device: &DeviceName,
        length: usize,
        around: Option<&RunId>,
    ) -> Result<Stretch> {
        let all = sqlx::query_as(
            "SELECT number, facts FROM runs WHERE device = $1 AND judged = 1 ORDER BY place",
        );
        let all: Vec<Key> = all.bind(device.as_str()).fetch_all(&self.pool).await?;
        let select = sqlx::query_scalar("SELECT number FROM runs WHERE device = $1 AND id = $2");
        let select = select.bind(device.as_str()).bind(around.map_or("", RunId::as_str));
        let number: Option<i64> = select.fetch_optional(&self.pool).await?;
        let middle = all.iter().position(|key| Some(key.0) == number).unwrap_or(all.len());
        let end = (middle + length / 2).max(length).min(all.len());
        let start = end.saturating_sub(length);
        Ok(Stretch {
            runs: Part(all[start..end].into()),
            is_first: start == 0,
            is_last: end == all.len(),
        })
    }

    async fn each_device(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(DeviceName, Vec<[i64; 4]>),
    ) -> Result<()> {
        let mut sql = Sql::new("SELECT device, ");
        sql.push(JOINED).where_selected(selection).push(" GROUP BY device");
        let mut rows = sql.query().fetch(&self.pool);
        while let Some(row) = rows.try_next().await? {
            visit(name(&row, 0)?, serde_json::from_str(row.try_get(1)?).map_err(damaged)?);
        }
        Ok(())
    }

    /// For the sets of facts of these selections, a number for each combination of their values of these.
    async fn combinations(
        &self,
        by: &[FactName],
        selections: &[Selection],
    ) -> Result<Combinations> {
        let (mut numbers, mut next) = (Combinations::default(), 0);
        for name in by {
            for sets in self.sets_by_value(name, selections).await? {
                // The sets that were alike so far, and have this value too, get a number of their own.
                let mut successors = HashMap::<_, _, RandomState>::default();
                for id in sets {
                    let successor = successors.entry(numbers.get(&id).copied());
                    numbers.insert(id, *successor.or_insert(next));
                    next += 1;
                }
            }
        }
        Ok(numbers)
    }

    /// For each short value of a fact, the sets that have it. Those of other selections may be left out.
    async fn sets_by_value(&self, name: &str, selections: &[Selection]) -> Result<Vec<Vec<i64>>> {
        let mut sql = Sql::new(
            "SELECT '[' || string_agg(CAST(id AS TEXT), ',') || ']' FROM fact_sets CROSS JOIN facts WHERE ",
        );
        sql.is_short_fact_of_set("facts", name);
        if selections.iter().all(|selection| selection.conditions().any(is_narrow)) {
            sql.push(" AND id IN (SELECT 0");
            for selection in selections {
                sql.push(" UNION SELECT facts").where_selected(selection);
            }
            sql.push(")");
        }
        sql.push(" GROUP BY value");
        sql.query().fetch_all(&self.pool).await?.iter().map(|row| parse(row, 0)).collect()
    }
}

/// By the id of a set of facts.
type Combinations = HashMap<i64, usize, RandomState>;

/// One device's runs, the latest first in each series.
fn by_series(
    mut runs: Vec<[i64; 4]>,
    combinations: &Combinations,
) -> impl Iterator<Item = Vec<Key>> + use<> {
    runs.sort_unstable_by_key(|&[place, ..]| Reverse(place));
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for [_, number, facts, series] in runs {
        all.entry((series, combinations.get(&facts).copied())).or_default().push((number, facts));
    }
    all.into_values()
}
