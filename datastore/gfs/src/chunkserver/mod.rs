//! A chunkserver: serves the replicas on one disk, copies others to it, and scrubs them.

pub mod identity;
mod inventory;
mod polling;
mod replica;
mod shelf;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gale_chubby::{Cell, NodeId, Sequencer};
use gale_machine::{blocking, blocking_in_place, random_id, uninterrupted};
use gale_network::Network;
use gale_trace::traced;
pub use inventory::Inventory;
use parking_lot::Mutex;
use polling::Polling;
pub use replica::RESERVE_BYTES;
use replica::{Name, Replica, Stage};
use shelf::Shelf;
use tokio::time::sleep;

use crate::bucket::BucketFolder;
use crate::protocol::{ChunkHandle, ChunkService, Report, SealedChunk, Site, Urgency, Vote, Witnessed};
use crate::sources::Sources;
use crate::{Error, Result, Storage};

/// Copying this much from the page cache costs little more than handing the read to another thread.
const INLINE_READ_BYTES_MAX: u32 = 256 << 10;
/// Each piece of a copy may come from another replica, so two that are damaged can make a whole one.
const COPIED_BYTES_PER_READ: u32 = 4 << 20;
const CACHE_FILLS_MAX: usize = 2;
const FIRST_SCRUB_AFTER: Duration = Duration::from_secs(600);
const SCRUB_EVERY: Duration = Duration::from_secs(24 * 3600);
const SCRUBBED_BYTES_PER_SECOND: u32 = 8 << 20;

#[derive(Clone)]
pub struct Chunkserver(Arc<Shared>);

struct Shared {
    node: NodeId,
    shelf: Shelf,
    cell: Arc<dyn Cell>,
    sources: Sources,
    polling: Polling,
    cache_fills: Mutex<HashSet<ChunkHandle>>,
    witnessed: Mutex<Option<Witnessed>>,
}

impl Chunkserver {
    pub async fn open(cell: Arc<dyn Cell>, network: Arc<Network>, storage: Storage) -> Result<Self> {
        let Storage { disk, inventory, bucket, sealed_open_max, .. } = storage;
        let shelf = blocking(move || Shelf::open(disk, inventory, sealed_open_max)).await?;
        let (node, installation) = identity::establish(&cell, &shelf.disk, !shelf.is_empty()).await?;
        let sources = Sources { network, bucket: BucketFolder::open(bucket, &*cell, installation).await? };
        let witnessed = identity::witnessed(&*shelf.disk)?.into();
        let (polling, cache_fills) = Default::default();
        let server = Self(Arc::new(Shared { node, shelf, cell, sources, polling, cache_fills, witnessed }));
        server.run(|shelf| shelf.remove_files(Name::is_draft)).await?;
        Ok(server)
    }

    pub fn node(&self) -> NodeId {
        self.0.node
    }

    pub fn sources(&self) -> &Sources {
        &self.0.sources
    }

    pub fn has_sound_copy(&self, handle: ChunkHandle) -> bool {
        self.0.shelf.has_sound_copy(handle)
    }

    /// Copies a chunk that is being read from the bucket, unless the cache is busy or too small.
    pub fn cache_soon(&self, chunk: SealedChunk) {
        let fits =
            self.sources().bucket.as_ref().is_some_and(|bucket| bucket.cache_bytes >= chunk.length.into());
        let mut fills = self.0.cache_fills.lock();
        if fits && fills.len() < CACHE_FILLS_MAX && fills.insert(chunk.handle) {
            let server = self.clone();
            tokio::spawn(async move {
                if let Err(error) = server.fetch(chunk, vec![], Urgency::Ordinary).await {
                    tracing::debug!("cannot cache chunk {}: {error}", chunk.handle);
                }
                server.0.cache_fills.lock().remove(&chunk.handle);
            });
        }
    }

    pub async fn keep_scrubbing(self) {
        sleep(FIRST_SCRUB_AFTER).await;
        loop {
            if let Err(error) = self.scrub(Duration::from_secs(1)).await {
                tracing::warn!("cannot scrub the chunks: {error}");
            }
            sleep(SCRUB_EVERY).await;
        }
    }

    /// In no fixed order, so that a node which is often restarted still comes to every replica.
    async fn scrub(&self, second: Duration) -> Result<()> {
        for (handle, holding) in self.run(Shelf::holdings).await? {
            let bytes = self.run(move |shelf| Ok(shelf.verify(handle, holding))).await?;
            if !second.is_zero() {
                sleep(second * bytes / SCRUBBED_BYTES_PER_SECOND).await;
            }
        }
        Ok(())
    }

    async fn copy(&self, chunk: SealedChunk, from: &[Site], name: Name, urgency: Urgency) -> Result<()> {
        let draft = Arc::new(self.run(move |shelf| Replica::create(&*shelf.disk, name, urgency)).await?);
        for start in (0..chunk.length).step_by(COPIED_BYTES_PER_READ as usize) {
            let (wanted, draft) = (start..chunk.length.min(start + COPIED_BYTES_PER_READ), draft.clone());
            let piece = match self.sources().read_at_sites(chunk, from, wanted.clone()).await {
                Ok(piece) => piece,
                Err(failure) => self.sources().read_in_bucket(chunk, wanted, failure).await?,
            };
            self.run(move |shelf| draft.append(&*shelf.disk, start, &piece, urgency)).await?;
        }
        self.run(move |shelf| shelf.install(chunk, draft)).await
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shelf) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        blocking(move || work(&shared.shelf)).await
    }
}

#[async_trait]
impl ChunkService for Chunkserver {
    async fn create(&self, handle: ChunkHandle, urgency: Urgency) -> Result<()> {
        self.run(move |shelf| shelf.create(handle, urgency)).await
    }

    async fn append(&self, handle: ChunkHandle, offset: u32, data: Bytes, urgency: Urgency) -> Result<()> {
        let shared = self.0.clone();
        let append = move || shared.shelf.append(handle, offset, &data, urgency);
        // In a cluster the writer has other replicas to call meanwhile.
        let is_alone = self.sources().network.is_alone();
        let write =
            async move { if is_alone { blocking_in_place(append).await } else { blocking(append).await } };
        traced("chunkserver.write", write).await
    }

    async fn seal(&self, handle: ChunkHandle) -> Result<Vote> {
        self.run(move |shelf| shelf.seal(handle)).await
    }

    async fn read(&self, handle: ChunkHandle, offset: u32, length: u32) -> Result<Bytes> {
        if length <= INLINE_READ_BYTES_MAX
            && let Some(bytes) =
                self.0.polling.until_read(|| self.0.shelf.read_cached(handle, offset, length)).await
        {
            // Or a long run of such reads would keep the thread from other tasks.
            tokio::task::consume_budget().await;
            return Ok(bytes);
        }
        traced("chunkserver.read", self.run(move |shelf| shelf.read(handle, offset, length))).await
    }

    async fn report(&self) -> Result<Report> {
        let shared = self.0.clone();
        self.run(move |shelf| {
            let (witnessed, has_bucket) = (*shared.witnessed.lock(), shared.sources.bucket.is_some());
            let (free_bytes, replicas) = (shelf.disk.free_bytes()?, shelf.holdings()?);
            Ok(Report { node: shared.node, free_bytes, has_bucket, witnessed, replicas })
        })
        .await
    }

    async fn fetch(&self, chunk: SealedChunk, from: Vec<Site>, urgency: Urgency) -> Result<()> {
        let server = self.clone();
        uninterrupted(async move {
            // What is here may do, and must take no more appends in any case.
            if server.seal(chunk.handle).await.is_ok_and(|vote| vote.length >= chunk.length) {
                return Ok(());
            }
            let name = Name { handle: chunk.handle, stage: Stage::Draft(random_id()) };
            let copied = server.copy(chunk, &from, name, urgency).await;
            if copied.is_err() {
                let _ = server.run(move |shelf| shelf.remove_files(|other| other == name)).await;
            }
            copied
        })
        .await
    }

    async fn upload(&self, chunk: SealedChunk) -> Result<()> {
        let bucket = self.sources().bucket.as_ref();
        let bucket = bucket.ok_or_else(|| Error::Unavailable("a node has no [bucket]".into()))?;
        bucket.put(chunk.handle, self.read(chunk.handle, 0, chunk.length).await?).await
    }

    async fn remove(
        &self,
        unwanted: Vec<ChunkHandle>,
        cached: Vec<ChunkHandle>,
        master: Sequencer,
    ) -> Result<()> {
        let room_bytes = self.sources().bucket.as_ref().map_or(u64::MAX, |bucket| bucket.cache_bytes);
        let overflow = self.run(move |shelf| shelf.overflow(cached, room_bytes)).await?;
        if !master.is_valid(&*self.0.cell).await? {
            return Err(Error::Fenced("the file system".into()));
        }
        self.run(move |shelf| shelf.remove(&unwanted.into_iter().chain(overflow).collect())).await
    }

    async fn witness(&self, state: Witnessed) -> Result<()> {
        let shared = self.0.clone();
        self.run(move |shelf| {
            let mut witnessed = shared.witnessed.lock();
            identity::witness(&*shelf.disk, state)?;
            *witnessed = Some(state);
            Ok(())
        })
        .await
    }

    async fn verify(&self) -> Result<()> {
        self.scrub(Duration::ZERO).await
    }
}
