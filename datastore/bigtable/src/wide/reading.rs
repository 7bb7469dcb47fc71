//! A read, from tablet to tablet. It fetches a portion only when asked, and holds nothing between two.

use std::collections::VecDeque;

use gale_chubby::Patience;
use serde::{Deserialize, Serialize};

use super::limits::{KEY_BYTES_MAX, RANGES_MAX};
use super::scan::{Portion, PortionRead, after_every_key, read_portion};
use super::{Filter, Row, WideTable, require};
use crate::protocol::Place;
use crate::router::patiently;
use crate::{Error, Result, RowRange};

const RANGES_PER_PORTION: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Query {
    /// In any order, and they may overlap.
    pub ranges: Vec<RowRange>,
    pub is_reversed: bool,
    pub filter: Filter,
    /// The only ones that the filter sees, if there is a list.
    pub families: Option<Vec<String>>,
    pub rows_max: u64,
}

impl Query {
    pub fn of(ranges: Vec<RowRange>) -> Self {
        Self { ranges, is_reversed: false, filter: Filter::PassAll, families: None, rows_max: u64::MAX }
    }

    /// Refuses what a read would.
    pub fn check(&self) -> Result<()> {
        check_ranges(&self.ranges).and_then(|()| self.filter.check())
    }

    /// Leaves out the rows that come before this one, in the order of reading.
    pub fn resume_at(&mut self, place: &[u8]) -> Result<()> {
        let left = match self.is_reversed {
            true => RowRange { start: vec![], end: Some(place.into()) },
            false => RowRange { start: place.into(), end: None },
        };
        check_ranges(std::slice::from_ref(&left)).and(check_ranges(&self.ranges))?;
        join(&mut self.ranges);
        self.ranges = self.ranges.iter().filter_map(|range| range.overlap(&left)).collect();
        Ok(())
    }
}

/// Each row is read as of one moment, but not all of them as of the same.
pub struct Reading {
    table: WideTable,
    /// The next ranges are in here.
    portion: Portion,
    later: VecDeque<RowRange>,
}

impl Reading {
    pub(super) fn new(table: WideTable, query: Query) -> Result<Self> {
        let Query { mut ranges, is_reversed, filter, families, rows_max } = query;
        check_ranges(&ranges)?;
        join(&mut ranges);
        filter.check_shape()?;
        if is_reversed {
            ranges.reverse();
        }
        if ranges.is_empty() {
            filter.check()?;
        }
        let later = ranges.split_off(ranges.len().min(RANGES_PER_PORTION)).into();
        Ok(Self { table, portion: Portion { ranges, is_reversed, filter, families, rows_max }, later })
    }

    /// For [`Query::resume_at`]. `None` once all is read.
    pub fn place(&self) -> Option<Vec<u8>> {
        let next = self.portion.ranges.first().filter(|_| self.portion.rows_max > 0)?;
        Some(if self.portion.is_reversed {
            next.end.clone().unwrap_or_else(after_every_key)
        } else {
            next.start.clone()
        })
    }

    /// About 1 MiB of whole rows, or none where the filter passed none. `None` once all is read.
    pub async fn next(&mut self) -> Result<Option<Vec<Row>>> {
        if self.portion.ranges.is_empty() || self.portion.rows_max == 0 {
            return Ok(None);
        }
        let PortionRead { rows, ranges_done, rest } = patiently(Patience::FAILOVER, || self.fetch()).await?;
        let ranges = &mut self.portion.ranges;
        ranges.drain(..ranges_done.min(ranges.len()));
        if let Some((next, rest)) = ranges.first_mut().zip(rest) {
            *next = rest;
        }
        ranges.extend(self.later.drain(..(RANGES_PER_PORTION - ranges.len()).min(self.later.len())));
        self.portion.rows_max = self.portion.rows_max.saturating_sub(rows.len() as u64);
        Ok(Some(rows))
    }

    async fn fetch(&self) -> Result<PortionRead> {
        let (first, table, router) = (&self.portion.ranges[0], self.table.name(), self.table.router());
        let last = self.portion.is_reversed.then(|| last_key_in(first));
        let row = last.as_ref().unwrap_or(&first.start);
        if let Some((server, tablet)) = router.local_tablet(table, row) {
            // Boxed, since a large future is copied at each call that it passes through.
            return Box::pin(read_portion(&server, &tablet, &self.portion)).await;
        }
        let place = Place { table: table.into(), row: row.clone() };
        let read = router.call(table, row, |server| server.read(place, self.portion.clone()));
        read.await.map_err(Error::into_repeatable)
    }
}

/// Leaves them apart, and in order.
fn join(ranges: &mut Vec<RowRange>) {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by(|left, right| left.start.cmp(&right.start));
    ranges.dedup_by(|next, kept| {
        let is_joined = kept.contains(&next.start);
        if is_joined {
            kept.end = kept.end.take().zip(next.end.take()).map(|(kept, next)| kept.max(next));
        }
        is_joined
    });
}

/// So long that no tablet begins between it and the end of the range.
fn last_key_in(range: &RowRange) -> Vec<u8> {
    let mut key = after_every_key();
    match range.end.as_ref().and_then(|end| end.split_last()) {
        Some((0, before)) => return before.into(),
        Some((last, before)) => _ = key.splice(..=before.len(), before.iter().copied().chain([last - 1])),
        None => {}
    }
    key
}

fn check_ranges(ranges: &[RowRange]) -> Result<()> {
    require(ranges.len() <= RANGES_MAX, || format!("a read may name at most {RANGES_MAX} keys and ranges"))?;
    // The key just after the longest has a zero more.
    let is_short = |key: &Vec<u8>| {
        key.strip_suffix(&[0]).unwrap_or(key).len() <= KEY_BYTES_MAX || *key == after_every_key()
    };
    require(ranges.iter().all(|range| is_short(&range.start) && range.end.iter().all(is_short)), || {
        format!("a row key, or the edge of a range of them, may have at most {KEY_BYTES_MAX} bytes")
    })
}
