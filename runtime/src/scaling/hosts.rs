//! The versions that have instances on this node, and how a request gets a seat in one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gale_sandbox::Seat;
use gale_scheduler::VersionId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::hosting::Hosting;
use crate::platform::Platform;
use crate::version::Version;

#[derive(Default)]
pub struct Hosts {
    /// A hosting is asked for more only under this lock, so that none ends just as it is wanted.
    hostings: Mutex<HashMap<VersionId, Arc<Hosting>>>,
    news: Notify,
    is_stopping: AtomicBool,
    tasks: TaskTracker,
    halted: CancellationToken,
}

/// What a node does with a request for a version that has no instance there.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Manner {
    Decline,
    StartIfCompiled,
    Start,
}

/// Why a request got no seat. The app has not seen it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Declined {
    NotHere,
    Loading,
    Busy,
    QueueIsFull,
    DoesNotStart,
    /// The version may start on another.
    NodeIsUnable,
}

impl Hosts {
    /// A request that `arrived` earlier goes first, on whichever node it has waited.
    pub async fn seat(
        &self,
        platform: &Arc<Platform>,
        version: &Arc<Version>,
        manner: Manner,
        (arrived, until): (Instant, Instant),
    ) -> Result<Seat, Declined> {
        let hosting = self.find(platform, version, manner).ok_or(Declined::NotHere)?;
        hosting.seat(arrived, until, || self.tell_agent()).await
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }

    /// Stops every instance, and waits for their `/_ah/stop`.
    pub async fn close(&self) {
        self.tasks.close();
        self.hostings.lock().values().for_each(|hosting| hosting.place(0));
        self.tasks.wait().await;
    }

    pub(super) fn begin_stopping(&self) {
        self.is_stopping.store(true, Relaxed);
        self.tell_agent();
    }

    pub fn instance_counts(&self) -> Vec<(Arc<Version>, usize)> {
        self.all().iter().map(|hosting| (hosting.version.clone(), hosting.instances().len())).collect()
    }

    pub(super) fn all(&self) -> Vec<Arc<Hosting>> {
        self.hostings.lock().values().cloned().collect()
    }

    pub(super) fn place(&self, platform: &Arc<Platform>, version: &Arc<Version>, instances: u32) {
        self.ask(platform, version, |hosting| hosting.place(instances));
    }

    /// Gives false if it is wanted after all.
    pub(super) fn retire(&self, hosting: &Hosting) -> bool {
        let mut hostings = self.hostings.lock();
        hosting.wanted() == 0 && hostings.remove(&hosting.version.record.id).is_some()
    }

    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.halted.clone().run_until_cancelled_owned(work));
    }

    pub(super) fn tell_agent(&self) {
        self.news.notify_one();
    }

    pub(super) async fn until_news(&self) {
        self.news.notified().await
    }

    pub(super) fn halt_on_drop(&self) -> DropGuard {
        self.halted.clone().drop_guard()
    }

    fn find(&self, platform: &Arc<Platform>, version: &Arc<Version>, manner: Manner) -> Option<Arc<Hosting>> {
        let running =
            self.hostings.lock().get(&version.record.id).filter(|hosting| hosting.wanted() > 0).cloned();
        let is_compiled =
            || version.record.component.is_some_and(|code| platform.sandboxes.has_code(&code.to_string()));
        match manner {
            Manner::Decline => running,
            Manner::StartIfCompiled if (running.is_none() && self.is_stopping()) || !is_compiled() => None,
            _ => self.ask(platform, version, Hosting::summon),
        }
    }

    fn ask(
        &self,
        platform: &Arc<Platform>,
        version: &Arc<Version>,
        wish: impl FnOnce(&Hosting),
    ) -> Option<Arc<Hosting>> {
        let mut hostings = self.hostings.lock();
        if self.tasks.is_closed() {
            return None;
        }
        let hosting = hostings.entry(version.record.id).or_insert_with(|| {
            let hosting = Hosting::new(version.clone(), platform.config.app_queue);
            self.spawn(hosting.clone().keep(platform.clone()));
            self.tell_agent();
            hosting
        });
        wish(hosting);
        Some(hosting.clone())
    }
}
