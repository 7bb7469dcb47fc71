//! What its owner remembers of one queue. None of it is needed after a restart.
//!
//! Datastore keeps a deleted row for an hour, so reading a busy queue from its start would pass over
//! millions. A *floor* is a place before which every task has been seen. Reads raise it, and each
//! write of a task lowers it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use gale_machine::Micros;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::settings::QueueSettings;
use super::task::Place;
use crate::shares::Hold;

const FLOORS_MAX: usize = 256;
/// Timers are too coarse for a bucket that fills faster than this.
const BUCKET_SECONDS_MIN: f64 = 0.01;

pub struct Lane {
    pub hold: Arc<Hold>,
    /// For the whole queue, and for some of its tags.
    floors: Mutex<HashMap<Option<String>, Place>>,
    one_reader: tokio::sync::Mutex<()>,
    /// No task that is yet to come due is due before this.
    pub upcoming: AtomicI64,
    pub bucket: Mutex<Bucket>,
    dispatcher: Mutex<Presence>,
    pub woken: Notify,
}

#[derive(Default, PartialEq)]
enum Presence {
    #[default]
    Absent,
    Present,
    /// Something has changed since it last looked.
    Wanted,
}

/// Dropping it stores `floor`, unless a write has gone below that meanwhile.
pub struct Reading<'a> {
    pub floor: Place,
    lane: &'a Lane,
    tag: Option<String>,
    _turn: tokio::sync::MutexGuard<'a, ()>,
}

/// It counts what has been spent, so that a new one is full.
#[derive(Default)]
pub struct Bucket {
    spent: f64,
    at: Duration,
}

impl Lane {
    pub fn under(hold: Arc<Hold>) -> Self {
        let (floors, one_reader, upcoming, bucket, dispatcher, woken) = Default::default();
        Self { hold, floors, one_reader, upcoming, bucket, dispatcher, woken }
    }

    /// Call it once a read would find the task.
    pub fn note_task(&self, due: Micros, now: Micros) {
        self.floors.lock().values_mut().for_each(|floor| *floor = Place::first_at(due).min(*floor));
        if due > now {
            self.upcoming.fetch_min(due, SeqCst);
        }
    }

    pub async fn read(&self, tag: Option<&str>) -> Reading<'_> {
        let (_turn, tag) = (self.one_reader.lock().await, tag.map(String::from));
        let mut floors = self.floors.lock();
        if floors.len() >= FLOORS_MAX {
            floors.retain(|tag, _| tag.is_none());
        }
        Reading { floor: floors.insert(tag.clone(), Place::LAST).unwrap_or_default(), lane: self, tag, _turn }
    }

    /// Gives true if the caller must start a dispatcher.
    pub fn summon(&self) -> bool {
        let before = std::mem::replace(&mut *self.dispatcher.lock(), Presence::Wanted);
        self.woken.notify_one();
        before == Presence::Absent
    }

    pub fn begin_look(&self) {
        *self.dispatcher.lock() = Presence::Present;
    }

    /// Gives false if the dispatcher must look again.
    pub fn try_leave(&self) -> bool {
        let mut dispatcher = self.dispatcher.lock();
        if *dispatcher == Presence::Present {
            *dispatcher = Presence::Absent;
        }
        *dispatcher == Presence::Absent
    }

    pub fn forget_tasks(&self) {
        self.note_task(0, 0);
        self.upcoming.store(0, SeqCst);
    }

    /// For a dispatcher that leaves tasks which it has read unfinished.
    pub fn abandon(&self) {
        self.forget_tasks();
        *self.dispatcher.lock() = Presence::Absent;
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        if let Some(floor) = self.lane.floors.lock().get_mut(&self.tag) {
            *floor = self.floor.min(*floor);
        }
    }
}

impl Bucket {
    /// How many tokens it has, or else how long until it has one. The rate must be above zero.
    pub fn tokens(&mut self, queue: &QueueSettings, elapsed: Duration) -> Result<u32, Duration> {
        let size = f64::from(queue.bucket_size).max(queue.rate_per_second * BUCKET_SECONDS_MIN);
        let refill = elapsed.saturating_sub(self.at).as_secs_f64() * queue.rate_per_second;
        (self.spent, self.at) = ((self.spent - refill).clamp(0.0, size), elapsed);
        match size - self.spent {
            tokens @ 1.0.. => Ok(tokens as u32),
            part => {
                Err(Duration::try_from_secs_f64((1.0 - part) / queue.rate_per_second)
                    .unwrap_or(Duration::MAX))
            }
        }
    }

    pub fn spend(&mut self) {
        self.spent += 1.0;
    }
}
