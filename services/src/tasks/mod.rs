//! Task queues. A task is an entity, so it is as durable as the app's data and can be written with it.

mod dispatcher;
mod lane;
mod leases;
mod manage;
mod settings;
mod store;
mod task;
#[cfg(test)]
mod tests;
mod usage;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use gale_entities::Enclosure;
use gale_machine::Micros;
use parking_lot::{Mutex, RwLock};

use crate::background::AppContext;
use crate::error::{quoted, require, to_the_end};
use crate::{Code, Result};
use lane::Lane;
pub use manage::{QueueStatus, Selection};
pub use settings::{DEFAULT_QUEUE, QueueSettings, QueueTable, check_queue_name, check_target};
pub use store::Tally;
use store::{Line, Store};
pub use task::{Due, NewTask, Place, Task, Work};

const TASKS_PER_ADD_MAX: usize = 100;
const BYTES_PER_ADD_MAX: usize = 32 << 20;
const TASKS_PER_TRANSACTION_MAX: usize = 5;

/// It lasts from one deploy to the next.
pub struct AppQueues {
    context: Arc<AppContext>,
    table: RwLock<Arc<QueueTable>>,
    lanes: Mutex<HashMap<String, Arc<Lane>>>,
    /// How many instances the app may run at once.
    instances: u32,
    /// How many of them its tasks have.
    running: AtomicU32,
    usage: usage::Usage,
}

/// An app's queues, with their database held open.
#[derive(Clone)]
pub struct Queues {
    app: Arc<AppQueues>,
    store: Store,
}

impl AppQueues {
    pub fn new(context: Arc<AppContext>, instances: u32) -> Arc<Self> {
        let (table, lanes, running, usage) = Default::default();
        Arc::new(Self { context, table, lanes, instances, running, usage })
    }

    /// Gives true if that is a change, which [`resume`](Self::resume) must follow.
    pub fn configure(&self, table: QueueTable) -> bool {
        let table = Arc::new(table);
        std::mem::replace(&mut *self.table.write(), table.clone()) != table
    }

    /// Starts on the tasks that are stored.
    pub fn resume(self: &Arc<Self>) {
        let queues = self.clone();
        self.context.spawn(async move {
            let store = Store::new(queues.context.database());
            let names = queues.context.persist("find the tasks", || store.queues_with(Line::Waiting)).await;
            names.iter().flatten().for_each(|name| queues.wake(name));
        });
    }

    pub fn open(self: &Arc<Self>) -> Queues {
        Queues { app: self.clone(), store: Store::new(self.context.database()) }
    }

    fn table(&self) -> Arc<QueueTable> {
        self.table.read().clone()
    }

    fn settings(&self, queue: &str) -> Result<QueueSettings> {
        let table = self.table();
        table.get(queue).ok_or_else(|| {
            let known = table.names().collect::<Vec<_>>().join(", ");
            Code::Invalid.because(format!(
                "the app has no queue {}; add it to queue.yaml and deploy, or use one of: {known}",
                quoted(queue)
            ))
        })
    }

    fn lane(&self, queue: &str) -> Arc<Lane> {
        self.lanes.lock().entry(queue.into()).or_default().clone()
    }

    /// Call it once a read would find the task, or if it may have been written.
    fn note_task(self: &Arc<Self>, queue: &str, due: Micros) {
        self.lane(queue).note_task(due, self.context.now());
        self.wake(queue);
    }

    fn wake(self: &Arc<Self>, queue: &str) {
        let lane = self.lane(queue);
        if self.table().get(queue).is_some_and(|queue| !queue.is_pull) && lane.summon() {
            self.context.spawn(dispatcher::run(self.clone(), queue.into(), lane));
        }
    }
}

impl Queues {
    /// Adds them in one commit, and gives each one's name, or `None` where that name is taken.
    pub async fn add(&self, tasks: Vec<NewTask>) -> Result<Vec<Option<String>>> {
        let tasks = self.check(tasks).await?;
        let mut seen = HashSet::new();
        let is_first: Vec<_> = tasks.iter().map(|task| seen.insert((&task.queue, &task.name))).collect();
        let firsts = tasks.iter().zip(&is_first).filter(|(_, is_first)| **is_first);
        let mutations = firsts.map(|(task, _)| self.store.put(task, 0)).collect();
        let (store, announce) = (self.store.clone(), self.announcement(&tasks));
        let commit = async move { (store.commit(mutations).await, announce()).0 };
        let mut were_added = to_the_end(commit).await?.into_iter();
        let name = |(task, is_first): (Task, bool)| (is_first && were_added.next()?).then_some(task.name);
        Ok(tasks.into_iter().zip(is_first).map(name).collect())
    }

    /// Checks tasks that are to be added with a transaction, which has `earlier` of them already.
    pub async fn check_for_transaction(&self, tasks: Vec<NewTask>, earlier: usize) -> Result<Vec<Task>> {
        require(tasks.iter().all(|task| task.name.is_none()), || {
            "a task that is added in a transaction cannot have a name".into()
        })?;
        require(earlier + tasks.len() <= TASKS_PER_TRANSACTION_MAX, || {
            format!(
                "a transaction may add at most {TASKS_PER_TRANSACTION_MAX} tasks; let one task add the rest"
            )
        })?;
        self.check(tasks).await
    }

    pub fn enclose(&self, tasks: &[Task]) -> Enclosure {
        let entities = tasks.iter().map(|task| self.store.entity(task)).collect();
        Enclosure { entities, on_written: Box::new(self.announcement(tasks)) }
    }

    async fn check(&self, tasks: Vec<NewTask>) -> Result<Vec<Task>> {
        require(tasks.len() <= TASKS_PER_ADD_MAX, || {
            format!("a call may add at most {TASKS_PER_ADD_MAX} tasks, and this one has {}", tasks.len())
        })?;
        let now = self.app.context.now();
        let check = |task: NewTask| self.app.settings(&task.queue).and_then(|queue| task.check(&queue, now));
        let tasks = tasks.into_iter().map(check).collect::<Result<Vec<_>>>()?;
        let size_bytes: usize = tasks.iter().map(Task::size_bytes).sum();
        if size_bytes > BYTES_PER_ADD_MAX {
            let limit_mib = BYTES_PER_ADD_MAX >> 20;
            return Err(Code::TooLarge.because(format!("a call may add at most {limit_mib} MiB of tasks")));
        }
        self.reserve(size_bytes as u64).await?;
        Ok(tasks)
    }

    fn announcement(&self, tasks: &[Task]) -> impl FnOnce() + Send + use<> {
        let mut news: Vec<_> = tasks.iter().map(|task| (task.queue.clone(), task.place.0)).collect();
        news.dedup();
        let app = self.app.clone();
        move || news.iter().for_each(|(queue, due)| app.note_task(queue, *due))
    }
}
