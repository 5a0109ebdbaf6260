//! The lines of `run --json` and of `export --format jsonl`, or an array of them.

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::Deserializer;
use warpwatch_protocol::{Better, Conversion, Measurement, Outcome, Run, Unit, wire::ResultId};

use super::Runs;
use crate::text::{Input, Keys, error_at, non_finite_as_null};

pub const NAME: &str = "JSON lines";
const KEYS: [&str; 1] = ["measurements"];

/// Whether the text is nothing but runs, going by its two ends.
pub fn opens(text: &str) -> bool {
    let last = text.trim_end().rsplit('\n').next().unwrap_or_default().trim_start();
    let first = &text[..text.floor_char_boundary(1 << 20)];
    (last.starts_with(['{', '[', '"']) || last.ends_with(['}', ']']))
        && (Keys::of(&non_finite_as_null(first)).has(&KEYS) || Keys::of(text).has(&KEYS))
}

/// The runs among other text, each on the line that it had.
pub fn inside(input: &Input) -> Result<Option<String>> {
    let (mut json, mut line) = (String::new(), 1);
    for document in input.documents(&KEYS) {
        json += &"\n".repeat(document.lines.start() - line);
        json += &document.text;
        line = *document.lines.end();
    }
    match &input.broken_json {
        Some(error) if !json.is_empty() => Err(anyhow!("the JSON is malformed: {error}")),
        _ => Ok(Some(json).filter(|json| !json.is_empty())),
    }
}

/// A [`Run`] no longer shows whether a direction was stated or taken from the unit.
#[derive(Deserialize)]
struct Directions {
    measurements: Vec<Direction>,
}

#[derive(Deserialize)]
struct Direction {
    better: Option<Better>,
}

pub fn read(json: &str) -> Runs<'_> {
    let (mut rest, mut in_array) = (json, false);
    Box::new(std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}');
            match (rest.chars().next(), in_array) {
                (Some('['), false) | (Some(']'), true) => in_array = !in_array,
                (Some(','), true) => {}
                (None, false) => return None,
                _ => break,
            }
            rest = &rest[1..];
        }
        let mut runs = Deserializer::from_str(rest).into_iter();
        let Some(Ok(run)) = runs.next() else {
            let before = &json[..json.len() - rest.len()];
            let column = before.rsplit('\n').next().unwrap_or_default().len();
            let error = error_at::<Run>(rest, before.matches('\n').count(), column);
            (rest, in_array) = ("", false);
            return Some(Err(error));
        };
        let own;
        (own, rest) = rest.split_at(runs.byte_offset());
        Some(in_base_units(run, own))
    }))
}

fn in_base_units(mut run: Run, json: &str) -> Result<Run> {
    let has_other_unit = run.measurements.iter().any(|each| matches!(each.unit, Unit::Other(_)));
    // An agent's run must equal the copy that arrives over MQTT.
    if is_an_agents(&run) {
        return Ok(run);
    }
    super::names::compose(&mut run)?;
    if has_other_unit {
        let directions: Directions = serde_json::from_str(json)?;
        let measurements = run.measurements.iter_mut().zip(directions.measurements);
        measurements.for_each(|(each, stated)| convert(each, stated.better));
    }
    Ok(run)
}

fn is_an_agents(run: &Run) -> bool {
    run.installation.is_some() && run.id.as_str().parse::<ResultId>().is_ok()
}

fn convert(measurement: &mut Measurement, stated: Option<Better>) {
    let conversion = Conversion::of(measurement.unit.symbol());
    if let Outcome::Ok(estimate) = &mut measurement.outcome {
        let quartiles = estimate.quartiles.iter_mut().flat_map(|both| [&mut both.q1, &mut both.q3]);
        for number in quartiles.chain(&mut estimate.peak).chain([&mut estimate.value]) {
            *number = conversion.apply(*number);
        }
    }
    measurement.unit = conversion.unit;
    measurement.state_direction(stated);
}
