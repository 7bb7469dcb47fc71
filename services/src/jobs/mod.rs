//! MapReduce. A job is a record in the app's services database. Its master runs on the node that owns
//! the app's queues, and gives tasks to the workers of all nodes, which run the app's code.

mod code;
mod control;
mod counters;
mod files;
mod master;
mod protocol;
mod rules;
mod shuffle;
mod status;
pub(crate) mod store;
#[cfg(test)]
mod tests;
mod worker;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::Result;
use crate::background::AppContext;
use crate::blobs::{AppBlobs, Blobs};
use crate::tables::AppTables;
use crate::tasks::{AppQueues, Queues};
pub use code::{Call, Description, Halt, JobCode, Orders, Origin, Shape, Source};
pub use control::Launch;
pub use counters::Counters;
pub use files::Upload;
pub use protocol::Stage;
pub use rules::INPUTS_MAX;
pub use status::{LISTED_MAX, State, Status};
use store::Store;
pub use store::{NodeProgress, Options, Progress};
pub use worker::{Batch, GivenUp, Port, Workshop};

/// They mostly wait for commits, so they are counted apart from tasks that compute.
const UPDATE_SLOTS: usize = 4;

/// It lasts from one deploy to the next.
pub struct AppJobs {
    context: Arc<AppContext>,
    blobs: Arc<AppBlobs>,
    queues: Arc<AppQueues>,
    tables: AppTables,
    /// How many of its tasks this node runs at once.
    slot_count: usize,
    slots: Semaphore,
    update_slots: Semaphore,
    /// The jobs whose master is here, each with the number of its hold.
    led: Mutex<HashSet<(u32, String)>>,
    /// The hold under which it last looked for jobs.
    resumed_under: Mutex<Option<u32>>,
}

/// An app's jobs, with their database held open.
#[derive(Clone)]
pub struct Jobs {
    app: Arc<AppJobs>,
    store: Store,
    blobs: Blobs,
    queues: Queues,
}

/// Until it is dropped, no second master starts here.
struct Leading(Arc<AppJobs>, (u32, String));

impl AppJobs {
    /// `sandboxes` is how many of the app's its tasks may take on this node.
    pub fn new(
        context: Arc<AppContext>,
        (blobs, queues, tables): (Arc<AppBlobs>, Arc<AppQueues>, AppTables),
        cores: usize,
        sandboxes: usize,
    ) -> Arc<Self> {
        let for_updates = (sandboxes / 2).clamp(1, UPDATE_SLOTS);
        let slot_count = cores.min(sandboxes.saturating_sub(for_updates)).max(1);
        let ([slots, update_slots], (led, resumed_under)) =
            ([slot_count, for_updates].map(Semaphore::new), Default::default());
        Arc::new(Self { context, blobs, queues, tables, slot_count, slots, update_slots, led, resumed_under })
    }

    pub fn open(self: &Arc<Self>) -> Jobs {
        let store = Store::new(self.context.database());
        Jobs { app: self.clone(), store, blobs: self.blobs.open(), queues: self.queues.open() }
    }

    /// Takes over the jobs that are under way, if this node has become their owner.
    pub fn resume(self: &Arc<Self>) {
        let number = self.context.hold().ok().map(|hold| hold.number);
        if std::mem::replace(&mut *self.resumed_under.lock(), number) != number {
            self.look_again();
        }
    }

    /// Finds the jobs of which the owner was never told, if that is this node.
    pub fn look_again(self: &Arc<Self>) {
        let Ok(hold) = self.context.hold() else { return };
        let (app, stopping) = (self.clone(), hold.winding_down.clone());
        self.context.spawn(&hold, async move {
            let find = |database| async { Store::new(database).active().await };
            let active = app.context.search("find the jobs", &stopping, find).await;
            active.into_iter().flatten().try_for_each(|id| app.lead_here(id)).ok();
        });
    }

    pub(crate) fn lead_here(self: &Arc<Self>, id: String) -> Result<()> {
        let hold = self.context.hold()?;
        if self.led.lock().insert((hold.number, id.clone())) {
            let (jobs, leading) = (self.open(), Leading(self.clone(), (hold.number, id.clone())));
            self.context.spawn(&hold.clone(), async move {
                let _leading = leading;
                hold.winding_down.run_until_cancelled(master::lead(&jobs, &id, &hold)).await;
            });
        }
        Ok(())
    }
}

impl Drop for Leading {
    fn drop(&mut self) {
        self.0.led.lock().remove(&self.1);
    }
}
