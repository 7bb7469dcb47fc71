//! Keeps other writes to a row away from one that depends on what the row holds.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Rows share this many locks, by their hash.
const LOCKS: u64 = 256;
const SHARES: u32 = 1 << 24;

#[derive(Default)]
pub struct RowLocks(OnceLock<Box<[Arc<Semaphore>]>>);

impl RowLocks {
    /// Takes each row with whether it must be had alone.
    pub async fn lock(&self, rows: impl IntoIterator<Item = (&[u8], bool)>) -> Vec<OwnedSemaphorePermit> {
        // In one order for all, so that no two wait for each other.
        let mut wanted = BTreeMap::<usize, bool>::new();
        for (row, is_alone) in rows {
            *wanted.entry((xxhash_rust::xxh3::xxh3_64(row) % LOCKS) as usize).or_default() |= is_alone;
        }
        self.take(wanted).await
    }

    /// Waits for every write that is under way, and keeps out the rest.
    pub async fn lock_all(&self) -> Vec<OwnedSemaphorePermit> {
        self.take((0..LOCKS as usize).map(|index| (index, true)).collect()).await
    }

    async fn take(&self, wanted: BTreeMap<usize, bool>) -> Vec<OwnedSemaphorePermit> {
        let locks =
            self.0.get_or_init(|| (0..LOCKS).map(|_| Semaphore::new(SHARES as usize).into()).collect());
        let mut held = Vec::with_capacity(wanted.len() + 1);
        for (index, is_alone) in wanted {
            held.extend(locks[index].clone().acquire_many_owned(if is_alone { SHARES } else { 1 }).await);
        }
        held
    }
}
