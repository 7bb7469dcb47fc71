//! What queues, cron, blobs and jobs have in common: the app's services database, and work that goes
//! on with no request.

mod delivery;
mod duties;
mod fence;
#[cfg(test)]
pub(crate) mod testing;

use std::sync::Arc;
use std::time::Duration;

use gale_chubby::Cluster;
use gale_entities::{Database, Datastore, OwnerId};
use gale_machine::{Clock, Micros};
use gale_network::Offer;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::Result;
use crate::local_apps::{AppName, Link};
use crate::logs::{Level, Logs};
use crate::shares::{Hold, Holder, Shares, between_holders};
pub use delivery::{Answer, check_path};
use duties::{Duties, DutyService};
pub(crate) use fence::Fence;

const TRY_STORAGE_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// The date may jump, as when a laptop wakes, so no wait for a date is longer than this.
const SLEEP_MAX: Duration = Duration::from_secs(60);

/// A node that starts looks for the work of all its apps, and must serve meanwhile.
const SEARCHES_AT_ONCE: usize = 8;

/// Dropping it ends all work at once.
pub struct Background {
    shared: Arc<Shared>,
    halted: CancellationToken,
    _halt: DropGuard,
    _duties: Offer,
}

struct Shared {
    datastore: Arc<Datastore>,
    clock: Arc<dyn Clock>,
    shares: Arc<Shares>,
    local_apps: Link,
    logs: Arc<Logs>,
    stopping: CancellationToken,
    errands: TaskTracker,
    searches: Semaphore,
}

/// For one app. It holds no database, so that an idle app costs little.
pub struct AppContext {
    shared: Arc<Shared>,
    app: String,
    pub(crate) owner: OwnerId,
    closed: CancellationToken,
    pauses: watch::Sender<Pauses>,
}

/// Which of an app's work waits. It is stored as it stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pauses {
    pub queues: bool,
    pub cron: bool,
    pub mail: bool,
}

impl Background {
    pub fn new(datastore: Arc<Datastore>, shares: Arc<Shares>, logs: Arc<Logs>, local_apps: Link) -> Self {
        let (stopping, errands, halted) = Default::default();
        let (clock, searches) = (shares.cluster().clock().clone(), Semaphore::new(SEARCHES_AT_ONCE));
        let _duties =
            shares.cluster().network().offer::<dyn DutyService>(Arc::new(Duties(local_apps.clone())));
        let _halt = CancellationToken::clone(&halted).drop_guard();
        Self {
            shared: Arc::new(Shared {
                datastore,
                clock,
                shares,
                local_apps,
                logs,
                stopping,
                errands,
                searches,
            }),
            halted,
            _halt,
            _duties,
        }
    }

    pub fn for_app(&self, app: &str, owner: OwnerId) -> Arc<AppContext> {
        let closed = self.halted.child_token();
        Arc::new(AppContext {
            shared: self.shared.clone(),
            app: app.into(),
            owner,
            closed,
            pauses: Default::default(),
        })
    }

    /// Starts no more tasks or cron jobs, and waits until those under way are done and recorded.
    pub async fn drain(&self) {
        self.shared.stopping.cancel();
        let holds = self.shared.shares.holds();
        holds.iter().for_each(|hold| hold.winding_down.cancel());
        for hold in holds {
            hold.until_idle().await;
        }
        self.shared.errands.close();
        self.shared.errands.wait().await;
    }
}

impl AppContext {
    /// Ends the app's work at once, so that its data can be erased.
    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Gives those before.
    pub fn set_pauses(&self, pauses: Pauses) -> Pauses {
        self.pauses.send_replace(pauses)
    }

    pub(crate) fn pauses(&self) -> Pauses {
        *self.pauses.borrow()
    }

    pub(crate) async fn until_cron_may_run(&self) {
        let _ = self.pauses.subscribe().wait_for(|pauses| !pauses.cron).await;
    }

    /// Whether this node owns its queues, its cron table and its jobs.
    pub fn is_owned_here(&self) -> bool {
        self.hold().is_ok()
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.cluster().is_alone()
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        self.shared.shares.cluster()
    }

    pub(crate) fn name(&self) -> AppName {
        AppName(self.app.clone(), self.owner)
    }

    pub(crate) fn local_apps(&self) -> &Link {
        &self.shared.local_apps
    }

    /// Returns when the app is closed, or the node begins to stop.
    pub(crate) async fn until_unwanted(&self) {
        self.closed.run_until_cancelled(self.shared.stopping.cancelled()).await;
    }

    pub(crate) fn hold(&self) -> Result<Arc<Hold>> {
        match self.shared.shares.holder_of(self.owner.0) {
            Holder::Here(hold) => Ok(hold),
            _ => Err(between_holders()),
        }
    }

    pub(crate) fn database(&self) -> Database {
        self.shared.datastore.services_database(self.owner)
    }

    pub(crate) fn clock(&self) -> &dyn Clock {
        &*self.shared.clock
    }

    pub(crate) fn now(&self) -> Micros {
        self.shared.clock.now()
    }

    /// For the owner's work, which must end soon after the hold begins to wind down.
    pub(crate) fn spawn(&self, hold: &Hold, work: impl Future<Output = ()> + Send + 'static) {
        if !(hold.winding_down.is_cancelled() || self.shared.stopping.is_cancelled()) {
            let work = self.closed.clone().run_until_cancelled_owned(work);
            hold.work.spawn(hold.ended.clone().run_until_cancelled_owned(work));
        }
    }

    /// For work that any node may do.
    pub(crate) fn spawn_errand(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.shared.errands.spawn(self.closed.clone().run_until_cancelled_owned(work));
    }

    pub(crate) fn errands_stopping(&self) -> &CancellationToken {
        &self.shared.stopping
    }

    /// It may be cut short, so the caller looks at the clock again.
    pub(crate) fn wait_for(&self, time: Micros) -> Duration {
        between(self.now(), time).min(SLEEP_MAX)
    }

    /// As [`persist`](Self::persist), in turn with other apps. It is small while it waits.
    pub(crate) async fn search<T, F: Future<Output = Result<T>>>(
        &self,
        what: &str,
        stopping: &CancellationToken,
        attempt: impl Fn(Database) -> F,
    ) -> Option<T> {
        let in_turn = || async {
            let _turn = self.shared.searches.acquire().await;
            tokio::task::yield_now().await;
            Box::pin(attempt(self.database())).await
        };
        self.persist(what, stopping, in_turn).await
    }

    /// Outlasts a failure of storage. `None` if `stopping` is cancelled first.
    pub(crate) async fn persist<T, F>(
        &self,
        what: &str,
        stopping: &CancellationToken,
        mut attempt: impl FnMut() -> F,
    ) -> Option<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut reported = None;
        loop {
            match attempt().await {
                Ok(done) => return Some(done),
                Err(error) if reported.as_ref() == Some(&error) => (),
                Err(error) => tracing::warn!("cannot {what} of {}: {}", self.app, reported.insert(error)),
            }
            stopping.run_until_cancelled(tokio::time::sleep(TRY_STORAGE_AGAIN_AFTER)).await?;
        }
    }

    pub(crate) fn log(&self, level: Level, text: &str) {
        self.shared.logs.tell(self.owner, level, text);
    }
}

pub(crate) fn later(time: Micros, by: Duration) -> Micros {
    time.saturating_add(by.as_micros().try_into().unwrap_or(Micros::MAX))
}

/// Zero if `to` is the earlier.
pub(crate) fn between(from: Micros, to: Micros) -> Duration {
    Duration::from_micros(to.saturating_sub(from).max(0) as u64)
}
