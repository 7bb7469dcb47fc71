use std::sync::Arc;

use bytes::Buf;
use gale_gfs::{FileReader, Gfs};
use gale_machine::Micros;

use super::block::Block;
use super::{BlockCache, BlockEntry, Census, FORMAT, RowHash, Summary};
use crate::cell::CellRef;
use crate::{Cell, Result, RowRange};

pub struct Sstable {
    pub id: u64,
    file: FileReader,
    summary: Summary,
}

impl Sstable {
    pub const FOLDER: &str = "/bigtable/sstables/";

    pub fn path_of(id: u64) -> String {
        format!("{}{id:016x}", Self::FOLDER)
    }

    pub async fn open(gfs: &Gfs, id: u64) -> Result<Self> {
        let file = gfs.open(&Self::path_of(id)).await?;
        let summary_end = file.size().checked_sub(4).ok_or(FORMAT.damaged())?;
        let summary_bytes = file.read(summary_end, 4).await?.get_u32_le();
        let summary_start = summary_end.checked_sub(summary_bytes.into()).ok_or(FORMAT.damaged())?;
        let summary = FORMAT.decode(&file.read(summary_start, summary_bytes as usize).await?)?;
        Ok(Self { id, file, summary })
    }

    pub fn size_bytes(&self) -> u64 {
        self.file.size()
    }

    /// The last row and the stored size of each block that ends in the range.
    pub fn blocks_ending_in<'a>(
        &'a self,
        rows: &RowRange,
    ) -> impl Iterator<Item = (&'a [u8], u64)> + use<'a> {
        let last_row = |entry: &'a BlockEntry| CellRef::first(&entry.last).map_or(&[][..], CellRef::row);
        let blocks = &self.summary.blocks;
        let place_of = |row: &[u8]| {
            blocks.partition_point(|entry| CellRef::first(&entry.last).is_none_or(|last| last.row() < row))
        };
        let within = place_of(&rows.start)..rows.end.as_deref().map_or(blocks.len(), place_of);
        blocks[within].iter().map(move |entry| (last_row(entry), entry.stored_bytes.into()))
    }

    pub fn census(&self) -> Census {
        self.summary.census
    }

    pub fn may_hold(&self, row: RowHash) -> bool {
        self.summary.bloom.may_hold(row)
    }

    pub fn evict_from(&self, cache: &BlockCache) {
        (0..self.summary.blocks.len()).for_each(|index| drop(cache.remove(&(self.id, index))));
    }

    /// A compaction passes no cache, so as not to push out the blocks that readers use.
    pub fn cursor<'a>(&'a self, cache: Option<&'a BlockCache>) -> SstableCursor<'a> {
        SstableCursor { sstable: self, cache, block: None, block_index: 0, cell_index: 0 }
    }

    async fn read_block(&self, entry: &BlockEntry) -> Result<Arc<Block>> {
        let stored = self.file.read(entry.offset, entry.stored_bytes as usize).await?;
        Ok(Arc::new(Block::decode(&stored, entry.decoded_bytes as usize).ok_or(FORMAT.damaged())?))
    }
}

pub struct SstableCursor<'a> {
    sstable: &'a Sstable,
    cache: Option<&'a BlockCache>,
    block: Option<Arc<Block>>,
    block_index: usize,
    cell_index: usize,
}

impl SstableCursor<'_> {
    pub fn last_timestamp(&self, family: u16) -> Option<Micros> {
        self.sstable.summary.last_timestamps.get(&family).copied()
    }

    pub fn current(&self) -> Option<CellRef<'_>> {
        self.block.as_ref()?.get(self.cell_index)
    }

    pub fn share(&self) -> Option<Cell> {
        self.block.as_ref()?.share(self.cell_index)
    }

    pub async fn seek(&mut self, target: CellRef<'_>) -> Result<()> {
        let ends_before =
            |entry: &BlockEntry| CellRef::first(&entry.last).is_some_and(|last| last.compare(target).is_lt());
        self.enter(self.sstable.summary.blocks.partition_point(ends_before)).await?;
        self.cell_index = self.block.as_ref().map_or(0, |block| block.search(target));
        Ok(())
    }

    pub async fn advance(&mut self) -> Result<()> {
        self.cell_index += 1;
        if self.current().is_none() {
            self.enter(self.block_index + 1).await?;
        }
        Ok(())
    }

    async fn enter(&mut self, index: usize) -> Result<()> {
        let id = (self.sstable.id, index);
        self.block = match self.sstable.summary.blocks.get(index) {
            None => None,
            Some(entry) => Some(match self.cache.and_then(|cache| cache.get(&id)) {
                Some(block) => block,
                None => {
                    // Boxed, so that the future of every read is not as large as that of a miss.
                    let block = Box::pin(self.sstable.read_block(entry)).await?;
                    self.cache.inspect(|cache| cache.insert(id, block.clone()));
                    block
                }
            }),
        };
        (self.block_index, self.cell_index) = (index, 0);
        Ok(())
    }
}
