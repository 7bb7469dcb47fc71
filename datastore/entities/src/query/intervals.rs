//! The encodings that one part of a position may have.

use std::ops::Range;

use crate::Operator;
use crate::ordered::{END, past};

/// Sorted, and none empty.
#[derive(Clone, PartialEq)]
pub struct Intervals(Vec<Range<Vec<u8>>>);

impl Intervals {
    pub fn all() -> Self {
        Self(std::iter::once(Vec::new()..END.into()).collect())
    }

    /// Keeps what compares so with `bound`. All that starts with `bound` counts as equal to it.
    pub fn narrow(&mut self, operator: Operator, bound: Vec<u8>) {
        let (least, beyond, greatest) = (Vec::new(), past(&bound), END.to_vec());
        let wanted = match operator {
            Operator::Equal | Operator::In => [Some(bound..beyond), None],
            Operator::Less => [Some(least..bound), None],
            Operator::LessOrEqual => [Some(least..beyond), None],
            Operator::Greater => [Some(beyond..greatest), None],
            Operator::GreaterOrEqual => [Some(bound..greatest), None],
            Operator::NotEqual | Operator::NotIn => [Some(least..bound), Some(beyond..greatest)],
        };
        let overlaps = self.0.iter().flat_map(|known| {
            (wanted.iter().flatten()).map(|wanted| {
                (&known.start).max(&wanted.start).clone()..(&known.end).min(&wanted.end).clone()
            })
        });
        self.0 = overlaps.filter(|overlap| overlap.start < overlap.end).collect();
    }

    /// Keeps just these distinct values, of those that it has.
    pub fn keep_only(&mut self, values: impl Iterator<Item = Vec<u8>>) {
        let mut kept: Vec<_> = values.filter(|value| self.contains(value)).collect();
        kept.sort();
        self.0 = kept.into_iter().map(|value| value.clone()..past(&value)).collect();
    }

    /// The least that is allowed and not below `part`.
    pub fn next_from<'a>(&'a self, part: &'a [u8]) -> Option<&'a [u8]> {
        self.0
            .get(self.0.partition_point(|interval| &interval.end[..] <= part))
            .map(|interval| part.max(&interval.start))
    }

    pub fn has_gaps(&self) -> bool {
        self.0.len() > 1
    }

    pub fn contains(&self, part: &[u8]) -> bool {
        self.next_from(part) == Some(part)
    }

    /// From the least that is allowed to just past the greatest.
    pub fn span(&self) -> Option<Range<&[u8]>> {
        Some(&self.0.first()?.start[..]..&self.0.last()?.end[..])
    }
}
