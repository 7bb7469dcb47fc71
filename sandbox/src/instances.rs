//! A program's instances on this node, and the requests that wait for a seat in one.
//!
//! An instance is a group of sandboxes with a fixed number of seats. A request holds a seat for as
//! long as it runs, and uses one of that instance's idle sandboxes, or starts another.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use gale_machine::random_id;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::Tenant;
use crate::sandbox::Sandbox;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstanceId(pub u64);

pub struct Instances {
    pub tenant: Arc<Tenant>,
    seats: u32,
    state: Mutex<State>,
}

struct State {
    /// Oldest first.
    instances: Vec<Instance>,
    /// By when each came, and a number that breaks ties. It is empty while any seat is free.
    waiting: BTreeMap<(Instant, u64), oneshot::Sender<InstanceId>>,
    tickets: u64,
    /// The seats that the node takes to start or stop an instance are not load, and do not count.
    running: u32,
    changed: Instant,
    /// This and the rest are since the last sample.
    sampled: Instant,
    seat_time: Duration,
    longest_wait: Duration,
    requests: u64,
}

struct Instance {
    id: InstanceId,
    /// If not, it is starting or stopping, and goes when its last seat is given up.
    is_open: bool,
    running: u32,
    requests: u64,
    /// Longest idle first.
    idle: VecDeque<(Instant, Box<Sandbox>)>,
}

pub struct InstanceStatus {
    pub running: u32,
    /// Since it started.
    pub requests: u64,
}

/// How many requests run or wait, and how many could run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Occupancy {
    pub requests: u32,
    pub seats: u32,
}

/// What has happened since the last one.
pub struct Sample {
    /// On average.
    pub running: f32,
    pub waiting: u32,
    pub longest_wait: Duration,
    pub requests: u64,
    pub idle_for: Duration,
}

/// Dropping it gives up the place, or the seat if one has come.
pub struct Waiter<'a> {
    instances: &'a Instances,
    place: (Instant, u64),
    pub seated: oneshot::Receiver<InstanceId>,
}

impl Instances {
    pub fn new(tenant: Arc<Tenant>, seats: u32) -> Self {
        let now = Instant::now();
        let (instances, waiting, seat_time, longest_wait) = Default::default();
        let state = State {
            instances,
            waiting,
            tickets: 0,
            running: 0,
            changed: now,
            sampled: now,
            seat_time,
            longest_wait,
            requests: 0,
        };
        Self { tenant, seats, state: state.into() }
    }

    /// Only if fewer than `running_max` run.
    pub fn try_seat(&self, now: Instant, running_max: u32) -> Option<InstanceId> {
        let mut state = self.state.lock();
        if state.running < running_max { state.seat(self.seats, now) } else { None }
    }

    pub fn queue(&self, arrived: Instant) -> Waiter<'_> {
        let ((sender, seated), mut state) = (oneshot::channel(), self.state.lock());
        state.tickets += 1;
        let place = (arrived, state.tickets);
        state.waiting.insert(place, sender);
        state.seat_waiters(self.seats, Instant::now());
        Waiter { instances: self, place, seated }
    }

    /// The one used last, whose memory is likeliest to be in the processor's cache.
    pub fn take_sandbox(&self, id: InstanceId) -> Option<Box<Sandbox>> {
        self.state.lock().find(id)?.idle.pop_back().map(|(_, sandbox)| sandbox)
    }

    pub fn give_up_seat(&self, id: InstanceId, is_for_request: bool, sandbox: Option<Box<Sandbox>>) {
        let (now, mut state) = (Instant::now(), self.state.lock());
        if is_for_request {
            state.advance(now);
            state.running -= 1;
        }
        let index = state.instances.iter().position(|instance| instance.id == id).expect("a seat keeps it");
        let instance = &mut state.instances[index];
        instance.running -= 1;
        instance.idle.extend(sandbox.map(|sandbox| (now, sandbox)));
        let ended = (!instance.is_open && instance.running == 0).then(|| state.instances.remove(index));
        state.seat_waiters(self.seats, now);
        drop(state);
        drop(ended);
    }

    /// One that takes no request yet. The caller has a seat in it.
    pub fn add(&self) -> InstanceId {
        let (id, mut state) = (InstanceId(random_id()), self.state.lock());
        state.instances.push(Instance { id, is_open: false, running: 0, requests: 0, idle: VecDeque::new() });
        state.add_seat(id);
        id
    }

    /// The caller has a seat in it already, and gets another, even past the number of seats.
    pub fn add_seat(&self, id: InstanceId) {
        self.state.lock().add_seat(id);
    }

    pub fn open(&self, id: InstanceId) {
        let mut state = self.state.lock();
        state.find(id).into_iter().for_each(|instance| instance.is_open = true);
        state.seat_waiters(self.seats, Instant::now());
    }

    /// The least busy, or else the newest. The caller has a seat in it.
    pub fn close_one(&self) -> Option<InstanceId> {
        let mut state = self.state.lock();
        let open = state.instances.iter_mut().rev().filter(|instance| instance.is_open);
        let instance = open.min_by_key(|instance| instance.running)?;
        instance.is_open = false;
        let id = instance.id;
        state.add_seat(id);
        Some(id)
    }

    /// Of those that are open.
    pub fn statuses(&self) -> Vec<InstanceStatus> {
        let status = |&Instance { running, requests, .. }: &Instance| InstanceStatus { running, requests };
        self.state.lock().open().map(status).collect()
    }

    pub fn occupancy(&self) -> Occupancy {
        let state = self.state.lock();
        Occupancy {
            requests: state.running + state.waiting.len() as u32,
            seats: state.open().count() as u32 * self.seats,
        }
    }

    pub fn sample(&self) -> Sample {
        let (now, mut state) = (Instant::now(), self.state.lock());
        let idle_for =
            if state.running > 0 || !state.waiting.is_empty() { Duration::ZERO } else { now - state.changed };
        if state.running > 0 {
            state.advance(now);
        }
        let span = now - std::mem::replace(&mut state.sampled, now);
        let average =
            std::mem::take(&mut state.seat_time).div_duration_f32(span.max(Duration::from_micros(1)));
        let oldest = state.waiting.first_key_value().map(|((arrived, _), _)| now - *arrived);
        let full = if oldest.is_some() { state.open().map(|instance| instance.running).sum() } else { 0 };
        Sample {
            running: average.max(full as f32),
            waiting: state.waiting.len() as u32,
            longest_wait: std::mem::take(&mut state.longest_wait).max(oldest.unwrap_or_default()),
            requests: std::mem::take(&mut state.requests),
            idle_for,
        }
    }

    pub fn longest_idle_since(&self) -> Option<Instant> {
        self.state.lock().instances.iter().filter_map(|instance| Some(instance.idle.front()?.0)).min()
    }

    pub fn evict_longest_idle(&self) {
        let mut state = self.state.lock();
        let with_idle = state.instances.iter_mut().filter(|instance| !instance.idle.is_empty());
        let evicted =
            with_idle.min_by_key(|instance| instance.idle[0].0).map(|instance| instance.idle.pop_front());
        drop(state);
        drop(evicted);
    }

    /// Each instance keeps one warm.
    pub fn evict_idle_for(&self, time: Duration) {
        let mut evicted = Vec::new();
        for Instance { idle, .. } in &mut self.state.lock().instances {
            let expired = idle.iter().take_while(|(since, _)| since.elapsed() >= time).count();
            evicted.extend(idle.drain(..expired.min(idle.len().saturating_sub(1))));
        }
    }
}

impl State {
    fn open(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|instance| instance.is_open)
    }

    fn find(&mut self, id: InstanceId) -> Option<&mut Instance> {
        self.instances.iter_mut().find(|instance| instance.id == id)
    }

    fn advance(&mut self, now: Instant) {
        self.seat_time += now.saturating_duration_since(self.changed) * self.running;
        self.changed = self.changed.max(now);
    }

    fn add_seat(&mut self, id: InstanceId) {
        self.find(id).into_iter().for_each(|instance| instance.running += 1);
    }

    /// In the least busy instance, or else the oldest, so that a light load keeps to a few sandboxes.
    fn seat(&mut self, seats: u32, now: Instant) -> Option<InstanceId> {
        let free = self.instances.iter_mut().filter(|instance| instance.is_open && instance.running < seats);
        let instance = free.min_by_key(|instance| instance.running)?;
        (instance.running, instance.requests) = (instance.running + 1, instance.requests + 1);
        let id = instance.id;
        self.advance(now);
        (self.running, self.requests) = (self.running + 1, self.requests + 1);
        Some(id)
    }

    fn seat_waiters(&mut self, seats: u32, now: Instant) {
        while !self.waiting.is_empty()
            && let Some(id) = self.seat(seats, now)
            && let Some(((arrived, _), waiter)) = self.waiting.pop_first()
        {
            self.longest_wait = self.longest_wait.max(now - arrived);
            waiter.send(id).expect("a waiter leaves the queue before it is dropped");
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut state = self.instances.state.lock();
        if state.waiting.remove(&self.place).is_some() {
            state.longest_wait = state.longest_wait.max(self.place.0.elapsed());
        }
        drop(state);
        if let Ok(id) = self.seated.try_recv() {
            self.instances.give_up_seat(id, true, None);
        }
    }
}
