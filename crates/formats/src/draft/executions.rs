//! The times of single executions, which hyperfine's JSON lists.
//!
//! Each is a process of its own, so they can stand for runs where a side has too few. They share one
//! stretch of the host's time, so whole invocations are the better runs, and only those are imported.

use anyhow::Result;
use warpwatch_protocol::{Measurement, Outcome, Run, Series, Unit, limits::SERIES_POINTS};

const SERIES: &str = "hyperfine executions";

pub const NOT_INTERLEAVED: &str = "Each execution under hyperfine counts as a run. The sides were not interleaved, so a host that drifted between them would look the same; `warpwatch ab` rules that out.";

pub fn attach(measurement: &mut Measurement, seconds: &[f64]) {
    let values = Vec::from_iter(seconds.iter().take(SERIES_POINTS).map(|&time| time as f32));
    if values.len() > 1 && measurement.estimate().is_some() {
        let series = Series { name: SERIES.into(), unit: Unit::Seconds, step: 0.0, values };
        measurement.series.push(series);
    }
}

pub fn forget(measurement: &mut Measurement) {
    measurement.series.retain(|series| series.name != SERIES);
}

fn of(measurement: &Measurement) -> &[f32] {
    let series = measurement.series.iter().find(|series| series.name == SERIES);
    series.map_or(&[], |series| &series.values)
}

pub fn are_listed(runs: &[Run]) -> bool {
    runs.iter().flat_map(|run| &run.measurements).any(|measurement| !of(measurement).is_empty())
}

/// A run for each execution. What has none stays in the first.
pub fn as_runs(invocations: &[Run]) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for invocation in invocations {
        let count = invocation.measurements.iter().map(|each| of(each).len()).fold(1, usize::max);
        let bare = Run { measurements: Vec::new(), ..invocation.clone() };
        let mut own = vec![bare; count];
        for measurement in &invocation.measurements {
            let mut whole = measurement.clone();
            forget(&mut whole);
            for (run, &seconds) in own.iter_mut().zip(of(measurement)) {
                let outcome = Outcome::Ok(f64::from(seconds).into());
                run.measurements.push(Measurement { outcome, ..whole.clone() });
            }
            own[0].measurements.extend(of(measurement).is_empty().then_some(whole));
        }
        for (place, run) in own.into_iter().enumerate() {
            runs.push(Run { id: format!("{}-{place}", run.id).parse()?, ..run });
        }
    }
    Ok(runs)
}
