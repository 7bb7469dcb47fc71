//! A node's part in all jobs: it runs attempts, and keeps the maps' runs for the reduces.

mod attempt;
mod batch;
mod entities;
mod feed;
mod lines;
mod port;
mod results;
mod rows;
mod storing;
mod watch;

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gale_machine::{BackgroundTask, blocking, random_id};
use gale_network::{Network, Offer};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::protocol::{BenchId, Order, Pulse, Report, Setback, WorkerService};
use super::shuffle::{self, KeyRange};
use crate::local_apps::{AppName, Link};
use crate::{Code, Error, Result};
pub use batch::Batch;
pub(super) use entities::Pages;
pub use port::{GivenUp, Port};
use watch::Watch;

/// Over all apps. Some tasks wait more than they compute.
const ATTEMPTS_PER_CORE: usize = 4;
/// They mostly wait, for a commit or for their rate.
const UPDATE_ATTEMPTS_MAX: usize = 256;
/// A merge asks for all its runs at once. Each read takes a thread, for which the allocator then keeps
/// megabytes.
const DISK_READS_MAX: usize = 2;
/// Long enough for another master to take over.
const FORGET_AFTER: Duration = Duration::from_secs(120);
/// A busy web thread then gets about nine tenths of a core that it shares with a task.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 10;

pub struct Workshop {
    _offer: Offer,
    _janitor: BackgroundTask,
}

struct Worker {
    folder: PathBuf,
    local_apps: Link,
    slots: Semaphore,
    update_slots: Semaphore,
    disk_turns: Semaphore,
    benches: Mutex<HashMap<BenchId, Arc<Bench>>>,
}

/// What one job has here.
struct Bench {
    serial: u64,
    folder: PathBuf,
    last_wanted: Mutex<Instant>,
    watches: Mutex<HashMap<u64, Weak<Watch>>>,
    attempts: TaskTracker,
    closed: CancellationToken,
}

impl Workshop {
    /// `folder` must be empty, or absent.
    pub fn new(network: &Network, folder: PathBuf, cores: usize, local_apps: Link) -> Self {
        let [slots, update_slots, disk_turns] =
            [cores * ATTEMPTS_PER_CORE, UPDATE_ATTEMPTS_MAX, DISK_READS_MAX].map(Semaphore::new);
        let worker = Arc::new(Worker {
            folder,
            local_apps,
            slots,
            update_slots,
            disk_turns,
            benches: Mutex::default(),
        });
        Self {
            _offer: network.offer::<dyn WorkerService>(worker.clone()),
            _janitor: BackgroundTask::spawn(async move { worker.keep_forgetting().await }),
        }
    }
}

impl Worker {
    fn bench(&self, id: BenchId) -> Arc<Bench> {
        let new = || {
            let (watches, attempts, closed) = Default::default();
            Arc::new(Bench {
                serial: random_id(),
                folder: self.folder_of(id),
                last_wanted: Instant::now().into(),
                watches,
                attempts,
                closed,
            })
        };
        let bench = self.benches.lock().entry(id).or_insert_with(new).clone();
        *bench.last_wanted.lock() = Instant::now();
        bench
    }

    fn folder_of(&self, BenchId(owner, tag): BenchId) -> PathBuf {
        self.folder.join(format!("{:016x}-{tag:016x}", owner.0))
    }

    /// From one of the runtime's own threads, since a thread that a task's thread starts has its priority.
    async fn read_disk<T: Send + 'static>(
        &self,
        read: impl FnOnce() -> std::io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let _turn = self.disk_turns.acquire().await;
        gale_machine::uninterrupted(blocking(read)).await.map_err(unavailable)
    }

    async fn keep_forgetting(&self) {
        loop {
            tokio::time::sleep(FORGET_AFTER / 4).await;
            let is_stale = |bench: &Bench| bench.last_wanted.lock().elapsed() > FORGET_AFTER;
            let stale: Vec<_> = self.benches.lock().extract_if(|_, bench| is_stale(bench)).collect();
            for (_, bench) in stale {
                bench.clear().await;
            }
        }
    }
}

impl Bench {
    async fn clear(self: Arc<Self>) {
        self.closed.cancel();
        self.attempts.close();
        gale_machine::uninterrupted(async move {
            self.attempts.wait().await;
            let _ = tokio::fs::remove_dir_all(&self.folder).await;
        })
        .await
    }
}

#[async_trait]
impl WorkerService for Worker {
    async fn run_task(&self, order: Box<Order>) -> Result<Result<Report, Setback>> {
        let (app, bench) = (self.local_apps.jobs_of(&order.app)?, self.bench(order.bench()));
        let is_update = order.shape.is_update();
        let _of_app = if is_update { &app.update_slots } else { &app.slots }.acquire().await;
        let _of_node = if is_update { &self.update_slots } else { &self.slots }.acquire().await;
        let watch = Arc::new(Watch::default());
        bench.watches.lock().insert(order.attempt, Arc::downgrade(&watch));

        let (wanted, (report, reported)) = (bench.closed.child_token(), oneshot::channel());
        let _until_the_caller_leaves = wanted.clone().drop_guard();
        let (runtime, jobs, running) = (Handle::current(), app.open(), bench.attempts.token());
        // Its own thread, so that it may sort without pause, and so that the system can put it last.
        let work = move || {
            if !order.commits() {
                lower_priority();
            }
            let outcome = runtime.block_on(async {
                tokio::select! {
                                   biased;
                                   () = wanted.cancelled() => None,
                                   () = jobs.app.context.until_unwanted() => None,
                                   outcome = Box::pin(attempt::run(&jobs, *order, &bench.folder, watch)) => {
                Some(outcome.map(|report| Report { bench_serial: bench.serial, ..report }))
                }
                               }
            });
            drop(running);
            if let Some(outcome) = outcome {
                let _ = report.send(outcome);
            }
        };
        std::thread::Builder::new().name("job".into()).spawn(work).map_err(unavailable)?;
        reported.await.map_err(|_| unavailable("the node gave up the task"))
    }

    async fn ping(&self, app: AppName, bench: BenchId) -> Result<Pulse> {
        let (slots, bench, mut attempts) =
            (self.local_apps.jobs_of(&app)?.slot_count, self.bench(bench), Vec::new());
        bench.watches.lock().retain(|attempt, watch| {
            watch.upgrade().map(|watch| attempts.push((*attempt, watch.headway()))).is_some()
        });
        Ok(Pulse { slots, attempts, bench_serial: bench.serial })
    }

    async fn forget(&self, bench: BenchId) -> Result<()> {
        let Some(bench) = self.benches.lock().remove(&bench) else { return Ok(()) };
        bench.clear().await;
        Ok(())
    }

    async fn locate(&self, bench: BenchId, run: u64, range: KeyRange) -> Result<Vec<u64>> {
        let folder = self.folder_of(bench);
        self.read_disk(move || shuffle::locate(&folder, run, &range)).await
    }

    async fn read_run(&self, bench: BenchId, run: u64, piece: Range<u64>) -> Result<Bytes> {
        let folder = self.folder_of(bench);
        self.read_disk(move || shuffle::read(&folder, run, piece)).await.map(Bytes::from)
    }
}

/// Only Linux keeps a priority for each thread.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    if let Ok(now) = rustix::process::getpriority_process(None) {
        let _ = rustix::process::setpriority_process(None, now + NICENESS);
    }
}

fn unavailable(cause: impl ToString) -> Error {
    Code::Unavailable.because(cause.to_string())
}
