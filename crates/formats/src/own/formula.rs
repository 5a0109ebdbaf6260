//! Keeps text from acting as a spreadsheet formula, by a leading apostrophe that import removes.

/// A spreadsheet set up for another delimiter starts a new cell after each of these.
const BREAKS: [char; 4] = [';', '\t', '\n', '\r'];
const TRIGGERS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Looks past apostrophes, so that text which already has one gets another and keeps its own.
fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches(|c: char| c == '\'' || c == '"' || c.is_whitespace());
    let negative_number = text.starts_with('-') && text.parse().is_ok_and(f64::is_finite);
    text.starts_with(TRIGGERS) && !negative_number
}

pub fn guard(cell: &str) -> String {
    cell.split_inclusive(BREAKS)
        .flat_map(|part| [if needs_guard(part) { "'" } else { "" }, part])
        .collect()
}

pub fn unguard(cell: &str) -> String {
    cell.split_inclusive(BREAKS)
        .map(|part| part.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(part))
        .collect()
}
