//! A chunkserver: the replicas on one disk, and the heartbeat that tells the master of them.

mod frame;
mod inventory;
mod replica;

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use gale_machine::{Disk, Format, blocking, random_id, write_atomically};
pub use inventory::Inventory;
use parking_lot::Mutex;
pub use replica::RESERVE_BYTES;
use replica::Replica;

use crate::protocol::{Chunk, ChunkHandle, ChunkService, DiskId, Heartbeat, MasterService, Urgency};
use crate::{Error, Result};

/// The disk's id and the installation's.
const IDENTITY: Format = Format { name: "chunk disk identity", version: 1 };
const IDENTITY_FILE: &str = "identity";

/// Empty until the replica is first used.
type Slot = Arc<Mutex<Option<Arc<Replica>>>>;

#[derive(Clone)]
pub struct Chunkserver(Arc<Shared>);

struct Shared {
    id: DiskId,
    disk: Arc<dyn Disk>,
    inventory: Inventory,
    replicas: Mutex<HashMap<ChunkHandle, Slot>>,
}

impl Chunkserver {
    /// Refuses another installation's disk, all of whose chunks would look like garbage.
    pub async fn open(disk: Arc<dyn Disk>, inventory: Inventory, installation: u64) -> Result<Self> {
        blocking(move || {
            let (id, owner) = match disk.open(IDENTITY_FILE) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    let identity = (DiskId(random_id()), installation);
                    write_atomically(&*disk, IDENTITY_FILE, &IDENTITY.encode(&identity))?;
                    identity
                }
                opened => IDENTITY.decode(&opened?.read_all()?)?,
            };
            if owner != installation {
                return Err(Error::ForeignDisk);
            }
            let replicas =
                Mutex::new(handles_on(&*disk)?.into_iter().map(|handle| (handle, Slot::default())).collect());
            Ok(Self(Arc::new(Shared { id, disk, inventory, replicas })))
        })
        .await
    }

    pub fn id(&self) -> DiskId {
        self.0.id
    }

    pub async fn send_heartbeat(&self, master: &dyn MasterService) -> Result<()> {
        let heartbeat = self.run(|server| {
            Ok(Heartbeat {
                disk: server.id,
                free_bytes: server.disk.free_bytes()?,
                chunks: handles_on(&*server.disk)?,
            })
        });
        let garbage = master.heartbeat(heartbeat.await?).await?;
        self.run(|server| garbage.into_iter().try_for_each(|handle| server.remove(handle))).await
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        blocking(move || work(&shared)).await
    }
}

fn handles_on(disk: &dyn Disk) -> Result<Vec<ChunkHandle>> {
    Ok(disk.list()?.iter().filter_map(|name| replica::handle_of(name)).collect())
}

impl Shared {
    fn replica(&self, chunk: Chunk) -> Result<Arc<Replica>> {
        let slot = self.replicas.lock().get(&chunk.handle).cloned();
        let slot = slot.ok_or_else(|| Error::Damaged(format!("chunk {} is missing", chunk.handle)))?;
        let mut slot = slot.lock();
        let replica = match &*slot {
            Some(replica) => replica,
            None => slot.insert(Arc::new(Replica::load(&*self.disk, &self.inventory, chunk.handle)?)),
        };
        if replica.chunk() != chunk {
            return Err(Error::Damaged(format!("the replica of chunk {} is stale", chunk.handle)));
        }
        Ok(replica.clone())
    }

    fn remove(&self, handle: ChunkHandle) -> Result<()> {
        self.replicas.lock().remove(&handle);
        self.inventory.forget(handle);
        Ok(Replica::remove(&*self.disk, handle)?)
    }
}

#[async_trait]
impl ChunkService for Chunkserver {
    async fn create(&self, chunk: Chunk, urgency: Urgency) -> Result<()> {
        self.run(move |server| {
            let replica = Arc::new(Replica::create(&*server.disk, chunk, urgency)?);
            server.replicas.lock().insert(chunk.handle, Arc::new(Some(replica).into()));
            Ok(())
        })
        .await
    }

    async fn append(&self, chunk: Chunk, offset: u32, data: Bytes, urgency: Urgency) -> Result<()> {
        self.run(move |server| server.replica(chunk)?.append(&*server.disk, offset, &data, urgency)).await
    }

    async fn seal(&self, chunk: Chunk) -> Result<u32> {
        self.run(move |server| server.replica(chunk)?.seal(&*server.disk, &server.inventory)).await
    }

    async fn read(&self, chunk: Chunk, offset: u32, length: u32) -> Result<Bytes> {
        self.run(move |server| server.replica(chunk)?.read(offset, length)).await
    }
}
