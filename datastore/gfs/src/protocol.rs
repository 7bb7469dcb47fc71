//! What clients, the master and chunkservers say to one another. A peer in the same process
//! implements these traits directly.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use gale_chubby::Sequencer;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

pub const CHUNK_BYTES_MAX: u32 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChunkHandle(pub u64);

/// Random, so that a replaced disk is never taken for the old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DiskId(pub u64);

/// Names a file's current writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriterEpoch(pub u64);

/// A replica answers only to its own version, which is the epoch that the chunk was made in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    pub handle: ChunkHandle,
    pub version: u64,
}

impl fmt::Display for ChunkHandle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

/// Whether a write may use a disk's reserve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    Ordinary,
    /// It moves data that was already acknowledged, as recovery must even on a full disk.
    Essential,
}

#[derive(Clone, Debug)]
pub struct Located {
    pub chunk: Chunk,
    pub length: u32,
    pub disks: Vec<DiskId>,
}

pub struct Heartbeat {
    pub disk: DiskId,
    pub free_bytes: u64,
    pub chunks: Vec<ChunkHandle>,
}

#[async_trait]
pub trait MasterService: Send + Sync + 'static {
    /// With `fence`, the file is created only while that lock is held.
    async fn create(&self, path: &str, fence: Option<&Sequencer>) -> Result<WriterEpoch>;

    /// Stops the file's writer for good, and seals what it wrote.
    async fn take_over(&self, path: &str) -> Result<()>;

    /// Adds an empty chunk. The one before it must be sealed.
    async fn add_chunk(&self, path: &str, epoch: WriterEpoch, urgency: Urgency) -> Result<Located>;

    /// Seals the last chunk if it is open, and gives the length of the file.
    async fn seal(&self, path: &str, epoch: WriterEpoch) -> Result<u64>;

    /// The sealed chunks. Nobody may read an open one, whose length is not yet agreed.
    async fn locate(&self, path: &str) -> Result<Vec<Located>>;

    async fn list(&self, prefix: &str) -> Result<Vec<String>>;

    /// Frees the name at once and the chunks later, so that reads under way can finish.
    async fn delete(&self, path: &str) -> Result<()>;

    /// How much ordinary writes could add, as of the last heartbeats.
    async fn room_bytes(&self) -> Result<u64>;

    /// Answers with the chunks that the server should remove.
    async fn heartbeat(&self, heartbeat: Heartbeat) -> Result<Vec<ChunkHandle>>;
}

#[async_trait]
pub trait ChunkService: Send + Sync + 'static {
    async fn create(&self, chunk: Chunk, urgency: Urgency) -> Result<()>;

    /// Returns once `data` is synced. After `DiskFull` the replica is unchanged; after any other
    /// error it can only be sealed.
    async fn append(&self, chunk: Chunk, offset: u32, data: Bytes, urgency: Urgency) -> Result<()>;

    /// Durably refuses all later appends, and gives the replica's length.
    async fn seal(&self, chunk: Chunk) -> Result<u32>;

    async fn read(&self, chunk: Chunk, offset: u32, length: u32) -> Result<Bytes>;
}

/// The chunkservers that this node can reach.
#[derive(Default)]
pub struct Peers(RwLock<HashMap<DiskId, Arc<dyn ChunkService>>>);

impl Peers {
    pub fn add(&self, disk: DiskId, server: Arc<dyn ChunkService>) {
        self.0.write().insert(disk, server);
    }

    pub fn get(&self, disk: DiskId) -> Result<Arc<dyn ChunkService>> {
        let server = self.0.read().get(&disk).cloned();
        server.ok_or_else(|| Error::Unavailable(format!("no chunkserver has disk {:016x}", disk.0)))
    }
}
