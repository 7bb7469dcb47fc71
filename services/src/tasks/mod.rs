//! Task queues. A task is an entity, so it is as durable as the app's data and can be written with it.

mod dispatcher;
mod lane;
mod leases;
mod manage;
mod news;
mod settings;
mod slots;
mod store;
mod task;
#[cfg(test)]
mod tests;
mod usage;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use gale_entities::Enclosure;
use parking_lot::{Mutex, RwLock};

use crate::background::AppContext;
use crate::error::{quoted, require, to_the_end};
use crate::{Code, Result};
use lane::Lane;
pub(crate) use leases::LeaseRequest;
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
    unsent: Mutex<news::Unsent>,
    /// The hold under which it last looked for stored tasks.
    resumed_under: Mutex<Option<u32>>,
    slots: Arc<slots::Slots>,
    usage: usage::Usage,
}

/// An app's queues, with their database held open.
#[derive(Clone)]
pub struct Queues {
    app: Arc<AppQueues>,
    store: Store,
}

impl AppQueues {
    /// `sandboxes` is how many the app may run at once on a node.
    pub fn new(context: Arc<AppContext>, sandboxes: u32) -> Arc<Self> {
        let (table, lanes, unsent, resumed_under, usage) = Default::default();
        Arc::new(Self {
            context,
            table,
            lanes,
            unsent,
            resumed_under,
            slots: slots::Slots::of(sandboxes),
            usage,
        })
    }

    /// [`resume`](Self::resume) must follow.
    pub fn configure(&self, table: QueueTable) {
        let table = Arc::new(table);
        if std::mem::replace(&mut *self.table.write(), table.clone()) != table {
            *self.resumed_under.lock() = None;
        }
    }

    /// Starts on the tasks that are stored, if this node has become their owner or the queues have changed.
    pub fn resume(self: &Arc<Self>) {
        let number = self.context.hold().ok().map(|hold| hold.number);
        if std::mem::replace(&mut *self.resumed_under.lock(), number) != number {
            self.look_again();
        }
        if number.is_none() {
            self.lanes.lock().clear();
        }
    }

    /// Finds the tasks of which the owner was never told, if that is this node.
    pub fn look_again(self: &Arc<Self>) {
        let Ok(hold) = self.context.hold() else { return };
        let (queues, stopping) = (self.clone(), hold.winding_down.clone());
        self.context.spawn(&hold, async move {
            let find = |database| async { Store::new(database).queues_with(Line::Waiting).await };
            let names = queues.context.search("find the tasks", &stopping, find).await;
            for name in names.iter().flatten() {
                let Ok(lane) = queues.lane(name) else { return };
                lane.forget_tasks();
                queues.wake(name, lane);
            }
        });
    }

    pub fn open(self: &Arc<Self>) -> Queues {
        Queues { app: self.clone(), store: Store::new(self.context.database()) }
    }

    fn table(&self) -> Arc<QueueTable> {
        self.table.read().clone()
    }

    pub fn has(&self, queue: &str) -> bool {
        self.table().get(queue).is_some()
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

    /// Only the owner has one, and what it knew under an earlier hold no longer counts.
    fn lane(&self, queue: &str) -> Result<Arc<Lane>> {
        let (hold, mut lanes) = (self.context.hold()?, self.lanes.lock());
        if let Some(lane) = lanes.get(queue).filter(|lane| lane.hold.number >= hold.number) {
            return Ok(lane.clone());
        }
        Ok(lanes.entry(queue.into()).insert_entry(Lane::under(hold).into()).get().clone())
    }

    fn wake(self: &Arc<Self>, queue: &str, lane: Arc<Lane>) {
        if self.table().get(queue).is_some_and(|queue| !queue.is_pull) && lane.summon() {
            self.context.spawn(&lane.hold.clone(), dispatcher::run(self.clone(), queue.into(), lane));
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

    pub(crate) fn check_without_quotas(&self, task: NewTask) -> Result<Task> {
        let queue = self.app.settings(&task.queue)?;
        task.check(&queue, self.app.context.now())
    }

    async fn check(&self, tasks: Vec<NewTask>) -> Result<Vec<Task>> {
        require(tasks.len() <= TASKS_PER_ADD_MAX, || {
            format!("a call may add at most {TASKS_PER_ADD_MAX} tasks, and this one has {}", tasks.len())
        })?;
        self.store.0.database.gate().pass(tasks.is_empty())?;
        let tasks =
            tasks.into_iter().map(|task| self.check_without_quotas(task)).collect::<Result<Vec<_>>>()?;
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
