//! The bytes of a file as text.

use std::{borrow::Cow, sync::OnceLock};

use anyhow::{Result, ensure};

/// A decoded file, in which every line ends in `\n`, however it was saved.
pub struct Text {
    whole: String,
    /// A copy that a reader of warpwatch's own formats had to make, and that its runs borrow.
    mended: OnceLock<String>,
}

impl Text {
    /// Takes UTF-8, or UTF-16 with a byte-order mark.
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        crate::check_size(bytes.len() as u64)?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let mut whole = text.into_owned();
        drop(bytes);
        let mut previous = '\0';
        if whole.contains('\r') {
            whole.retain(|next| (std::mem::replace(&mut previous, next), next) != ('\r', '\n'));
            whole = whole.replace('\r', "\n");
        }
        ensure!(
            !malformed,
            "line {} is not UTF-8 text; from a spreadsheet, save as \"CSV UTF-8\"",
            whole.lines().take_while(|line| !line.contains('\u{FFFD}')).count() + 1
        );
        Ok(Self { whole, mended: OnceLock::new() })
    }

    pub(crate) fn whole(&self) -> &str {
        &self.whole
    }

    /// Gives a changed copy the lifetime of the text.
    pub(crate) fn keep<'a>(&'a self, copy: Cow<'a, str>) -> &'a str {
        match copy {
            Cow::Borrowed(text) => text,
            Cow::Owned(text) => self.mended.get_or_init(|| text),
        }
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        text.whole
    }
}
