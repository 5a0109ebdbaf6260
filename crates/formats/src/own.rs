//! warpwatch's own formats: CSV and JSON lines.

pub mod csv;
mod difference;
mod export;
mod formula;
pub mod json_lines;
mod names;

use anyhow::Result;
use warpwatch_protocol::Run;

pub use difference::difference;
pub use export::{CsvWriter, write_json_line};
use names::composed;
pub use names::device_notes;

pub type Runs<'a> = Box<dyn Iterator<Item = Result<Run>> + Send + 'a>;
