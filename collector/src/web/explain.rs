//! A grid of versions as a heat map, with the share of each fact.

use std::{cmp::Reverse, collections::BTreeSet};

use anyhow::Result;
use askama::Template;
use axum::{extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use warpwatch_analysis::{
    DEFAULT_TOLERANCE, Effect, Explanation, Grid, GridCell, Layout, MOST_LEVELS, Selection,
    Subject, explain, words,
};
use warpwatch_protocol::{FactKind, FactName};

use super::{
    Site,
    choices::{Choices, or_one_empty},
    links::{self, Asked},
    paging::{Pager, Paging},
    problem::{self, Answer, Mistake, Problem},
    site::Extent,
    text,
};
use crate::select;

const GRIDS_ON_A_PAGE: usize = 6;
/// The losses from which a cell takes each darker shade.
const SHADES: [f64; 4] = [DEFAULT_TOLERANCE, 0.05, 0.1, 0.2];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    by: Vec<String>,
    only: Vec<String>,
    #[serde(rename = "where")]
    selectors: Vec<String>,
    page: Option<usize>,
}

pub async fn find(site: &Site, query: &Query) -> Result<Explanation> {
    Ok(fit(site, query).await?.0)
}

/// Also tells whether any of the runs is simulated.
async fn fit(site: &Site, query: &Query) -> Result<(Explanation, bool)> {
    let by = query.by.iter().flat_map(|names| names.split(',')).map(str::parse);
    let by = by.collect::<Result<Vec<FactName>, _>>()?;
    if by.is_empty() {
        return Err(Mistake("choose the facts to explain by, such as driver and cuda").into());
    }
    let selection = Selection::from_iter(links::selectors(&query.selectors)?);
    let (wanted, only) = (selection.clone(), query.only.clone());
    let load = async { select::load(&site.store, &[&selection]).await };
    site.analyse(Extent::Fleet, load, move |runs| {
        let simulated = runs.records().iter().any(|run| text::is_simulated(&run.facts));
        Ok((explain(runs, &wanted, &by, &only)?, simulated))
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
    /// The benchmarks with an effect beyond the tolerance, on any hardware.
    moved: usize,
    maps: Vec<HeatMap<'a>>,
    pager: Pager,
}

struct HeatMap<'a> {
    name: String,
    grid: &'a Grid,
    layout: Layout<'a>,
    effects: Vec<&'a Effect>,
}

pub async fn page(State(site): State<Site>, Asked(mut query): Asked<Query>) -> Answer {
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
        let maps = heat_maps(report);
        let moved = maps.iter().filter(|map| map.has_moved()).map(|map| &map.name);
        let paging = Paging::new(maps.len(), GRIDS_ON_A_PAGE, query.page);
        Found {
            report,
            simulated: *simulated,
            moved: BTreeSet::from_iter(moved).len(),
            maps: paging.of(maps).collect(),
            pager: paging
                .pager(|page| links::to("/explain", Query { page: Some(page), ..query.clone() })),
        }
    });
    let status = mistake.as_ref().map_or(StatusCode::OK, |problem| problem.status);
    Ok(problem::page(status, &Page { query: &query, facts, choices, mistake, found }))
}

/// The driver by the toolkit, as far as they varied. Otherwise, the first fact that did.
fn usual_facts(varied: &[String]) -> Vec<String> {
    let first_of = |names: [&str; 2]| {
        names.into_iter().find_map(|name| varied.iter().find(|&one| one == name))
    };
    let usual = Vec::from_iter(
        [["driver", "l4t"], ["cuda", "nvrtc"]].into_iter().filter_map(first_of).cloned(),
    );
    if usual.is_empty() { varied.iter().take(1).cloned().collect() } else { usual }
}

/// The largest certain effect first. A grid of one cell shows nothing.
fn heat_maps(report: &Explanation) -> Vec<HeatMap<'_>> {
    let names = Subject::names(report.grids.iter().map(|grid| &grid.subject));
    let grids = report.grids.iter().zip(names).filter(|(grid, _)| grid.cells.len() > 1);
    let mut maps = Vec::from_iter(grids.map(|(grid, name)| HeatMap {
        name,
        grid,
        layout: report.layout(grid),
        effects: report.effects_in(grid).collect(),
    }));
    maps.sort_by_cached_key(|map| Reverse((map.certain_size() * 1e6) as u64));
    maps
}

impl HeatMap<'_> {
    /// The largest change that an interval vouches for.
    fn certain_size(&self) -> f64 {
        let size = |effect: &&Effect| match effect.interval {
            Some([low, high]) => low.max(-high),
            None => effect.change.abs(),
        };
        self.effects.iter().map(size).fold(0.0, f64::max)
    }

    fn has_moved(&self) -> bool {
        self.certain_size() > DEFAULT_TOLERANCE
    }

    /// The shade of a cell, and its change against the best one.
    fn heat(&self, cell: &GridCell) -> (usize, String) {
        let Grid { subject, cells, .. } = self.grid;
        let changes = cells.iter().map(|other| cell.value / other.value - 1.0);
        let losses = changes.filter_map(|change| Some((subject.loss(change)?, change)));
        match losses.max_by(|one, other| one.0.total_cmp(&other.0)) {
            Some((0.0, _)) => (0, "best".into()),
            Some((loss, change)) => {
                (SHADES.partition_point(|&from| from <= loss), words::signed(change))
            }
            None => (0, String::new()),
        }
    }

    /// Only an effect that is certain is called a loss or a gain.
    fn verdict(&self, effect: &Effect) -> &'static str {
        let losses = effect.interval.map(|ends| ends.map(|end| self.grid.subject.loss(end)));
        match losses {
            Some([Some(one), Some(other)]) if one.min(other) > DEFAULT_TOLERANCE => "slower",
            Some([Some(one), Some(other)]) if one.max(other) < -DEFAULT_TOLERANCE => "faster",
            _ => "",
        }
    }
}

impl Query {
    /// The form has a list for each fact, and one to spare.
    fn slots(&self) -> Vec<&str> {
        self.by.iter().flat_map(|names| names.split(',')).chain([""]).collect()
    }

    fn also_by(&self, fact: &FactName) -> String {
        let by = [&self.by[..], &[fact.to_string()]].concat();
        links::to("/explain", Self { by, page: None, ..self.clone() })
    }
}
