//! Memcache. All apps share one bound on memory. Past it the app that holds the most loses its least
//! recently used items, so no app loses any while another holds more than it does.

mod action;
mod cluster;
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
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::shares::Shares;
use crate::{Code, Result};
use action::{Action, Outcome};
use cluster::Spread;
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
    /// Also held to evict, and taken before any part's lock.
    parts: Mutex<HashMap<OwnerId, Arc<Part>>>,
    /// `None` if every key is here.
    spread: Option<Spread>,
}

/// What one app has on this node.
#[derive(Default)]
struct Part {
    items: Mutex<Items>,
    size_bytes: AtomicUsize,
}

#[derive(Clone)]
pub struct AppCache {
    shared: Arc<Shared>,
    owner: OwnerId,
    part: Arc<Part>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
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
        Self(Arc::new(Shared {
            limit_bytes,
            used_bytes: 0.into(),
            clock,
            parts: Mutex::default(),
            spread: None,
        }))
    }

    /// This node's part of the cache, which is all of it if the node is alone.
    pub fn in_cluster(limit_bytes: usize, shares: Arc<Shares>) -> Self {
        Self(Arc::new_cyclic(|itself| Shared {
            limit_bytes,
            used_bytes: 0.into(),
            clock: shares.cluster().clock().clone(),
            parts: Mutex::default(),
            spread: (!shares.cluster().is_alone()).then(|| Spread::new(shares, itself.clone())),
        }))
    }

    pub fn for_app(&self, owner: OwnerId) -> AppCache {
        AppCache {
            shared: self.0.clone(),
            owner,
            part: self.0.parts.lock().entry(owner).or_default().clone(),
        }
    }

    /// On this node. The app must have no request running.
    pub fn erase(&self, owner: OwnerId) {
        self.for_app(owner).flush_here();
        self.0.parts.lock().remove(&owner);
    }
}

/// A batch is checked as a whole before any of it is done.
impl AppCache {
    pub async fn get(&self, namespace: &str, keys: Vec<String>) -> Result<Vec<Option<Item>>> {
        let found = self.each(namespace, keys, |key| (key, Action::Get), Outcome::found).await?;
        check_batch_size(found.iter().flatten().map(|item| item.value.len()).sum())?;
        Ok(found)
    }

    pub async fn store(&self, namespace: &str, entries: Vec<Entry>) -> Result<Vec<Stored>> {
        entries.iter().try_for_each(|entry| check_value_size(entry.value.len()))?;
        check_batch_size(entries.iter().map(|entry| entry.value.len()).sum())?;
        let store = |Entry { key, value, flags, expiry, policy }| {
            (key, Action::Store { value: value.into(), flags, expiry, policy })
        };
        self.each(namespace, entries, store, Outcome::stored).await
    }

    /// For as long as `hold`, the keys cannot be added, though they can be set.
    pub async fn delete(&self, namespace: &str, keys: Vec<String>, hold: Duration) -> Result<Vec<bool>> {
        self.each(namespace, keys, |key| (key, Action::Delete { hold }), Outcome::existed).await
    }

    pub async fn count(&self, namespace: &str, counts: Vec<Count>) -> Result<Vec<Counted>> {
        let count = |Count { key, step, initial }| (key, Action::Count { step, initial });
        self.each(namespace, counts, count, Outcome::counted).await
    }

    pub async fn touch(&self, namespace: &str, keys: Vec<String>, expiry: Expiry) -> Result<Vec<bool>> {
        self.each(namespace, keys, |key| (key, Action::Touch(expiry)), Outcome::existed).await
    }

    /// Of every namespace.
    pub async fn flush(&self) -> Result<()> {
        self.flush_here();
        let Some(spread) = &self.shared.spread else { return Ok(()) };
        Box::pin(spread.flush(self.owner)).await
    }

    pub async fn stats(&self) -> Stats {
        let Some(spread) = &self.shared.spread else { return self.stats_here() };
        Box::pin(spread.stats(self.owner)).await
    }

    fn flush_here(&self) {
        drop(self.with_items(Items::take_all));
    }

    fn stats_here(&self) -> Stats {
        self.with_items(|items| items.stats())
    }

    async fn each<T, R>(
        &self,
        namespace: &str,
        batch: Vec<T>,
        to_action: impl Fn(T) -> (String, Action),
        read: fn(Outcome) -> R,
    ) -> Result<Vec<R>> {
        if namespace.len() > NAMESPACE_BYTES_MAX {
            return Err(
                Code::Invalid.because(format!("a namespace may have at most {NAMESPACE_BYTES_MAX} bytes"))
            );
        } else if batch.len() > BATCH_KEYS_MAX {
            return Err(
                Code::TooLarge.because(format!("a cache call may have at most {BATCH_KEYS_MAX} keys"))
            );
        }
        let with_stored_key = |(key, action): (String, Action)| Ok((stored_key(namespace, &key)?, action));
        let batch =
            batch.into_iter().map(to_action).map(with_stored_key).collect::<Result<cluster::Batch>>()?;
        Ok(match &self.shared.spread {
            Some(spread) => Box::pin(spread.apply(self, batch)).await?.into_iter().map(read).collect(),
            None => batch
                .iter()
                .map(|(key, action)| read(self.with_items(|items| action.apply(items, key))))
                .collect(),
        })
    }

    fn with_items<R>(&self, operate: impl FnOnce(&mut Items) -> R) -> R {
        let outcome = self.shared.account_for(&self.part, operate);
        if self.shared.used_bytes.load(Relaxed) > self.shared.limit_bytes {
            self.shared.make_room();
        }
        outcome
    }
}

impl Shared {
    fn account_for<R>(&self, part: &Part, operate: impl FnOnce(&mut Items) -> R) -> R {
        let mut items = part.items.lock();
        let before = items.size_bytes;
        items.now = self.clock.now();
        let outcome = operate(&mut items);
        if items.size_bytes != before {
            items.free_unused();
            part.size_bytes.store(items.size_bytes, Relaxed);
            self.used_bytes.fetch_add(items.size_bytes.wrapping_sub(before), Relaxed);
        }
        outcome
    }

    fn make_room(&self) {
        let parts = self.parts.lock();
        let size_of = |part: &&Arc<Part>| part.size_bytes.load(Relaxed);
        while self.used_bytes.load(Relaxed) > self.limit_bytes
            && let Some(largest) = parts.values().filter(|part| size_of(part) > 0).max_by_key(size_of)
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

/// The namespace's length, the namespace, and then 0 and the key or 1 and its hash.
fn stored_key(namespace: &str, key: &str) -> Result<Vec<u8>> {
    if key.len() > KEY_BYTES_MAX {
        return Err(Code::TooLarge.because(format!("a cache key may have at most {KEY_BYTES_MAX} bytes")));
    }
    let hash = (key.len() > PLAIN_KEY_BYTES_MAX).then(|| Sha256::digest(key));
    let name = hash.as_ref().map_or(key.as_bytes(), |hash| hash);
    Ok([&[namespace.len() as u8], namespace.as_bytes(), &[u8::from(hash.is_some())], name].concat())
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
