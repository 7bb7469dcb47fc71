//! Memtables and SSTables, read forwards as one sorted run of cells.

use gale_machine::Micros;

use crate::cell::{CellRef, Position};
use crate::memtable::{MemtableCursor, Sorted};
use crate::sstable::SstableCursor;
use crate::{Cell, Result};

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

    async fn seek(&mut self, target: &Sorted) -> Result<()> {
        match self {
            Self::Memory(cursor) => cursor.seek(target),
            Self::Stored(cursor) => cursor.seek(target.cell.view()).await?,
        }
        Ok(())
    }
}

pub struct Merge<'a> {
    /// Those with cells left, the one with the next cell last.
    sources: Vec<Source<'a>>,
}

impl<'a> Merge<'a> {
    pub async fn starting_at(mut sources: Vec<Source<'a>>, start: Position<'_>) -> Result<Self> {
        let start = Sorted::new(start.to_cell());
        for source in &mut sources {
            source.seek(&start).await?;
        }
        let mut merge = Self { sources };
        merge.sort();
        Ok(merge)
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
        if self.current().is_none() {
            self.sources.pop();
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
    pub async fn skip_to(&mut self, target: Cell) -> Result<()> {
        let target = Sorted::new(target);
        for source in &mut self.sources {
            if source.current().is_some_and(|cell| cell.compare(target.cell.view()).is_lt()) {
                source.seek(&target).await?;
            }
        }
        self.sort();
        Ok(())
    }

    fn sort(&mut self) {
        self.sources.retain(|source| source.current().is_some());
        self.sources.sort_unstable_by(Self::order);
    }

    fn order(left: &Source, right: &Source) -> std::cmp::Ordering {
        left.current()
            .zip(right.current())
            .map_or(std::cmp::Ordering::Equal, |(left, right)| right.compare(left))
    }
}
