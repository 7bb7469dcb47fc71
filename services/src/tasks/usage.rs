//! `total_storage_limit`. A stored total would be one row that every add contends for, so the node
//! keeps an estimate, and measures again before it refuses a task.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::{Queues, Task};
use crate::error::to_the_end;
use crate::{Code, Result};

/// Measuring reads every task's index row, so it gets a small share of the time.
const REST_PER_MEASURING: u32 = 10;
/// In a cluster, where an estimate lacks what the other nodes add.
const STALE_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Usage {
    estimate: tokio::sync::Mutex<Option<Estimate>>,
    /// Not yet taken off the estimate.
    freed_bytes: AtomicU64,
}

struct Estimate {
    bytes: u64,
    fresh_until: Duration,
}

impl Usage {
    pub fn free(&self, task: &Task) {
        self.freed_bytes.fetch_add(task.size_bytes() as u64, Relaxed);
    }
}

impl Queues {
    pub(super) async fn reserve(&self, size_bytes: u64) -> Result<()> {
        let Some(bytes_max) = self.app.table().storage_bytes_max else { return Ok(()) };
        let queues = self.clone();
        to_the_end(async move { queues.reserve_under(bytes_max, size_bytes).await }).await
    }

    async fn reserve_under(&self, bytes_max: u64, size_bytes: u64) -> Result<()> {
        let (Usage { estimate, freed_bytes }, clock) = (&self.app.usage, self.app.context.clock());
        let mut known = estimate.lock().await;
        let freed_bytes = freed_bytes.swap(0, Relaxed);
        known.iter_mut().for_each(|known| known.bytes = known.bytes.saturating_sub(freed_bytes));
        let shows_room = |known: &Estimate| {
            known.bytes + size_bytes <= bytes_max
                && (self.app.context.is_alone() || clock.elapsed() < known.fresh_until + STALE_AFTER)
        };
        let estimate = match &mut *known {
            Some(known) if shows_room(known) || clock.elapsed() < known.fresh_until => known,
            stale => {
                let began = clock.elapsed();
                let bytes =
                    self.statuses().await?.iter().map(|queue| queue.waiting.bytes + queue.failed.bytes).sum();
                let rest = clock.elapsed().saturating_sub(began) * REST_PER_MEASURING;
                stale.insert(Estimate { bytes, fresh_until: began + rest })
            }
        };
        if estimate.bytes + size_bytes > bytes_max {
            return Err(Code::OverQuota.because(format!(
                "the app's tasks have {} bytes, and these would pass its `total_storage_limit` of {bytes_max}",
                estimate.bytes
            )));
        }
        estimate.bytes += size_bytes;
        Ok(())
    }
}
