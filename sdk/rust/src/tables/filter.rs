//! Which cells of a row a read gives.

use std::ops::RangeBounds;

use super::host::FilterStep as Step;
use super::span;
use crate::Timestamp;

/// It runs on the server that has the row. A row of which it passes no cell is left out.
///
/// A pattern is an RE2 expression over raw bytes, which must match the whole. `.` is any byte but a line
/// feed, and `\C` is any byte.
#[derive(Clone, Debug)]
#[must_use]
pub struct Filter(pub(super) Vec<Step>);

impl Filter {
    pub fn all() -> Self {
        Self::of(Step::PassAll)
    }

    pub fn none() -> Self {
        Self::of(Step::BlockAll)
    }

    pub fn family(family: &str) -> Self {
        Self::columns::<&[u8]>(family, ..)
    }

    pub fn column(family: &str, qualifier: impl AsRef<[u8]>) -> Self {
        Self::of(Step::Columns((family.into(), span::of_one(qualifier.as_ref()))))
    }

    pub fn columns<Q: AsRef<[u8]>>(family: &str, qualifiers: impl RangeBounds<Q>) -> Self {
        Self::of(Step::Columns((family.into(), span::of_range(qualifiers))))
    }

    pub fn column_prefix(family: &str, prefix: impl AsRef<[u8]>) -> Self {
        Self::of(Step::Columns((family.into(), span::of_prefix(prefix.as_ref()))))
    }

    /// By the timestamps as they were stored, which is in whole milliseconds unless the table has finer ones.
    pub fn times(times: impl RangeBounds<Timestamp>) -> Self {
        Self::of(Step::Times(span::of_times(times)))
    }

    pub fn value(value: impl AsRef<[u8]>) -> Self {
        Self::of(Step::Values(span::of_one(value.as_ref())))
    }

    /// Values are compared as bytes.
    pub fn values<V: AsRef<[u8]>>(values: impl RangeBounds<V>) -> Self {
        Self::of(Step::Values(span::of_range(values)))
    }

    /// Passes a value of the same length that has all these bits set.
    pub fn value_has_bits(mask: impl AsRef<[u8]>) -> Self {
        Self::of(Step::Bitmask(mask.as_ref().into()))
    }

    pub fn key_matches(pattern: impl AsRef<[u8]>) -> Self {
        Self::of(Step::KeyPattern(pattern.as_ref().into()))
    }

    pub fn family_matches(pattern: &str) -> Self {
        Self::of(Step::FamilyPattern(pattern.into()))
    }

    pub fn qualifier_matches(pattern: impl AsRef<[u8]>) -> Self {
        Self::of(Step::QualifierPattern(pattern.as_ref().into()))
    }

    pub fn value_matches(pattern: impl AsRef<[u8]>) -> Self {
        Self::of(Step::ValuePattern(pattern.as_ref().into()))
    }

    /// The pattern that matches exactly these bytes, for putting someone's text into a longer one.
    pub fn quote(text: impl AsRef<[u8]>) -> String {
        let quote = |&byte: &u8| {
            if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!(r"\x{byte:02X}") }
        };
        text.as_ref().iter().map(quote).collect::<Vec<String>>().concat()
    }

    /// This many versions of each column.
    pub fn newest(versions: u32) -> Self {
        Self::of(Step::NewestInColumn(versions))
    }

    /// The first cells of each row.
    pub fn take_cells(count: u32) -> Self {
        Self::of(Step::FirstInRow(count))
    }

    /// All but the first cells of each row.
    pub fn skip_cells(count: u32) -> Self {
        Self::of(Step::SkipInRow(count))
    }

    /// Passes each row with this probability.
    pub fn sample(probability: f64) -> Self {
        Self::of(Step::RowSample(probability))
    }

    pub fn strip_values() -> Self {
        Self::of(Step::StripValue)
    }

    /// Up to 15 of `a-z`, `0-9` and `-`. Only one filter of a chain may apply a label.
    pub fn label(label: &str) -> Self {
        Self::of(Step::Label(label.into()))
    }

    /// Puts its cells straight into the result, past the filters that follow.
    pub fn sink() -> Self {
        Self::of(Step::Sink)
    }

    /// Each gets what the one before it passed.
    pub fn chain(filters: impl IntoIterator<Item = Self>) -> Self {
        Self::joined(filters, Step::Chain)
    }

    /// Gives a cell once for each that passes it.
    pub fn interleave(filters: impl IntoIterator<Item = Self>) -> Self {
        Self::joined(filters, Step::Interleave)
    }

    /// `then` for a row of which the predicate passes any cell, and `otherwise` for the others.
    pub fn when(predicate: Self, then: Self, otherwise: Self) -> Self {
        Self::joined([predicate, then, otherwise], |_| Step::Condition)
    }

    /// The [`chain`](Self::chain) of this and the next.
    pub fn then(mut self, next: Self) -> Self {
        // A long chain stays one level deep.
        let Some(&Step::Chain(count)) = self.0.last() else { return Self::chain([self, next]) };
        self.0.pop();
        self.0.extend(next.0.into_iter().chain([Step::Chain(count + 1)]));
        self
    }

    pub(super) fn size_bytes(&self) -> usize {
        let size_bytes = |step: &Step| match step {
            Step::KeyPattern(bytes) | Step::QualifierPattern(bytes) => bytes.len(),
            Step::ValuePattern(bytes) | Step::Bitmask(bytes) => bytes.len(),
            Step::Columns((_, span)) | Step::Values(span) => span::size_bytes(span),
            _ => 0,
        };
        size_of_val(&self.0[..]) + self.0.iter().map(size_bytes).sum::<usize>()
    }

    fn of(step: Step) -> Self {
        Self(vec![step])
    }

    fn joined(filters: impl IntoIterator<Item = Self>, join: impl FnOnce(u32) -> Step) -> Self {
        let mut count = 0;
        let mut steps: Vec<_> =
            filters.into_iter().inspect(|_| count += 1).flat_map(|filter| filter.0).collect();
        steps.push(join(count));
        Self(steps)
    }
}
