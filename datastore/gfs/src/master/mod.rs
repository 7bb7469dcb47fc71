//! The master: keeps the namespace, places and seals chunks, and keeps them replicated.

mod disks;
mod garbage;
mod namespace;
mod rounds;
mod survey;
mod tail;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use disks::Disks;
use futures_util::future::join_all;
use gale_chubby::{Cluster, Complaints, NodeId, Sequencer, Tenure};
use gale_machine::random_id;
use gale_network::Network;
#[cfg(test)]
pub use garbage::GRACE;
use garbage::Garbage;
use namespace::{FileRecord, Namespace};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc;

use crate::chunkserver::RESERVE_BYTES;
use crate::client::Client;
use crate::protocol::{
    ChunkHandle, ChunkService, Holding, MasterService, SealedChunk, Site, Wish, WriterEpoch,
};
use crate::{ChunkStatus, FileStatus, Health, Result};

const COPIES: usize = 3;
const START_AGAIN_AFTER: Duration = Duration::from_millis(100);
/// An operator's repair stops here. What is left goes on in the background.
const REPAIR_ROUNDS_MAX: usize = 8;

struct Master {
    host: Arc<Client>,
    namespace: Namespace,
    disks: Mutex<Disks>,
    garbage: Mutex<Garbage>,
    hearing: tokio::sync::Mutex<()>,
    /// Two rounds at once could each drop another replica of one chunk.
    tending: tokio::sync::Mutex<()>,
    last_rounds_failure: Mutex<Option<String>>,
}

/// Serves from when this tenure leads. It tells `starts` how each attempt to begin went.
pub(crate) async fn run(host: Arc<Client>, tenure: Arc<Tenure>, starts: mpsc::Sender<Result<()>>) {
    host.cluster.until_leading(&tenure).await;
    let namespace = Namespace { cell: host.cluster.cell().clone(), mastership: tenure.sequencer.clone() };
    let (disks, garbage, hearing, tending) = Default::default();
    let master = Arc::new(Master {
        last_rounds_failure: Mutex::default(),
        host,
        namespace,
        disks,
        garbage,
        hearing,
        tending,
    });
    // A node that is alone has no readers yet, and may need the room in order to start.
    let grace = if master.cluster().is_alone() { Duration::ZERO } else { garbage::GRACE };
    let mut complaints = Complaints::default();
    // Before any commit, which would bring a restored cell's revision nearer to what the disks saw.
    while let Err(error) = master.survey_and_collect(grace).await {
        complaints.add(format_args!("the GFS master cannot start yet: {error}"));
        let _ = starts.try_send(Err(error));
        tokio::time::sleep(START_AGAIN_AFTER).await;
    }
    let _offer = master.network().offer::<dyn MasterService>(master.clone());
    let _ = starts.try_send(Ok(()));
    tokio::join!(master.keep_tending(), master.keep_sweeping_bucket());
}

impl Master {
    fn cluster(&self) -> &Cluster {
        &self.host.cluster
    }

    fn network(&self) -> &Network {
        self.cluster().network()
    }

    /// Those of the nodes that are members now.
    fn disks(&self) -> MutexGuard<'_, Disks> {
        let mut disks = self.disks.lock();
        disks.follow(&self.cluster().roster());
        disks
    }

    fn copies(&self) -> usize {
        if self.cluster().is_alone() { 1 } else { COPIES }
    }

    /// In a cluster nothing may rest on one disk.
    fn copies_min(&self) -> usize {
        self.copies().min(2)
    }

    fn status_of(&self, (path, record): (String, FileRecord)) -> FileStatus {
        let disks = self.disks();
        let sealed = record.sealed.iter().map(|sealed| ChunkStatus {
            handle: sealed.chunk.handle.to_string(),
            bytes: Some(sealed.chunk.length),
            replicas: disks
                .iter()
                .filter(|disk| disk.has_whole(sealed.chunk))
                .map(|disk| disk.member.address)
                .collect(),
            is_in_bucket: sealed.is_in_bucket,
        });
        let open = record.open.iter().map(|(handle, _)| {
            let holders = disks.iter().filter(|disk| disk.replicas.get(handle) == Some(&Holding::Open));
            let replicas = holders.map(|disk| disk.member.address).collect();
            ChunkStatus { handle: handle.to_string(), bytes: None, replicas, is_in_bucket: false }
        });
        let mut chunks: Vec<_> = sealed.chain(open).collect();
        chunks.iter_mut().for_each(|chunk| chunk.replicas.sort());
        FileStatus { path, chunks }
    }
}

#[async_trait]
impl MasterService for Master {
    async fn create(&self, path: String, writer: WriterEpoch, fence: Option<Sequencer>) -> Result<()> {
        self.namespace.create(&path, writer, fence).await
    }

    async fn take_over(&self, path: String) -> Result<()> {
        // First, or the old writer would answer the seal by adding a chunk.
        let depose = |record: &mut FileRecord| {
            record.writer = WriterEpoch(random_id());
            Ok(())
        };
        self.seal_tail(&path, self.namespace.update(&path, depose).await?).await.map(drop)
    }

    async fn add_chunk(
        &self,
        path: String,
        writer: WriterEpoch,
        wish: Wish,
    ) -> Result<(ChunkHandle, Vec<Site>)> {
        self.add_tail(&path, writer, wish).await
    }

    async fn seal(&self, path: String, writer: WriterEpoch) -> Result<u64> {
        let record = self.seal_for(&path, writer).await?;
        Ok(record.sealed.iter().map(|sealed| u64::from(sealed.chunk.length)).sum())
    }

    async fn locate(&self, path: String, near: NodeId) -> Result<Vec<(SealedChunk, Vec<Site>)>> {
        let record = self.namespace.get(&path).await?;
        let disks = self.disks();
        Ok(record.sealed.iter().map(|sealed| (sealed.chunk, disks.sites_of(sealed.chunk, near))).collect())
    }

    async fn find(&self, chunk: SealedChunk, near: NodeId) -> Result<Vec<Site>> {
        if self.disks().iter().any(|disk| !disk.has_been_asked) {
            self.hear(|disk| !disk.has_been_asked).await;
        }
        Ok(self.disks().sites_of(chunk, near))
    }

    async fn list(&self, prefix: String) -> Result<Vec<String>> {
        Ok(self.namespace.files(&prefix).await?.records.into_iter().map(|(path, _)| path).collect())
    }

    async fn delete(&self, path: String) -> Result<()> {
        self.namespace.delete(&path).await
    }

    async fn room_bytes(&self) -> Result<u64> {
        let mut free: Vec<u64> = self.disks().iter().map(|disk| disk.free_bytes).collect();
        free.sort();
        Ok(free.iter().nth_back(self.copies_min() - 1).map_or(0, |free| free.saturating_sub(RESERVE_BYTES)))
    }

    async fn describe(&self, prefix: String) -> Result<Vec<FileStatus>> {
        self.hear(|_| true).await;
        Ok(self
            .namespace
            .files(&prefix)
            .await?
            .records
            .into_iter()
            .map(|file| self.status_of(file))
            .collect())
    }

    async fn health(&self) -> Result<Health> {
        let mut health = self.survey().await?.1.health;
        health.obstacles.extend(self.last_rounds_failure.lock().clone());
        let disks = self.disks();
        let some_have_bucket = disks.iter().any(|disk| disk.has_bucket);
        for disk in disks.iter().filter(|disk| disk.has_been_asked && !disk.is_silent) {
            let address = disk.member.address;
            if disk.free_bytes <= RESERVE_BYTES && !self.cluster().is_alone() {
                health.obstacles.push(format!("the disk of {address} is full, so it takes no new chunks"));
            }
            if some_have_bucket && !disk.has_bucket {
                health.obstacles.push(format!("{address} has no [bucket], so no chunk moves there"));
            }
        }
        Ok(health)
    }

    async fn verify(&self) -> Result<()> {
        let verify = async |address| self.network().reach::<dyn ChunkService>(address)?.verify().await;
        let addresses: Vec<_> = self.cluster().roster().members.iter().map(|member| member.address).collect();
        // A disk that fails to answer will count as holding nothing.
        join_all(addresses.into_iter().map(verify)).await;
        self.sweep_bucket().await
    }

    async fn repair(&self) -> Result<()> {
        for _ in 0..REPAIR_ROUNDS_MAX {
            if !self.round().await?.0 {
                break;
            }
        }
        Ok(())
    }

    async fn resume_collection(&self) -> Result<()> {
        let sites = self.cluster().roster().members.iter().map(Site::of).collect();
        self.tell_history(sites, self.namespace.files("/").await?.as_of).await;
        self.namespace.set_halt(None).await
    }
}
