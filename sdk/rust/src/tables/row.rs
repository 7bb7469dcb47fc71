//! What a read gives.

use super::host;
use crate::{Error, ErrorKind, Result, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    pub key: Vec<u8>,
    /// By family, in the order in which those were made, then by qualifier, and then newest first.
    pub cells: Vec<Cell>,
}

/// One version of a column.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cell {
    pub family: String,
    pub qualifier: Vec<u8>,
    pub timestamp_micros: i64,
    pub value: Vec<u8>,
    /// From [`Filter::label`](super::Filter::label).
    pub label: Option<String>,
}

impl Row {
    pub(crate) fn from_host(host::Row { key, cells }: host::Row) -> Self {
        let read = |host::Cell { family, qualifier, timestamp, value, label }| Cell {
            family,
            qualifier,
            timestamp_micros: timestamp,
            value,
            label,
        };
        Self { key, cells: cells.into_iter().map(read).collect() }
    }

    pub fn key_text(&self) -> Result<&str> {
        text("row key", &self.key)
    }

    /// The column's newest version.
    pub fn cell(&self, family: &str, qualifier: impl AsRef<[u8]>) -> Option<&Cell> {
        self.cells.iter().find(|cell| cell.qualifier == qualifier.as_ref() && cell.family == family)
    }

    /// That of the column's newest version.
    pub fn value(&self, family: &str, qualifier: impl AsRef<[u8]>) -> Option<&[u8]> {
        Some(&self.cell(family, qualifier)?.value)
    }

    /// Newest first.
    pub fn versions(&self, family: &str, qualifier: impl AsRef<[u8]>) -> impl Iterator<Item = &Cell> {
        self.family(family).filter(move |cell| cell.qualifier == qualifier.as_ref())
    }

    pub fn family(&self, family: &str) -> impl Iterator<Item = &Cell> {
        self.cells.iter().filter(move |cell| cell.family == family)
    }
}

impl Cell {
    /// One past the year 9999 is given as the latest that there is.
    pub fn timestamp(&self) -> Timestamp {
        Timestamp::from_micros(self.timestamp_micros.min(jiff::Timestamp::MAX.as_microsecond()))
            .unwrap_or_default()
    }

    pub fn text(&self) -> Result<&str> {
        text("value", &self.value)
    }

    pub fn qualifier_text(&self) -> Result<&str> {
        text("qualifier", &self.qualifier)
    }

    /// The value of a counter, or of a cell in an aggregate family.
    pub fn integer(&self) -> Result<i64> {
        let length = self.value.len();
        let refusal =
            |_| Error::of(ErrorKind::Conversion, format!("a number has 8 bytes, and the cell has {length}"));
        self.value[..].try_into().map(i64::from_be_bytes).map_err(refusal)
    }
}

fn text<'a>(what: &str, bytes: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(bytes)
        .map_err(|cause| Error::of(ErrorKind::Conversion, format!("a {what} is not text: {cause}")))
}
