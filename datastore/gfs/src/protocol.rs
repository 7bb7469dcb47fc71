//! What clients, the master and chunkservers say to one another.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use gale_chubby::{Member, NodeId, Revision, Sequencer};
use gale_network::{Address, Network, service};
use serde::{Deserialize, Serialize};

use crate::{Error, FileStatus, Health, Result};

pub const CHUNK_BYTES_MAX: u32 = 64 << 20;
/// A node may answer pings while its disk hangs.
const DISK_SILENCE_MAX: Duration = Duration::from_secs(15);

/// Random, and never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChunkHandle(pub u64);

/// Names a file's current writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriterEpoch(pub u64);

/// Replicas differ only in how far they got, so a sealed length serves as a version: a replica
/// that was sealed shorter than its chunk is stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedChunk {
    pub handle: ChunkHandle,
    pub length: u32,
}

impl fmt::Display for ChunkHandle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl ChunkHandle {
    pub fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16).map(Self)
    }
}

/// Whether a write may use a disk's reserve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Urgency {
    Ordinary,
    /// It moves data that was already acknowledged, as recovery must even on a full disk.
    Essential,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub node: NodeId,
    pub address: Address,
}

impl Site {
    pub fn of(member: &Member) -> Self {
        Self { node: member.node, address: member.address }
    }

    /// A single node has no other disk to turn to, and so waits for its own.
    pub async fn ask<T>(
        self,
        network: &Network,
        call: impl for<'a> FnOnce(&'a dyn ChunkService) -> futures_util::future::BoxFuture<'a, Result<T>>,
    ) -> Result<T> {
        let server = network.reach::<dyn ChunkService>(self.address)?;
        if network.is_alone() {
            return call(&*server).await;
        }
        let answer = tokio::time::timeout(DISK_SILENCE_MAX, call(&*server)).await;
        answer.unwrap_or_else(|_| Err(Error::Unavailable(format!("the disk of {} hangs", self.address))))
    }
}

/// Where a writer would have its next chunk.
#[derive(Clone, Serialize, Deserialize)]
pub struct Wish {
    pub near: NodeId,
    /// They have just failed it.
    pub avoid: Vec<NodeId>,
    pub urgency: Urgency,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Holding {
    Open,
    Sealed(u32),
    Damaged,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Vote {
    pub length: u32,
    /// The server has run since it made the replica. Otherwise it has found the length by reading,
    /// and may have taken a damaged last append for a torn one.
    pub is_certain: bool,
}

/// The latest state of the cell that a disk has been told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Witnessed {
    pub cell: u64,
    pub revision: Revision,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub node: NodeId,
    pub free_bytes: u64,
    pub has_bucket: bool,
    pub witnessed: Option<Witnessed>,
    pub replicas: Vec<(ChunkHandle, Holding)>,
}

service! {
    /// Every call may be made again.
    pub trait MasterService at "gfs-master", fails with Error {
        /// With `fence`, the file is created only while that lock is held.
        async fn create(&self, path: String, writer: WriterEpoch, fence: Option<Sequencer>) -> ();

        /// Stops the file's writer for good, and seals what it wrote.
        async fn take_over(&self, path: String) -> ();

        /// Adds an empty chunk, after sealing the last.
        async fn add_chunk(&self, path: String, writer: WriterEpoch, wish: Wish) -> (ChunkHandle, Vec<Site>);

        /// Seals the last chunk if it is open, and gives the length of the file.
        async fn seal(&self, path: String, writer: WriterEpoch) -> u64;

        /// The sealed chunks, each with its nearest replica first. Nobody may read an open one,
        /// whose length is not yet agreed.
        async fn locate(&self, path: String, near: NodeId) -> Vec<(SealedChunk, Vec<Site>)>;

        /// For a chunk that is not where it was. It works while a deleted file's chunks last.
        async fn find(&self, chunk: SealedChunk, near: NodeId) -> Vec<Site>;

        async fn list(&self, prefix: String) -> Vec<String>;

        /// Frees the name at once and the chunks later, so that reads under way can finish.
        async fn delete(&self, path: String) -> ();

        /// How much ordinary writes could add, as of the last reports.
        async fn room_bytes(&self) -> u64;

        async fn describe(&self, prefix: String) -> Vec<FileStatus>;

        async fn health(&self) -> Health;

        /// Has every replica read, and the bucket listed.
        async fn verify(&self) -> ();

        /// Does now what the master would do soon.
        async fn repair(&self) -> ();

        async fn resume_collection(&self) -> ();
    }
}

service! {
    pub trait ChunkService at "chunkserver", fails with Error {
        async fn create(&self, handle: ChunkHandle, urgency: Urgency) -> ();

        /// Returns once `data` is synced. After `DiskFull` the replica is unchanged; after any
        /// other error it can only be sealed.
        async fn append(&self, handle: ChunkHandle, offset: u32, data: Bytes, urgency: Urgency) -> ();

        /// Durably refuses all later appends.
        async fn seal(&self, handle: ChunkHandle) -> Vote;

        async fn read(&self, handle: ChunkHandle, offset: u32, length: u32) -> Bytes;

        async fn report(&self) -> Report;

        /// Returns once this disk durably has the chunk.
        async fn fetch(&self, chunk: SealedChunk, from: Vec<Site>, urgency: Urgency) -> ();

        async fn upload(&self, chunk: SealedChunk) -> ();

        /// Removes the first list, and as many of the second as the cache has no room for. It
        /// obeys only a master that is still in office.
        async fn remove(&self, unwanted: Vec<ChunkHandle>, cached: Vec<ChunkHandle>, master: Sequencer) -> ();

        async fn witness(&self, state: Witnessed) -> ();

        /// Reads every sealed replica. The next report names those that failed.
        async fn verify(&self) -> ();
    }
}
