//! A table that a person typed: with a column or a row for each side, or with the results of one.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use warpwatch_protocol::{FactName, Measurement};

use super::{
    Amount, COLUMNS, Delimiter, Draft, Input, Label, Layout, Numbers, Place, Reach, Scale, Table,
    Tool, draft, has_timing, joined, starts_with_digit, unit,
};

pub const TOOL: Tool = Tool { name: "a typed table", read: &[read], ..Tool::PLAIN };

/// The fact that holds a side's title, where that gives no product's version.
pub const COLUMN: &str = "column";

/// A longer table lists benchmarks, and not the sides of one.
const MOST_RIVAL_ROWS: usize = 8;

const NO_UNIT: &str = "figures with no unit";
const RATIOS: &str = "ratios of other figures";

const LAYOUTS: [Layout; 5] = [
    Layout::Markdown,
    Layout::Delimited(Delimiter::Tab),
    Layout::Aligned(COLUMNS + 1),
    Layout::Delimited(Delimiter::Semicolon),
    Layout::Delimited(Delimiter::Comma),
];

/// A cell that may be a result.
struct Figure {
    row: usize,
    column: usize,
    name: String,
}

/// The figures under one title, which is empty in a table of one side.
struct Side {
    draft: Draft,
    figures: Vec<Figure>,
}

struct Grid<'a> {
    table: &'a Table<'a>,
    input: &'a Input<'a>,
    names: Vec<String>,
    rows: Vec<(usize, Vec<String>)>,
}

fn read(input: &Input) -> Result<Vec<Draft>> {
    let takes_any = input.reach == Reach::Unlabelled;
    let mut drafts = Vec::new();
    for layout in LAYOUTS {
        let tables = || Table::all(input.lines(), layout).filter(Table::has_figures);
        let places =
            tables().map(|table| (table.header.names.concat(), input.label_above(table.line).0));
        let places = places.unique().counts_by(|(names, _)| names);
        for table in tables() {
            // Each column is tried as a side.
            input.spend_on_outputs(table.header.names.len())?;
            let grid = Grid::of(&table, input)?;
            // Lines of a log may line up by chance.
            let is_figure = |name: &String| starts_with_digit(name) || has_timing(name);
            let has_titles = !table.header.names.iter().any(is_figure);
            let is_meant = layout == Layout::Markdown && table.is_ruled
                || has_titles && (takes_any || places.get(&table.header.names.concat()) > Some(&1));
            let labelled = grid.by_columns().or_else(|| grid.by_rows());
            let sides = labelled.or_else(|| grid.without_labels().filter(|_| is_meant));
            drafts.extend(grid.read(sides.unwrap_or_default())?);
            input.check_room(3 * drafts.len())?;
        }
    }
    Ok(drafts)
}

/// The drafts of a side, whose title may give versions.
pub(super) fn titled(line: usize, title: &str) -> Draft {
    let mut draft = Draft::at(line);
    let label = Label::of(title, Place::Title).unwrap_or_default();
    label.known_versions().for_each(|(product, version)| draft.set(product, Some(version)));
    draft.caption = (!title.is_empty()).then(|| title.into());
    draft
}

fn is_failure(cell: &str) -> bool {
    pattern!(r"(?i)^\W*(?:(?:CUDA )?(?:OOM|out of memory|error)|crash(?:e[sd])?|fail(?:s|ed|ure)?|segfault|time ?out|timed out|hangs?|killed)\W*$").is_match(cell)
}

fn is_blank(cell: &str) -> bool {
    pattern!(r"(?i)^\W*(?:n/?a)?\W*$").is_match(cell)
}

fn is_ratio(cell: &str) -> bool {
    pattern!(r"^\W*\d[0-9.,]* ?[%x×]").is_match(cell)
}

fn is_derived(name: &str) -> bool {
    pattern!(
        r"(?i)speed ?-?up|slow ?down|ratio\b|delta|improve|[%Δ]",
        r"|(?:\b|_)(?:diff(?:erence)?|change|regression|gain|saved|saving|std(?:e?dev|ev)?)s?(?:\b|_)"
    )
    .is_match(name)
}

/// Whether any two are ordered. Trying each against its neighbour and the first few keeps this linear.
fn are_ordered(labels: &[&Label]) -> bool {
    let is_ordered = |(at, label): (usize, &&Label)| {
        let mut others = labels[..at].iter().take(3).chain(labels[..at].last());
        others.any(|other| other.order(label).is_some())
    };
    labels.iter().enumerate().any(is_ordered)
}

impl<'a> Grid<'a> {
    fn of(table: &'a Table, input: &'a Input) -> Result<Self> {
        let mut names = table.header.names.clone();
        // The corner above the rows' names may be blank.
        if table.rows().next().is_some_and(|(_, cells)| cells.len() == names.len() + 1) {
            names.insert(0, String::new());
        }
        // llama.cpp's compare-llama-bench.py names two commits or branches, the baseline first.
        if let [.., test, base, head, speedup] = &mut names[..]
            && [&*test, &*speedup] == ["Test", "Speedup"]
            && let Some((old, new)) = base.strip_prefix("t/s ").zip(head.strip_prefix("t/s "))
            && !are_ordered(&Vec::from_iter(
                [old, new].map(|name| Label::of(name, Place::Title)).iter().flatten(),
            ))
        {
            (*base, *head) = (format!("t/s baseline ({old})"), format!("t/s new ({new})"));
        }
        let mut rows = Vec::<(usize, Vec<String>)>::new();
        for (number, mut cells) in table.rows() {
            // Markdown lets a row end early.
            if table.is_ruled && table.header.layout == Layout::Markdown {
                // A row of ratios may have no name, as the corner has none.
                if cells.len() + 1 == names.len() && is_ratio(&cells[0]) && names[0].is_empty() {
                    cells.insert(0, String::new());
                }
                cells.resize(cells.len().max(names.len()), String::new());
            }
            if cells.len() != names.len() {
                continue;
            }
            let has_ratios = cells[1..].iter().all(|cell| is_blank(cell) || is_ratio(cell));
            if has_ratios && (cells[0].is_empty() || is_derived(&cells[0])) {
                input.coverage.leave_out(number, RATIOS);
                continue;
            }
            input.check_room(rows.len() * names.len())?;
            rows.push((number, cells));
        }
        Ok(Self { table, input, names, rows })
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows.iter().map(move |(_, cells)| cells[column].as_str())
    }

    fn has_figures(&self, column: usize) -> bool {
        self.cells(column).any(|cell| Amount::of(cell).is_some())
    }

    /// What a column's cells or its title say that it counts.
    fn scale(&self, column: usize) -> Option<Scale> {
        let of_cell = |cell| Amount::of(cell)?.scale();
        self.cells(column).find_map(of_cell).or_else(|| Scale::of(&[&self.names[column]]))
    }

    /// Parameters are mostly whole numbers, and results seldom are.
    fn has_fractions(&self, column: usize) -> bool {
        self.cells(column).any(|cell| pattern!(r"\d\.\d*[1-9]").is_match(cell))
    }

    /// The columns of results: those with a unit, or else those with fractions if a unit is stated for all.
    fn measures(&self, from: usize) -> Vec<usize> {
        let all = (from..self.names.len())
            .filter(|&at| !is_derived(&self.names[at]) && self.has_figures(at));
        let own = Vec::from_iter(all.clone().filter(|&at| self.scale(at).is_some()));
        let corner = Scale::of(&[&self.names[0]]);
        if !own.is_empty() || self.input.scale(corner, self.table.line, self.table.above).is_none()
        {
            return own;
        }
        let has_fractions = all.clone().any(|at| self.has_fractions(at));
        all.filter(|&at| self.has_fractions(at) == has_fractions).collect()
    }

    /// The name of each row, from these columns. A blank cell repeats the one above it.
    fn row_names(&self, columns: &[usize]) -> Vec<String> {
        let mut parts = vec![String::new(); columns.len()];
        let name = |(_, cells): &(usize, Vec<String>)| {
            for (part, &at) in
                parts.iter_mut().zip(columns).filter(|(_, at)| !cells[**at].is_empty())
            {
                let is_number = cells[at].parse::<f64>().is_ok()
                    && !self.names[at].is_empty()
                    && columns.len() > 1;
                *part = if is_number {
                    format!("{:.100}={:.100}", self.names[at], cells[at])
                } else {
                    format!("{:.300}", cells[at])
                };
            }
            draft::shortened(joined(parts.iter().map(String::as_str)).as_str(), 400)
        };
        self.rows.iter().map(name).collect()
    }

    /// The corner says what a bare number is: a version of a product, or the value of a parameter.
    fn title(&self, column: usize) -> String {
        let is_bare = self.names[column].parse::<f64>().is_ok() && column > 0;
        joined([if is_bare { &self.names[0] } else { "" }, &self.names[column]])
    }

    /// `| Benchmark | CUDA 11.8 | CUDA 12.4 |`. A side may have several columns, each for a measure.
    fn by_columns(&self) -> Option<Vec<Side>> {
        let title = |at: usize| {
            let (name, title) = (&self.names[at], self.title(at));
            // With no rule under it, a line of numbers is a row of results.
            let is_row = !self.table.is_ruled && Amount::of(name).is_some();
            let label = Label::of(&title, if is_row { Place::Line } else { Place::Title })?;
            // `max new tokens` is a parameter.
            let is_parameter =
                label.versions.is_empty() && self.scale(at).is_none() && !self.has_fractions(at);
            let has_results = self.has_figures(at) || self.cells(at).any(is_failure);
            (has_results && (label.is_plain() || !is_derived(name) && !is_parameter))
                .then_some((at, title, label))
        };
        let columns = Vec::from_iter((0..self.names.len()).filter_map(title));
        let labels = Vec::from_iter(columns.iter().map(|(.., label)| label));
        are_ordered(&labels).then_some(())?;
        // Each side has several columns whose measures stand under another side too.
        let is_shared = |label: &Label| {
            labels
                .iter()
                .any(|other| other.side() != label.side() && other.measure() == label.measure())
        };
        let has_measures = labels.iter().all(|label| {
            labels.iter().filter(|own| own.side() == label.side() && is_shared(own)).count() > 1
        });
        let names = self.names_before(columns[0].0);
        let mut sides = Vec::<(&Label, Side)>::new();
        for (column, title, label) in &columns {
            let unit = title
                .split([' ', '(', ')', '[', ']'])
                .find(|word| unit::known(word).is_some())
                .unwrap_or_default();
            let measure = match label.measure() {
                _ if !has_measures => String::new(),
                measure if measure.is_empty() => unit.into(),
                measure => measure,
            };
            let figures = self.down(*column, &names, &measure);
            match sides.iter_mut().find(|(other, _)| has_measures && other.side() == label.side()) {
                Some((_, side)) => side.figures.extend(figures),
                None => sides.push((label, self.side(title, figures))),
            }
        }
        Some(sides.into_iter().map(|(_, side)| side).collect())
    }

    /// `| CUDA | latency (ms) |`, with a label in each row.
    fn by_rows(&self) -> Option<Vec<Side>> {
        let titles = |at: usize| {
            let title = |cell: &str| {
                let place = if Amount::of(cell).is_some() { Place::Line } else { Place::Title };
                let own = Label::of(cell, place);
                let whole = format!("{:.100} {cell}", self.names[at]);
                let headed = Label::of(&whole, Place::Line).filter(|label| {
                    label.role.is_none() && (own.is_none() || label.known_versions().count() > 0)
                });
                headed.map(|label| (whole, label)).or_else(|| Some((cell.to_owned(), own?)))
            };
            let titles: Vec<_> =
                self.row_names(&[at]).iter().map(|cell| title(cell)).collect::<Option<_>>()?;
            are_ordered(&Vec::from_iter(titles.iter().map(|(_, label)| label)))
                .then_some((at, titles))
        };
        let (labels, titles) = (0..self.names.len()).find_map(titles)?;
        let measures = self.measures(labels + 1);
        let keys = Vec::from_iter((0..*measures.first()?).filter(|&at| at != labels));
        // With a row for each side, the other columns describe the sides. With more, they name the rows.
        let are_facts = titles.iter().map(|(title, _)| title).all_unique();
        // A column that numbers the rows would pair none of them.
        let counter = pattern!(r"(?i)^(?:id|#|no\.?|run|row|index)$");
        let is_counter =
            |at: usize| counter.is_match(&self.names[at]) && self.cells(at).all_unique();
        let is_name = |&at: &usize| !are_facts && !is_counter(at);
        let names = self.row_names(&Vec::from_iter(keys.iter().copied().filter(is_name)));
        let mut sides = IndexMap::new();
        for (row, (title, _)) in titles.iter().enumerate() {
            let side = sides.entry(title).or_insert_with(|| self.side(title, Vec::new()));
            for &key in
                keys.iter().filter(|&&key| are_facts && self.names[key].parse::<FactName>().is_ok())
            {
                side.draft.set(&self.names[key], Some(&self.rows[row].1[key]));
            }
            side.figures.extend(self.across(row, &names[row], &measures));
        }
        Some(sides.into_values().collect())
    }

    /// The rows' names stand before the figures, or else in the first column of words. A long
    /// fraction, such as a loss, names nothing.
    fn names_before(&self, column: usize) -> Vec<String> {
        let is_long = |cell| pattern!(r"^\d+\.\d{5,}$").is_match(cell);
        let is_name = |&at: &usize| !self.cells(at).all(is_blank) && !self.cells(at).any(is_long);
        let mut keys = Vec::from_iter((0..column).filter(is_name));
        if keys.is_empty() {
            let is_words = |&at: &usize| !self.has_figures(at) && !is_derived(&self.names[at]);
            keys.extend((0..self.names.len()).find(is_words));
        }
        self.row_names(&keys)
    }

    /// `| Model | FPS |` is one side. To choose from, `| Size | A (ms) | B (ms) |` gives the columns
    /// that count one thing, and the rows that have names.
    fn without_labels(&self) -> Option<Vec<Side>> {
        let is_result = |cell: &str| Amount::of(cell).is_some() && cell.parse::<u64>().is_err();
        let has_no_names =
            self.cells(0).all(is_result) && self.scale(0).is_some_and(|one| one.is_speed());
        let measures = self.measures(usize::from(!has_no_names));
        let names = self.names_before(*measures.first()?);
        let unit = |&at: &usize| self.scale(at).map(|scale| scale.unit());
        let counts = measures.iter().counts_by(unit);
        let columns = measures.iter().filter(|&at| counts[&unit(at)] > 1);
        let columns = columns.map(|&at| self.side(&self.title(at), self.down(at, &names, "")));
        let are_few = (2..=MOST_RIVAL_ROWS).contains(&names.len()) && !self.has_figures(0);
        let rows = names.iter().enumerate().take(if are_few { names.len() } else { 0 });
        let rows = rows.map(|(row, name)| self.side(name, self.across(row, "", &measures)));
        // A label among the columns or the rows shows that the sides are those.
        let is_label = |title: &str| Label::of(title, Place::Title).is_some();
        let sides = match self.input.reach {
            Reach::Labelled => Vec::new(),
            _ if measures.iter().any(|&at| is_label(&self.names[at])) => columns.collect(),
            _ if names.iter().any(|name| is_label(name)) && are_few => rows.collect(),
            _ => columns.chain(rows).collect(),
        };
        let all =
            names.iter().enumerate().flat_map(|(row, name)| self.across(row, name, &measures));
        Some(if sides.is_empty() { vec![self.side("", all.collect())] } else { sides })
    }

    fn side(&self, title: &str, figures: Vec<Figure>) -> Side {
        let mut draft = titled(self.table.line, title);
        draft.set(COLUMN, Some(title).filter(|_| !draft.has_facts()));
        Side { draft, figures }
    }

    fn down(&self, column: usize, names: &[String], measure: &str) -> Vec<Figure> {
        let figure = |row: usize| Figure { row, column, name: joined([&names[row], measure]) };
        (0..self.rows.len()).map(figure).collect()
    }

    fn across(&self, row: usize, name: &str, measures: &[usize]) -> Vec<Figure> {
        let name = |column: usize| joined([name, &format!("{:.100}", self.names[column])]);
        measures.iter().map(|&column| Figure { row, column, name: name(column) }).collect()
    }

    fn read(&self, sides: Vec<Side>) -> Result<Vec<Draft>> {
        let input = self.input;
        let amount = |figure: &Figure| Amount::of(&self.rows[figure.row].1[figure.column]);
        let all = sides.iter().flat_map(|side| &side.figures);
        let values =
            all.clone().filter_map(|figure| Some((self.rows[figure.row].0, amount(figure)?.value)));
        let numbers =
            Numbers::of(values, self.table.header.layout.delimiter(), input.options.decimal_mark)?;
        // A unit may be typed for one side only.
        let symbols = all.clone().filter_map(|figure| Some((&figure.name, amount(figure)?.symbol)));
        let symbols = symbols.filter(|(_, symbol)| !symbol.is_empty()).unique().into_group_map();
        let unit = self.names.iter().position(|name| name.eq_ignore_ascii_case("unit"));
        let measurement = |figure: &Figure| -> Option<Result<Measurement>> {
            let cells = &self.rows[figure.row].1;
            let failure = Some(&cells[figure.column]).filter(|cell| is_failure(cell));
            // A failure has the unit that a figure in its place would have.
            let amount = if failure.is_some() { Amount::of("0") } else { amount(figure) }?;
            let beside =
                symbols.get(&figure.name).and_then(|all| all.iter().copied().exactly_one().ok());
            let titles = [
                self.names[figure.column].as_str(),
                unit.map_or("", |at| &cells[at]),
                &figure.name,
                beside.unwrap_or_default(),
                &self.names[0],
            ];
            let scale = match amount.scale().or_else(|| Scale::of(&titles)) {
                scale @ Some(Scale::Unit(_)) => scale,
                _ if figure.name.contains('%') || is_derived(&figure.name) => None,
                direction => input.scale(direction, self.table.line, self.table.above),
            }?;
            let read = input
                .spend_on(&figure.name)
                .and_then(|()| draft::typed(&amount, &figure.name, scale, numbers));
            Some(read.map(|each| match failure {
                Some(reason) => Measurement { outcome: draft::failed(reason), ..each },
                None => each,
            }))
        };
        let mut drafts = Vec::new();
        for Side { draft, figures } in &sides {
            let mut measurements = Vec::new();
            for figure in figures {
                let (number, coverage) = (self.rows[figure.row].0, &input.coverage);
                match measurement(figure).transpose().with_context(|| format!("line {number}"))? {
                    Some(measurement) => {
                        measurements.push(measurement);
                        input.take(number);
                    }
                    None if is_derived(&figure.name) => coverage.leave_out(number, RATIOS),
                    None if is_blank(&self.rows[figure.row].1[figure.column]) => {}
                    None if amount(figure).is_some() => coverage.miss(number, NO_UNIT),
                    None => coverage.miss(number, "cells that are not one figure in a known unit"),
                }
            }
            let mut draft = draft.clone();
            draft.measurements = draft::numbered(measurements)?;
            drafts.extend((!draft.measurements.is_empty()).then_some(draft));
        }
        if !drafts.is_empty() {
            input.take(self.table.line);
            let columns = BTreeSet::from_iter(all.map(|figure| figure.column));
            let first = columns.first().copied().unwrap_or_default();
            if self.measures(first).iter().any(|column| !columns.contains(column)) {
                input.coverage.miss(self.table.line, "columns whose titles name no side");
            }
        }
        Ok(drafts)
    }
}
