//! A device, laid out.

use std::collections::{BTreeSet, HashMap};

use askama::Template;
use axum::{extract::State, http::StatusCode};
use warpwatch_analysis::{
    check::Health,
    data::Subject,
    fleet::{Absence, Step, Timeline, TimelineRun, Trace},
};
use warpwatch_protocol::{RunId, Unit};
use warpwatch_report::{check as check_words, names, words};

use super::{
    Device, Query, charts, find,
    histories::Choice,
    values::{BENCHMARKS_SHOWN, Values, without_layer},
};
use crate::{
    store::DatedRun,
    web::{
        Site,
        alerts::{Changed, List},
        chart::Chart,
        links::{self, Asked},
        paging::{Pager, Paging},
        problem::{self, Answer},
        text,
    },
};

const EVENTS_ON_A_PAGE: usize = 10;
const RUNS_ON_A_PAGE: usize = 10;
const STEPS_OF_AN_EVENT: usize = 8;
const FAILURES_SHOWN: usize = 5;

#[derive(Template)]
#[template(path = "device.html")]
struct Page<'a> {
    query: &'a Query,
    device: &'a Device,
    alerts: List,
    shown: Option<Shown<'a>>,
    ignored: Vec<&'a DatedRun>,
    ignored_pager: Pager,
}

struct Shown<'a> {
    history: &'a Timeline,
    names: Vec<String>,
    /// The benchmark of the chart, by its place in the history's list.
    chosen: usize,
    /// What was asked for and is not there.
    unknown: Option<String>,
    chart: Option<Chart>,
    roofline: Option<Chart>,
    /// The latest first.
    events: Vec<Event<'a>>,
    events_pager: Pager,
    values: Values<'a>,
    /// The latest first, each with its value of the chosen benchmark.
    runs: Vec<(&'a TimelineRun, String)>,
    pager: Pager,
}

/// A run at which something changed or stepped.
struct Event<'a> {
    run: &'a TimelineRun,
    changes: Vec<String>,
    /// Each with its benchmark's name.
    steps: Vec<(&'a Step, String)>,
}

pub async fn page(
    State(site): State<Site>,
    Asked(query): Asked<Query>,
    Asked(changed): Asked<Changed>,
) -> Answer {
    let device = find(&site, &query).await?;
    let back = links::to("/device", &query);
    let alerts = List::of_device(&site, &query.name, device.alerts.clone(), back, &changed).await?;
    let shown = device.found.history.as_ref().map(|history| Shown::new(history, &query));
    let paging = Paging::new(device.ignored.len(), RUNS_ON_A_PAGE, query.ignored);
    let page = Page {
        query: &query,
        device: &device,
        alerts,
        shown,
        ignored: paging.of(&device.ignored).collect(),
        ignored_pager: paging.pager(|page| {
            links::to("/device", Query { ignored: Some(page), ..query.clone() }) + "#ignored"
        }),
    };
    Ok(problem::page(StatusCode::OK, &page))
}

impl Query {
    fn showing(&self, benchmark: &str) -> String {
        links::to(
            "/device",
            Self { benchmark: Some(benchmark.into()), size: None, version: None, ..self.clone() },
        ) + "#history"
    }

    fn choosing(&self, choice: &Choice) -> String {
        let query = Self {
            gpu: choice.gpu.clone(),
            hardware: Some(choice.hardware.clone()),
            serial: None,
            run: None,
            until: None,
            page: None,
            events: None,
            ..self.clone()
        };
        links::to("/device", query)
    }

    fn ending_at(&self, run: &RunId) -> String {
        links::to(
            "/device",
            Self { until: Some(run.clone()), page: None, events: None, ..self.clone() },
        ) + "#history"
    }

    /// The fields of a form that leads to another benchmark of the same history.
    fn fields(&self) -> Vec<(String, String)> {
        links::fields(Self { benchmark: None, size: None, version: None, ..self.clone() })
    }
}

impl Device {
    /// Its other GPUs that are outliers.
    fn other_outliers(&self) -> Vec<&Choice> {
        let others = self.found.histories.iter().enumerate();
        let others = others.filter(|&(place, _)| place != self.found.shown).map(|(_, other)| other);
        others.filter(|other| other.outlier == Some(true) && other.current).collect()
    }

    /// `9 devices`, `24 GPUs`, or `201 devices, a sample of about 450`.
    fn peers_in_words(&self, count: &usize) -> String {
        let read = words::boards(*count, self.counted);
        match self.peers_sampled_from {
            Some(all) => format!("{read} (a sample, from {all} devices)"),
            None => read,
        }
    }
}

impl<'a> Shown<'a> {
    fn new(history: &'a Timeline, query: &Query) -> Self {
        let names = names::distinct(history.benchmarks.iter().map(|trace| &trace.subject));
        let asked = asked(history, &names, query);
        let chosen = asked.unwrap_or_else(|| most_telling(history));
        let trace = history.benchmarks.get(chosen);
        let size =
            query.size.as_ref().map(|size| format!(" at the size {size}")).unwrap_or_default();
        let paging = Paging::new(history.runs.len(), RUNS_ON_A_PAGE, query.page);
        let runs = paging.of(history.runs.iter().enumerate().rev()).map(|(place, run)| {
            let value = |trace: &Trace| match trace.values[place] {
                Some(value) => trace.subject.unit.human(value),
                None if trace.failures.contains(&place) => "failed".into(),
                None => String::new(),
            };
            (run, trace.map(value).unwrap_or_default())
        });
        let events = events(history, &names);
        let of_events = Paging::new(events.len(), EVENTS_ON_A_PAGE, query.events);
        Self {
            history,
            chosen,
            unknown: query
                .benchmark
                .as_ref()
                .filter(|_| asked.is_none())
                .map(|name| format!("{name}{size}")),
            chart: trace.map(|trace| charts::history(history, trace, &names[chosen])),
            roofline: charts::roofline(&history.roofs),
            events: of_events.of(events).collect(),
            events_pager: of_events.pager(|page| {
                links::to("/device", Query { events: Some(page), ..query.clone() }) + "#events"
            }),
            values: Values::new(history, &names),
            runs: runs.collect(),
            pager: paging.pager(|page| {
                links::to("/device", Query { page: Some(page), ..query.clone() }) + "#runs"
            }),
            names,
        }
    }
}

fn events<'a>(history: &'a Timeline, shown: &[String]) -> Vec<Event<'a>> {
    let shown = HashMap::<_, _>::from_iter(
        history.benchmarks.iter().map(|trace| &trace.subject).zip(shown),
    );
    let event = |run: &'a TimelineRun| {
        let steps = Vec::from_iter(history.steps.iter().filter(|step| step.run == run.id));
        let (mut seen, facts) =
            (BTreeSet::new(), run.changed.iter().chain(steps.iter().flat_map(|step| &step.facts)));
        let clocks =
            BTreeSet::from_iter(steps.iter().flat_map(|step| &step.clocks).map(words::clock));
        let changes = facts
            .filter(|shift| seen.insert(&shift.name))
            .map(words::shift)
            .chain(clocks)
            .collect();
        let named = |step: &'a Step| {
            (
                step,
                shown
                    .get(&step.subject)
                    .map_or_else(|| names::short(&step.subject.benchmark), |&name| name.clone()),
            )
        };
        Event { run, changes, steps: steps.into_iter().map(named).collect() }
    };
    history
        .runs
        .iter()
        .rev()
        .map(event)
        .filter(|event| event.changes.len() + event.steps.len() > 0)
        .collect()
}

/// By the name that the page gives it, or by its own name, size and version. Of several, the one that ran last.
fn asked(history: &Timeline, names: &[String], query: &Query) -> Option<usize> {
    let (asked, traces) = (query.benchmark.as_deref()?, history.benchmarks.iter().enumerate());
    let fits = |Subject { benchmark, size, version, .. }: &Subject| {
        benchmark.as_str() == asked
            && (query.size.is_none() || query.size == *size)
            && query.version.is_none_or(|wanted| wanted == *version)
    };
    let fitting = traces.filter(|(_, trace)| fits(&trace.subject));
    let latest = fitting.max_by_key(|(place, trace)| {
        (names[*place] == asked, trace.values.iter().rposition(Option::is_some))
    });
    latest
        .map(|(place, _)| place)
        .or_else(|| names.iter().position(|name| name == asked).filter(|_| query.size.is_none()))
}

/// A benchmark that has begun to fail, or else the one with the worst loss, or with the longest history.
fn most_telling(history: &Timeline) -> usize {
    let fails =
        |trace: &Trace| trace.current && trace.absence.as_ref().is_some_and(|one| one.failed);
    if let Some(failing) = history.benchmarks.iter().position(fails) {
        return failing;
    }
    let steps = history.steps.iter().map(|step| (&step.subject, step.change));
    let outliers = history.peers.iter().flat_map(|peers| &peers.outliers);
    let losses = steps.chain(outliers.map(|outlier| (&outlier.subject, outlier.change)));
    let losses =
        losses.filter_map(|(subject, change)| Some((subject, subject.loss(change.ln_1p())?)));
    let worst = losses.max_by(|one, other| one.1.total_cmp(&other.1)).map(|(subject, _)| subject);
    let gaps = |&place: &usize| {
        let Trace { values, current, .. } = &history.benchmarks[place];
        (!current, values.iter().filter(|value| value.is_none()).count())
    };
    let worst = worst.map(without_layer);
    (history.benchmarks.iter().position(|trace| Some(without_layer(&trace.subject)) == worst))
        .or_else(|| (0..history.benchmarks.len()).min_by_key(gaps))
        .unwrap_or_default()
}

fn word(absence: &Absence) -> &'static str {
    if absence.failed { "failed" } else { "skipped" }
}
