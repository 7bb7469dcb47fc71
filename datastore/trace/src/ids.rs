//! The ids of traces and spans, and W3C Trace Context's `traceparent` header.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TraceId(pub u128);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SpanId(pub u64);

/// The span under which later work belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    pub trace: TraceId,
    pub span: SpanId,
    pub is_sampled: bool,
}

impl TraceId {
    pub fn parse(text: &str) -> Option<Self> {
        read_hex(text, 32).filter(|id| *id != 0).map(Self)
    }
}

impl Parent {
    /// A later version than 00 may have more fields, which are ignored.
    pub fn parse(header: &str) -> Option<Self> {
        let mut fields = header.trim().split('-');
        let version = read_hex(fields.next()?, 2).filter(|version| *version != 0xff)?;
        let trace = TraceId::parse(fields.next()?)?;
        let span = SpanId(read_hex(fields.next()?, 16).filter(|id| *id != 0)? as u64);
        let is_sampled = read_hex(fields.next()?, 2)? & 1 == 1;
        (version > 0 || fields.next().is_none()).then_some(Self { trace, span, is_sampled })
    }
}

fn read_hex(text: &str, digits: usize) -> Option<u128> {
    let is_plain = text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    u128::from_str_radix(text, 16).ok().filter(|_| is_plain)
}

impl fmt::Display for TraceId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:032x}", self.0)
    }
}

impl fmt::Display for SpanId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "00-{}-{}-{:02x}", self.trace, self.span, u8::from(self.is_sampled))
    }
}
