//! What people write in the cells of a table.

pub mod delimiter;
pub mod number;
pub mod time;
pub mod unit;

/// Trimming also removes the byte-order mark that joining two files leaves behind.
pub fn trim(cell: &str) -> &str {
    cell.trim_matches(|character: char| character.is_whitespace() || character == '\u{FEFF}')
}

/// A cell for a message: escaped, and short enough to read.
pub fn quoted(cell: &str) -> String {
    let shown = &cell[..cell.floor_char_boundary(80)];
    format!("{shown:?}{}", if shown.len() < cell.len() { "..." } else { "" })
}
