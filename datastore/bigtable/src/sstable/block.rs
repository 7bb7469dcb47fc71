//! A run of cells, decoded, and the cache of those.

use std::sync::Arc;

use bytes::Bytes;

use crate::Cell;
use crate::cell::{self, CellRef};

pub struct Block {
    cells: Bytes,
    starts: Vec<u32>,
}

impl Block {
    pub fn decode(compressed: &[u8], size_bytes: usize) -> Option<Self> {
        let cells = Bytes::from(lz4_flex::block::decompress(compressed, size_bytes).ok()?);
        let (mut starts, mut start) = (Vec::new(), 0);
        for cell in cell::split(&cells) {
            starts.push(start);
            start += cell?.encoded().len() as u32;
        }
        (!starts.is_empty()).then_some(Self { cells, starts })
    }

    pub fn get(&self, index: usize) -> Option<CellRef<'_>> {
        CellRef::first(&self.cells[*self.starts.get(index)? as usize..])
    }

    pub fn share(&self, index: usize) -> Option<Cell> {
        Some(self.get(index)?.share(&self.cells))
    }

    /// The index of the first cell that is not before `target`.
    pub fn search(&self, target: CellRef) -> usize {
        let is_before = |&start: &u32| {
            CellRef::first(&self.cells[start as usize..]).is_some_and(|cell| cell.compare(target).is_lt())
        };
        self.starts.partition_point(is_before)
    }
}

/// An SSTable's id, and the index of a block in it.
pub type BlockId = (u64, usize);
pub type BlockCache = quick_cache::sync::Cache<BlockId, Arc<Block>, BySize>;

pub fn block_cache(capacity_bytes: u64) -> BlockCache {
    BlockCache::with_weighter((capacity_bytes as usize / super::BLOCK_BYTES).max(1), capacity_bytes, BySize)
}

#[derive(Clone)]
pub struct BySize;

impl quick_cache::Weighter<BlockId, Arc<Block>> for BySize {
    fn weight(&self, _: &BlockId, block: &Arc<Block>) -> u64 {
        (block.cells.len() + size_of_val(&block.starts[..])) as u64
    }
}
