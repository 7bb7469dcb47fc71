//! Memtables and SSTables, read as one sorted run of cells.

use gale_machine::Micros;

use crate::cell::{CellRef, Position};
use crate::memtable::{MemtableCursor, Sorted};
use crate::sstable::SstableCursor;
use crate::{Cell, Result};

/// After this many unwanted cells in a row, seeking past the rest is cheaper.
const STEPS_BEFORE_SEEK: usize = 8;

pub enum Source<'a> {
    Memory(MemtableCursor<'a>),
    Stored(SstableCursor<'a>),
}

impl Source<'_> {
    /// No cell of the family is later. `None` if it has none.
    pub fn timestamp_bound(&self, family: u16) -> Option<Micros> {
        match self {
            Self::Memory(_) => Some(Micros::MAX),
            Self::Stored(cursor) => cursor.last_timestamp(family),
        }
    }

    fn current(&self) -> Option<CellRef<'_>> {
        match self {
            Self::Memory(cursor) => cursor.current().map(Cell::view),
            Self::Stored(cursor) => cursor.current(),
        }
    }

    fn deletes_versions(&self) -> bool {
        match self {
            Self::Memory(cursor) => cursor.deletes_versions(),
            Self::Stored(cursor) => cursor.deletes_versions(),
        }
    }

    async fn seek(&mut self, target: &Sorted) -> Result<()> {
        match self {
            Self::Memory(cursor) => cursor.seek(target),
            Self::Stored(cursor) => cursor.seek(target.cell.view()).await?,
        }
        Ok(())
    }
}

pub struct Merge<'a> {
    /// The one with the next cell is last, and those with no cells left are first.
    sources: Vec<Source<'a>>,
}

impl<'a> Merge<'a> {
    /// It has no current cell until it is told where to be.
    pub fn of(sources: Vec<Source<'a>>) -> Self {
        Self { sources }
    }

    pub async fn starting_at(sources: Vec<Source<'a>>, start: Position<'_>) -> Result<Self> {
        let mut merge = Self::of(sources);
        merge.seek(start).await?;
        Ok(merge)
    }

    /// Forwards or backwards.
    pub async fn seek(&mut self, target: Position<'_>) -> Result<()> {
        self.seek_those(target, |_| true).await
    }

    /// The last row before this one that any source has a cell of. Seek afterwards.
    pub async fn row_before(&mut self, row: &[u8]) -> Result<Option<Vec<u8>>> {
        let (target, mut last) = (Sorted::new(Position::row_start(row).to_cell()), None);
        for source in &mut self.sources {
            last = last.max(match source {
                Source::Memory(cursor) => cursor.row_before(&target),
                Source::Stored(cursor) => cursor.row_before(target.cell.view()).await?,
            });
        }
        Ok(last)
    }

    pub fn current(&self) -> Option<CellRef<'_>> {
        self.sources.last()?.current()
    }

    pub fn share(&self) -> Option<Cell> {
        match self.sources.last()? {
            Source::Memory(cursor) => cursor.current().cloned(),
            Source::Stored(cursor) => cursor.share(),
        }
    }

    pub async fn advance(&mut self) -> Result<()> {
        match self.sources.last_mut() {
            Some(Source::Memory(cursor)) => cursor.advance(),
            Some(Source::Stored(cursor)) => cursor.advance().await?,
            None => return Ok(()),
        }
        // Only the last is out of place, and it usually stays where it is.
        for index in (1..self.sources.len()).rev() {
            if Self::order(&self.sources[index - 1], &self.sources[index]).is_le() {
                break;
            }
            self.sources.swap(index - 1, index);
        }
        Ok(())
    }

    /// Never moves backwards.
    pub async fn skip_to(&mut self, target: Position<'_>) -> Result<()> {
        self.seek_those(target, |source| source.current().is_some_and(|cell| cell.position() < target)).await
    }

    /// As `skip_to`, for a target that is likely to be near.
    pub async fn step_to(&mut self, target: Position<'_>) -> Result<()> {
        for _ in 0..STEPS_BEFORE_SEEK {
            if self.current().is_none_or(|cell| cell.position() >= target) {
                return Ok(());
            }
            self.advance().await?;
        }
        self.skip_to(target).await
    }

    /// As `skip_to`, in the sources where that passes no deletion which hides versions beyond the target.
    pub async fn skip_values_to(&mut self, target: Position<'_>) -> Result<()> {
        let is_behind = |source: &Source| source.current().is_some_and(|cell| cell.position() < target);
        self.seek_those(target, |source| is_behind(source) && !source.deletes_versions()).await
    }

    async fn seek_those(&mut self, target: Position<'_>, must_seek: impl Fn(&Source) -> bool) -> Result<()> {
        let mut encoded = None;
        for source in &mut self.sources {
            if must_seek(source) {
                source.seek(encoded.get_or_insert_with(|| Sorted::new(target.to_cell()))).await?;
            }
        }
        self.sources.sort_unstable_by(Self::order);
        Ok(())
    }

    fn order(left: &Source, right: &Source) -> std::cmp::Ordering {
        match (left.current(), right.current()) {
            (Some(left), Some(right)) => right.compare(left),
            (left, right) => left.is_some().cmp(&right.is_some()),
        }
    }
}
