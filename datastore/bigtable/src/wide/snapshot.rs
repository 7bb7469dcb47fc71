//! A tablet's cells as of one moment.

use gale_machine::Micros;

use super::sieve::Families;
use crate::cell::{Position, Sequence};
use crate::memtable::Memtable;
use crate::merge::{Merge, Source};
use crate::server::Server;
use crate::shadow::{Seen, Shadow};
use crate::sstable::Sstable;
use crate::tablet::{Layers, Tablet};
use crate::{Cell, Column, Result};

/// Cells that are not yet logged are numbered from here.
pub const PROVISIONAL: Sequence = 1 << 63;

#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub server: &'a Server,
    pub layers: &'a Layers,
    visible_through: Sequence,
}

impl<'a> Snapshot<'a> {
    pub fn new(server: &'a Server, tablet: &Tablet, layers: &'a Layers) -> Self {
        Self::through(server, layers, tablet.visible_through())
    }

    pub fn through(server: &'a Server, layers: &'a Layers, visible_through: Sequence) -> Self {
        Self { server, layers, visible_through }
    }

    /// The column's newest version at or before `at`, as if `pending` had been written.
    pub async fn newest(
        self,
        pending: &Memtable,
        key: &[u8],
        column: Column<'_>,
        at: Micros,
    ) -> Result<Option<Cell>> {
        let family = self.layers.schema.index_of(column.family).map_or(0, |index| 1 << index);
        let mut sources = self.sources(Some(key), family);
        sources.push(Source::Memory(pending.cursor()));
        let (mut merge, mut shadow) =
            (Merge::starting_at(sources, Position::row_start(key)).await?, Shadow::default());
        self.skip_to_version(&mut merge, &mut shadow, key, column, at).await?;
        while let Some(cell) = merge.current().filter(|cell| cell.row() == key && cell.column() == column) {
            if self.shows(cell.sequence()) && shadow.judge(cell) == Seen::Value && cell.timestamp() <= at {
                return Ok(merge.share());
            }
            merge.advance().await?;
            tokio::task::consume_budget().await;
        }
        Ok(None)
    }

    /// From the start of the row, with every deletion on the way that concerns the column. Some of its
    /// later versions may still follow.
    pub async fn skip_to_version(
        self,
        merge: &mut Merge<'_>,
        shadow: &mut Shadow,
        key: &[u8],
        column: Column<'_>,
        at: Micros,
    ) -> Result<()> {
        while let Some(cell) = merge.current().filter(|cell| cell.row() == key && cell.column().family == 0) {
            if self.shows(cell.sequence()) {
                shadow.judge(cell);
            }
            merge.advance().await?;
        }
        merge.skip_to(Position::before(key, column, Micros::MAX)).await?;
        merge.skip_values_to(Position::before(key, column, at)).await
    }

    pub fn shows(self, sequence: Sequence) -> bool {
        sequence <= self.visible_through || sequence >= PROVISIONAL
    }

    pub fn sources(self, only_row: Option<&[u8]>, families: Families) -> Vec<Source<'a>> {
        let is_wanted =
            |family: &u16| self.layers.schema.index_of(*family).is_some_and(|at| families >> at & 1 != 0);
        self.layers.sources_among(only_row, |sstable: &Sstable| {
            let cache =
                if self.layers.is_in_memory(sstable) { &self.server.resident } else { &self.server.cache };
            sstable.scope().families.iter().any(is_wanted).then_some(cache)
        })
    }
}
