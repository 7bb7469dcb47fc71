//! An app's share of the node, and the services that its sandboxes reach.

use std::borrow::Cow;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use gale_entities::Database;
use gale_services::blobs::Blobs;
use gale_services::fetch::AppFetch;
use gale_services::images::AppImages;
use gale_services::jobs::Jobs;
use gale_services::logs::AppLog;
use gale_services::mail::AppMail;
use gale_services::memcache::AppCache;
use gale_services::tables::AppTables;
use gale_services::tasks::Queues;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use crate::budget::Budget;
use crate::pool::Pool;
use crate::{Failure, Secrets, Settings};

/// For a seat and a sandbox together, as on App Engine.
pub const QUEUE_WAIT_MAX: Duration = Duration::from_secs(10);
const HELD_DATABASES_MAX: usize = 64;

/// Each is tied to the one app.
pub struct Services {
    pub database: Database,
    pub log: AppLog,
    pub cache: AppCache,
    pub mail: AppMail,
    pub fetch: Arc<AppFetch>,
    pub images: Arc<AppImages>,
    pub queues: Queues,
    pub blobs: Blobs,
    pub jobs: Jobs,
    pub tables: AppTables,
    pub secrets: Arc<Secrets>,
    pub memory: Arc<Budget>,
    /// Its guests add the time for which they have a core.
    pub computed_nanos: Arc<AtomicU64>,
}

/// All of an app's versions share one.
pub struct Tenant {
    pub(crate) pool: Arc<Pool>,
    pub(crate) services: Services,
    /// A database that nobody holds must start again, which takes a write.
    named_databases: Mutex<HashMap<String, Database>>,
    running: Semaphore,
    queue_room: AtomicUsize,
    pub(crate) turns: Semaphore,
}

/// The right to run one sandbox.
pub struct Admission<'a> {
    _of_app: SemaphorePermit<'a>,
    _of_node: SemaphorePermit<'a>,
}

pub struct PlaceInQueue<'a>(&'a AtomicUsize);

impl Tenant {
    pub(crate) fn new(pool: Arc<Pool>, settings: &Settings, services: Services) -> Self {
        Self {
            pool,
            services,
            named_databases: Mutex::default(),
            running: Semaphore::new(settings.app_sandboxes as usize),
            queue_room: settings.app_queue.into(),
            turns: Semaphore::new(settings.cores),
        }
    }

    /// The node that has the app's default database, if the app has used it since the last call.
    pub fn data_at(&self) -> Option<SocketAddr> {
        self.services.database.take_last_place()
    }

    pub(crate) fn database(&self, name: &str) -> gale_entities::Result<Cow<'_, Database>> {
        if name.is_empty() {
            return Ok(Cow::Borrowed(&self.services.database));
        }
        let database = self.services.database.sibling(name)?;
        let mut held = self.named_databases.lock();
        if held.len() >= HELD_DATABASES_MAX {
            held.clear();
        }
        held.insert(name.into(), database.clone());
        Ok(Cow::Owned(database))
    }

    /// Requests are admitted in the order in which they came.
    pub(crate) async fn admit(&self, until: Instant) -> Result<Admission<'_>, Failure> {
        if let Ok(_of_app) = self.running.try_acquire()
            && let Ok(_of_node) = self.pool.running.try_acquire()
        {
            return Ok(Admission { _of_app, _of_node });
        }
        Box::pin(self.queue(until)).await
    }

    pub(crate) fn take_place_in_queue(&self) -> Option<PlaceInQueue<'_>> {
        let taken = self.queue_room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(1));
        taken.ok().map(|_| PlaceInQueue(&self.queue_room))
    }

    async fn queue(&self, until: Instant) -> Result<Admission<'_>, Failure> {
        let overloaded = |cause: &str| Failure::Overloaded(format!("every sandbox is busy, and {cause}"));
        let _place = self.take_place_in_queue().ok_or_else(|| overloaded("the queue is full"))?;
        let wait = async {
            let _of_app = self.running.acquire().await.ok()?;
            Some(Admission { _of_app, _of_node: self.pool.running.acquire().await.ok()? })
        };
        let admission = timeout_at(until, wait).await.ok().flatten();
        admission.ok_or_else(|| overloaded(&format!("none came free in {QUEUE_WAIT_MAX:?}")))
    }
}

impl Drop for PlaceInQueue<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}
