//! A process that failed is a result, also where it names no benchmark.

use std::collections::HashSet;

use anyhow::Result;
use warpwatch_protocol::{FactKind, Measurement, Outcome, Property, Run, Unit, detail};

use super::IGNORED;
use crate::draft;

/// Marks the one measurement of a run that failed before it named any benchmark.
const WHOLE_RUN: &str = "whole_run";
/// The benchmarks that such a run is said to have failed. More would add nothing to the verdict.
pub const MOST_BENCHMARKS: usize = 16;

/// Makes a failure of a result, which [`ignore_usual`] may take back.
pub fn fail_timed(measurement: &mut Measurement, reason: &str) {
    let seconds = measurement.estimate().map(|estimate| estimate.value.to_string());
    measurement.details = seconds.map(|seconds| (IGNORED.into(), seconds)).into_iter().collect();
    measurement.outcome = draft::failed(reason);
}

/// Gives back the times of the commands that failed in every run of both sides. Tells whether there are any.
pub fn ignore_usual(base: &mut [Run], head: &mut [Run]) -> bool {
    let names = |runs: &[Run], is_ignored: bool| {
        let all = runs.iter().flat_map(|run| &run.measurements);
        let own = all.filter(|each| each.details.contains_key(IGNORED) == is_ignored);
        HashSet::<_>::from_iter(own.map(draft::key))
    };
    let mut usual = &names(base, true) & &names(head, true);
    if !usual.is_empty() {
        usual = &usual - &(&names(base, false) | &names(head, false));
    }
    for each in base.iter_mut().chain(head).flat_map(|run| &mut run.measurements) {
        if let Some(Ok(seconds)) = each.details.remove(IGNORED).map(|text| text.parse::<f64>())
            && usual.contains(&draft::key(each))
        {
            each.outcome = Outcome::Ok(seconds.into());
        }
    }
    !usual.is_empty()
}

/// Turns whatever a process measured into failures.
pub fn spoil(measurements: &mut Vec<Measurement>, reason: &str) -> Result<()> {
    // trtexec repeats its command there.
    let reason = reason.split(" # ").next().unwrap_or(reason).trim();
    let outcome = draft::failed(&draft::shortened(reason, 200));
    if measurements.is_empty() {
        let details = [(WHOLE_RUN.into(), "failed".into())].into();
        measurements.push(Measurement {
            details,
            ..draft::measurement("run", Unit::Seconds, outcome.clone())?
        });
    }
    for each in measurements {
        each.outcome = outcome.clone();
        each.details.remove(detail::SPREAD);
    }
    Ok(())
}

pub fn is_nameless(run: &Run) -> bool {
    run.measurements.first().is_some_and(|each| each.details.contains_key(WHOLE_RUN))
}

/// Gives each run that named no benchmark those of the runs beside it, or else of `others`. It also
/// gets the hardware, the settings and the work on which the runs beside it agree.
pub fn spell_out(runs: Vec<&mut Run>, others: &[Run]) {
    let (nameless, named): (Vec<_>, Vec<_>) = runs.into_iter().partition(|run| is_nameless(run));
    let mut models = named.iter().map(|run| &**run).chain(others);
    let Some(model) = models.find(|run| !is_nameless(run)) else { return };
    let mut facts = model.facts.clone();
    facts.retain(|name, value| {
        (matches!(name.kind(), FactKind::Hardware | FactKind::Condition) || name.is(Property::Work))
            && !named.is_empty()
            && named.iter().all(|run| run.facts.get(name) == Some(value))
    });
    // Each name is copied to every such run, so those after the first must be short.
    let others =
        model.measurements.iter().skip(1).filter(|each| each.benchmark.as_str().len() < 200);
    let benchmarks = model.measurements.iter().take(1).chain(others);
    let benchmarks = Vec::from_iter(benchmarks.take(MOST_BENCHMARKS).cloned());
    for run in nameless {
        let outcome = run.measurements[0].outcome.clone();
        let failed = |each: &Measurement| Measurement {
            outcome: outcome.clone(),
            details: <_>::default(),
            ..each.clone()
        };
        run.measurements = benchmarks.iter().map(failed).collect();
        run.facts = facts.clone().into_iter().chain(std::mem::take(&mut run.facts)).collect();
    }
}
