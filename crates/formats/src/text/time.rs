//! Dates and times in their common spellings. One without a zone is taken as UTC.

use anyhow::{Context, Result, bail};
use jiff::{
    Timestamp,
    civil::{Date, Time},
};

use super::quoted;
use crate::DateOrder::{self, DayFirst, MonthFirst};

/// How the times of one file are read.
#[derive(Clone, Copy)]
pub struct Times {
    /// Unknown when no date of the file shows it.
    order: Option<DateOrder>,
}

impl Times {
    /// Takes the order of day and month from the user, else from the first date that shows it.
    pub fn of(cells: impl IntoIterator<Item: AsRef<str>>, stated: Option<DateOrder>) -> Self {
        let shown = |cell: &str| match (read(cell, DayFirst), read(cell, MonthFirst)) {
            (Some(_), None) => Some(DayFirst),
            (None, Some(_)) => Some(MonthFirst),
            _ => None,
        };
        Self { order: stated.or_else(|| cells.into_iter().find_map(|cell| shown(cell.as_ref()))) }
    }

    pub fn read(self, cell: &str) -> Result<Timestamp> {
        match (self.order, read(cell, DayFirst), read(cell, MonthFirst)) {
            (None, Some(day_first), Some(month_first)) if day_first != month_first => bail!(
                "{} is ambiguous: it is {} with --date-order dmy and {} with --date-order mdy",
                quoted(cell),
                day_first.strftime("%-d %B %Y"),
                month_first.strftime("%-d %B %Y")
            ),
            (Some(DayFirst), None, Some(_)) | (Some(MonthFirst), Some(_), None) => bail!(
                "{} has day and month in another order than the other dates, or than --date-order",
                quoted(cell)
            ),
            (Some(MonthFirst), _, time) | (_, time, _) => time.with_context(|| {
                format!("{} is not a date; write it like 2024-03-31T14:30:00Z", quoted(cell))
            }),
        }
    }
}

fn read(cell: &str, order: DateOrder) -> Option<Timestamp> {
    cell.parse().ok().or_else(|| unix(cell)).or_else(|| spelled(&cell.to_uppercase(), order))
}

/// Seconds or milliseconds from 2001 on. A smaller number is more likely a duration.
fn unix(cell: &str) -> Option<Timestamp> {
    let format = match cell.find('.').unwrap_or(cell.len()) {
        10 => "%s%.f",
        13 => return Timestamp::from_millisecond(cell.parse().ok()?).ok(),
        _ => return None,
    };
    Timestamp::strptime(format, cell).ok()
}

fn spelled(cell: &str, order: DateOrder) -> Option<Timestamp> {
    // `date` prints the year last.
    let parts = pattern!(
        r"^(.*?)T?(\d\d?:[0-9:.,]+\s*(?:[AP]M)?)\s*(?:Z|UTC|GMT)?\s*([+-][0-9:]+|)(\s+\d{4}|)$"
    );
    let [day, clock, offset, year] =
        parts.captures(cell).map_or([cell, "0:00", "", ""], |found| found.extract().1);
    let day = date(&format!("{day}{year}"), order)?;
    let clock = String::from_iter(clock.split_whitespace()).replace(',', ".");
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"];
    let time = formats.iter().find_map(|format| Time::strptime(format, &clock).ok())?;
    format!("{day}T{time}{}", if offset.is_empty() { "Z" } else { offset }).parse().ok()
}

fn date(text: &str, order: DateOrder) -> Option<Date> {
    // Of `MONDAY, MARCH 25TH`, this leaves `MAR 25`.
    let needless = pattern!(
        r"\b(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)\w*|AT|OF)\b|(\d)(?:ST|ND|RD|TH)\b|([A-Z]{3})[A-Z]+"
    );
    let short = needless.replace_all(text, "$1$2");
    let words = Vec::from_iter(pattern!(r"[^\s/.,-]+").find_iter(&short).map(|word| word.as_str()));
    // With points, the day comes first everywhere.
    let numeric = if order == DayFirst || text.contains('.') { "%d/%m" } else { "%m/%d" };
    let with_year =
        |year| ["%b/%d", "%d/%b", numeric].map(|start| format!("{start}/{year}")).into();
    let formats: Vec<String> = match Vec::from_iter(words.iter().map(|word| word.len()))[..] {
        [8] => vec!["%Y%m%d".into()],
        [4, _, _] => vec!["%Y/%m/%d".into(), "%Y/%b/%d".into()],
        [_, _, 4] => with_year("%Y"),
        [_, _, 2] => with_year("%y"),
        _ => return None,
    };
    formats.iter().find_map(|format| Date::strptime(format, words.join("/")).ok())
}
