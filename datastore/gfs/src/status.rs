//! What the master tells an operator.

use gale_chubby::NodeId;
use gale_network::Address;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct FileStatus {
    pub path: String,
    pub chunks: Vec<ChunkStatus>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChunkStatus {
    pub handle: String,
    /// Unknown until it is sealed.
    pub bytes: Option<u32>,
    pub replicas: Vec<Address>,
    pub is_in_bucket: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Health {
    pub files: u64,
    pub chunks: u64,
    pub under_replicated_chunks: u64,
    pub chunks_in_bucket: u64,
    /// Damaged or stale, and not yet replaced.
    pub bad_replicas: u64,
    /// Each has a chunk with no whole copy on a node that answers, nor in the bucket.
    pub unreadable_files: Vec<String>,
    /// Why nothing is being deleted.
    pub collection_halted: Option<String>,
    /// What keeps chunks from where they belong.
    pub obstacles: Vec<String>,
    /// Those that answer.
    pub disks: Vec<DiskStatus>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DiskStatus {
    pub node: NodeId,
    pub chunks: u64,
    pub used_bytes: u64,
    pub free_bytes: u64,
    /// On a draining node, the chunks that the others do not yet hold enough copies of.
    pub chunks_to_move: u64,
}
