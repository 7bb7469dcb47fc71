//! One app's items, least recently used first, and what each operation does to them.

use std::hash::RandomState;
use std::sync::Arc;

use gale_machine::Micros;
use hashlink::LinkedHashMap;
use hashlink::linked_hash_map::RawEntryMut;
use serde::{Deserialize, Serialize};

/// What the map and the allocator spend on an item, beside its key and its value.
const ITEM_OVERHEAD_BYTES: usize = 160;
const UNUSED_NODES_KEPT: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    #[serde(with = "as_bytes")]
    pub value: Arc<[u8]>,
    pub flags: u32,
    /// It changes whenever the value does.
    pub version: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Policy {
    Set,
    Add,
    Replace,
    CompareAndSwap(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stored {
    Yes,
    /// There was an item for `Add`, or none for `Replace` or `CompareAndSwap`.
    No,
    /// The item no longer has that version.
    Changed,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Step {
    /// It wraps around.
    Up(u64),
    /// It stops at zero.
    Down(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Counted {
    Value(u64),
    Missing,
    NotANumber,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub hits: u64,
    pub misses: u64,
    pub hit_bytes: u64,
    pub items: u64,
    pub bytes: u64,
    /// Since the least recently used item was used.
    pub oldest_item_age_seconds: u64,
}

pub(super) struct Slot {
    /// `None` after a delete that keeps `Add` out for a while.
    item: Option<Item>,
    expires_at: Micros,
    used_at: Micros,
}

/// SipHash, since an app's visitors choose its keys.
pub(super) type Slots = LinkedHashMap<Box<[u8]>, Slot, RandomState>;

#[derive(Default)]
pub(super) struct Items {
    slots: Slots,
    pub size_bytes: usize,
    pub now: Micros,
    count_peak: usize,
    last_version: u64,
    hits: u64,
    misses: u64,
    hit_bytes: u64,
}

impl Items {
    pub fn get(&mut self, key: &[u8]) -> Option<Item> {
        let item = self.live(key).and_then(|slot| slot.item.clone());
        match &item {
            Some(item) => {
                (self.hits, self.hit_bytes) = (self.hits + 1, self.hit_bytes + item.value.len() as u64)
            }
            None => self.misses += 1,
        }
        item
    }

    pub fn store(
        &mut self,
        policy: Policy,
        key: &[u8],
        value: Arc<[u8]>,
        flags: u32,
        expires_at: Micros,
    ) -> Stored {
        let version = self.live(key).map(|slot| slot.item.as_ref().map(|item| item.version));
        match (policy, version) {
            (Policy::Add, Some(_)) => return Stored::No,
            (Policy::Replace | Policy::CompareAndSwap(_), None | Some(None)) => return Stored::No,
            (Policy::CompareAndSwap(expected), Some(Some(found))) if expected != found => {
                return Stored::Changed;
            }
            _ => (),
        }
        // From the clock, so that a version from before a restart matches nothing.
        self.last_version = (self.last_version + 1).max(self.now as u64);
        self.insert(key, Some(Item { value, flags, version: self.last_version }), expires_at);
        Stored::Yes
    }

    /// Gives the item a new value, and keeps its flags and its expiry.
    pub fn rewrite<E>(
        &mut self,
        key: &[u8],
        change: impl FnOnce(&[u8]) -> Result<Arc<[u8]>, E>,
    ) -> Result<bool, E> {
        let Some(Slot { item: Some(item), expires_at, .. }) = self.live(key) else { return Ok(false) };
        let (value, flags, expires_at) = (change(&item.value)?, item.flags, *expires_at);
        self.store(Policy::Set, key, value, flags, expires_at);
        Ok(true)
    }

    /// `initial` is the value and the expiry of a counter that is missing.
    pub fn count(&mut self, key: &[u8], step: Step, initial: Option<(u64, Micros)>) -> Counted {
        let mut result = 0;
        let mut after_step = |number: u64| -> Arc<[u8]> {
            result = match step {
                Step::Up(by) => number.wrapping_add(by),
                Step::Down(by) => number.saturating_sub(by),
            };
            result.to_string().as_bytes().into()
        };
        let change = |value: &[u8]| parse_decimal(value.trim_ascii()).map(&mut after_step).ok_or(());
        match (self.rewrite(key, change), initial) {
            (Err(()), _) => return Counted::NotANumber,
            (Ok(false), None) => return Counted::Missing,
            (Ok(false), Some((number, expires_at))) => {
                self.store(Policy::Set, key, after_step(number), 0, expires_at);
            }
            (Ok(true), _) => (),
        }
        Counted::Value(result)
    }

    pub fn touch(&mut self, key: &[u8], expires_at: Micros) -> bool {
        self.live(key).filter(|slot| slot.item.is_some()).map(|slot| slot.expires_at = expires_at).is_some()
    }

    pub fn delete(&mut self, key: &[u8], hold_until: Option<Micros>) -> bool {
        let existed = self.live(key).is_some_and(|slot| slot.item.is_some());
        match hold_until {
            Some(until) => self.insert(key, None, until),
            None if existed => self.remove(key),
            None => (),
        }
        existed
    }

    /// Gives what it held, for the caller to free outside the lock.
    pub fn take_all(&mut self) -> Slots {
        self.size_bytes = 0;
        std::mem::take(&mut self.slots)
    }

    pub fn evict(&mut self, bytes: usize) {
        let goal = self.size_bytes.saturating_sub(bytes);
        while self.size_bytes > goal
            && let Some((key, slot)) = self.slots.pop_front()
        {
            self.size_bytes -= slot.size_bytes(&key);
        }
    }

    pub fn remove_all(&mut self, is_unwanted: impl Fn(&[u8]) -> bool) {
        self.slots.retain(|key, slot| {
            let stays = !is_unwanted(key);
            self.size_bytes -= if stays { 0 } else { slot.size_bytes(key) };
            stays
        });
    }

    /// The map keeps the nodes of removed items, and nothing counts those.
    pub fn free_unused(&mut self) {
        self.count_peak = self.count_peak.max(self.slots.len());
        if self.count_peak > 2 * self.slots.len() + UNUSED_NODES_KEPT {
            self.slots.shrink_to_fit();
            self.count_peak = self.slots.len();
        }
    }

    pub fn stats(&self) -> Stats {
        let oldest_age = self.slots.front().map_or(0, |(_, slot)| self.now - slot.used_at);
        Stats {
            hits: self.hits,
            misses: self.misses,
            hit_bytes: self.hit_bytes,
            items: self.slots.len() as u64,
            bytes: self.size_bytes as u64,
            oldest_item_age_seconds: oldest_age.max(0) as u64 / 1_000_000,
        }
    }

    /// Counts as a use.
    fn live(&mut self, key: &[u8]) -> Option<&mut Slot> {
        let RawEntryMut::Occupied(mut entry) = self.slots.raw_entry_mut().from_key(key) else { return None };
        if entry.get().expires_at <= self.now {
            self.size_bytes -= entry.remove().size_bytes(key);
            return None;
        }
        entry.to_back();
        let slot = entry.into_mut();
        slot.used_at = self.now;
        Some(slot)
    }

    fn insert(&mut self, key: &[u8], item: Option<Item>, expires_at: Micros) {
        let slot = Slot { item, expires_at, used_at: self.now };
        self.size_bytes += slot.size_bytes(key);
        self.size_bytes -= self.slots.insert(key.into(), slot).map_or(0, |old| old.size_bytes(key));
    }

    fn remove(&mut self, key: &[u8]) {
        self.size_bytes -= self.slots.remove(key).map_or(0, |old| old.size_bytes(key));
    }
}

impl Stats {
    pub(super) fn with(self, other: Self) -> Self {
        Self {
            hits: self.hits + other.hits,
            misses: self.misses + other.misses,
            hit_bytes: self.hit_bytes + other.hit_bytes,
            items: self.items + other.items,
            bytes: self.bytes + other.bytes,
            oldest_item_age_seconds: self.oldest_item_age_seconds.max(other.oldest_item_age_seconds),
        }
    }
}

impl Slot {
    fn size_bytes(&self, key: &[u8]) -> usize {
        ITEM_OVERHEAD_BYTES + key.len() + self.item.as_ref().map_or(0, |item| item.value.len())
    }
}

pub(super) fn parse_decimal<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// serde would take a value a byte at a time.
pub(super) mod as_bytes {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(value)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<super::Arc<[u8]>, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deleted_items_leave_no_memory_behind() {
        let (mut items, keys) = (Items::default(), (0..10_000_u32).map(u32::to_be_bytes));
        for key in keys.clone() {
            items.store(Policy::Set, &key, [].into(), 0, Micros::MAX);
            items.free_unused();
        }
        for key in keys {
            items.delete(&key, None);
            items.free_unused();
        }
        assert!(items.slots.capacity() < 200, "{}", items.slots.capacity());
    }
}
