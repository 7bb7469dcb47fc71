//! The chunk files on one disk, and the replicas that are loaded from them. Every call blocks.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use gale_machine::Disk;
use parking_lot::Mutex;

use super::Inventory;
use super::replica::{Name, Replica, Stage};
use crate::protocol::{ChunkHandle, Holding, SealedChunk, Urgency, Vote};
use crate::{Error, Result};

const VERIFIED_BYTES_PER_READ: u32 = 1 << 20;

pub struct Shelf {
    pub disk: Arc<dyn Disk>,
    pub inventory: Inventory,
    /// A listing could miss a file that is renamed beside it.
    pub renaming: Mutex<()>,
    slots: Mutex<foldhash::HashMap<ChunkHandle, Arc<Slot>>>,
    uses: AtomicU64,
}

struct Slot {
    found_as: Name,
    /// Empty until it is first used.
    replica: Mutex<Option<Arc<Replica>>>,
    is_damaged: AtomicBool,
    last_use: AtomicU64,
}

impl Shelf {
    pub fn open(disk: Arc<dyn Disk>, inventory: Inventory) -> Result<Self> {
        let shelf = Self { disk, inventory, renaming: ().into(), slots: Mutex::default(), uses: 0.into() };
        shelf.best_names()?.into_values().for_each(|name| shelf.put(name, None));
        Ok(shelf)
    }

    pub fn is_empty(&self) -> bool {
        self.slots.lock().is_empty()
    }

    pub fn has_sound_copy(&self, handle: ChunkHandle) -> bool {
        self.slots.lock().get(&handle).is_some_and(|slot| !slot.is_damaged.load(Relaxed))
    }

    pub fn create(&self, handle: ChunkHandle, urgency: Urgency) -> Result<()> {
        let name = Name { handle, stage: Stage::Open };
        self.put(name, Some(Arc::new(Replica::create(&*self.disk, name, urgency)?)));
        Ok(())
    }

    pub fn append(&self, handle: ChunkHandle, offset: u32, data: &[u8], urgency: Urgency) -> Result<()> {
        self.replica_in(&*self.slot(handle)?)?.append(&*self.disk, offset, data, urgency)
    }

    pub fn seal(&self, handle: ChunkHandle) -> Result<Vote> {
        let slot = self.slot(handle)?;
        let vote = self.replica_in(&slot)?.seal(self)?;
        if slot.is_damaged.load(Relaxed) {
            return Err(Error::Damaged(format!("chunk {handle} fails its checksums")));
        }
        Ok(vote)
    }

    pub fn read(&self, handle: ChunkHandle, offset: u32, length: u32) -> Result<Bytes> {
        let slot = self.slot(handle)?;
        slot.last_use.store(self.uses.fetch_add(1, Relaxed), Relaxed);
        let bytes = self.replica_in(&slot)?.read(offset..offset.saturating_add(length));
        let bytes = bytes.inspect_err(|error| slot.mark_damaged(error))?;
        bytes.ok_or_else(|| Error::Damaged(format!("the replica of chunk {handle} is stale")))
    }

    /// Never waits. `None` leaves it to `read`.
    pub fn read_cached(&self, handle: ChunkHandle, offset: u32, length: u32) -> Option<Bytes> {
        let slot = self.slots.lock().get(&handle)?.clone();
        slot.last_use.store(self.uses.fetch_add(1, Relaxed), Relaxed);
        let replica = slot.replica.try_lock()?.clone()?;
        replica.read_cached(offset..offset.saturating_add(length))
    }

    /// Gives how much it read. The replica is loaded anew, so that a scrub keeps no file open.
    pub fn verify(&self, handle: ChunkHandle, holding: Holding) -> u32 {
        let (Ok(slot), Holding::Sealed(length)) = (self.slot(handle), holding) else { return 0 };
        let verified =
            Replica::load(self, Name { handle, stage: Stage::Sealed(length) }).and_then(|replica| {
                let mut starts = (0..length).step_by(VERIFIED_BYTES_PER_READ as usize);
                starts.try_for_each(|start| {
                    replica.read(start..length.min(start + VERIFIED_BYTES_PER_READ)).map(drop)
                })
            });
        // A slot that has been replaced or removed meanwhile is of no account.
        if let Err(error) = verified
            && self.slot(handle).is_ok_and(|current| Arc::ptr_eq(&current, &slot))
        {
            slot.mark_damaged(&error);
        }
        length
    }

    /// Puts a finished draft in the place of whatever else this disk has of its chunk.
    pub fn install(&self, chunk: SealedChunk, draft: Arc<Replica>) -> Result<()> {
        draft.seal(self)?;
        let name = Name { handle: chunk.handle, stage: Stage::Sealed(chunk.length) };
        self.put(name, Some(draft));
        self.remove_files(|other| other.handle == name.handle && other != name && !other.is_draft())
    }

    /// From the disk itself, so that files which someone has deleted are missed.
    pub fn holdings(&self) -> Result<Vec<(ChunkHandle, Holding)>> {
        let known: Vec<_> = self.slots.lock().keys().copied().collect();
        let names = self.best_names()?;
        let mut slots = self.slots.lock();
        known.iter().filter(|handle| !names.contains_key(handle)).for_each(|handle| _ = slots.remove(handle));
        let holding = |name: Name| match (slots.get(&name.handle)?.is_damaged.load(Relaxed), name.stage) {
            (true, _) => Some((name.handle, Holding::Damaged)),
            (false, Stage::Sealed(length)) => Some((name.handle, Holding::Sealed(length))),
            (false, _) => Some((name.handle, Holding::Open)),
        };
        Ok(names.into_values().filter_map(holding).collect())
    }

    pub fn remove(&self, handles: &HashSet<ChunkHandle>) -> Result<()> {
        for handle in handles {
            self.slots.lock().remove(handle);
            self.inventory.forget(*handle);
        }
        self.remove_files(|name| handles.contains(&name.handle) && !name.is_draft())
    }

    /// Those of `cached` that do not fit beside the ones used more lately.
    pub fn overflow(&self, mut cached: Vec<ChunkHandle>, room_bytes: u64) -> Result<Vec<ChunkHandle>> {
        let (names, mut bytes) = (self.best_names()?, 0);
        cached.sort_by_cached_key(|&handle| {
            std::cmp::Reverse(self.slot(handle).map_or(0, |slot| slot.last_use.load(Relaxed)))
        });
        cached.retain(|handle| {
            if let Some(Name { stage: Stage::Sealed(length), .. }) = names.get(handle) {
                bytes += u64::from(*length);
            }
            bytes > room_bytes
        });
        Ok(cached)
    }

    pub fn remove_files(&self, is_unwanted: impl Fn(Name) -> bool) -> Result<()> {
        let mut unwanted = self.names()?.into_iter().filter(|name| is_unwanted(*name));
        Ok(unwanted.try_for_each(|name| self.disk.remove(&name.to_string()))?)
    }

    fn names(&self) -> Result<Vec<Name>> {
        let _renaming = self.renaming.lock();
        Ok(self.disk.list()?.iter().filter_map(|name| Name::parse(name)).collect())
    }

    /// A crash can leave a copy beside the replica that it replaces.
    fn best_names(&self) -> Result<HashMap<ChunkHandle, Name>> {
        let mut names = self.names()?;
        names.sort_by_key(|name| name.stage);
        Ok(names.into_iter().filter(|name| !name.is_draft()).map(|name| (name.handle, name)).collect())
    }

    fn put(&self, found_as: Name, replica: Option<Arc<Replica>>) {
        let last_use = self.uses.fetch_add(1, Relaxed).into();
        let slot = Slot { found_as, replica: replica.into(), is_damaged: false.into(), last_use };
        self.slots.lock().insert(found_as.handle, Arc::new(slot));
    }

    fn slot(&self, handle: ChunkHandle) -> Result<Arc<Slot>> {
        let slot = self.slots.lock().get(&handle).cloned();
        slot.ok_or_else(|| Error::Damaged(format!("chunk {handle} is missing")))
    }

    fn replica_in(&self, slot: &Slot) -> Result<Arc<Replica>> {
        let mut replica = slot.replica.lock();
        if let Some(loaded) = &*replica {
            return Ok(loaded.clone());
        }
        let loaded = Replica::load(self, slot.found_as).inspect_err(|error| {
            if matches!(error, Error::Damaged(_) | Error::Refused(_)) {
                slot.mark_damaged(error);
            }
        });
        Ok(replica.insert(Arc::new(loaded?)).clone())
    }
}

impl Slot {
    fn mark_damaged(&self, cause: &Error) {
        if !self.is_damaged.swap(true, Relaxed) {
            tracing::warn!("this node's replica of chunk {} is bad: {cause}", self.found_as.handle);
        }
    }
}
