//! A line of input.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

use super::text::{self, Field};
use super::{SortKey, host};
use crate::{Error, ErrorKind, Result};

/// Without its LF or CRLF, and without the byte order mark that a file may start with.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    file: &'a str,
    offset: u64,
    bytes: &'a [u8],
}

impl<'a> Line<'a> {
    pub(super) fn all(batch: &'a host::Lines) -> impl Iterator<Item = Self> {
        let mut rest = &batch.text[..];
        std::iter::from_fn(move || {
            let offset = batch.offset + (batch.text.len() - rest.len()) as u64;
            let length = memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1);
            let whole = rest.split_off(..length).filter(|whole| !whole.is_empty())?;
            let bytes = whole.strip_suffix(b"\n").unwrap_or(whole);
            Some(Self { file: &batch.file, offset, bytes: bytes.strip_suffix(b"\r").unwrap_or(bytes) })
        })
    }

    /// Fails if it is not UTF-8.
    pub fn text(&self) -> Result<&'a str> {
        str::from_utf8(self.bytes).map_err(|cause| {
            let place = cause.valid_up_to() + 1;
            Error::of(ErrorKind::Conversion, format!("byte {place} of the line is not UTF-8"))
        })
    }

    /// With `�` for whatever is not UTF-8.
    pub fn lossy(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes)
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The blob's file name, or its key if it has none.
    pub fn file(&self) -> &'a str {
        self.file
    }

    /// Where in the file it starts, in bytes.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Reads a line that another job wrote.
    pub fn pair<K: SortKey, V: DeserializeOwned>(&self) -> Result<(K, V)> {
        let read = || match memchr::memchr(b'\t', self.bytes).filter(|_| !text::is_nothing::<V>()) {
            Some(tab) => {
                let (key, value) = (&self.bytes[..tab], &self.bytes[tab + 1..]);
                Ok((K::from_text(key, Field::First)?, text::parse(value, Field::Last)?))
            }
            None => {
                let nothing = serde_json::from_str("null").map_err(|_| "it has no tab".to_owned())?;
                Ok((K::from_text(self.bytes, Field::Last)?, nothing))
            }
        };
        read().map_err(|cause: String| {
            Error::of(ErrorKind::Conversion, format!("the line is not such a key and value: {cause}"))
        })
    }
}
