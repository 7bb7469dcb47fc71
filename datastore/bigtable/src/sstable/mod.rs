//! An SSTable: sorted cells in a GFS file that never changes. GFS checksums it.
//!
//! ```text
//! file    = block* summary summary_bytes:u32le
//! block   = about 16 KiB of cells, as one LZ4 block
//! summary = format:u8, then in postcard: each block's place and last position, the Bloom filter,
//!           each family's latest timestamp, and a census of the cells
//! ```

mod block;
mod bloom;
mod reader;
mod writer;

use std::collections::BTreeMap;

pub use block::{BlockCache, block_cache};
use bloom::Bloom;
pub use bloom::RowHash;
use bytes::Bytes;
use gale_machine::{Format, Micros};
pub use reader::{Sstable, SstableCursor};
use serde::{Deserialize, Serialize};
pub use writer::SstableWriter;

const FORMAT: Format = Format { name: "SSTable", version: 1 };
/// A read that misses the cache decodes a whole block, for what is often one small cell.
const BLOCK_BYTES: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
struct Summary {
    blocks: Vec<BlockEntry>,
    bloom: Bloom,
    last_timestamps: BTreeMap<u16, Micros>,
    census: Census,
}

/// How much a major compaction would drop, if it waited until `perished_at`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Census {
    pub all: Amount,
    pub perishable: Amount,
    pub perished_at: Micros,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Amount {
    pub cells: u64,
    pub bytes: u64,
}

impl Amount {
    pub fn plus(self, other: Self) -> Self {
        Self { cells: self.cells + other.cells, bytes: self.bytes + other.bytes }
    }
}

#[derive(Serialize, Deserialize)]
struct BlockEntry {
    offset: u64,
    stored_bytes: u32,
    decoded_bytes: u32,
    /// The block's last cell, without its value.
    last: Bytes,
}
