//! An SSTable: sorted cells in a GFS file that never changes. GFS checksums it.
//!
//! ```text
//! file    = block* summary summary_bytes:u32le
//! block   = about 64 KiB of cells, as one LZ4 block
//! summary = format:u8, then in postcard: each block's place and last position, and the Bloom filter
//! ```

mod block;
mod bloom;
mod reader;
mod writer;

pub use block::{BlockCache, block_cache};
use bloom::Bloom;
pub use bloom::RowHash;
use bytes::Bytes;
use gale_machine::Format;
pub use reader::{Sstable, SstableCursor};
use serde::{Deserialize, Serialize};
pub use writer::SstableWriter;

const FORMAT: Format = Format { name: "SSTable", version: 1 };
const BLOCK_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Summary {
    blocks: Vec<BlockEntry>,
    bloom: Bloom,
}

#[derive(Serialize, Deserialize)]
struct BlockEntry {
    offset: u64,
    stored_bytes: u32,
    decoded_bytes: u32,
    /// The block's last cell, without its value.
    last: Bytes,
}
