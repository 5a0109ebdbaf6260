//! The numbers that the user's own patterns find. As in `ab`, each match is one sample of a process.

use anyhow::{Context, Result, ensure};
use warpwatch_protocol::{Conversion, Sample, Unit, summary::summarise};

use super::{ANY, Draft, Input, Outputs, Reach, Scale, Tool, crashes::is_crash, draft};

pub const TOOL: Tool = Tool { name: "your metrics", read: &[read], signs: ANY, ..Tool::PLAIN };

fn read(input: &Input) -> Result<Vec<Draft>> {
    let metrics = &input.options.metrics;
    let (mut outputs, mut units) = (Outputs::summarised_by(summarise), vec![None; metrics.len()]);
    for (number, line) in input.all_lines() {
        let mut has_sample = false;
        for (metric, known) in metrics.iter().zip(&mut units) {
            let name = metric.name().as_str();
            let samples = metric.samples(line).with_context(|| format!("line {number}"))?;
            for Sample { value, unit } in samples {
                let unit = unit.or_else(|| input.options.unit.clone());
                let conversion = Conversion::of(unit.as_deref().unwrap_or(Unit::Count.symbol()));
                let first = known.get_or_insert_with(|| conversion.unit.clone());
                ensure!(
                    *first == conversion.unit,
                    "line {number} has {name} in {}, and an earlier one in {first}",
                    conversion.unit
                );
                let outcome = draft::sampled(conversion.apply(value), None);
                let mut measurement = draft::measurement(name, first.clone(), outcome)?;
                if let (None, Some(Scale::Direction(better))) =
                    (unit, Scale::of(&[&name.replace('_', " ")]))
                {
                    measurement.state_direction(Some(better));
                }
                // Where no label parts them, each match may be a side.
                if input.reach == Reach::Unlabelled && outputs.has(&measurement) {
                    outputs.end();
                }
                if !outputs.has(&measurement) {
                    input.spend_on(name)?;
                }
                outputs.sample(number, measurement);
                has_sample = true;
            }
        }
        if has_sample {
            input.coverage.take(number);
        } else if input.ends_samples(number, line) {
            outputs.end();
        }
    }
    let only_crashed =
        units.iter().all(Option::is_none) && input.lines().any(|(_, line)| is_crash(line));
    for (metric, unit) in metrics.iter().zip(units) {
        ensure!(
            unit.is_some() || only_crashed,
            "the pattern of {}, '{}', matches nothing",
            metric.name(),
            metric.pattern()
        );
    }
    Ok(outputs.finish())
}
