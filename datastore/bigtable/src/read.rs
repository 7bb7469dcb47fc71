//! Reads of one tablet. Each sees the newest version of a column at or before a timestamp.

use std::cmp::Reverse;

use gale_machine::Micros;
use serde::{Deserialize, Serialize};

use crate::cell::{Position, Sequence};
use crate::merge::Merge;
use crate::sstable::BlockCache;
use crate::tablet::Tablet;
use crate::{Cell, Column, Result};

/// A page ends after about this much, so that no call holds a thread or much memory for long.
const PAGE_BYTES: usize = 1 << 20;
const PAGE_STEPS: usize = 4096;
/// After this many unwanted versions in a row, seeking past the rest is cheaper.
const STEPS_BEFORE_SEEK: usize = 8;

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
    let (mut sources, mut deleted_through) = (layers.sources(cache, Some(row)).into_iter(), 0);
    let (wanted, mut newest) = (Position::before(row, column, at), None::<Cell>);
    // A layer at a time, since a row that is often written is in all of them. A deletion hides
    // nothing in a newer layer, which also wins a tie.
    while let Some(source) = sources.next() {
        let merge = Merge::starting_at(vec![source], Position::row_start(row)).await?;
        let mut reader = Reader { merge, visible_through, at, steps: 0 };
        deleted_through = deleted_through.max(reader.pass_deletions(row).await?);
        if reader.merge.current().is_some_and(|cell| cell.position() < wanted) {
            reader.merge.skip_to(wanted.to_cell()).await?;
        }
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
            self.leave_column(row, first.column()).await?;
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
                self.merge.skip_to(Position::before(row, column, self.at).to_cell()).await?;
            } else if deleted_through < sequence && sequence <= self.visible_through {
                return Ok(self.merge.share());
            } else {
                self.advance().await?;
            }
        }
        Ok(None)
    }

    async fn leave_column(&mut self, row: &[u8], column: Column<'_>) -> Result<()> {
        for _ in 0..STEPS_BEFORE_SEEK {
            if self.version_in(row, column).is_none() {
                return Ok(());
            }
            self.advance().await?;
        }
        // No cell has sequence zero.
        let past_the_oldest = Position { row, column, timestamp: Reverse(Micros::MIN), sequence: Reverse(0) };
        self.merge.skip_to(past_the_oldest.to_cell()).await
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
