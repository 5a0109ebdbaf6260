//! The JSON documents in a text, which may have prose between them.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    io::{self, Read},
    ops::RangeInclusive,
};

use anyhow::Result;
use regex::Captures;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Deserializer, Error};

use crate::text::{RESULT, Room};

/// The keys of the first object in some JSON, which may open an array.
#[derive(Default, Deserialize)]
pub struct Keys(BTreeMap<String, IgnoredAny>);

impl Keys {
    pub fn of(json: &str) -> Self {
        let opening = json.trim_start();
        let object = opening.strip_prefix('[').unwrap_or(opening);
        Self::deserialize(&mut Deserializer::from_str(object)).unwrap_or_default()
    }

    pub fn has(&self, keys: &[&str]) -> bool {
        keys.iter().all(|&key| self.0.contains_key(key))
    }
}

pub struct Document {
    pub lines: RangeInclusive<usize>,
    pub keys: Keys,
    pub text: String,
}

impl Document {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let placed = |_| error_at::<T>(&self.text, self.lines.start() - 1, 0);
        serde_json::from_str(&self.text).map_err(placed)
    }

    /// The items of an array, or else the document as one item.
    pub fn items<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        if self.text.starts_with('[') { self.parse() } else { Ok(vec![self.parse()?]) }
    }
}

/// The error in `json`, with the place that it has in a file where it follows so many lines and columns.
pub fn error_at<T: DeserializeOwned>(json: &str, lines: usize, columns: usize) -> anyhow::Error {
    let margin = io::repeat(b'\n').take(lines as u64).chain(io::repeat(b' ').take(columns as u64));
    let reader = io::BufReader::new(margin.chain(json.as_bytes()));
    let error = T::deserialize(&mut Deserializer::from_reader(reader)).err();
    error.unwrap_or_else(|| Error::io(io::ErrorKind::UnexpectedEof.into())).into()
}

/// Every document that begins a line or follows another, and the error in the first broken one.
pub fn documents(text: &str, room: &Room) -> Result<(Vec<Document>, Option<anyhow::Error>)> {
    let text = non_finite_as_null(text);
    let (mut found, mut broken) = (Vec::new(), None);
    let (mut rest, mut line) = (&*text, 1);
    while !rest.is_empty() {
        rest = rest.trim_start_matches([' ', '\t', ',']);
        let mut lines_to_skip = 1;
        if pattern!(r#"^(?:\[\s*)?\{\s*""#).is_match(rest) {
            let mut values = Deserializer::from_str(rest).into_iter::<IgnoredAny>();
            if let Some(Err(error)) = values.next() {
                broken = broken.or_else(|| Some(error_at::<IgnoredAny>(rest, line - 1, 0)));
                lines_to_skip = error.line().max(2) - usize::from(!error.is_eof());
            } else {
                let (json, after) = rest.split_at(values.byte_offset());
                room.spend(
                    RESULT * json.matches('{').count() + RESULT / 4 * json.matches('[').count(),
                )?;
                let lines = line..=line + json.matches('\n').count();
                (rest, line) = (after, *lines.end());
                found.push(Document { lines, keys: Keys::of(json), text: json.into() });
                continue;
            }
        }
        rest = rest.splitn(lines_to_skip + 1, '\n').nth(lines_to_skip).unwrap_or_default();
        line += lines_to_skip;
    }
    Ok((found, broken))
}

/// Google Benchmark and Python write bare `NaN` and `Infinity`, which JSON lacks.
pub fn non_finite_as_null(json: &str) -> Cow<'_, str> {
    if !json.contains("NaN") && !json.contains("Infinity") {
        return json.into();
    }
    // No string spans lines, and prose may leave a quotation mark open.
    let token = pattern!(r#"("(?:[^"\\\n]|\\.)*"?)|-?(?:NaN|Infinity)"#);
    token.replace_all(json, |found: &Captures| {
        found.get(1).map_or("null", |text| text.as_str()).to_owned()
    })
}
