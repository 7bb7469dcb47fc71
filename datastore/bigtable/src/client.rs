//! What the layers above call. On one node it leads straight to the tablet server in this process.

use std::sync::Arc;
use std::time::Duration;

use gale_chubby::{EmbeddedCell, LockMode, Session};
use gale_gfs::{Gfs, Inventory};
use gale_machine::{BackgroundTask, Clock, Disk, Micros, random_id};
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::batch::{KEY_BYTES_MAX, check_key};
use crate::committer::{Committer, Submission};
use crate::server::Server;
use crate::tablet::{Layers, Tablet, TabletId};
use crate::{
    Batch, Cell, Column, Error, Family, Page, Result, RowRange, Scan, Settings, maintenance, read, recovery,
};

/// Its holder runs the masters.
const LEADER_LOCK: &str = "/leader";
const QUEUED_BYTES_MAX: usize = 128 << 20;
/// What a queued batch costs beside its cells.
const SUBMISSION_BYTES: usize = 1024;
/// Writers to a tablet wait while it has this many memtables to flush.
const FROZEN_MEMTABLES_MAX: usize = 2;
const WAIT_FOR_ROOM_MAX: Duration = Duration::from_secs(10);
const ROWS_PER_DELETION: usize = 1000;

#[derive(Clone)]
pub struct Bigtable(Arc<Running>);

struct Running {
    server: Arc<Server>,
    /// Bounded by `room`.
    queue: mpsc::UnboundedSender<Submission>,
    room: Arc<Semaphore>,
    creating_table: tokio::sync::Mutex<()>,
    _tasks: [BackgroundTask; 3],
}

impl Bigtable {
    /// Starts Chubby, GFS and a tablet server on `disk`, and recovers what they held. Their tasks
    /// run on the caller's runtime, which must not be one that runs apps.
    pub async fn on_one_node(
        disk: &dyn Disk,
        clock: Arc<dyn Clock>,
        inventory: Inventory,
        settings: Settings,
    ) -> Result<Self> {
        let folder = |name| disk.folder(name).map_err(gale_gfs::Error::from);
        let session = Session::open(EmbeddedCell::open(folder("chubby")?).await?, clock).await?;
        let lock = session.lock(LEADER_LOCK, LockMode::Exclusive).await?;
        let gfs = Gfs::on_one_node(&session, lock.clone(), folder("chunks")?, inventory).await?;
        Self::start(Server::new(session, lock, gfs, settings)).await
    }

    pub(crate) async fn start(server: Server) -> Result<Self> {
        recovery::recover(&server).await?;
        let server = Arc::new(server);
        let (queue, submissions) = mpsc::unbounded_channel();
        let _tasks = [
            BackgroundTask::spawn(Committer::new(server.clone()).run(submissions)),
            BackgroundTask::spawn(maintenance::keep_flushing(server.clone())),
            BackgroundTask::spawn(maintenance::keep_merging(server.clone())),
        ];
        let room = Arc::new(Semaphore::new(QUEUED_BYTES_MAX));
        Ok(Self(Arc::new(Running { server, queue, room, creating_table: ().into(), _tasks })))
    }

    pub fn gfs(&self) -> &Gfs {
        &self.0.server.gfs
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        self.0.server.session.clock()
    }

    /// Opens the table, and creates it with these families if it is absent.
    pub async fn table(&self, name: &str, families: &[Family]) -> Result<Table> {
        let server = &self.0.server;
        let _creating = self.0.creating_table.lock().await;
        if let Some(tablet) = server.tablets.read().get(name) {
            return Ok(Table { bigtable: self.clone(), tablet: tablet.clone() });
        }
        if families.iter().any(|family| family.id == Column::ROW_DELETION.family) {
            return Err(Error::Invalid("a family's id must not be zero".into()));
        }
        let tablet =
            Arc::new(Tablet::new(TabletId(random_id()), name.into(), families.into(), Layers::default()));
        server.publish(&tablet, |_| ()).await?;
        server.tablets.write().insert(name.into(), tablet.clone());
        Ok(Table { bigtable: self.clone(), tablet })
    }

    /// Returns once the batch is durable and visible. If this is dropped, it may still be written.
    pub async fn write(&self, batch: Batch) -> Result<()> {
        let wait_for_room = async {
            for (tablet, _) in &batch.parts {
                let _ = tablet
                    .layers
                    .subscribe()
                    .wait_for(|layers| layers.frozen.len() < FROZEN_MEMTABLES_MAX)
                    .await;
            }
            self.0.room.clone().acquire_many_owned((batch.size_bytes() + SUBMISSION_BYTES) as u32).await
        };
        let Ok(Ok(_room)) = tokio::time::timeout(WAIT_FOR_ROOM_MAX, wait_for_room).await else {
            return Err(Error::Unavailable("writes arrive faster than the disk takes them".into()));
        };
        let (reply, outcome) = oneshot::channel();
        // If the server has stopped, this drops `reply`.
        let _ = self.0.queue.send(Submission { batch, reply, _room });
        outcome.await.unwrap_or_else(|_| Err(Error::OutcomeUnknown("the tablet server has stopped".into())))
    }

    /// After this succeeds, every write whose outcome was unknown is either visible or gone for good.
    pub async fn settle(&self) -> Result<()> {
        self.write(Batch::default()).await
    }

    #[cfg(test)]
    pub(crate) fn server(&self) -> &Server {
        &self.0.server
    }
}

#[derive(Clone)]
pub struct Table {
    bigtable: Bigtable,
    pub(crate) tablet: Arc<Tablet>,
}

impl Table {
    pub fn bigtable(&self) -> &Bigtable {
        &self.bigtable
    }

    /// The column's newest version at or before `at`.
    pub async fn get(&self, row: &[u8], column: Column<'_>, at: Micros) -> Result<Option<Cell>> {
        check_key(row, column)?;
        let server = &self.bigtable.0.server;
        let cell = read::get(&self.tablet, &server.cache, row, column, at).await?;
        server.session.confirm().await?;
        Ok(cell)
    }

    /// One page of the range, with each column's newest version at or before `scan.at`.
    pub async fn scan(&self, scan: Scan<'_>) -> Result<Page> {
        if scan.rows.start.len() > KEY_BYTES_MAX {
            return Err(Error::Invalid("a scan starts at a key that is longer than any row's".into()));
        }
        let server = &self.bigtable.0.server;
        let page = read::scan(&self.tablet, &server.cache, scan).await?;
        server.session.confirm().await?;
        Ok(page)
    }

    pub async fn set(&self, row: &[u8], column: Column<'_>, timestamp: Micros, value: &[u8]) -> Result<()> {
        let mut batch = Batch::default();
        batch.set(self, row, column, timestamp, value)?;
        self.bigtable.write(batch).await
    }

    /// Deletes the rows a page at a time. After an error, calling it again finishes the work.
    pub async fn delete_rows(&self, mut rows: RowRange) -> Result<()> {
        loop {
            let page = self.scan(Scan { rows: &rows, at: Micros::MAX, rows_max: ROWS_PER_DELETION }).await?;
            let mut batch = Batch::default();
            for row in page.cells.chunk_by(|left, right| left.row() == right.row()) {
                batch.delete_row(self, row[0].row())?;
            }
            self.bigtable.write(batch).await?;
            let Some(next) = page.resume_at else { return Ok(()) };
            rows.start = next;
        }
    }
}
