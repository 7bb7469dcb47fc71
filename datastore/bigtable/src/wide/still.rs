//! A still is a table's rows as of one moment, which can be read for as long as it is kept.
//!
//! Each tablet's writes are held up until all have been captured. A capture is the tablet's
//! memtables and SSTables, so it copies nothing, and it outlasts a move but not its server.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use gale_chubby::Patience;
use gale_machine::{BackgroundTask, random_id};
use gale_network::Address;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep};

use super::parts::{Bookmark, Part, read_part};
use super::snapshot::Snapshot;
use super::{Row, WideTable};
use crate::cell::Sequence;
use crate::protocol::TabletService;
use crate::router::patiently;
use crate::server::Server;
use crate::tablet::{Layers, Tablet};
use crate::{Bigtable, Error, Result, RowRange, Schema};

/// Writes go on after this, and the still is spoilt.
const HOLD_MAX: Duration = Duration::from_secs(5);
const RENEW_EVERY: Duration = Duration::from_secs(10);
const KEPT_UNRENEWED: Duration = Duration::from_secs(60);

/// A server's captures, by their still.
#[derive(Default)]
pub struct Captures(Arc<Mutex<HashMap<u64, Kept>>>);

struct Kept {
    captures: Vec<(Arc<Layers>, Sequence)>,
    /// `None` once writes go on.
    held: Option<Vec<(Arc<Tablet>, Vec<OwnedSemaphorePermit>)>>,
    renewed: Instant,
    _timer: BackgroundTask,
}

#[derive(Serialize, Deserialize)]
pub struct Captured {
    server: Address,
    number: usize,
    rows: RowRange,
    /// `None` once all is read.
    unread: Option<Bookmark>,
    pub schema: Schema,
}

/// Dropping it frees what the servers keep.
pub struct Still {
    id: u64,
    bigtable: Bigtable,
    servers: Arc<Mutex<HashSet<Address>>>,
    _renewer: BackgroundTask,
}

impl Captures {
    pub async fn add(&self, server: &Server, tablet: Arc<Tablet>, id: u64) -> Result<Captured> {
        let locks = tablet.row_locks.lock_all().await;
        server.settle_doubts().await?;
        let mut all = self.0.lock();
        let kept = all.entry(id).or_insert_with(|| Kept {
            captures: Vec::new(),
            held: Some(Vec::new()),
            renewed: Instant::now(),
            _timer: BackgroundTask::spawn(expire(Arc::downgrade(&self.0), id)),
        });
        let (layers, rows) = (tablet.layers(), tablet.rows.clone());
        let (number, schema) = (kept.captures.len(), (*layers.schema).clone());
        kept.captures.push((layers, tablet.visible_through()));
        kept.held.as_mut().ok_or_else(spoilt)?.push((tablet, locks));
        let unread = Some(Bookmark::at(rows.start.clone()));
        Ok(Captured { server: server.router.cluster.network().address(), number, rows, unread, schema })
    }

    /// Fails if any of the tablets can have been written since it was captured.
    pub fn let_writes_go(&self, id: u64) -> Result<()> {
        let held = self.0.lock().get_mut(&id).and_then(|kept| kept.held.take()).ok_or_else(spoilt)?;
        if held.iter().any(|(tablet, _)| tablet.is_stopped.load(SeqCst)) { Err(spoilt()) } else { Ok(()) }
    }

    pub async fn read(
        &self,
        server: &Server,
        id: u64,
        number: usize,
        rows: RowRange,
        start: Bookmark,
    ) -> Result<Part> {
        let capture = self.0.lock().get(&id).and_then(|kept| kept.captures.get(number).cloned());
        let gone = || Error::Unavailable("a node that had a part of the tables has restarted".into());
        let (layers, visible_through) = capture.ok_or_else(gone)?;
        read_part(Snapshot::through(server, &layers, visible_through), &rows, start).await
    }

    pub fn renew_or_free(&self, id: u64, is_wanted: bool) {
        let mut all = self.0.lock();
        match all.get_mut(&id) {
            Some(kept) if is_wanted => kept.renewed = Instant::now(),
            _ => drop(all.remove(&id)),
        }
    }

    pub fn sstables(&self) -> Vec<u64> {
        let all = self.0.lock();
        let layers = all.values().flat_map(|kept| &kept.captures).map(|(layers, _)| layers);
        layers.flat_map(|layers| &layers.sstables).map(|sstable| sstable.id).collect()
    }
}

async fn expire(all: std::sync::Weak<Mutex<HashMap<u64, Kept>>>, id: u64) {
    sleep(HOLD_MAX).await;
    while let Some(all) = all.upgrade() {
        all.lock().entry(id).and_modify(|kept| kept.held = None);
        all.lock().retain(|_, kept| kept.renewed.elapsed() < KEPT_UNRENEWED);
        drop(all);
        sleep(RENEW_EVERY).await;
    }
}

fn spoilt() -> Error {
    Error::Unavailable("a table moved, or was slow to answer, while its snapshot was taken".into())
}

impl Still {
    pub fn new(bigtable: &Bigtable) -> Self {
        let (id, servers) = (random_id(), Arc::<Mutex<HashSet<Address>>>::default());
        let (cluster, known) = (bigtable.clone(), servers.clone());
        let renew = async move {
            loop {
                sleep(RENEW_EVERY).await;
                let servers = known.lock().clone();
                tell(&cluster, servers, id, true).await;
            }
        };
        Self { id, bigtable: bigtable.clone(), servers, _renewer: BackgroundTask::spawn(renew) }
    }

    /// Gives the table's tablets in order. Their writes wait for [`let_writes_go`](Self::let_writes_go).
    pub async fn capture(&self, table: &WideTable) -> Result<Vec<Captured>> {
        let (mut tablets, mut next) = (Vec::new(), Some(vec![]));
        while let Some(row) = next {
            let ask = || {
                table.router().call(table.name(), &row, |server| server.capture(table.place(&row), self.id))
            };
            let tablet = patiently(Patience::FAILOVER, ask).await?;
            self.servers.lock().insert(tablet.server);
            next = tablet.rows.end.clone();
            tablets.push(tablet);
        }
        Ok(tablets)
    }

    /// If this succeeds, no captured row changed from its capture until this was called.
    pub async fn let_writes_go(&self) -> Result<()> {
        let servers = self.servers.lock().clone();
        let release = async |address| self.server(address)?.let_writes_go(self.id).await;
        futures_util::future::join_all(servers.into_iter().map(release)).await.into_iter().collect()
    }

    /// The tablet's next cells, about 1 MiB of them, which may end inside a row. `None` at its end.
    pub async fn read(&self, tablet: &mut Captured) -> Result<Option<Vec<Row>>> {
        let Some(start) = tablet.unread.clone() else { return Ok(None) };
        let part = self
            .server(tablet.server)?
            .read_capture(self.id, tablet.number, tablet.rows.clone(), start)
            .await?;
        tablet.unread = part.next;
        Ok(Some(part.rows))
    }

    fn server(&self, address: Address) -> Result<Arc<dyn TabletService>> {
        Ok(self.bigtable.cluster().network().reach(address)?)
    }
}

impl Drop for Still {
    fn drop(&mut self) {
        let (id, bigtable, servers) = (self.id, self.bigtable.clone(), self.servers.lock().clone());
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { tell(&bigtable, servers, id, false).await });
        }
    }
}

async fn tell(bigtable: &Bigtable, servers: HashSet<Address>, id: u64, is_wanted: bool) {
    for address in servers {
        if let Ok(server) = bigtable.cluster().network().reach::<dyn TabletService>(address) {
            let _ = server.keep_captures(id, is_wanted).await;
        }
    }
}
