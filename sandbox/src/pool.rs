//! The node's slots for instances, and the idle instances that give theirs up when asked.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::budget::Budget;
use crate::instance::Instance;
use crate::ticker::Ticker;
use crate::{Settings, Tenant};

pub struct Pool {
    pub memory: Budget,
    pub ticker: Ticker,
    /// One for each instance that serves a request.
    pub running: Semaphore,
    /// One for each instance, running or idle.
    slots: Arc<Semaphore>,
    shelves: Mutex<Vec<Weak<Shelf>>>,
}

/// A program's idle instances, longest idle first.
pub struct Shelf {
    tenant: Arc<Tenant>,
    idle: Mutex<VecDeque<(Instant, Box<Instance>)>>,
}

impl Pool {
    pub fn new(settings: &Settings, ticker: Ticker) -> Self {
        Self {
            memory: Budget::of(settings.memory_bytes),
            ticker,
            running: Semaphore::new(settings.instances as usize),
            slots: Semaphore::new(settings.instances as usize).into(),
            shelves: Mutex::default(),
        }
    }

    pub fn new_shelf(&self, tenant: Arc<Tenant>) -> Arc<Shelf> {
        let shelf = Arc::new(Shelf { tenant, idle: Mutex::default() });
        let mut shelves = self.shelves.lock();
        shelves.retain(|shelf| shelf.strong_count() > 0);
        shelves.push(Arc::downgrade(&shelf));
        shelf
    }

    /// The caller is admitted and has no instance, so some slot is free, idle or being freed.
    pub async fn take_slot(&self) -> OwnedSemaphorePermit {
        loop {
            match self.slots.clone().try_acquire_owned() {
                Ok(slot) => return slot,
                Err(_) if self.evict_one(None) => (),
                Err(_) => tokio::task::yield_now().await,
            }
        }
    }

    /// Drops the instance that has been idle longest, of one app or of any.
    pub fn evict_one(&self, of: Option<&Arc<Tenant>>) -> bool {
        let shelves =
            self.shelves().into_iter().filter(|shelf| of.is_none_or(|of| Arc::ptr_eq(of, &shelf.tenant)));
        let with_age = shelves.filter_map(|shelf| Some((shelf.idle.lock().front()?.0, shelf.clone())));
        let Some((_, shelf)) = with_age.min_by_key(|(since, _)| *since) else { return false };
        let evicted = shelf.idle.lock().pop_front();
        drop(evicted);
        true
    }

    pub fn evict_idle_for(&self, time: Duration) {
        for shelf in self.shelves() {
            let take_expired = || shelf.idle.lock().pop_front_if(|(since, _)| since.elapsed() >= time);
            std::iter::from_fn(take_expired).for_each(drop);
        }
    }

    fn shelves(&self) -> Vec<Arc<Shelf>> {
        self.shelves.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

impl Shelf {
    /// The one used last, whose memory is likeliest to be in the processor's cache.
    pub fn take(&self) -> Option<Box<Instance>> {
        self.idle.lock().pop_back().map(|(_, instance)| instance)
    }

    pub fn put(&self, instance: Box<Instance>) {
        self.idle.lock().push_back((Instant::now(), instance));
    }
}
