//! What queues, cron and blobs have in common: the app's services database, and work that goes on
//! with no request.

mod delivery;
mod fence;
#[cfg(test)]
pub(crate) mod testing;

use std::sync::Arc;
use std::time::Duration;

use gale_entities::{Database, Datastore, OwnerId};
use gale_machine::{Clock, Micros};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::Result;
use crate::local_apps::Link;
use crate::logs::{Event, Level, Logs, RequestId, Source};
pub use delivery::{Answer, check_path};
pub(crate) use fence::Fence;

const TRY_STORAGE_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// The date may jump, as when a laptop wakes, so no wait for a date is longer than this.
const SLEEP_MAX: Duration = Duration::from_secs(60);

/// Dropping it ends all work at once.
pub struct Background {
    shared: Arc<Shared>,
    halted: CancellationToken,
    _halt: DropGuard,
}

struct Shared {
    datastore: Arc<Datastore>,
    clock: Arc<dyn Clock>,
    local_apps: Link,
    logs: Arc<Logs>,
    stopping: CancellationToken,
    workers: TaskTracker,
}

/// For one app. It holds no database, so that an idle app costs little.
pub struct AppContext {
    shared: Arc<Shared>,
    app: String,
    pub(crate) owner: OwnerId,
    closed: CancellationToken,
}

impl Background {
    pub fn new(datastore: Arc<Datastore>, clock: Arc<dyn Clock>, logs: Arc<Logs>, local_apps: Link) -> Self {
        let (stopping, workers, halted) = Default::default();
        let _halt = CancellationToken::clone(&halted).drop_guard();
        Self {
            shared: Arc::new(Shared { datastore, clock, local_apps, logs, stopping, workers }),
            halted,
            _halt,
        }
    }

    pub fn for_app(&self, app: &str, owner: OwnerId) -> Arc<AppContext> {
        let closed = self.halted.child_token();
        Arc::new(AppContext { shared: self.shared.clone(), app: app.into(), owner, closed })
    }

    /// Starts no more tasks or jobs, and waits until those under way are done and recorded.
    pub async fn drain(&self) {
        self.shared.stopping.cancel();
        self.shared.workers.close();
        self.shared.workers.wait().await;
    }
}

impl AppContext {
    /// Ends the app's work at once, so that its data can be erased.
    pub fn close(&self) {
        self.closed.cancel();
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

    /// It must end soon after [`stopping`](Self::stopping) is cancelled.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        if !self.closed.is_cancelled() {
            self.shared.workers.spawn(self.closed.clone().run_until_cancelled_owned(work));
        }
    }

    pub(crate) fn stopping(&self) -> &CancellationToken {
        &self.shared.stopping
    }

    /// It may be cut short, so the caller looks at the clock again.
    pub(crate) fn wait_for(&self, time: Micros) -> Duration {
        between(self.now(), time).min(SLEEP_MAX)
    }

    /// Outlasts a failure of storage. `None` if the node stops first.
    pub(crate) async fn persist<T, F>(&self, what: &str, mut attempt: impl FnMut() -> F) -> Option<T>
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
            self.stopping().run_until_cancelled(tokio::time::sleep(TRY_STORAGE_AGAIN_AFTER)).await?;
        }
    }

    pub(crate) fn log(&self, level: Level, text: &str) {
        let event = Event::Message { level, text: text.into() };
        self.shared.logs.for_app(self.owner).write(&Source::default(), RequestId::default(), event);
    }
}

pub(crate) fn later(time: Micros, by: Duration) -> Micros {
    time.saturating_add(by.as_micros().try_into().unwrap_or(Micros::MAX))
}

/// Zero if `to` is the earlier.
pub(crate) fn between(from: Micros, to: Micros) -> Duration {
    Duration::from_micros(to.saturating_sub(from).max(0) as u64)
}
