//! One run: what it measured, and under what conditions.

mod charts;

use anyhow::Result;
use askama::Template;
use axum::{extract::State, http::StatusCode};
use serde::Deserialize;
use warpwatch_analysis::words;
use warpwatch_protocol::{DeviceName, Fault, Measurement, Outcome, Reading, Run, RunId, Unit};

use super::{
    Site,
    chart::Chart,
    links::{self, Asked},
    problem::{self, Answer, Missing},
    text,
};
use crate::store::Scope;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    device: DeviceName,
    id: RunId,
}

pub async fn find(site: &Site, Query { device, id }: &Query) -> Result<Run> {
    let scope = Scope::AllOf(vec![Scope::Device(device.clone()), Scope::Run(id.clone())]);
    Ok(site
        .store
        .runs(&scope)
        .await?
        .pop()
        .ok_or_else(|| Missing(format!("run {id} of {device}")))?)
}

#[derive(Template)]
#[template(path = "run.html")]
struct Page<'a> {
    run: &'a Run,
    /// Failures first.
    gaps: Vec<Gap<'a>>,
    charts: Vec<Chart>,
    layers: Vec<(&'static str, Vec<Value<'a>>)>,
}

/// The benchmarks that gave no value for one reason.
struct Gap<'a> {
    status: &'static str,
    fault: &'a Fault,
    benchmarks: Vec<&'a str>,
}

struct Value<'a> {
    of: &'a Measurement,
    value: String,
    /// The distance between the quartiles, as a share of the value.
    spread: String,
    of_peak: String,
    notes: String,
}

pub async fn page(State(site): State<Site>, Asked(query): Asked<Query>) -> Answer {
    let run = find(&site, &query).await?;
    let values = run.measurements.iter().filter_map(|one| Some((one.layer, Value::new(one)?)));
    let page = Page {
        run: &run,
        gaps: gaps(&run),
        charts: charts::of(&run),
        layers: text::by_layer(values),
    };
    Ok(problem::page(StatusCode::OK, &page))
}

fn range(Reading { unit, min, mean, max }: &Reading) -> [String; 3] {
    [min, mean, max].map(|&value| unit.human(value.into()))
}

fn gaps(run: &Run) -> Vec<Gap<'_>> {
    let mut gaps: Vec<Gap> = Vec::new();
    for Measurement { benchmark, outcome, .. } in &run.measurements {
        let (status, fault) = match outcome {
            Outcome::Ok(_) => continue,
            Outcome::Failed(fault) => ("failed", fault),
            Outcome::Skipped(fault) => ("skipped", fault),
        };
        match gaps.iter_mut().find(|gap| gap.status == status && gap.fault == fault) {
            Some(gap) => gap.benchmarks.push(benchmark.as_str()),
            None => gaps.push(Gap { status, fault, benchmarks: vec![benchmark.as_str()] }),
        }
    }
    gaps.sort_by_key(|gap| gap.status);
    gaps
}

impl<'a> Value<'a> {
    fn new(of: &'a Measurement) -> Option<Self> {
        let estimate = of.estimate()?;
        let percent =
            |part: f64, whole: f64| Some(100.0 * part / whole).filter(|share| share.is_finite());
        let spread = estimate.quartiles.and_then(|both| percent(both.q3 - both.q1, estimate.value));
        let of_peak = estimate.peak.and_then(|peak| percent(estimate.value, peak));
        let notes = (of.size.iter().cloned())
            .chain(estimate.clock.map(|clock| format!("at {}", Unit::Hertz.human(clock))))
            .chain(of.details.iter().map(|(name, value)| format!("{name} {value}")));
        Some(Self {
            of,
            value: of.unit.human(estimate.value),
            spread: spread.map(|spread| format!("{spread:.1}%")).unwrap_or_default(),
            of_peak: of_peak.map(|share| format!("{share:.0}%")).unwrap_or_default(),
            notes: Vec::from_iter(notes).join(", "),
        })
    }

    fn samples(&self) -> String {
        self.of
            .estimate()
            .and_then(|estimate| estimate.samples)
            .map(|count| count.to_string())
            .unwrap_or_default()
    }
}
