//! One stage's tasks: which to run where, which to run again, and when to give up. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gale_machine::random_id;
use gale_network::Address;
use tokio::time::Instant;

use crate::jobs::protocol::Setback;

pub const FAULTS_MAX: u32 = 3;
/// About a minute's worth.
const SETBACKS_MAX: u32 = 30;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const PAUSE_MAX: Duration = Duration::from_secs(2);
/// An attempt straggles once it has taken this many times the median.
const STRAGGLING: f64 = 1.5;
const STRAGGLING_MIN: Duration = Duration::from_millis(500);
const STRAGGLING_WITHOUT_MEDIAN: Duration = Duration::from_secs(5);
/// How far down the waiting tasks it looks for one whose data is on a node.
const LOOK_AHEAD: usize = 256;

pub struct Board {
    tasks: Vec<Task>,
    waiting: BTreeSet<u32>,
    running: BTreeMap<u64, Attempt>,
    /// Of the attempts that succeeded, sorted.
    durations: Vec<Duration>,
    rules: Rules,
}

#[derive(Clone, Copy)]
pub struct Rules {
    pub has_backups: bool,
    /// Over all nodes.
    pub running_max: usize,
}

#[derive(Default)]
struct Task {
    homes: Vec<Address>,
    faults: u32,
    setbacks: u32,
    not_before: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub id: u64,
    pub task: u32,
    pub node: Address,
    pub is_careful: bool,
    pub is_backup: bool,
    began: Instant,
}

impl Board {
    /// `homes` has, for each task, the nodes that hold its data.
    pub fn new(homes: Vec<Vec<Address>>, is_done: impl Fn(u32) -> bool, rules: Rules) -> Self {
        let waiting = (0..homes.len() as u32).filter(|task| !is_done(*task)).collect();
        let tasks = homes.into_iter().map(|homes| Task { homes, ..Task::default() }).collect();
        Self { tasks, waiting, running: BTreeMap::new(), durations: Vec::new(), rules }
    }

    pub fn is_complete(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub fn running(&self) -> impl Iterator<Item = &Attempt> {
        self.running.values()
    }

    pub fn is_running(&self, attempt: u64) -> bool {
        self.running.contains_key(&attempt)
    }

    /// Fills the nodes' free slots, and gives the attempts that are to start.
    pub fn assign(&mut self, nodes: &[(Address, usize)], now: Instant) -> Vec<Attempt> {
        let mut free: BTreeMap<_, _> = nodes.iter().copied().collect();
        for attempt in self.running.values() {
            free.entry(attempt.node).and_modify(|slots| *slots = slots.saturating_sub(1));
        }
        let mut started = Vec::new();
        for choose in [Self::task_at_home, Self::any_task, Self::straggler] {
            let mut open: Vec<_> = free.iter_mut().collect();
            open.sort_by_key(|(_, slots)| std::cmp::Reverse(**slots));
            // One for each node in turn, so that few tasks are spread over many nodes.
            while !open.is_empty() {
                open.retain_mut(|(node, slots)| {
                    let has_room = **slots > 0 && self.running.len() < self.rules.running_max;
                    let Some(task) = has_room.then(|| choose(self, **node, now)).flatten() else {
                        return false;
                    };
                    **slots -= 1;
                    started.push(self.start(task, **node, now));
                    true
                });
            }
        }
        started
    }

    /// The task is done, so its other attempts no longer run.
    pub fn succeed(&mut self, attempt: &Attempt, now: Instant) {
        self.running.retain(|_, other| other.task != attempt.task);
        let took = now - attempt.began;
        self.durations.insert(self.durations.partition_point(|other| *other < took), took);
    }

    /// Gives false if the task is not to be tried again.
    pub fn fail(&mut self, attempt: &Attempt, setback: &Setback, now: Instant) -> bool {
        self.withdraw(|other| other.id == attempt.id);
        let task = &mut self.tasks[attempt.task as usize];
        match setback {
            Setback::Fault(_) => task.faults += 1,
            Setback::Passing(_) | Setback::Lost(..) => {
                task.not_before = Some(now + PAUSE_MAX.min(FIRST_PAUSE * (1 << task.setbacks.min(8))));
                task.setbacks += 1;
            }
            Setback::Fatal(_) => return false,
        }
        // Only a careful attempt knows which record is to blame.
        (task.faults < FAULTS_MAX || !attempt.is_careful) && task.setbacks < SETBACKS_MAX
    }

    /// Gives the number of attempts that no longer run.
    pub fn withdraw(&mut self, is_gone: impl Fn(&Attempt) -> bool) -> usize {
        let gone: Vec<_> = self.running.extract_if(.., |_, attempt| is_gone(attempt)).collect();
        gone.iter().for_each(|(_, attempt)| self.reopen(attempt.task));
        gone.len()
    }

    pub fn reopen(&mut self, task: u32) {
        if !self.running().any(|attempt| attempt.task == task) {
            self.waiting.insert(task);
        }
    }

    fn start(&mut self, task: u32, node: Address, began: Instant) -> Attempt {
        let (is_backup, is_careful) = (!self.waiting.remove(&task), self.tasks[task as usize].faults > 0);
        let attempt = Attempt { id: random_id(), task, node, is_careful, is_backup, began };
        self.running.insert(attempt.id, attempt);
        attempt
    }

    fn ready(&self, now: Instant) -> impl Iterator<Item = u32> {
        let is_ready = move |task: &u32| self.tasks[*task as usize].not_before.is_none_or(|time| time <= now);
        self.waiting.iter().copied().filter(is_ready)
    }

    fn task_at_home(&self, node: Address, now: Instant) -> Option<u32> {
        self.ready(now).take(LOOK_AHEAD).find(|task| self.tasks[*task as usize].homes.contains(&node))
    }

    fn any_task(&self, _: Address, now: Instant) -> Option<u32> {
        self.ready(now).next()
    }

    fn straggler(&self, node: Address, now: Instant) -> Option<u32> {
        let median = self.durations.get(self.durations.len() / 2);
        let patience =
            median.map_or(STRAGGLING_WITHOUT_MEDIAN, |median| median.mul_f64(STRAGGLING).max(STRAGGLING_MIN));
        let is_late = |attempt: &&Attempt| {
            self.rules.has_backups && attempt.node != node && now - attempt.began > patience
        };
        let is_alone =
            |attempt: &&Attempt| self.running().filter(|other| other.task == attempt.task).count() == 1;
        self.running()
            .filter(is_late)
            .filter(is_alone)
            .min_by_key(|attempt| attempt.began)
            .map(|attempt| attempt.task)
    }
}
