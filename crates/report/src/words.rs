//! Numbers and lists as they stand in sentences.

use std::fmt::Display;

use jiff::Timestamp;
use warpwatch_analysis::{
    data::{ClockShortfall, Counted, Shift},
    fleet::Tolerances,
    stats::{FROM_ZERO, Interval},
};

use warpwatch_protocol::{FactName, version_order};

use crate::names;

pub use warpwatch_protocol::list_up_to;

/// The most items that a sentence names.
const NAMED: usize = 6;

/// `a`, `a and b`, `a, b and c`; a long list ends in `and 7 more`.
pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    list_up_to(NAMED, items)
}

/// A [`list`] in which `orin-9` comes before `orin-10`.
pub fn devices(devices: impl IntoIterator<Item: Display>) -> String {
    let mut names = Vec::from_iter(devices.into_iter().map(|device| device.to_string()));
    names.sort_by(|one, other| version_order(one, other));
    list(names)
}

/// `1 run`, `2 runs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `1 device`, `2 GPUs`.
pub fn boards(number: usize, counted: Counted) -> String {
    let noun = match counted {
        Counted::Devices => "device",
        Counted::Gpus => "GPU",
        Counted::Boards => "board",
    };
    count(number, noun)
}

pub fn capital(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A change with its sign: `-12.4%`.
pub fn signed(change: f64) -> String {
    match (change * 1000.0).round() / 10.0 {
        0.0 => "0.0%".into(),
        _ if change == FROM_ZERO => "up from zero".into(),
        1e8.. => "over +100000000%".into(),
        percent => format!("{percent:+.1}%"),
    }
}

pub fn interval(interval: Option<Interval>) -> String {
    interval
        .map(|Interval { low, high }| format!("{} to {}", signed(low), signed(high)))
        .unwrap_or_default()
}

/// The size of a change: `3.4%`, `31%`, `a factor of 21`.
pub fn size(change: f64) -> String {
    match change.abs() {
        size if size >= 1e6 => "a factor of over a million".into(),
        size if size >= 9.0 => format!("a factor of {:.0}", size + 1.0),
        // A fall to zero is no factor.
        size if size >= 1.0 && change > 0.0 => format!("a factor of {:.1}", size + 1.0),
        size if size >= 0.0995 => format!("{:.0}%", size * 100.0),
        size => format!("{:.1}%", size * 100.0),
    }
}

/// A tolerance, with all its digits: `2.5%`.
pub fn percent(share: f64) -> String {
    format!("{}%", (share * 1e8).round() / 1e6)
}

pub fn minute(time: &Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// `driver went from 1 to 2`.
pub fn shift(Shift { name, from, to }: &Shift<impl Display>) -> String {
    // The detail of a chosen kernel holds its whole name.
    let shown = |value: &Option<String>| match value.as_deref() {
        Some(name) if name.starts_with("_Z") => names::kernel(name),
        // As the engines shorten it.
        Some(digest) if digest.starts_with("sha256:") => format!("{digest:.19}"),
        value => value.unwrap_or("absent").into(),
    };
    let name = name.to_string();
    let package =
        name.parse::<FactName>().ok().and_then(|fact| Some(fact.package()?.1.to_string()));
    format!("{} went from {} to {}", package.unwrap_or(name), shown(from), shown(to))
}

pub fn clock(ClockShortfall { processor, measured, reported }: &ClockShortfall) -> String {
    let processor = processor.to_string().to_uppercase();
    format!(
        "the {processor} ran at a measured {measured:.0} MHz while it reported {reported:.0} MHz"
    )
}

/// A whole sentence.
pub fn tolerances(Tolerances { tolerance, tolerances }: &Tolerances) -> String {
    let exceptions =
        list(tolerances.iter().map(|(name, &own)| format!("{} for {name}", percent(own))));
    let except = if tolerances.is_empty() { "" } else { ", except " };
    format!("The tolerance is {}{except}{exceptions}.", percent(*tolerance))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_changes_read_well() {
        assert_eq!([list(1..2), list(1..3), list(1..4)], ["1", "1 and 2", "1, 2 and 3"]);
        assert_eq!(devices(["orin-10", "orin-9"]), "orin-9 and orin-10");
        assert_eq!(list(1..10), "1, 2, 3, 4, 5, 6 and 3 more");
        assert_eq!([signed(-0.1239), signed(-0.0001), signed(0.05)], ["-12.4%", "0.0%", "+5.0%"]);
        assert_eq!([size(-0.31), size(0.034), size(20.1)], ["31%", "3.4%", "a factor of 21"]);
        assert_eq!([size(-1.0), size(1.0)], ["100%", "a factor of 2.0"]);
        assert_eq!(
            [size(f64::MAX), signed(f64::INFINITY)],
            ["a factor of over a million", "over +100000000%"]
        );
    }
}
