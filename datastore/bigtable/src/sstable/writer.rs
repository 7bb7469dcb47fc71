use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use gale_gfs::FileWriter;
use gale_machine::Micros;

use super::{BLOCK_BYTES, BlockEntry, Bloom, Census, FORMAT, RowHash, Summary};
use crate::Result;
use crate::cell::CellRef;

/// Each append is a sync, so blocks are gathered to this size.
const APPEND_BYTES: usize = 1 << 20;

pub struct SstableWriter {
    file: FileWriter,
    /// Compressed blocks that are not yet in the file.
    unwritten: Vec<u8>,
    block: Vec<u8>,
    last_cell_at: usize,
    blocks: Vec<BlockEntry>,
    rows: Vec<RowHash>,
    last_timestamps: BTreeMap<u16, Micros>,
}

impl SstableWriter {
    pub fn new(file: FileWriter) -> Self {
        Self {
            file,
            unwritten: vec![],
            block: vec![],
            last_cell_at: 0,
            blocks: vec![],
            rows: vec![],
            last_timestamps: BTreeMap::new(),
        }
    }

    /// Cells must come in order.
    pub async fn add(&mut self, cell: CellRef<'_>) -> Result<()> {
        if self.last_cell().is_none_or(|last| last.row() != cell.row()) {
            self.rows.push(RowHash::of(cell.row()));
        }
        let last = self.last_timestamps.entry(cell.column().family).or_insert(Micros::MIN);
        *last = cell.timestamp().max(*last);
        self.last_cell_at = self.block.len();
        self.block.put_slice(cell.encoded());
        if self.block.len() >= BLOCK_BYTES {
            self.end_block();
        }
        if self.unwritten.len() >= APPEND_BYTES {
            self.file.append(std::mem::take(&mut self.unwritten).into()).await?;
        }
        Ok(())
    }

    pub async fn finish(mut self, census: Census) -> Result<()> {
        self.end_block();
        let summary = FORMAT.encode(&Summary {
            blocks: self.blocks,
            bloom: Bloom::of(&self.rows),
            last_timestamps: self.last_timestamps,
            census,
        });
        self.unwritten.put_slice(&summary);
        self.unwritten.put_u32_le(summary.len() as u32);
        self.file.append(self.unwritten.into()).await?;
        Ok(self.file.finish().await?)
    }

    fn last_cell(&self) -> Option<CellRef<'_>> {
        CellRef::first(self.block.get(self.last_cell_at..)?)
    }

    fn end_block(&mut self) {
        let Some(last) = self.last_cell() else { return };
        let compressed = lz4_flex::block::compress(&self.block);
        let entry = BlockEntry {
            offset: self.file.size() + self.unwritten.len() as u64,
            stored_bytes: compressed.len() as u32,
            decoded_bytes: self.block.len() as u32,
            last: Bytes::copy_from_slice(last.position().to_cell().view().encoded()),
        };
        self.blocks.push(entry);
        self.unwritten.put_slice(&compressed);
        self.block.clear();
    }
}
