//! A view's whole state is in its query, so that every view can be shared.
//!
//! Names never stand in a path, where a browser would resolve a device named `..`.

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use serde::{Serialize, de::DeserializeOwned};
use url::form_urlencoded;
use warpwatch_analysis::{Board, Selector, Upgrade};
use warpwatch_protocol::{DeviceName, RunId};

use super::problem::{Answer, Problem};

const QUERY_BYTES: usize = 16 * 1024;

/// The query of a request. A form also sends the fields that were left empty, and these are dropped.
pub struct Asked<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Asked<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let query = parts.uri.query().unwrap_or_default();
        if query.len() > QUERY_BYTES {
            let message = format!("a query may have {QUERY_BYTES} bytes at most");
            return Err(Problem::new(StatusCode::URI_TOO_LONG, message));
        }
        // No stored text has one, and PostgreSQL would fail on it.
        if query.contains("%00") {
            return Err(Problem::new(StatusCode::BAD_REQUEST, "a query may not hold a NUL"));
        }
        let asked = serde_html_form::from_str(&filled(query));
        asked.map(Self).map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error))
    }
}

fn filled(query: &str) -> String {
    let pairs = form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty());
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

pub fn selectors(texts: &[String]) -> anyhow::Result<Vec<Selector>> {
    Ok(texts.iter().map(|text| text.parse()).collect::<Result<_, _>>()?)
}

pub fn to(path: &str, query: impl Serialize) -> String {
    let query = serde_html_form::to_string(query).expect("a query is flat");
    format!("{path}?{}", filled(&query)).trim_end_matches('?').into()
}

pub fn device(name: &DeviceName) -> String {
    to("/device", [("name", name)])
}

/// A device's page, with this benchmark in its chart.
pub fn benchmark(device: &DeviceName, benchmark: &str) -> String {
    to("/device", [("name", device.as_str()), ("benchmark", benchmark)])
}

pub fn board(board: &Board, benchmark: &str) -> String {
    let gpu = board.gpu_uuid.as_deref().unwrap_or_default();
    to("/device", [("name", board.device.as_str()), ("gpu", gpu), ("benchmark", benchmark)])
}

pub fn run(device: &DeviceName, id: &RunId) -> String {
    to("/run", [("device", device.as_str()), ("id", id.as_str())])
}

pub fn upgrade(Upgrade { fact, from, to: later, .. }: &Upgrade) -> String {
    to("/compare", [("base", format!("{fact}={from}")), ("head", format!("{fact}={later}"))])
}
