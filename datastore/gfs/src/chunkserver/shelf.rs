//! The chunk files on one disk, and the replicas that are loaded from them. Every call blocks.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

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
    /// The sealed replicas that have been loaded, earliest first. Each holds a file open.
    loaded: Mutex<VecDeque<(Weak<Slot>, Name)>>,
    loaded_max: usize,
}

struct Slot {
    handle: ChunkHandle,
    held: Mutex<Held>,
    is_damaged: AtomicBool,
    last_use: AtomicU64,
}

#[derive(Clone)]
enum Held {
    OnDisk(Name),
    Loaded(Arc<Replica>),
}

impl Shelf {
    pub fn open(disk: Arc<dyn Disk>, inventory: Inventory, loaded_max: usize) -> Result<Self> {
        let (renaming, slots, uses, loaded) = Default::default();
        let shelf = Self { disk, inventory, renaming, slots, uses, loaded, loaded_max };
        shelf.best_names()?.into_values().for_each(|name| _ = shelf.put(name.handle, Held::OnDisk(name)));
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
        self.put(handle, Held::Loaded(Arc::new(Replica::create(&*self.disk, name, urgency)?)));
        Ok(())
    }

    pub fn append(&self, handle: ChunkHandle, offset: u32, data: &[u8], urgency: Urgency) -> Result<()> {
        self.replica_in(&self.slot(handle)?)?.append(&*self.disk, offset, data, urgency)
    }

    pub fn seal(&self, handle: ChunkHandle) -> Result<Vote> {
        let slot = self.slot(handle)?;
        let vote = self.replica_in(&slot)?.seal(self)?;
        self.unload_later(&slot, Name { handle, stage: Stage::Sealed(vote.length) });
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
        let Held::Loaded(replica) = slot.held.try_lock()?.clone() else { return None };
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
        self.unload_later(&self.put(name.handle, Held::Loaded(draft)), name);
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

    fn put(&self, handle: ChunkHandle, held: Held) -> Arc<Slot> {
        let last_use = self.uses.fetch_add(1, Relaxed).into();
        let slot = Arc::new(Slot { handle, held: held.into(), is_damaged: false.into(), last_use });
        self.slots.lock().insert(handle, slot.clone());
        slot
    }

    fn slot(&self, handle: ChunkHandle) -> Result<Arc<Slot>> {
        let slot = self.slots.lock().get(&handle).cloned();
        slot.ok_or_else(|| Error::Damaged(format!("chunk {handle} is missing")))
    }

    fn replica_in(&self, slot: &Arc<Slot>) -> Result<Arc<Replica>> {
        let mut held = slot.held.lock();
        let name = match &*held {
            Held::Loaded(replica) => return Ok(replica.clone()),
            Held::OnDisk(name) => *name,
        };
        let replica = Arc::new(Replica::load(self, name).inspect_err(|error| {
            if matches!(error, Error::Damaged(_) | Error::Refused(_)) {
                slot.mark_damaged(error);
            }
        })?);
        *held = Held::Loaded(replica.clone());
        drop(held);
        if let Stage::Sealed(_) = name.stage {
            self.unload_later(slot, name);
        }
        Ok(replica)
    }

    /// A sealed replica never changes, so unloading it is no more than a restart does. The caller holds no slot's lock.
    fn unload_later(&self, slot: &Arc<Slot>, sealed: Name) {
        let mut loaded = self.loaded.lock();
        loaded.push_back((Arc::downgrade(slot), sealed));
        let earliest = (loaded.len() > self.loaded_max).then(|| loaded.pop_front()).flatten();
        drop(loaded);
        if let Some((slot, name)) = earliest
            && let Some(slot) = slot.upgrade()
        {
            *slot.held.lock() = Held::OnDisk(name);
        }
    }
}

impl Slot {
    fn mark_damaged(&self, cause: &Error) {
        if !self.is_damaged.swap(true, Relaxed) {
            tracing::warn!("this node's replica of chunk {} is bad: {cause}", self.handle);
        }
    }
}

#[cfg(test)]
mod tests {
    use gale_machine::SimulatedDisk;

    use super::*;

    #[test]
    fn only_a_few_sealed_replicas_stay_open_however_many_are_written_and_read() -> Result<()> {
        let shelf = Shelf::open(Arc::new(SimulatedDisk::default()), Inventory::default(), 3)?;
        let is_loaded = |slot: &&Arc<Slot>| matches!(*slot.held.lock(), Held::Loaded(_));
        let count_loaded = || shelf.slots.lock().values().filter(is_loaded).count();
        let growing = ChunkHandle(100);
        shelf.create(growing, Urgency::Essential)?;
        for number in 0..10 {
            shelf.create(ChunkHandle(number), Urgency::Essential)?;
            shelf.append(ChunkHandle(number), 0, &[number as u8], Urgency::Essential)?;
            shelf.seal(ChunkHandle(number))?;
        }
        assert_eq!(count_loaded(), 3 + 1);
        for number in 0..10 {
            assert_eq!(shelf.read(ChunkHandle(number), 0, 1)?, [number as u8][..]);
        }
        assert_eq!(count_loaded(), 3 + 1);
        assert_eq!(shelf.seal(ChunkHandle(0))?.length, 1);
        shelf.append(growing, 0, b"still", Urgency::Essential)
    }
}
