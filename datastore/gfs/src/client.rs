//! The client: opens files at the master, and reads them at the chunkservers.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use gale_chubby::{Sequencer, Session};
use gale_machine::{BackgroundTask, Disk};

use crate::chunkserver::Chunkserver;
use crate::master::Master;
use crate::protocol::{Located, MasterService, Peers};
use crate::{Error, FileWriter, Inventory, Result, Urgency};

const HEARTBEAT_EVERY: Duration = Duration::from_secs(10);

/// Paths start with `/`. Folders are only prefixes.
#[derive(Clone)]
pub struct Gfs {
    pub(crate) master: Arc<dyn MasterService>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) whole: Option<Arc<OneNode>>,
}

/// All of a file system that lives in this process.
pub(crate) struct OneNode {
    master: Arc<Master>,
    server: Chunkserver,
    _heartbeats: BackgroundTask,
}

impl Gfs {
    /// Runs the master and one chunkserver in this process, with one replica of each chunk.
    pub async fn on_one_node(
        session: &Session,
        mastership: Sequencer,
        disk: Arc<dyn Disk>,
        inventory: Inventory,
    ) -> Result<Self> {
        let peers = Arc::new(Peers::default());
        let master = Arc::new(Master::new(session, mastership, peers.clone(), 1));
        let server = Chunkserver::open(disk, inventory, master.installation().await?).await?;
        peers.add(server.id(), Arc::new(server.clone()));
        server.send_heartbeat(&*master).await?;
        let _heartbeats = BackgroundTask::spawn(keep_sending_heartbeats(server.clone(), master.clone()));
        Ok(Self {
            master: master.clone(),
            peers,
            whole: Some(Arc::new(OneNode { master, server, _heartbeats })),
        })
    }

    /// On one node, frees the space of deleted files at once. Nobody may be reading one.
    pub async fn collect_garbage_now(&self) -> Result<()> {
        let Some(whole) = &self.whole else { return Ok(()) };
        whole.master.waive_grace_once();
        whole.server.send_heartbeat(&*whole.master).await
    }

    /// About how much can be written before the disks are full.
    pub async fn room_bytes(&self) -> Result<u64> {
        self.master.room_bytes().await
    }

    /// With `fence`, the file is created only while that lock is held.
    pub async fn create(
        &self,
        path: &str,
        fence: Option<&Sequencer>,
        urgency: Urgency,
    ) -> Result<FileWriter> {
        let epoch = self.master.create(path, fence).await?;
        Ok(FileWriter::new(self.clone(), path, epoch, urgency))
    }

    /// Reads what is sealed by now: all of the file, if its writer has finished.
    pub async fn open(&self, path: &str) -> Result<FileReader> {
        Ok(FileReader {
            path: path.into(),
            chunks: self.master.locate(path).await?,
            peers: self.peers.clone(),
        })
    }

    /// Stops the file's writer for good. The reader sees every append that was acknowledged.
    pub async fn take_over(&self, path: &str) -> Result<FileReader> {
        self.master.take_over(path).await?;
        self.open(path).await
    }

    /// In order of path.
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.master.list(prefix).await
    }

    /// Readers that are open keep working for a minute. Deleting nothing succeeds.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.master.delete(path).await
    }
}

async fn keep_sending_heartbeats(server: Chunkserver, master: Arc<Master>) {
    loop {
        tokio::time::sleep(HEARTBEAT_EVERY).await;
        if let Err(error) = server.send_heartbeat(&*master).await {
            tracing::warn!("the chunkserver's heartbeat failed: {error}");
        }
    }
}

pub struct FileReader {
    path: String,
    chunks: Vec<Located>,
    peers: Arc<Peers>,
}

impl FileReader {
    pub fn size(&self) -> u64 {
        self.chunks.iter().map(|chunk| u64::from(chunk.length)).sum()
    }

    /// Gives exactly `length` bytes, whose checksums were verified.
    pub async fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        let end = offset.checked_add(length as u64).filter(|&end| end <= self.size());
        let end =
            end.ok_or_else(|| Error::Damaged(format!("{} has no {length} bytes at {offset}", self.path)))?;
        let mut joined = BytesMut::new();
        let mut chunk_start = 0;
        for chunk in &self.chunks {
            let chunk_end = chunk_start + u64::from(chunk.length);
            let (from, to) = (offset.max(chunk_start), end.min(chunk_end));
            if from < to {
                let piece = self.read_chunk(chunk, (from - chunk_start) as u32, (to - from) as u32).await?;
                if piece.len() == length {
                    return Ok(piece);
                }
                joined.extend_from_slice(&piece);
            }
            chunk_start = chunk_end;
        }
        Ok(joined.freeze())
    }

    async fn read_chunk(&self, located: &Located, offset: u32, length: u32) -> Result<Bytes> {
        let mut failure = None;
        for &disk in &located.disks {
            match async { self.peers.get(disk)?.read(located.chunk, offset, length).await }.await {
                Ok(bytes) => return Ok(bytes),
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.unwrap_or_else(|| {
            Error::Damaged(format!("no disk has chunk {} of {}", located.chunk.handle, self.path))
        }))
    }
}
