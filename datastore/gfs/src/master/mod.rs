//! The master: places chunks, seals them, and says which are garbage.

mod locations;
mod namespace;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::{join_all, try_join_all};
use gale_chubby::{Revision, Sequencer, Session};
use gale_machine::{Clock, random_id};
#[cfg(test)]
pub use locations::GRACE;
use locations::Locations;
use namespace::{FileRecord, Namespace};
use parking_lot::Mutex;

use crate::protocol::{
    Chunk, ChunkHandle, DiskId, Heartbeat, Located, MasterService, Peers, Urgency, WriterEpoch,
};
use crate::{Error, Result};

pub struct Master {
    namespace: Namespace,
    locations: Mutex<Locations>,
    peers: Arc<Peers>,
    clock: Arc<dyn Clock>,
    replicas: usize,
}

impl Master {
    pub fn new(session: &Session, mastership: Sequencer, peers: Arc<Peers>, replicas: usize) -> Self {
        let namespace = Namespace { cell: session.cell().clone(), mastership };
        Self { namespace, locations: Mutex::default(), peers, clock: session.clock().clone(), replicas }
    }

    pub async fn installation(&self) -> Result<u64> {
        self.namespace.installation().await
    }

    pub fn waive_grace_once(&self) {
        self.locations.lock().has_no_readers = true;
    }

    /// Where chunks are replicated at all, nothing may rest on one disk.
    fn copies_min(&self) -> usize {
        self.replicas.min(2)
    }

    async fn written_by(&self, path: &str, epoch: WriterEpoch) -> Result<(FileRecord, Revision)> {
        let (record, revision) = self.namespace.get(path).await?;
        if record.writer == epoch { Ok((record, revision)) } else { Err(Error::Fenced(path.into())) }
    }

    async fn seal_record(&self, path: &str, mut record: FileRecord, seen: Revision) -> Result<u64> {
        if let Some((chunk, disks)) = record.open.take() {
            record.sealed.push((chunk, self.agree_on_length(chunk, &disks).await?));
            self.namespace.replace(path, &record, seen).await?;
        }
        Ok(record.sealed.iter().map(|(_, length)| u64::from(*length)).sum())
    }

    /// Every replica has all that was acknowledged, so the shortest loses nothing.
    async fn agree_on_length(&self, chunk: Chunk, disks: &[DiskId]) -> Result<u32> {
        let votes =
            join_all(disks.iter().map(|&disk| async move { self.peers.get(disk)?.seal(chunk).await })).await;
        let lengths: Vec<u32> = votes.iter().flatten().copied().collect();
        match votes.into_iter().find_map(Result::err) {
            Some(error) if lengths.len() < self.copies_min() => Err(error),
            _ => lengths
                .into_iter()
                .min()
                .ok_or_else(|| Error::Damaged(format!("chunk {} has no disks", chunk.handle))),
        }
    }
}

/// Keeps a new chunk from the garbage collector, however long adding it takes.
struct BeingAdded<'a>(&'a Mutex<Locations>, ChunkHandle);

impl<'a> BeingAdded<'a> {
    fn new(locations: &'a Mutex<Locations>, handle: ChunkHandle) -> Self {
        locations.lock().being_added.insert(handle);
        Self(locations, handle)
    }
}

impl Drop for BeingAdded<'_> {
    fn drop(&mut self) {
        self.0.lock().being_added.remove(&self.1);
    }
}

#[async_trait]
impl MasterService for Master {
    async fn create(&self, path: &str, fence: Option<&Sequencer>) -> Result<WriterEpoch> {
        // Random, so that the writer of a deleted file cannot write to a new one of the same name.
        let writer = WriterEpoch(random_id() >> 1);
        self.namespace.create(path, &FileRecord { writer, sealed: vec![], open: None }, fence).await?;
        Ok(writer)
    }

    async fn take_over(&self, path: &str) -> Result<()> {
        let (mut record, revision) = self.namespace.get(path).await?;
        // First, or the old writer would answer the seal by adding a chunk.
        record.writer.0 += 1;
        let revision = self.namespace.replace(path, &record, revision).await?;
        self.seal_record(path, record, revision).await.map(drop)
    }

    async fn add_chunk(&self, path: &str, epoch: WriterEpoch, urgency: Urgency) -> Result<Located> {
        let (mut record, revision) = self.written_by(path, epoch).await?;
        if record.open.is_some() {
            return Err(Error::Unavailable(format!("{path} still has an open chunk")));
        }
        let disks = self.locations.lock().emptiest(self.replicas);
        if disks.len() < self.copies_min() {
            return Err(Error::Unavailable(format!("only {} chunkservers are up", disks.len())));
        }
        let chunk = Chunk { handle: ChunkHandle(random_id()), version: epoch.0 };
        let _being_added = BeingAdded::new(&self.locations, chunk.handle);
        // Replicas come before the record: a named chunk with no replica could never be sealed.
        try_join_all(
            disks.iter().map(|&disk| async move { self.peers.get(disk)?.create(chunk, urgency).await }),
        )
        .await?;
        disks.iter().for_each(|&disk| self.locations.lock().note(disk, chunk.handle, self.clock.elapsed()));
        record.open = Some((chunk, disks.clone()));
        self.namespace.replace(path, &record, revision).await?;
        Ok(Located { chunk, length: 0, disks })
    }

    async fn seal(&self, path: &str, epoch: WriterEpoch) -> Result<u64> {
        let (record, revision) = self.written_by(path, epoch).await?;
        self.seal_record(path, record, revision).await
    }

    async fn locate(&self, path: &str) -> Result<Vec<Located>> {
        let (record, _) = self.namespace.get(path).await?;
        let locations = self.locations.lock();
        let locate =
            |(chunk, length): (Chunk, u32)| Located { chunk, length, disks: locations.holders(chunk.handle) };
        Ok(record.sealed.into_iter().map(locate).collect())
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.namespace.list(prefix).await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.namespace.delete(path).await
    }

    async fn room_bytes(&self) -> Result<u64> {
        Ok(self.locations.lock().free_bytes(self.replicas).saturating_sub(crate::chunkserver::RESERVE_BYTES))
    }

    async fn heartbeat(&self, heartbeat: Heartbeat) -> Result<Vec<ChunkHandle>> {
        let named = self.namespace.named_chunks().await?;
        Ok(self.locations.lock().hear(heartbeat, &named, self.clock.elapsed()))
    }
}
