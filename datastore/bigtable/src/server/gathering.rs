//! When a committer begins its next group.
//!
//! A writer calls for that after the other tasks that are ready on its thread have had their turn. With
//! an idle thread that is at once, and with a busy one many more batches share the sync. Those tasks may
//! be guests that compute, so the committer waits for the call only briefly.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::thread::available_parallelism;
use std::time::{Duration, Instant};

use gale_machine::is_on_disk_thread;
use parking_lot::{Condvar, Mutex};

const WAIT_FOR_CALL_MAX: Duration = Duration::from_millis(1);
/// About a sync's time. A writer that is back this soon is writing in a loop.
pub const LINGER_MAX: Duration = Duration::from_micros(150);

#[derive(Default)]
pub struct Gathering {
    is_called: Mutex<bool>,
    called: Condvar,
}

/// Dropping it wakes the committer, if that has yet to take the batch.
pub struct Call<'a> {
    gathering: &'a Gathering,
    pub is_taken: Arc<AtomicBool>,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if !self.is_taken.load(SeqCst) {
            self.gathering.call_now();
        }
    }
}

impl Gathering {
    pub fn call_later(&self) -> Call<'_> {
        Call { gathering: self, is_taken: Arc::default() }
    }

    pub fn call_now(&self) {
        *self.is_called.lock() = true;
        self.called.notify_one();
    }

    pub async fn until_called(&self) {
        if !is_on_disk_thread() {
            return tokio::task::yield_now().await;
        }
        let mut is_called = self.is_called.lock();
        self.called.wait_while_for(&mut is_called, |is_called| !*is_called, WAIT_FOR_CALL_MAX);
        *is_called = false;
    }

    /// Stays awake for the next call, which then need not wait for this thread to wake. With only one
    /// core it would be in the writer's way.
    pub fn linger(&self) {
        static HAS_CORES: LazyLock<bool> =
            LazyLock::new(|| available_parallelism().is_ok_and(|cores| cores.get() > 1));
        let (may_linger, began) = (is_on_disk_thread() && *HAS_CORES, Instant::now());
        while may_linger && !*self.is_called.lock() && began.elapsed() < LINGER_MAX {
            std::thread::yield_now();
        }
    }
}
