//! Memcache. All apps share one bound on memory. Past it the app that holds the most loses its least
//! recently used items, so no app loses any while another holds more than it does.

mod items;
#[cfg(test)]
mod tests;
mod text_protocol;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use gale_entities::OwnerId;
use gale_machine::{Clock, Micros};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::{Code, Result};
use items::Items;
pub use items::{Counted, Item, Policy, Stats, Step, Stored};
pub use text_protocol::TextServer;

const VALUE_BYTES_MAX: usize = 1_000_000;
/// A longer key is kept as its hash.
const PLAIN_KEY_BYTES_MAX: usize = 250;
const KEY_BYTES_MAX: usize = 64 << 10;
const NAMESPACE_BYTES_MAX: usize = 100;
const BATCH_KEYS_MAX: usize = 10_000;
const BATCH_BYTES_MAX: usize = 32 << 20;
/// Room is made this fraction of the whole at a time, since finding the largest app takes a search.
const EVICTION_STEPS: usize = 1024;

#[derive(Clone)]
pub struct Memcache(Arc<Shared>);

struct Shared {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
    clock: Arc<dyn Clock>,
    /// Also held to evict, and taken before any share's lock.
    shares: Mutex<HashMap<OwnerId, Arc<Share>>>,
}

#[derive(Default)]
struct Share {
    items: Mutex<Items>,
    size_bytes: AtomicUsize,
}

#[derive(Clone)]
pub struct AppCache {
    shared: Arc<Shared>,
    share: Arc<Share>,
}

#[derive(Clone, Copy, Debug)]
pub enum Expiry {
    Never,
    After(Duration),
    At(Micros),
}

pub struct Entry {
    pub key: String,
    pub value: Vec<u8>,
    pub flags: u32,
    pub expiry: Expiry,
    pub policy: Policy,
}

pub struct Count {
    pub key: String,
    pub step: Step,
    /// What a missing counter starts from, before the step, and when it then expires.
    pub initial: Option<(u64, Expiry)>,
}

impl Memcache {
    pub fn new(limit_bytes: usize, clock: Arc<dyn Clock>) -> Self {
        Self(Arc::new(Shared { limit_bytes, used_bytes: 0.into(), clock, shares: Mutex::default() }))
    }

    pub fn for_app(&self, owner: OwnerId) -> AppCache {
        AppCache { shared: self.0.clone(), share: self.0.shares.lock().entry(owner).or_default().clone() }
    }

    /// The app must have no request running.
    pub fn erase(&self, owner: OwnerId) {
        self.for_app(owner).flush();
        self.0.shares.lock().remove(&owner);
    }
}

/// A batch is checked as a whole before any of it is done.
impl AppCache {
    pub fn get(&self, namespace: &str, keys: &[String]) -> Result<Vec<Option<Item>>> {
        let found = self.each(namespace, keys, |key| key, |items, key, _| items.get(key))?;
        check_batch_size(found.iter().flatten().map(|item| item.value.len()).sum())?;
        Ok(found)
    }

    pub fn store(&self, namespace: &str, entries: &[Entry]) -> Result<Vec<Stored>> {
        entries.iter().try_for_each(|entry| check_value_size(entry.value.len()))?;
        check_batch_size(entries.iter().map(|entry| entry.value.len()).sum())?;
        let store = |items: &mut Items, key: &[u8], entry: &Entry| {
            items.store(entry.policy, key, entry.value[..].into(), entry.flags, entry.expiry.time(items.now))
        };
        self.each(namespace, entries, |entry| &entry.key, store)
    }

    /// For as long as `hold`, the keys cannot be added, though they can be set.
    pub fn delete(&self, namespace: &str, keys: &[String], hold: Duration) -> Result<Vec<bool>> {
        let delete = |items: &mut Items, key: &[u8], _: &String| {
            items.delete(key, (!hold.is_zero()).then(|| Expiry::After(hold).time(items.now)))
        };
        self.each(namespace, keys, |key| key, delete)
    }

    pub fn count(&self, namespace: &str, counts: &[Count]) -> Result<Vec<Counted>> {
        let count = |items: &mut Items, key: &[u8], count: &Count| {
            items.count(
                key,
                count.step,
                count.initial.map(|(number, expiry)| (number, expiry.time(items.now))),
            )
        };
        self.each(namespace, counts, |count| &count.key, count)
    }

    pub fn touch(&self, namespace: &str, keys: &[String], expiry: Expiry) -> Result<Vec<bool>> {
        self.each(namespace, keys, |key| key, |items, key, _| items.touch(key, expiry.time(items.now)))
    }

    /// Of every namespace.
    pub fn flush(&self) {
        drop(self.with_items(Items::take_all));
    }

    pub fn stats(&self) -> Stats {
        self.with_items(|items| items.stats())
    }

    /// A stored key is the namespace's length, the namespace, and then 0 and the key or 1 and its hash.
    fn each<T, R>(
        &self,
        namespace: &str,
        batch: &[T],
        key_of: impl Fn(&T) -> &String,
        operate: impl Fn(&mut Items, &[u8], &T) -> R,
    ) -> Result<Vec<R>> {
        if namespace.len() > NAMESPACE_BYTES_MAX {
            return Err(
                Code::Invalid.because(format!("a namespace may have at most {NAMESPACE_BYTES_MAX} bytes"))
            );
        } else if batch.len() > BATCH_KEYS_MAX {
            return Err(
                Code::TooLarge.because(format!("a cache call may have at most {BATCH_KEYS_MAX} keys"))
            );
        } else if batch.iter().any(|member| key_of(member).len() > KEY_BYTES_MAX) {
            return Err(Code::TooLarge.because(format!("a cache key may have at most {KEY_BYTES_MAX} bytes")));
        }
        let mut stored_key = Vec::with_capacity(namespace.len() + PLAIN_KEY_BYTES_MAX + 2);
        stored_key.push(namespace.len() as u8);
        stored_key.extend_from_slice(namespace.as_bytes());
        let operate_on = |member: &T| {
            let key = key_of(member).as_bytes();
            stored_key.truncate(namespace.len() + 1);
            stored_key.push(u8::from(key.len() > PLAIN_KEY_BYTES_MAX));
            match key.len() > PLAIN_KEY_BYTES_MAX {
                true => stored_key.extend_from_slice(&Sha256::digest(key)),
                false => stored_key.extend_from_slice(key),
            }
            self.with_items(|items| operate(items, &stored_key, member))
        };
        Ok(batch.iter().map(operate_on).collect())
    }

    fn with_items<R>(&self, operate: impl FnOnce(&mut Items) -> R) -> R {
        let outcome = self.shared.account_for(&self.share, operate);
        if self.shared.used_bytes.load(Relaxed) > self.shared.limit_bytes {
            self.shared.make_room();
        }
        outcome
    }
}

impl Shared {
    fn account_for<R>(&self, share: &Share, operate: impl FnOnce(&mut Items) -> R) -> R {
        let mut items = share.items.lock();
        let before = items.size_bytes;
        items.now = self.clock.now();
        let outcome = operate(&mut items);
        if items.size_bytes != before {
            items.free_unused();
            share.size_bytes.store(items.size_bytes, Relaxed);
            self.used_bytes.fetch_add(items.size_bytes.wrapping_sub(before), Relaxed);
        }
        outcome
    }

    fn make_room(&self) {
        let shares = self.shares.lock();
        let size_of = |share: &&Arc<Share>| share.size_bytes.load(Relaxed);
        while self.used_bytes.load(Relaxed) > self.limit_bytes
            && let Some(largest) = shares.values().filter(|share| size_of(share) > 0).max_by_key(size_of)
        {
            self.account_for(largest, |items| items.evict(self.limit_bytes.div_ceil(EVICTION_STEPS)));
        }
    }
}

impl Expiry {
    fn time(self, now: Micros) -> Micros {
        match self {
            Self::Never => Micros::MAX,
            Self::After(time) => now.saturating_add(time.as_micros().try_into().unwrap_or(Micros::MAX)),
            Self::At(time) => time,
        }
    }
}

fn check_value_size(bytes: usize) -> Result<()> {
    if bytes > VALUE_BYTES_MAX {
        return Err(Code::TooLarge
            .because(format!("a cached value may have {VALUE_BYTES_MAX} bytes, and not {bytes}")));
    }
    Ok(())
}

fn check_batch_size(bytes: usize) -> Result<()> {
    if bytes > BATCH_BYTES_MAX {
        let limit_mib = BATCH_BYTES_MAX >> 20;
        return Err(
            Code::TooLarge.because(format!("a cache call may move at most {limit_mib} MiB of values"))
        );
    }
    Ok(())
}
