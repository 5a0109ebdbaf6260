//! Finds the format of a text, and the runs in it.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use sha2::{Digest, Sha256};
use warpwatch_protocol::Run;

use crate::{
    Options,
    draft::{Draft, failure},
    own::{Runs, csv, json_lines},
    text::{Caption, Captions, Input, Notes, Room, Text, non_finite_as_null},
    tools::{Reach, TOOLS, Tool, failures, metrics, typed_list, typed_table},
};

const TYPED_LAYOUT: &str = "Figures that you type need a side and a unit, or --unit, as in \"CUDA 12.4: 14 ms\" or:\n\
    | Benchmark | CUDA 11.8 | CUDA 12.4 |\n|---|---|---|\n| detect | 12 ms | 14 ms |";

/// A run, and where the text has it.
pub struct Placed {
    pub run: Run,
    /// None in warpwatch's own formats, whose runs say what they are.
    pub origin: Option<Origin>,
}

#[derive(Clone)]
pub struct Origin {
    pub tool: &'static Tool,
    pub line: usize,
    /// The runs of one process on several GPUs share this number.
    pub output: usize,
    pub caption: Arc<Caption>,
}

pub type Placements<'a> = Box<dyn Iterator<Item = Result<Placed>> + Send + 'a>;

pub struct Found<'a> {
    pub format: &'static str,
    pub runs: Placements<'a>,
    pub notes: Notes,
    /// Whether a label comes right after the last output, and may be meant for it.
    pub has_label_below: bool,
    /// Whether no tool wrote it.
    pub is_typed: bool,
    /// What a person typed beside a tool's outputs.
    pub typed: Option<Box<Found<'a>>>,
}

impl<'a> Found<'a> {
    fn new(format: &'static str, runs: Placements<'a>) -> Self {
        let notes = Notes::default();
        Self { format, runs, notes, has_label_below: false, is_typed: false, typed: None }
    }
}

pub fn find<'a>(text: &'a Text, options: &'a Options, reach: Reach) -> Result<Found<'a>> {
    let whole = text.whole();
    ensure!(!whole.trim().is_empty(), "the file is empty");
    if !options.metrics.is_empty() {
        return read_tools(&Input::new(whole, options)?, &[metrics::TOOL])?
            .context("no metric was found");
    }
    // Large files are warpwatch's own, and need no cleaning.
    if json_lines::opens(whole) {
        let json = text.keep(non_finite_as_null(whole));
        return own(json_lines::NAME, Ok(json_lines::read(json)));
    }
    if csv::opens(whole) {
        let sentences = Vec::from_iter(csv::unused_dates(whole));
        let notes = Notes { sentences, has_unread: false };
        return own(csv::NAME, csv::read(whole, options)).map(|found| Found { notes, ..found });
    }
    let input = Input::new(whole, options)?;
    if let Some(json) = json_lines::inside(&input)? {
        return own(json_lines::NAME, Ok(json_lines::read(text.keep(json.into()))));
    }
    if let Some(sheet) = csv::inside(&input) {
        return own(csv::NAME, csv::read(text.keep(sheet.into()), options));
    }
    let typed_tools = match reach {
        Reach::Labelled => &[typed_table::TOOL, typed_list::TOOL],
        Reach::Unlabelled => &[typed_table::UNLABELLED, typed_list::UNLABELLED],
    };
    if let Some(found) = read_tools(&input, TOOLS)? {
        let mut typed =
            read_tools(&input, typed_tools).ok().flatten().filter(|_| !input.has_documents());
        if let Some(typed) = &mut typed {
            typed.notes.has_unread = true;
            typed.notes.sentences.push(format!(
                "Left out the outputs of {}: their sides cannot be told.",
                found.format
            ));
        }
        return Ok(Found { typed: typed.map(Box::new), ..found });
    }
    let typed = read_tools(&input, typed_tools);
    if let Ok(Some(found)) = typed {
        return Ok(Found { is_typed: true, ..found });
    }
    recognise_unread(&input)?;
    typed?;
    if csv::has_part_of_header(whole) {
        return own(csv::NAME, csv::read(whole, options));
    }
    if let Some(found) = read_tools(&input, &[failures::TOOL])? {
        return Ok(found);
    }
    if let Some(fault) = input.coverage.first_missed().or_else(|| typed_list::fault(&input)) {
        bail!("{fault}. {TYPED_LAYOUT}");
    }
    let names = TOOLS.iter().map(|tool| tool.name).join(", ");
    let cause = input.notes().sentences.first().map(|note| format!(" {note}")).unwrap_or_default();
    bail!(
        "the format is none of those that warpwatch reads.{cause} For a program's own lines, give \
         --metric NAME=REGEX. CSV needs the header device,run,benchmark,value,unit. {TYPED_LAYOUT}\n\
         These tools are read: {names}"
    )
}

fn own<'a>(format: &'static str, runs: Result<Runs<'a>>) -> Result<Found<'a>> {
    let context = move || format!("read as {format}");
    let placed =
        move |run: Result<Run>| Ok(Placed { run: run.with_context(context)?, origin: None });
    let runs = Box::new(runs.with_context(context)?.map(placed));
    Ok(Found::new(format, runs))
}

fn read_tools(input: &Input, tools: &'static [Tool]) -> Result<Option<Found<'static>>> {
    let mut drafts = Vec::new();
    for tool in tools {
        let mut own = (tool.read)(input).with_context(|| format!("read as {}", tool.name))?;
        own.retain(|draft| draft.line > 0);
        own.sort_by_key(|draft| draft.line);
        if own.iter().any(|draft| !draft.measurements.is_empty()) || input.has_any(tool.signs) {
            failures::mark(tool, &mut own, input)?;
        }
        input.spend_on_outputs(own.len())?;
        own.retain(|draft| !draft.measurements.is_empty());
        drafts.extend(own.into_iter().map(|draft| (tool, draft)));
    }
    drafts.sort_by_key(|(_, draft)| draft.line);
    let Some(&(first, _)) = drafts.first() else { return Ok(None) };
    // Of files that were joined, one was cut short.
    if let Some(error) = input.broken_json.as_ref().filter(|_| input.has_documents()) {
        bail!("the JSON is malformed: {error}");
    }
    let mut runs = place(drafts, input)?;
    let last = runs.last().and_then(|placed| placed.origin.as_ref());
    let has_label_below =
        last.is_some_and(|last| !last.caption.is_attached) && input.ends_in_label();
    let nameless = runs.iter().filter(|placed| failure::is_nameless(&placed.run)).count();
    input.check_room(nameless * failure::MOST_BENCHMARKS)?;
    failure::spell_out(runs.iter_mut().map(|placed| &mut placed.run).collect(), &[]);
    let runs = Box::new(runs.into_iter().map(Ok));
    Ok(Some(Found { notes: input.notes(), has_label_below, ..Found::new(first.name, runs) }))
}

fn place(drafts: Vec<(&'static Tool, Draft)>, input: &Input) -> Result<Vec<Placed>> {
    let (mut remarks, mut captions) = (input.remarks(), Captions::default());
    // Failures are often alike in all that is read of them, so the text up to each tells them apart.
    let (mut lines, mut text_so_far) =
        ((1..).zip(input.original.lines()).peekable(), Sha256::new());
    let room = Room::of_text(input.original.len());
    let (mut drafts, mut placed) = (drafts.into_iter().peekable(), Vec::new());
    while let Some((tool, first)) = drafts.next() {
        let (line, own) = (first.line, first.caption.clone());
        let mut process = vec![first];
        while let Some((_, next)) =
            drafts.next_if(|(_, next)| next.is_beside(&process[process.len() - 1]))
        {
            process.push(next);
        }
        let mut runs = Vec::new();
        for draft in process {
            while let Some((_, line)) =
                lines.next_if(|&(number, _)| Some(number) <= draft.failed_at)
            {
                text_so_far.update(line.trim());
            }
            let salt = draft.failed_at.map(|_| text_so_far.clone().finalize().to_vec());
            let run = draft
                .into_run(input.options, salt)
                .with_context(|| format!("read as {}", tool.name))?;
            room.hold(&run)?;
            runs.push(run);
        }
        let caption = captions.next(own.as_deref(), &remarks(line), &runs);
        let origin = Origin { tool, line, output: placed.len(), caption };
        placed.extend(runs.into_iter().map(|run| Placed { run, origin: Some(origin.clone()) }));
    }
    Ok(placed)
}

/// Fails with the best account of a text that no reader could use, if there is any.
fn recognise_unread(input: &Input) -> Result<()> {
    let sign = input.all_lines().find_map(|(number, line)| {
        let tool = TOOLS.iter().find(|tool| tool.signs.iter().any(|sign| line.contains(sign)))?;
        Some((number, tool))
    });
    match (sign, &input.broken_json) {
        (Some((_, Tool { name, .. })), Some(error)) => {
            bail!("this seems to come from {name}, but the JSON is malformed: {error}")
        }
        (None, Some(error)) => bail!("the JSON is malformed: {error}"),
        (Some((number, Tool { name, remedy, .. })), None) => bail!(
            "line {number} seems to come from {name}, but the text holds no results that \
             warpwatch can read. To get them, {remedy}"
        ),
        (None, None) => Ok(()),
    }
}
