//! From what a command or a page asks for, to the runs that answer it.

use std::{
    collections::{BTreeSet, HashSet},
    slice,
};

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;
use warpwatch_analysis::{
    Error, Existing,
    compare::{Request, may_be_silent},
    data::{Condition, Dataset, Key, Policy, Record, Selection, Selector},
    fleet::{Changes, Survey},
    stats::Sides,
};
use warpwatch_protocol::{DeviceName, FactName};

use crate::store::{Depth, Listed, Picked, Scope, Store};

const RUNS_IN_A_PART: usize = 10_000;

/// Settles which keys are labels, by all that is stored.
pub async fn parse(store: &Store, selectors: Vec<Selector>) -> Result<Selection> {
    let mut facts = BTreeSet::new();
    for name in BTreeSet::from_iter(selectors.iter().flat_map(Selector::facts_in_doubt)) {
        if store.any_run_has(&name).await? {
            facts.insert(name);
        }
    }
    match Selection::parse(selectors, &facts, Timestamp::now()) {
        // The message lists every fact.
        Err(Error::UnknownKey { key, .. }) => {
            Err(Error::unknown_key(&key, store.fact_names().await?).into())
        }
        parsed => Ok(parsed?),
    }
}

/// The same, within a saved baseline if one is named.
pub async fn parse_within(
    store: &Store,
    selectors: Vec<Selector>,
    baseline: Option<&str>,
) -> Result<Selection> {
    let selection = parse(store, selectors).await?;
    Ok(match baseline {
        Some(name) => selection.within_baseline(name, store.baseline(name).await?),
        None => selection,
    })
}

/// For a command that changes runs. It refuses the slips that would select far more than was meant.
pub async fn parse_strictly(store: &Store, selectors: Vec<Selector>) -> Result<Selection> {
    let selection = parse(store, selectors).await?;
    selection.refuse_slips()?;
    for condition in selection.conditions() {
        let Condition::NoneOf(key, values) = condition else { continue };
        for value in values.iter().filter(|value| !value.is_empty()) {
            ensure!(
                store.any_run_with(key, value).await?,
                "nothing was changed: no run has {}={value}, so that selector spares none",
                key.name()
            );
        }
    }
    Ok(selection)
}

/// A verdict gains little from more runs, and a year of a fleet would not fit into memory.
pub fn for_comparing() -> Depth {
    Depth { least: 10, budget: 10_000, by: Vec::new() }
}

pub fn for_explaining(by: &[FactName]) -> Depth {
    Depth { least: 5, by: by.into(), ..for_comparing() }
}

/// For analyses of how devices stand now. They use five runs, and pass over interrupted ones.
pub fn for_the_present() -> Depth {
    Depth { least: 10, ..Depth::default() }
}

/// Reads the runs that these selections match, to a depth, and fails if one of them matches none.
pub async fn load(store: &Store, selections: &[Selection], depth: &Depth) -> Result<Dataset> {
    let dataset = store.select_latest(selections, depth).await?;
    for selection in selections {
        if !dataset.records().iter().any(|run| selection.matches(run)) {
            return Err(mismatch(store, selection).await?);
        }
        ensure_values_exist(store, with_alternatives(selection), dataset.records()).await?;
    }
    Ok(dataset)
}

/// What a command or a page asks to have compared.
pub struct Question {
    pub sides: Sides<Vec<Selector>>,
    /// It narrows the base.
    pub baseline: Option<String>,
    pub policy: Policy,
    /// Every device that has such a run is expected too.
    pub expect_where: Vec<Selector>,
    pub allow_different_hardware: bool,
}

impl Question {
    pub async fn request(self, store: &Store) -> Result<Request> {
        let Self { sides, baseline, mut policy, expect_where, allow_different_hardware } = self;
        if !expect_where.is_empty() {
            let selection = parse(store, expect_where).await?;
            let devices = store.devices_of(&selection).await?;
            ensure_right(store, &selection, devices.len()).await?;
            policy.expect.extend(devices);
        }
        let base = parse_within(store, sides.base, baseline.as_deref()).await?;
        let sides = Sides { base, head: parse(store, sides.head).await? };
        Ok(Request { allow_different_hardware, ..Request::new(sides, policy) })
    }
}

pub async fn load_sides(store: &Store, request: &Request) -> Result<Dataset> {
    let sides = Vec::from_iter(request.sides.iter().cloned());
    let mut dataset = load(store, &sides, &for_comparing()).await?;
    dataset.last_heard = store.last_heard(&may_be_silent(&dataset, request)).await?;
    Ok(dataset)
}

/// The runs to list or to change, which must be some.
pub async fn pick(store: &Store, selection: &Selection) -> Result<Picked> {
    let picked = store.pick(&Scope::All, selection).await?;
    ensure_found(store, selection, picked.runs()).await?;
    Ok(picked)
}

/// Fails where a selection has found no runs.
pub async fn ensure_found(store: &Store, selection: &Selection, found: usize) -> Result<()> {
    if found == 0 { Err(mismatch(store, selection).await?) } else { Ok(()) }
}

/// Fails as [`load`] would, for a selection that has found so many runs or devices and read none.
pub async fn ensure_right(store: &Store, selection: &Selection, found: usize) -> Result<()> {
    ensure_found(store, selection, found).await?;
    ensure_alternatives_exist(store, selection).await
}

pub async fn ensure_alternatives_exist(store: &Store, selection: &Selection) -> Result<()> {
    ensure_values_exist(store, with_alternatives(selection), &[]).await
}

/// Of any other condition, a run that matches shows that its value exists.
fn with_alternatives(selection: &Selection) -> Vec<&Condition> {
    let has_several = |one: &&_| matches!(one, Condition::OneOf(_, values) if values.len() > 1);
    selection.conditions().filter(has_several).collect()
}

/// Why no run matches, with what does exist.
async fn mismatch(store: &Store, selection: &Selection) -> Result<anyhow::Error> {
    if store.any_ignored(selection).await? {
        return Ok(Error::NoMatch {
            selector: selection.to_string(),
            existing: Existing::OnlyIgnored,
        }
        .into());
    }
    let examples = store.examples(selection).await?;
    if !examples.records().is_empty() {
        ensure_values_exist(store, selection.conditions().collect(), examples.records()).await?;
    }
    selection.ensure_match(&examples)?;
    Ok(anyhow!("no run matches {selection}"))
}

/// One mistyped value among several would otherwise go unnoticed. Those that the runs `at_hand` have
/// need no query.
async fn ensure_values_exist(
    store: &Store,
    conditions: Vec<&Condition>,
    at_hand: &[Record],
) -> Result<()> {
    for condition in conditions {
        let Condition::OneOf(key, values) = condition else { continue };
        let seen = HashSet::<_>::from_iter(at_hand.iter().map(|run| key.value_in(run)));
        for value in values.iter().filter(|value| !seen.contains(value.as_str())) {
            if !store.any_run_with(key, value).await? {
                let existing = Existing::Values {
                    key: key.name().into(),
                    values: other_values(store, key, Some(value)).await?,
                };
                return Err(Error::NoMatch {
                    selector: Selector::new(key.name(), value).to_string(),
                    existing,
                }
                .into());
            }
        }
    }
    Ok(())
}

/// The values of a key, which must be some. One that was corrected away is still stored, and is `lacking`.
async fn other_values(
    store: &Store,
    key: &Key,
    lacking: Option<&String>,
) -> Result<BTreeSet<String>> {
    let mut values = store.values_of(key).await?;
    values.retain(|value| Some(value) != lacking);
    if values.is_empty() {
        let mut names = store.fact_names().await?;
        names.remove(key.name());
        return Err(Error::unknown_key(key.name(), names).into());
    }
    Ok(values)
}

/// Searches whole histories, a few devices at a time.
pub async fn changes(store: &Store, survey: &Survey, by: Option<&FactName>) -> Result<Changes> {
    survey.check(
        &load(store, slice::from_ref(&survey.runs), &Depth { least: 1, ..Depth::default() })
            .await?,
    )?;
    if let Some(fact) = by {
        other_values(store, &Key::new(fact), None).await?;
    }
    let mut report = survey.changes_in_part(&Dataset::default(), by);
    for part in store.parts(&survey.runs, RUNS_IN_A_PART).await? {
        report.append(survey.changes_in_part(&store.load_part(part).await?, by));
    }
    Ok(report)
}

/// Devices, and whether the selectors pick each. Those that are `named` are among them, if they exist.
pub async fn devices(
    store: &Store,
    selectors: Vec<Selector>,
    named: &[DeviceName],
) -> Result<Vec<(Listed, bool)>> {
    Ok(store.match_devices(&parse(store, selectors).await?, named).await?)
}
