//! How many of an app's tasks run, and how many more may.
//!
//! They are held to two limits: the app's sandboxes on a node, and the seats that their target can
//! have. Of each, a queue takes no more than it leaves free, and all together leave a quarter. So one
//! whose handler hangs stops neither the others nor the app's visitors.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// A service or a version. `None` is the default service.
pub type Target = Option<String>;

pub struct Slots {
    sandboxes: u32,
    running: Mutex<HashMap<Target, u32>>,
}

/// A task that runs.
pub struct Slot {
    slots: Arc<Slots>,
    pub target: Target,
}

impl Slots {
    pub fn of(sandboxes: u32) -> Arc<Self> {
        Arc::new(Self { sandboxes, running: Mutex::default() })
    }

    /// For a queue that runs `own`. It may always run one.
    pub fn room(&self, own: u32, target: &Target, seats: u32) -> u32 {
        let share_of = |limit: u32, taken: u32| {
            let free = limit.saturating_sub(taken);
            (free.saturating_sub(own) / 2).min(free.saturating_sub(limit / 4))
        };
        let running = self.running.lock();
        let of_seats = share_of(seats, running.get(target).copied().unwrap_or(0));
        share_of(self.sandboxes, running.values().sum()).min(of_seats).max(u32::from(own == 0))
    }

    pub fn take(self: &Arc<Self>, target: Target) -> Slot {
        *self.running.lock().entry(target.clone()).or_default() += 1;
        Slot { slots: self.clone(), target }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.running.lock().retain(|target, count| {
            *count -= u32::from(*target == self.target);
            *count > 0
        });
    }
}
