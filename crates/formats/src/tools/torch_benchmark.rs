//! `torch.utils.benchmark`: a printed `Measurement`, and the tables of `Compare`.

use anyhow::{Context, Result};

use super::{Tool, typed_table::titled};
use crate::{
    draft::{self, Draft, Outputs},
    text::{AMOUNT, COLUMNS, Input, Label, Layout, Place, Use, capture},
};

pub const TOOL: Tool = Tool {
    name: "torch.utils.benchmark",
    read: &[measurements, tables],
    signs: &[" threads: ---"],
    remedy: "paste each table with its header, down to \"Times are in\"",
    times_rivals: true,
};

/// The title is the lines between the object's address and its `setup` or its time.
fn measurements(input: &Input) -> Result<Vec<Draft>> {
    const OPENING: &str = "<torch.utils.benchmark.utils.common.Measurement object";
    let time = pattern!(r"^\s*(?:Median: +)?", AMOUNT, r"\s*$");
    let (mut outputs, mut open, mut in_setup) = (Outputs::default(), None, false);
    input.scan(&[OPENING], |number, line| {
        if line.contains(OPENING) {
            (open, in_setup) = (Some((number, String::new())), false);
        } else if let Some([value, unit]) = capture(time, line)
            && let Some((first, title)) = open.take()
        {
            let title = if title.trim().is_empty() { draft::UNNAMED } else { title.trim() };
            outputs.add(first, draft::timed(title, input.seconds(value, unit)?)?);
        } else if let Some((_, title)) = open.as_mut().filter(|(first, _)| number - first < 20) {
            in_setup |= line.starts_with("setup:");
            if !in_setup {
                *title += &format!(" {}", line.trim());
            }
        } else if !pattern!(r"^\s*(?:IQR: |\d+ measurements?, )").is_match(line) {
            return Ok(outputs.skip(line));
        }
        Ok(Use::Taken)
    })?;
    Ok(outputs.finish())
}

#[derive(Default)]
struct Comparison {
    line: usize,
    title: String,
    columns: Vec<String>,
    /// The number of its line, its threads, and its cells.
    rows: Vec<(usize, String, Vec<String>)>,
}

fn tables(input: &Input) -> Result<Vec<Draft>> {
    let (title, threads) =
        (pattern!(r"^\s*\[-+ (.*?) ?-+\]\s*$"), pattern!(r"^\s*(\d{1,4} threads): -+"));
    let (mut drafts, mut open, mut count) = (Vec::new(), None, String::new());
    for (number, line) in input.lines_if(&["Times are in "]) {
        // The cell above the rows' names is blank.
        let cells = Layout::Markdown.split(&format!("|{line}|"));
        if let Some(found) = title.captures(line) {
            let title = found[1].into();
            open = Some(Comparison { line: number, title, ..Comparison::default() });
        } else if let Some(found) = threads.captures(line) {
            count = found[1].into();
        } else if let Some(found) = pattern!(r"^\s*Times are in \w+ \((\w+)\)").captures(line) {
            // The unit may differ between tables, so it holds for the last one alone.
            if let Some(table) = open.take() {
                drafts.extend(table.read(&found[1], input)?);
            }
        } else if let Some(table) = open.as_mut().filter(|_| (2..=COLUMNS).contains(&cells.len())) {
            input.check_room(table.rows.len() * cells.len())?;
            if table.columns.is_empty() {
                table.columns = cells
            } else {
                table.rows.push((number, count.clone(), cells))
            }
            continue;
        } else {
            continue;
        }
        input.take(number);
    }
    Ok(drafts)
}

impl Comparison {
    /// A run for each column where the columns are sides, and else one run.
    fn read(&self, unit: &str, input: &Input) -> Result<Vec<Draft>> {
        let labels =
            Vec::from_iter(self.columns.iter().filter_map(|name| Label::of(name, Place::Title)));
        let are_sides = labels.iter().any(|label| label.order(&labels[0]).is_some());
        let (mut drafts, mut all) = (Vec::new(), Vec::new());
        for (at, column) in self.columns.iter().enumerate().skip(1) {
            for (number, threads, cells) in &self.rows {
                // `(! 20%)` follows a time that varies much.
                let Some(cell) = cells.get(at).and_then(|cell| cell.split_whitespace().next())
                else {
                    continue;
                };
                let seconds =
                    input.seconds(cell, unit).with_context(|| format!("line {number}"))?;
                let name =
                    format!("{} {} {}", self.title, cells[0], if are_sides { "" } else { column });
                input.spend_on(&name)?;
                let mut measurement = draft::timed(&name, seconds)?;
                measurement.size = Some(threads.clone()).filter(|threads| !threads.is_empty());
                all.push(measurement);
                input.take(*number);
            }
            if are_sides || at + 1 == self.columns.len() {
                let mut draft =
                    if are_sides { titled(self.line, column) } else { Draft::at(self.line) };
                draft.measurements = draft::numbered(std::mem::take(&mut all))?;
                drafts.push(draft);
            }
        }
        input.take(self.line + 1);
        Ok(drafts)
    }
}
