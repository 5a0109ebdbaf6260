//! Which runs to read, as conditions in SQL on the table `runs`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use warpwatch_analysis::data::{Condition, Key, Selection};
use warpwatch_protocol::{DeviceName, FactName, RunId};

use crate::{
    rules::paste::PASTE,
    store::db::sql::{
        Sql,
        Value::{Bytes, Integer, Text},
    },
};

/// A condition that the database applies, so that other runs are never read.
#[derive(Debug, Clone)]
pub enum Scope {
    All,
    Device(DeviceName),
    /// A list is one lookup, where as many alternatives may each be tried on every row.
    Devices(Vec<DeviceName>),
    Run(RunId),
    /// Runs in which this fact has exactly this value.
    Fact(FactName, String),
    /// Runs by their number in the order of arrival. See [`Store::arrivals`](crate::store::Store::arrivals).
    Arrived {
        after: i64,
        up_to: i64,
    },
    /// All but the runs that a device delivered at this time or later.
    NotDeliveredSince(Timestamp),
    AllOf(Vec<Scope>),
}

// Until it has statistics, PostgreSQL expects `= 1` to hold for few runs, and would search each one's facts.
const OF_THE_FLEET: &str = "judged <> 0 AND judged <> 2 AND ";
const ALSO_PASTED: &str = "judged <> 0 AND ";
/// A join is far quicker than a lookup for each set, but only a few can be planned.
const JOINED_FACTS: [&str; 3] = ["first_fact", "second_fact", "third_fact"];
/// As in the index `short_facts`.
const SHORT_BYTES: usize = 2000;

impl Sql {
    /// Starts the conditions on runs that are read for an analysis of the fleet.
    pub fn where_judged(&mut self) -> &mut Self {
        self.where_only(OF_THE_FLEET)
    }

    /// The runs that an analysis reads for a selection. A paste's are among them only if it names them.
    pub fn where_selected(&mut self, selection: &Selection) -> &mut Self {
        let names_them = |condition: &Condition| match condition {
            Condition::OneOf(Key::Fact(name), values) => name == PASTE && !values.contains(""),
            _ => is_narrow(condition),
        };
        let takes_pastes = selection.baseline().is_some() || selection.conditions().any(names_them);
        self.where_only(if takes_pastes { ALSO_PASTED } else { OF_THE_FLEET }).selection(selection)
    }

    fn where_only(&mut self, standing: &'static str) -> &mut Self {
        self.standing = standing;
        self.push(" FROM runs WHERE ").push(standing)
    }

    pub fn scope(&mut self, scope: &Scope) -> &mut Self {
        match scope {
            Scope::All => self.push("TRUE"),
            Scope::Device(name) => self.one_of(&Key::Device, &[name.as_str()]),
            Scope::Devices(names) => {
                self.one_of(&Key::Device, &Vec::from_iter(names.iter().map(DeviceName::as_str)))
            }
            Scope::Run(id) => self.one_of(&Key::Run, &[id.as_str()]),
            Scope::Fact(name, value) => {
                let condition =
                    Condition::OneOf(Key::Fact(name.to_string()), [value.clone()].into());
                self.with_facts(vec![&condition])
            }
            &Scope::Arrived { after, up_to } => {
                self.push("runs.number > ").bind(Integer(after));
                self.push(" AND runs.number <= ").bind(Integer(up_to))
            }
            Scope::NotDeliveredSince(time) => self
                .push("(delivered = 0 OR received < ")
                .bind(Integer(time.as_millisecond()))
                .push(")"),
            Scope::AllOf(scopes) => self.each_of(scopes, &Self::scope),
        }
    }

    /// The one translation of selectors. A test holds it equal to [`Selection::matches`].
    pub fn selection(&mut self, selection: &Selection) -> &mut Self {
        match selection.latest() {
            Some(most) => self.latest(most.into(), |sql| sql.conditions(selection)),
            None => self.conditions(selection),
        }
    }

    fn conditions(&mut self, selection: &Selection) -> &mut Self {
        self.all_of(selection.conditions());
        selection.baseline().into_iter().fold(self, |sql, name| sql.push(" AND ").baseline(name))
    }

    pub fn all_of<'c>(&mut self, conditions: impl Iterator<Item = &'c Condition>) -> &mut Self {
        let (on_facts, on_runs): (Vec<_>, Vec<_>) =
            conditions.partition(|condition| matches!(condition.key(), Some(Key::Fact(_))));
        self.each_of(&on_runs, &|sql, one| sql.condition(one));
        if on_facts.is_empty() {
            self
        } else if on_runs.iter().any(|one| is_narrow(one)) {
            self.push(" AND ").with_own_facts(&on_facts)
        } else {
            self.push(" AND ").with_facts(on_facts)
        }
    }

    /// Looks up the facts of each run that the other conditions leave, however large the fleet is.
    fn with_own_facts(&mut self, conditions: &[&Condition]) -> &mut Self {
        self.push("(SELECT CASE WHEN ").each_of(conditions, &|sql, one| sql.condition(one));
        self.push(" THEN 1 ELSE 0 END FROM fact_sets WHERE fact_sets.id = runs.facts) <> 0")
    }

    /// However many facts there are, the fact sets are searched once.
    ///
    /// The limit keeps PostgreSQL from testing a set again for each of its runs. The `<>` has it expect
    /// many sets, which it then hashes.
    fn with_facts(&mut self, conditions: Vec<&Condition>) -> &mut Self {
        let (mut joined, mut others) = (Vec::new(), Vec::new());
        for condition in conditions {
            match JOINED_FACTS.get(joined.len()).zip(required_fact(condition)) {
                Some((&alias, (name, values))) => joined.push((alias, name, values)),
                None => others.push(condition),
            }
        }
        self.push("runs.facts IN (SELECT id FROM fact_sets");
        for &(alias, ..) in &joined {
            self.push(" CROSS JOIN facts AS ").push(alias);
        }
        self.push(" WHERE ");
        for (alias, name, values) in joined {
            self.is_short_fact_of_set(alias, name)
                .push(" AND CASE WHEN ")
                .push(alias)
                .push(".value");
            self.value_among(&Vec::from_iter(values)).push(" THEN 1 ELSE 0 END <> 0 AND ");
        }
        self.push("CASE WHEN ").each_of(&others, &|sql, one| sql.condition(one));
        self.push(" THEN 1 ELSE 0 END <> 0 LIMIT 9223372036854775807)")
    }

    /// Joins `facts` under this alias to `fact_sets`, where the value is short enough for the index.
    pub fn is_short_fact_of_set(&mut self, alias: &'static str, name: &str) -> &mut Self {
        self.is_fact_of_set(alias, name).push(" AND length(").push(alias).push(".value) <= 2000")
    }

    /// The same for any value. The subquery hides the name from PostgreSQL, which
    /// would expect a label that is newer than its statistics to be in one set only.
    pub fn is_fact_of_set(&mut self, alias: &'static str, name: &str) -> &mut Self {
        self.push(alias).push(".fact_set = fact_sets.id AND ").push(alias).push(".name = (SELECT ");
        self.fact_name(name).push(")")
    }

    fn condition(&mut self, condition: &Condition) -> &mut Self {
        match condition {
            Condition::OneOf(key, values) => self.one_of(key, &Vec::from_iter(values)),
            Condition::NoneOf(key, values) => {
                self.push("NOT (").one_of(key, &Vec::from_iter(values)).push(")")
            }
            Condition::Since(start) => {
                self.push("runs.time >= ").bind(Integer(start.as_microsecond()))
            }
            Condition::Until(end) => self.push("runs.time < ").bind(Integer(end.as_microsecond())),
            // It applies to what the others leave.
            Condition::Latest(_) => self.push("TRUE"),
        }
    }

    /// For a fact, this is a condition on the table `fact_sets`.
    fn one_of(&mut self, key: &Key, values: &[impl AsRef<str>]) -> &mut Self {
        let column = match key {
            Key::Device => "runs.device",
            Key::Run => "runs.id",
            Key::Fact(_) if values.is_empty() => return self.push("FALSE"),
            Key::Fact(name) => return self.fact_among(name, values),
        };
        // No name is empty, and the list may not be. Nor has any a NUL, which PostgreSQL refuses.
        let names = values.iter().map(AsRef::as_ref).filter(|name| !name.contains('\0'));
        names
            .fold(self.push(column).push(" IN (''"), |sql, name| sql.push(", ").bind(Text(name)))
            .push(")")
    }

    /// The value of a fact in the row of `fact_sets` at hand, or null.
    fn fact(&mut self, name: &str) -> &mut Self {
        self.push("(SELECT value FROM facts WHERE fact_set = fact_sets.id AND name = ");
        self.fact_name(name).push(" LIMIT 1)")
    }

    /// PostgreSQL refuses a NUL, which no stored name has.
    pub fn fact_name(&mut self, name: &str) -> &mut Self {
        self.bind(Text(if name.contains('\0') { "" } else { name }))
    }

    /// A fact that is absent counts as empty.
    fn fact_among(&mut self, name: &str, values: &[impl AsRef<str>]) -> &mut Self {
        self.push("COALESCE(").fact(name).push(", ").bind(Bytes(b"")).push(")").value_among(values)
    }

    fn value_among(&mut self, values: &[impl AsRef<str>]) -> &mut Self {
        self.push(" IN (");
        for (place, value) in values.iter().enumerate() {
            self.push(if place == 0 { "" } else { ", " }).bind(Bytes(value.as_ref().as_bytes()));
        }
        self.push(")")
    }

    fn baseline(&mut self, name: &str) -> &mut Self {
        self.push("runs.number IN (SELECT number FROM baseline_runs WHERE baseline = ");
        self.bind(Text(name)).push(")")
    }

    fn latest(&mut self, most: i64, among: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.push(
            "runs.number IN (SELECT number FROM (SELECT number, ROW_NUMBER()
                OVER (PARTITION BY device ORDER BY place DESC) AS age FROM runs WHERE ",
        );
        self.push(self.standing);
        among(self);
        self.push(") AS aged WHERE age <= ").bind(Integer(most)).push(")")
    }

    /// By halves, since SQLite limits the depth of an expression to 1,000.
    fn each_of<T>(&mut self, parts: &[T], write: &Write<T>) -> &mut Self {
        match parts {
            [] => self.push("TRUE"),
            [only] => write(self, only),
            _ => {
                let (left, right) = parts.split_at(parts.len() / 2);
                self.push("(").each_of(left, write).push(" AND ").each_of(right, write).push(")")
            }
        }
    }
}

/// Whether it lists the devices or the runs that it takes.
pub fn is_narrow(condition: &Condition) -> bool {
    matches!(condition, Condition::OneOf(Key::Device | Key::Run, _))
}

/// The fact and its values, if only a run that has that fact with a short value can match.
fn required_fact(condition: &Condition) -> Option<(&str, &BTreeSet<String>)> {
    let Condition::OneOf(Key::Fact(name), values) = condition else { return None };
    let is_short = |value: &String| (1..=SHORT_BYTES).contains(&value.len());
    (!values.is_empty() && values.iter().all(is_short) && !name.contains('\0'))
        .then_some((name, values))
}

type Write<'w, T> = dyn for<'s> Fn(&'s mut Sql, &T) -> &'s mut Sql + 'w;
