//! A grid of versions as a heat map, with the share of each fact.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use anyhow::Result;
use askama::Template;
use axum::{extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use warpwatch_analysis::{
    data::{Policy, Selection, Selector},
    fleet::{Effect, Explanation, FailedCell, Grid, GridCell, MOST_LEVELS, Survey},
    stats::Interval,
};
use warpwatch_protocol::{FactKind, FactName, fact};
use warpwatch_report::{
    fleet::explain::{self, GridLayout},
    names, words,
};

use super::{
    Site,
    choices::{Choices, and_one_empty},
    links::{self, Asked},
    paging::{Pager, Paging},
    problem::{self, Answer, Mistake, Problem},
    site::Extent,
    text, typed,
};
use crate::select;

const GRIDS_ON_A_PAGE: usize = 6;
const FINDINGS_SHOWN: usize = 20;
/// The losses from which a cell beyond the tolerance takes each darker shade.
const SHADES: [f64; 4] = [0.0, 0.05, 0.1, 0.2];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    pub by: Vec<String>,
    pub only: Vec<String>,
    #[serde(rename = "where")]
    pub selectors: Vec<String>,
    /// The sides of a comparison. Only runs of either count.
    pub base: Vec<String>,
    pub baseline: Option<String>,
    pub head: Vec<String>,
    pub tolerance: String,
    pub page: Option<usize>,
}

pub async fn find(site: &Site, query: &Query) -> Result<Explanation> {
    let mut query = query.clone();
    typed::split(&site.store, &mut query.selectors).await?;
    Ok(fit(site, &query).await?.0)
}

/// Also tells whether any of the runs is simulated.
async fn fit(site: &Site, query: &Query) -> Result<(Explanation, bool)> {
    let by = query.by.iter().flat_map(|names| names.split(',')).map(str::parse);
    let by = by.collect::<Result<Vec<FactName>, _>>()?;
    if by.is_empty() {
        return Err(Mistake("choose the facts to explain by, such as driver and cuda").into());
    }
    let side = |own| {
        anyhow::Ok(Selector::both(links::selectors(own)?, links::selectors(&query.selectors)?)?)
    };
    let mut sides = vec![select::parse(&site.store, side(&query.head)?).await?];
    if query.has_sides() {
        sides.push(
            select::parse_within(&site.store, side(&query.base)?, query.baseline.as_deref())
                .await?,
        );
    }
    // Every run that is loaded is one of theirs.
    let survey = Survey {
        runs: Selection::default(),
        only: query.only.clone(),
        policy: site.policy_with(&query.tolerance)?,
    };
    let depth = select::for_explaining(&by);
    let load = async { select::load(&site.store, &sides, &depth).await };
    site.analyse(Extent::Fleet, load, move |runs| {
        let simulated = runs.records().iter().any(|run| text::is_simulated(&run.facts));
        Ok((survey.explain(runs, &by)?, simulated))
    })
    .await
}

#[derive(Template)]
#[template(path = "explain.html")]
struct Page<'a> {
    query: &'a Query,
    /// Those that take more than one value.
    facts: Vec<String>,
    choices: Choices,
    mistake: Option<Problem>,
    found: Option<Found<'a>>,
}

struct Found<'a> {
    report: &'a Explanation,
    simulated: bool,
    headline: String,
    maps: Vec<HeatMap<'a>>,
    pager: Pager,
}

struct HeatMap<'a> {
    name: String,
    grid: &'a Grid,
    layout: GridLayout<'a>,
    effects: Vec<&'a Effect>,
    failures: Vec<&'a FailedCell>,
    tolerance: f64,
}

pub async fn page(State(site): State<Site>, Asked(mut query): Asked<Query>) -> Answer {
    typed::split(&site.store, &mut query.selectors).await?;
    let (facts, choices) = {
        let catalogue = &site.known().await?.catalogue;
        let mut varied = catalogue.facts();
        varied.retain(|known| known.values.len() > 1 && known.fact.kind() != FactKind::Hardware);
        // A label that is new in every run cannot be fitted, so it is the last resort.
        varied.sort_by_key(|known| known.values.len() > MOST_LEVELS);
        (Vec::from_iter(varied.iter().map(|known| known.fact.to_string())), Choices::new(catalogue))
    };
    if query.by.is_empty() {
        query.by = usual_facts(&facts);
    }
    let asked = if query.by.is_empty() { None } else { Some(fit(&site, &query).await) };
    let (fitted, mistake) = problem::beside_form(asked);
    let found = fitted.as_ref().map(|(report, simulated)| {
        let maps = heat_maps(report, &site.policy_with(&query.tolerance).unwrap_or_default());
        let paging = Paging::new(maps.len(), GRIDS_ON_A_PAGE, query.page);
        Found {
            report,
            simulated: *simulated,
            headline: headline(&maps, &report.by),
            maps: paging.of(maps).collect(),
            pager: paging
                .pager(|page| links::to("/explain", Query { page: Some(page), ..query.clone() })),
        }
    });
    let status = mistake.as_ref().map_or(StatusCode::OK, |problem| problem.status);
    Ok(problem::page(status, &Page { query: &query, facts, choices, mistake, found }))
}

/// The driver and L4T by the toolkit, as far as they varied. Otherwise, the first fact that did.
fn usual_facts(varied: &[String]) -> Vec<String> {
    let if_varied = |name: &FactName| varied.iter().find(|&one| one == name.as_str()).cloned();
    let toolkit = if_varied(fact::CUDA).or_else(|| if_varied(fact::NVRTC));
    let usual = Vec::from_iter(
        [if_varied(fact::DRIVER), if_varied(fact::L4T), toolkit].into_iter().flatten(),
    );
    if usual.is_empty() { varied.iter().take(1).cloned().collect() } else { usual }
}

/// It speaks only of the grids' means, since a comparison may find a loss on single devices.
fn headline(maps: &[HeatMap], by: &[FactName]) -> String {
    let count = |test: fn(&HeatMap) -> bool| {
        BTreeSet::from_iter(maps.iter().filter(|map| test(map)).map(|map| &map.name)).len()
    };
    let facts = words::list(by);
    match [count(|map| map.has_moved()), count(|map| map.differs())] {
        [0, 0] => format!(
            "No benchmark's mean differs by more than its tolerance with {facts}. Compare also tests each device by itself."
        ),
        [0, some] => format!(
            "{} may have moved with {facts}. Compare two cells for a verdict.",
            words::count(some, "benchmark")
        ),
        [some, _] => format!("{} moved with {facts}.", words::count(some, "benchmark")),
    }
}

/// The largest certain effect first, and then the largest uncertain one. A grid of one cell shows nothing.
fn heat_maps<'a>(whole: &'a Explanation, policy: &Policy) -> Vec<HeatMap<'a>> {
    let report = &whole;
    let names = names::distinct(report.grids.iter().map(|grid| &grid.subject));
    let grids = report.grids.iter().zip(names).filter(|(grid, _)| grid.cells.len() > 1);
    let (mut effects, mut failures) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
    for one in report.effects.iter().chain(&report.joint_effects) {
        effects.entry((&one.subject, &one.class)).or_default().push(one);
    }
    whole
        .failures
        .iter()
        .for_each(|one| failures.entry((&one.subject, &one.class)).or_default().push(one));
    let mut maps = Vec::from_iter(grids.map(|(grid, name)| HeatMap {
        name,
        grid,
        layout: explain::layout(report, grid),
        effects: effects.remove(&(&grid.subject, &grid.class)).unwrap_or_default(),
        failures: failures.remove(&(&grid.subject, &grid.class)).unwrap_or_default(),
        tolerance: policy.tolerance_of(&grid.subject.benchmark),
    }));
    maps.sort_by_cached_key(|map| {
        let size = if map.has_moved() { map.certain_size() } else { map.size() };
        Reverse((map.has_moved(), (size * 1e6) as u64))
    });
    maps
}

impl HeatMap<'_> {
    /// The largest change that an interval vouches for. A cell that only fails outweighs any.
    fn certain_size(&self) -> f64 {
        if self.grid.cells.iter().any(|cell| cell.runs == 0) {
            return f64::INFINITY;
        }
        let size = |effect: &&Effect| match effect.interval {
            Some(Interval { low, high }) => low.max(-high),
            None => effect.change.abs(),
        };
        self.effects.iter().map(size).fold(0.0, f64::max)
    }

    fn size(&self) -> f64 {
        self.effects.iter().map(|effect| effect.change.abs()).fold(0.0, f64::max)
    }

    fn has_moved(&self) -> bool {
        self.certain_size() > self.tolerance
    }

    fn differs(&self) -> bool {
        !self.failures.is_empty() || self.grid.cells.iter().any(|cell| self.heat(cell).0 > 0)
    }

    fn failed(&self, cell: &GridCell) -> usize {
        self.failures.iter().filter(|one| one.at == cell.at).map(|one| one.failed).sum()
    }

    /// The shade of a cell, and its change against the best one.
    fn heat(&self, cell: &GridCell) -> (usize, String) {
        let Grid { subject, cells, .. } = self.grid;
        if cell.runs == 0 {
            return (SHADES.len(), "failed".into());
        }
        let change = |other: &GridCell| match other.value == cell.value {
            true => 0.0,
            false => (cell.value / other.value - 1.0).min(f64::MAX),
        };
        let changes = cells.iter().filter(|other| other.runs > 0).map(change);
        let losses = changes.filter_map(|change| Some((subject.loss(change)?, change)));
        match losses.max_by(|one, other| one.0.total_cmp(&other.0)) {
            Some((0.0, _)) => (0, "best".into()),
            Some((loss, change)) if loss <= self.tolerance => (0, words::signed(change)),
            Some((loss, change)) => {
                (SHADES.partition_point(|&from| from <= loss), words::signed(change))
            }
            None => (0, String::new()),
        }
    }

    /// Only an effect that is certain is called a loss or a gain.
    fn verdict(&self, effect: &Effect) -> &'static str {
        let losses = effect
            .interval
            .map(|Interval { low, high }| [low, high].map(|end| self.grid.subject.loss(end)));
        match losses {
            Some([Some(one), Some(other)]) if one.min(other) > self.tolerance => "slower",
            Some([Some(one), Some(other)]) if one.max(other) < -self.tolerance => "faster",
            _ => "",
        }
    }
}

impl Query {
    fn has_sides(&self) -> bool {
        !self.base.is_empty() || self.baseline.is_some()
    }

    fn sides(&self) -> String {
        let base = self
            .baseline
            .iter()
            .map(|name| format!("baseline {name}"))
            .chain(self.base.iter().cloned());
        let mut sides = vec![words::list(base), words::list(&self.head)];
        sides.dedup();
        sides.join("; ")
    }

    fn without_sides(&self) -> String {
        links::to(
            "/explain",
            Self { base: Vec::new(), baseline: None, head: Vec::new(), page: None, ..self.clone() },
        )
    }

    /// The form has a list for each fact, and one to spare.
    fn slots(&self) -> Vec<&str> {
        self.by.iter().flat_map(|names| names.split(',')).chain([""]).collect()
    }

    fn also_by(&self, fact: &FactName) -> String {
        let by = [&self.by[..], &[fact.to_string()]].concat();
        links::to("/explain", Self { by, page: None, ..self.clone() })
    }
}
