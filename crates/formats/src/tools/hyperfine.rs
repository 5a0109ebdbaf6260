//! hyperfine's text, `--export-markdown`, `--export-csv` and `--export-json`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Deserialize;
use warpwatch_protocol::{Measurement, Outcome};

use super::{
    AMOUNT, Draft, Header, Input, Layout, Outputs, Samples, Spread, Tool, Use, capture, draft,
    executions, fail_timed, starts_with_digit,
};

pub const TOOL: Tool = Tool {
    name: "hyperfine",
    read: &[json, text, tables],
    signs: &["Benchmark 1: ", "Benchmark #1: ", "Time (mean ± σ):"],
    remedy: "paste its whole output, or run it with --export-json",
    times_rivals: true,
};

const EXITED: &str = "exited with an error";

#[derive(Deserialize)]
struct File {
    results: Vec<Command>,
}

#[derive(Deserialize)]
struct Command {
    command: String,
    mean: f64,
    #[serde(default)]
    times: Vec<f64>,
    /// None where a signal ended the command.
    #[serde(default)]
    exit_codes: Vec<Option<i64>>,
    #[serde(default)]
    parameters: BTreeMap<String, String>,
}

fn json(input: &Input) -> Result<Vec<Draft>> {
    draft::from_documents(input, &["results"], |file: File| {
        let mut measurements = Vec::new();
        for Command { command, mean, times, exit_codes, parameters } in file.results {
            let size =
                draft::size(parameters.iter().map(|(name, value)| format!("{name}={value}")));
            // With --ignore-failure, a command that fails is timed like any other.
            let mut timed =
                draft::application_time(&command, Samples::new(times.clone()).around(mean))?;
            match exit_codes.iter().find(|&&code| code != Some(0)) {
                Some(Some(code)) => fail_timed(&mut timed, &format!("exited with {code}")),
                Some(None) => timed.outcome = draft::failed("ended by a signal"),
                None => executions::attach(&mut timed, &times),
            }
            measurements.push(Measurement { size, ..timed });
        }
        Ok(vec![Draft::of(draft::numbered(measurements)?)])
    })
}

fn text(input: &Input) -> Result<Vec<Draft>> {
    let title = pattern!(r"^\s*Benchmark #?(\d+): (.+)");
    let time =
        pattern!(r"^\s*Time \((?:mean|abs)[^)]*\):\s*", AMOUNT, r"(?:\s*\S+\s*", AMOUNT, ")?");
    let range =
        pattern!(r"^\s*Range \(min[^)]*\):\s*", AMOUNT, r"\s*\S+\s*", AMOUNT, r"\s+(\d+) runs");
    let chatter = pattern!(r"times (?:faster|slower) than| ran\s*$|^\s*(?:Summary\s*$|Warning: )");
    let (mut outputs, mut command, mut deviation) = (Outputs::default(), None, None);
    input.scan(&["Time (mean", "Time (abs", "Command terminated "], |number, line| {
        if let Some([count, name]) = capture(title, line) {
            if count == "1" {
                outputs.next(number);
            }
            command = Some((number, name.trim()));
        } else if line.contains("GC (") {
            // BenchmarkTools prints the same words, with its garbage collector beside them.
            return Ok(Use::Foreign);
        } else if let Some(found) = time.captures(line) {
            let (first, name) = command.take().unwrap_or((number, "command"));
            deviation = found.get(3).and_then(|cell| input.seconds(cell.as_str(), &found[4]).ok());
            outputs.add(first, draft::timed(name, input.seconds(&found[1], &found[2])?)?);
        } else if let Some((found, last)) = range.captures(line).zip(outputs.last()) {
            let [least, most] = [1, 3].map(|at| input.seconds(&found[at], &found[at + 1]).ok());
            if let Outcome::Ok(estimate) = &mut last.outcome {
                estimate.samples = found[5].parse().ok();
            }
            if let Some(deviation) = deviation.take() {
                Spread::deviation(deviation).within(least.zip(most).map(Into::into)).apply(last);
            }
        } else if line.contains("Ignoring non-zero exit")
            && let Some(last) = outputs.last()
        {
            fail_timed(last, EXITED);
        } else if line.contains("Error: Command terminated ")
            && let Some((first, name)) = command.take()
        {
            outputs.add(first, draft::application_time(name, draft::failed(EXITED))?);
        } else if !chatter.is_match(line) {
            return Ok(outputs.skip(line));
        }
        Ok(Use::Taken)
    })?;
    Ok(outputs.finish())
}

/// Markdown or CSV.
fn tables(input: &Input) -> Result<Vec<Draft>> {
    let markdown = pattern!(r"^[\s|]*Command *\| *(Mean \[(\w+)\])");
    let (mut outputs, mut table) = (Outputs::default(), None);
    input.scan(&["stddev", "Mean ["], |number, line| {
        let csv = Header::find(line, &["command", "mean", "stddev", "user", "system"], 5);
        let ruled = capture(markdown, line)
            .map(|[mean, unit]| (Header::new(Layout::Markdown, line), mean, unit));
        if let Some(found) = ruled.or(csv.map(|header| (header, "mean", "s"))) {
            outputs.next(number);
            table = Some(found);
            return Ok(Use::Taken);
        }
        table.take_if(|(header, ..)| header.layout == Layout::Markdown && !line.contains('|'));
        let Some((header, mean, unit)) = &table else { return Ok(Use::Foreign) };
        let cells = header.layout.split(line);
        let cell = |column| header.cell(&cells, column);
        let (mean, deviation) = cell(mean).split_once('±').unwrap_or((cell(mean), cell("stddev")));
        if !starts_with_digit(mean) {
            return Ok(Use::Foreign);
        }
        ensure!(
            header.layout == Layout::Markdown || line.matches('"').count() % 2 == 0,
            "the command spans lines; name it with -n, or use --export-json"
        );
        // A person may have named a command so, but then it has a deviation.
        if deviation.is_empty()
            && pattern!(r"(?i)^(?:(?:grand )?total|sum):?$").is_match(cell("command"))
        {
            return Ok(Use::LeftOut("totals of other rows"));
        }
        header.check_width(&cells)?;
        let size = draft::size(header.names.iter().zip(&cells).filter_map(|(name, value)| {
            Some(format!("{:.100}={value}", name.strip_prefix("parameter_")?))
        }));
        input.spend_on(size.as_deref().unwrap_or_default())?;
        let timed = draft::timed(cell("command"), input.seconds(mean.trim(), unit)?)?;
        let deviation = input.seconds(deviation.trim(), unit).ok();
        outputs.add(number, Spread::add(Measurement { size, ..timed }, deviation));
        Ok(Use::Taken)
    })?;
    Ok(outputs.finish())
}
