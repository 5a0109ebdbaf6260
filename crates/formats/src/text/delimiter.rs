//! What stands between two cells.

use std::io::Cursor;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Delimiter {
    Comma = b',',
    Semicolon = b';',
    Tab = b'\t',
    Bar = b'|',
}

impl Delimiter {
    pub fn reader(self, text: &str) -> csv::Reader<Cursor<&str>> {
        csv::ReaderBuilder::new()
            .delimiter(self as u8)
            .has_headers(false)
            .flexible(true)
            // Rows are also read out of order, and each jump fills the buffer anew.
            .buffer_capacity(1024)
            .from_reader(Cursor::new(text))
    }
}
