//! Reads of one tablet. Each sees the newest version of a column at or before a timestamp.

use std::ops::Bound;

use gale_machine::Micros;
use serde::{Deserialize, Serialize};

use crate::cell::{Position, Sequence};
use crate::merge::{Merge, Source};
use crate::sstable::BlockCache;
use crate::tablet::Tablet;
use crate::{Cell, Column, Result};

/// A page ends after about this much, so that no call holds a thread or much memory for long.
const PAGE_BYTES: usize = 1 << 20;
const PAGE_STEPS: usize = 4096;

/// From `start`, up to but not including `end`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowRange {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

impl RowRange {
    pub fn prefixed(prefix: &[u8]) -> Self {
        let end = prefix
            .iter()
            .rposition(|&byte| byte != u8::MAX)
            .map(|last| [&prefix[..last], &[prefix[last] + 1]].concat());
        Self { start: prefix.into(), end }
    }

    pub fn only(row: &[u8]) -> Self {
        Self::between(Bound::Included(row), Bound::Included(row))
    }

    pub fn between(start: Bound<&[u8]>, end: Bound<&[u8]>) -> Self {
        let just_after = |row: &[u8]| [row, &[0]].concat();
        let start = match start {
            Bound::Included(row) => row.into(),
            Bound::Excluded(row) => just_after(row),
            Bound::Unbounded => vec![],
        };
        let end = match end {
            Bound::Included(row) => Some(just_after(row)),
            Bound::Excluded(row) => Some(row.into()),
            Bound::Unbounded => None,
        };
        Self { start, end }
    }

    /// `None` if they have no row in common.
    pub fn overlap(&self, other: &Self) -> Option<Self> {
        let end = self.end.iter().chain(&other.end).min().cloned();
        Some(Self { start: (&self.start).max(&other.start).clone(), end }).filter(|both| !both.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        !self.contains(&self.start)
    }

    pub(crate) fn is_one_row(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.strip_suffix(&[0]) == Some(&self.start))
    }

    pub fn contains(&self, row: &[u8]) -> bool {
        row >= &self.start[..] && self.end.as_deref().is_none_or(|end| row < end)
    }
}

#[derive(Clone, Copy)]
pub struct Scan<'a> {
    pub rows: &'a RowRange,
    pub at: Micros,
    pub rows_max: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    /// Whole rows, in order. There may be none, though more follow.
    pub cells: Vec<Cell>,
    /// Where the next page starts, if the range may have more.
    pub resume_at: Option<Vec<u8>>,
}

pub(crate) async fn get(
    tablet: &Tablet,
    cache: &BlockCache,
    row: &[u8],
    column: Column<'_>,
    at: Micros,
) -> Result<Option<Cell>> {
    let (layers, visible_through) = (tablet.layers(), tablet.visible_through());
    match layers.sources(cache, Some(row)) {
        none if none.is_empty() => Ok(None),
        // Boxed, since a large future is copied at each call that it passes through.
        sources => Box::pin(get_among(sources, visible_through, row, column, at)).await,
    }
}

async fn get_among(
    sources: Vec<Source<'_>>,
    visible_through: Sequence,
    row: &[u8],
    column: Column<'_>,
    at: Micros,
) -> Result<Option<Cell>> {
    let (mut sources, mut deleted_through) = (sources.into_iter(), 0);
    let (wanted, mut newest) = (Position::before(row, column, at), None::<Cell>);
    // A layer at a time, since a row that is often written is in all of them. A deletion hides
    // nothing in a newer layer, which also wins a tie.
    while let Some(source) = sources.next() {
        let merge = Merge::starting_at(vec![source], Position::row_start(row)).await?;
        let mut reader = Reader { merge, visible_through, at, steps: 0 };
        deleted_through = deleted_through.max(reader.pass_deletions(row).await?);
        reader.merge.skip_to(wanted).await?;
        let found = reader.find_version(row, column, deleted_through).await?;
        if found.as_ref().map(Cell::timestamp) > newest.as_ref().map(Cell::timestamp) {
            newest = found;
        }
        let known = newest.as_ref().map(Cell::timestamp);
        if sources.as_slice().iter().all(|older| older.timestamp_bound(column.family) <= known) {
            break;
        }
    }
    Ok(newest)
}

pub(crate) async fn scan(tablet: &Tablet, cache: &BlockCache, scan: Scan<'_>) -> Result<Page> {
    let (layers, visible_through) = (tablet.layers(), tablet.visible_through());
    let merge =
        Merge::starting_at(layers.sources(cache, None), Position::row_start(&scan.rows.start)).await?;
    let mut reader = Reader { merge, visible_through, at: scan.at, steps: 0 };
    let (mut cells, mut rows, mut page_bytes) = (Vec::new(), 0, 0);
    // An SSTable from before a split has other tablets' rows too.
    let is_wanted = |row: &[u8]| scan.rows.contains(row) && tablet.rows.contains(row);
    while let Some(first) = reader.merge.share().filter(|cell| is_wanted(cell.row())) {
        if rows >= scan.rows_max || page_bytes >= PAGE_BYTES || reader.steps >= PAGE_STEPS {
            return Ok(Page { cells, resume_at: Some(first.row().into()) });
        }
        let row_starts_at = cells.len();
        reader.read_row(first.row(), &mut cells).await?;
        rows += usize::from(cells.len() > row_starts_at);
        page_bytes += cells[row_starts_at..].iter().map(|cell| cell.view().encoded().len()).sum::<usize>();
    }
    Ok(Page { cells, resume_at: tablet.rows.end.clone().filter(|end| scan.rows.contains(end)) })
}

struct Reader<'a> {
    merge: Merge<'a>,
    visible_through: Sequence,
    at: Micros,
    steps: usize,
}

impl Reader<'_> {
    async fn read_row(&mut self, row: &[u8], into: &mut Vec<Cell>) -> Result<()> {
        let deleted_through = self.pass_deletions(row).await?;
        while let Some(first) = self.merge.share().filter(|cell| cell.row() == row) {
            into.extend(self.find_version(row, first.column(), deleted_through).await?);
            self.steps += 1;
            self.merge.step_to(Position::after(row, first.column())).await?;
        }
        Ok(())
    }

    /// Gives the sequence of the row's last deletion.
    async fn pass_deletions(&mut self, row: &[u8]) -> Result<Sequence> {
        let mut deleted_through = 0;
        while let Some((_, sequence)) = self.version_in(row, Column::ROW_DELETION) {
            if sequence <= self.visible_through {
                deleted_through = deleted_through.max(sequence);
            }
            self.advance().await?;
        }
        Ok(deleted_through)
    }

    async fn find_version(
        &mut self,
        row: &[u8],
        column: Column<'_>,
        deleted_through: Sequence,
    ) -> Result<Option<Cell>> {
        while let Some((timestamp, sequence)) = self.version_in(row, column) {
            if timestamp > self.at {
                self.merge.skip_to(Position::before(row, column, self.at)).await?;
            } else if deleted_through < sequence && sequence <= self.visible_through {
                return Ok(self.merge.share());
            } else {
                self.advance().await?;
            }
        }
        Ok(None)
    }

    fn version_in(&self, row: &[u8], column: Column) -> Option<(Micros, Sequence)> {
        let cell = self.merge.current().filter(|cell| cell.row() == row && cell.column() == column)?;
        Some((cell.timestamp(), cell.sequence()))
    }

    async fn advance(&mut self) -> Result<()> {
        self.steps += 1;
        self.merge.advance().await
    }
}
