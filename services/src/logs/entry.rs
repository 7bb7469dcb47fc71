//! One entry of a log. A cell is a version byte, and then entries in postcard, one after another.

use std::borrow::Cow;
use std::fmt;

use gale_machine::{Format, FormatError, Micros};
use serde::{Deserialize, Serialize};

pub(super) const FORMAT: Format = Format { name: "row of log entries", version: 1 };

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry<'a> {
    pub at: Micros,
    pub source: Source<'a>,
    pub request: RequestId,
    pub event: Event<'a>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source<'a> {
    pub service: Cow<'a, str>,
    pub version: Cow<'a, str>,
}

/// Zero stands for no request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestId(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event<'a> {
    Message {
        level: Level,
        text: Cow<'a, str>,
    },
    /// The head of a response went out.
    Answered {
        method: Cow<'a, str>,
        path: Cow<'a, str>,
        status: u16,
        latency_micros: u64,
        /// If it was sampled.
        trace: Option<gale_trace::TraceId>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

impl Source<'_> {
    pub(super) fn borrowed(&self) -> Source<'_> {
        Source { service: Cow::Borrowed(&self.service), version: Cow::Borrowed(&self.version) }
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

pub(super) fn decode_all(cell: &[u8]) -> Result<Vec<Entry<'static>>, FormatError> {
    let (&version, mut rest) = cell.split_first().ok_or(FORMAT.damaged())?;
    FORMAT.check(version)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let entry;
        (entry, rest) = postcard::take_from_bytes(rest).map_err(|_| FORMAT.damaged())?;
        entries.push(entry);
    }
    Ok(entries)
}
