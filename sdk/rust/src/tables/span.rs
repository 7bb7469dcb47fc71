//! Rust's ranges, as the host takes them.

use std::ops::{Bound, RangeBounds};

use super::host;
use crate::Timestamp;

pub fn of_range<K: AsRef<[u8]>>(range: impl RangeBounds<K>) -> host::Span {
    let just_after = |key: &K| [key.as_ref(), &[0]].concat();
    let start = match range.start_bound() {
        Bound::Included(key) => key.as_ref().into(),
        Bound::Excluded(key) => just_after(key),
        Bound::Unbounded => Vec::new(),
    };
    let end = match range.end_bound() {
        Bound::Included(key) => Some(just_after(key)),
        Bound::Excluded(key) => Some(key.as_ref().into()),
        Bound::Unbounded => None,
    };
    host::Span { start, end }
}

pub fn of_one(key: &[u8]) -> host::Span {
    of_range(key..=key)
}

pub fn of_prefix(prefix: &[u8]) -> host::Span {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX);
    host::Span { start: prefix.into(), end: last.map(|last| [&prefix[..last], &[prefix[last] + 1]].concat()) }
}

/// No cell is from before 1970.
pub fn of_times(range: impl RangeBounds<Timestamp>) -> host::Times {
    let start = match range.start_bound() {
        Bound::Included(time) => time.as_micros().max(0),
        Bound::Excluded(time) => (time.as_micros() + 1).max(0),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(time) => Some((time.as_micros() + 1).max(start)),
        Bound::Excluded(time) => Some(time.as_micros().max(start)),
        Bound::Unbounded => None,
    };
    host::Times { start, end }
}

pub fn size_bytes(span: &host::Span) -> usize {
    size_of::<host::Span>() + span.start.len() + span.end.as_ref().map_or(0, Vec::len)
}
