//! The rows of a saved sheet, without the title, blank rows and padding around them.

use anyhow::{Context, Result, bail, ensure};
use csv::{Position, StringRecord};

use crate::{
    own::{composed, formula::unguard},
    text::{Header, quoted, trim},
};

const CORE: [&str; 5] = ["device", "run", "benchmark", "value", "unit"];
pub const MOST_OF_CORE: usize = CORE.len() - 1;
const TITLE_LINES: usize = 1000;
/// Far above the fields and the most facts that runs have between them.
const COLUMNS: usize = 4096;

pub struct Sheet<'a> {
    pub header: Header,
    pub header_line: usize,
    /// From the header on.
    text: &'a str,
}

pub type Rereader<'a> = csv::Reader<std::io::Cursor<&'a str>>;

/// Where a row begins. A large file has millions of them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub line: u32,
    byte: u32,
}

pub struct Row<'a> {
    pub line: usize,
    pub place: Place,
    header: &'a Header,
    record: StringRecord,
}

impl<'a> Sheet<'a> {
    /// A header that lacks some columns is found too, so that the error can name them.
    pub fn find(text: &'a str) -> Option<Self> {
        [MOST_OF_CORE, 2].into_iter().find_map(|needed| Self::with_columns(text, needed))
    }

    pub fn with_columns(text: &'a str, needed: usize) -> Option<Self> {
        (1..).zip(text.lines()).take(TITLE_LINES).find_map(|(header_line, line)| {
            let header = Header::find(line, &CORE, needed)?;
            Some(Self { header, header_line, text: text.splitn(header_line, '\n').last()? })
        })
    }

    pub fn check_header(&self) -> Result<()> {
        let names = &self.header.names;
        ensure!(names.len() <= COLUMNS, "there are more than {COLUMNS} columns");
        // Without a device column, `--device` names it.
        if let Some(missing) = CORE[1..].iter().find(|name| self.header.position(name).is_none()) {
            bail!("the header has no column {missing:?}; it needs {}", CORE.join(","));
        }
        for (index, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            ensure!(!names[..index].contains(name), "two columns are named {}", quoted(name));
        }
        Ok(())
    }

    pub fn rows(&self) -> impl Iterator<Item = Result<Row<'_>>> {
        let row = |record: csv::Result<StringRecord>| {
            let record = record?;
            let start = record.position().context("a row has no position")?;
            // A position lies before the empty lines that the reader skipped.
            let rest = self.text.as_bytes().iter().skip(start.byte() as usize);
            let skipped = rest.take_while(|&&byte| byte == b'\n').count();
            let line = self.header_line + start.line() as usize - 1 + skipped;
            let place = Place { line: line.try_into()?, byte: start.byte().try_into()? };
            let row = Row { line, place, header: &self.header, record };
            if row.is_filler() {
                return Ok(None);
            }
            row.check_width().with_context(|| format!("line {line}"))?;
            Ok(Some(row))
        };
        let records = self.header.layout.delimiter().reader(self.text).into_records();
        records.skip(1).filter_map(move |record| row(record).transpose())
    }

    pub fn rereader(&self) -> Rereader<'a> {
        self.header.layout.delimiter().reader(self.text)
    }

    pub fn row_at(&self, reader: &mut Rereader, place: Place) -> Result<Row<'_>> {
        let (mut position, mut record) = (Position::new(), StringRecord::new());
        position.set_byte(place.byte.into());
        reader.seek(position)?;
        reader.read_record(&mut record)?;
        Ok(Row { line: place.line as usize, place, header: &self.header, record })
    }

    /// The CSV reader takes the end of the file for the end of any cell.
    pub fn check_end(&self, last: &Row) -> Result<()> {
        let cell = last.record.iter().next_back().unwrap_or_default();
        let unclosed = self.text.strip_suffix(&cell.replace('"', "\"\""));
        let opening = format!("{}\"", char::from(self.header.layout.delimiter() as u8));
        ensure!(
            cell.is_empty() || !unclosed.is_some_and(|before| before.ends_with(&opening)),
            "a quotation mark is never closed"
        );
        let named = self.header.names.iter().rposition(|name| !name.is_empty()).unwrap_or(0);
        ensure!(
            last.record.len() > named || self.text.ends_with('\n'),
            "the file ends in the middle of this row"
        );
        Ok(())
    }
}

impl Row<'_> {
    /// The cell as it was typed; empty if the row or the sheet lacks it.
    pub fn raw(&self, column: &str) -> &str {
        self.header.position(column).map_or("", |index| self.raw_at(index))
    }

    pub fn raw_at(&self, index: usize) -> &str {
        trim(self.record.get(index).unwrap_or_default())
    }

    /// Reads a cell, unless it is empty.
    pub fn optional<T, E: Into<anyhow::Error>>(
        &self,
        column: &str,
        read: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let cell = Some(self.raw(column)).filter(|cell| !cell.is_empty());
        cell.map(|cell| {
            read(&composed(unguard(cell))).map_err(|e| e.into().context(format!("column {column}")))
        })
        .transpose()
    }

    pub fn required<T, E: Into<anyhow::Error>>(
        &self,
        column: &str,
        read: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T> {
        self.optional(column, read)?.with_context(|| format!("column {column} is empty"))
    }

    /// Blank, or the header again where two files were joined.
    fn is_filler(&self) -> bool {
        let cells = || self.record.iter().map(trim);
        cells().all(str::is_empty)
            || cells().map(str::to_lowercase).eq(self.header.names.iter().map(String::as_str))
    }

    fn check_width(&self) -> Result<()> {
        let is_header = CORE[1..]
            .iter()
            .all(|name| self.record.iter().any(|cell| trim(cell).eq_ignore_ascii_case(name)));
        ensure!(!is_header, "a second header has other columns; import the tables as two files");
        // A first column without a name holds the row numbers of pandas or R.
        for (index, cell) in self.record.iter().map(trim).enumerate().skip(1) {
            ensure!(
                cell.is_empty()
                    || self.header.names.get(index).is_some_and(|name| !name.is_empty()),
                "{} stands in column {}, which has no name; a cell that holds {:?} needs quotation marks",
                quoted(cell),
                index + 1,
                char::from(self.header.layout.delimiter() as u8)
            );
        }
        Ok(())
    }
}
