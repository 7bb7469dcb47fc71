//! Apps' logs. Entries gather in memory, and go to Bigtable a few times a second as one row:
//! `owner:u64 inverted-time:u64 node:u64`, big-endian, so that a scan meets the newest first.
//!
//! Nobody is told that an entry is durable, so a crash may lose the last quarter of a second.

mod backlog;
mod buffer;
mod entry;
mod peers;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gale_bigtable::{Bigtable, Column, Family, Result, Retention, RowRange, Scan, Splitting, Table};
use gale_entities::OwnerId;
use gale_machine::{BackgroundTask, Micros};
use gale_network::Offer;
use parking_lot::Mutex;
use tokio::sync::{MutexGuard, Notify};

use backlog::Backlog;
use buffer::Buffer;
pub use entry::{Entry, Event, Level, RequestId, Source};

const ENTRIES: Column = Column::unqualified(1);
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const FLUSH_AFTER: Duration = Duration::from_millis(250);
/// A read stops going back once it has this much.
const READ_BYTES_MAX: usize = 8 << 20;
const ROWS_PER_SCAN: usize = 64;

pub struct Logs {
    shared: Arc<Shared>,
    _flusher: BackgroundTask,
    _offer: Offer,
}

struct Shared {
    table: Table,
    buffers: Mutex<HashMap<OwnerId, Arc<Mutex<Buffer>>>>,
    flush_wanted: Notify,
    /// Held while writing, so that rows appear in order.
    backlog: tokio::sync::Mutex<Backlog>,
}

#[derive(Clone)]
pub struct AppLog {
    shared: Arc<Shared>,
    buffer: Arc<Mutex<Buffer>>,
}

/// The end of a log, oldest entry first.
pub struct Tail {
    pub entries: Vec<Entry<'static>>,
    /// Pass this as `after` to get what comes next.
    pub position: Micros,
}

/// A tail in the making.
struct Gathered {
    newest_first: Vec<Entry<'static>>,
    position: Micros,
    size_bytes: usize,
    count: usize,
}

impl Logs {
    pub async fn open(bigtable: &Bigtable) -> Result<Self> {
        let family = Family::new(ENTRIES.family, "entries", Retention::MaxAge(KEPT_FOR));
        let table = bigtable.table("logs", &[family], Splitting::BetweenGroups(8)).await?;
        let shared = Arc::new(Shared {
            table,
            buffers: Mutex::default(),
            flush_wanted: Notify::new(),
            backlog: Default::default(),
        });
        Ok(Self {
            _flusher: BackgroundTask::spawn(keep_flushing(shared.clone())),
            _offer: peers::offer(&shared),
            shared,
        })
    }

    pub fn for_app(&self, owner: OwnerId) -> AppLog {
        AppLog {
            shared: self.shared.clone(),
            buffer: self.shared.buffers.lock().entry(owner).or_default().clone(),
        }
    }

    pub async fn flush(&self) {
        drop(self.shared.flush().await);
    }

    /// The last `count` entries that came after the position, with everything that any node has written until now.
    pub async fn tail(&self, owner: OwnerId, after: Micros, count: usize) -> Result<Tail> {
        let after = after.max(self.shared.now() - KEPT_FOR.as_micros() as Micros);
        let mut gathered = Gathered { newest_first: Vec::new(), position: after, size_bytes: 0, count };
        let cut = peers::flush_all(self.shared.table.bigtable().cluster()).await;
        let backlog = self.shared.flush().await;
        for unstored in
            backlog.rows_of(owner).rev().filter(|unstored| unstored.at > after && unstored.at <= cut)
        {
            gathered.add(unstored.at, &unstored.cell)?;
        }
        let newest = backlog.stored_through().min(cut).max(after);
        let mut rows = RowRange { start: rows_at(owner, newest), end: Some(rows_at(owner, after)) };
        drop(backlog);
        while !gathered.is_full() {
            let page = self
                .shared
                .table
                .scan(Scan { rows: &rows, at: Micros::MAX, rows_max: ROWS_PER_SCAN })
                .await?;
            page.cells.iter().try_for_each(|cell| gathered.add(cell.timestamp(), cell.value()))?;
            let Some(next) = page.resume_at else { break };
            rows.start = next;
        }
        // Rows of different nodes overlap in time.
        gathered.newest_first.sort_by_key(|entry| std::cmp::Reverse(entry.at));
        Ok(Tail {
            entries: gathered.newest_first.into_iter().take(count).rev().collect(),
            position: gathered.position,
        })
    }

    pub async fn erase(&self, owner: OwnerId) -> Result<()> {
        self.shared.backlog.lock().await.forget(owner);
        self.shared.buffers.lock().remove(&owner);
        self.shared.table.delete_rows(RowRange::prefixed(&owner.0.to_be_bytes())).await
    }
}

impl Gathered {
    fn is_full(&self) -> bool {
        !self.newest_first.is_empty()
            && (self.newest_first.len() >= self.count || self.size_bytes >= READ_BYTES_MAX)
    }

    fn add(&mut self, at: Micros, cell: &[u8]) -> Result<()> {
        if !self.is_full() {
            self.newest_first.extend(entry::decode_all(cell)?.into_iter().rev());
            self.position = self.position.max(at);
            self.size_bytes += cell.len();
        }
        Ok(())
    }
}

impl AppLog {
    /// Never waits. What passes the app's allowance is dropped, and the log says how much.
    pub fn write(&self, source: &Source, request: RequestId, event: Event) {
        let entry = Entry { at: self.shared.now(), source: source.borrowed(), request, event };
        let mut buffer = self.buffer.lock();
        if buffer.is_empty() {
            self.shared.flush_wanted.notify_one();
        }
        buffer.push(&entry);
    }
}

impl Shared {
    fn now(&self) -> Micros {
        self.table.bigtable().clock().now()
    }

    /// Gives the rows that are still not stored.
    async fn flush(&self) -> MutexGuard<'_, Backlog> {
        let mut backlog = self.backlog.lock().await;
        for (&owner, buffer) in self.buffers.lock().iter() {
            buffer.lock().take(self.now()).into_iter().for_each(|cell| backlog.push(owner, self.now(), cell));
        }
        backlog.store(&self.table).await;
        backlog
    }
}

async fn keep_flushing(shared: Arc<Shared>) {
    loop {
        shared.flush_wanted.notified().await;
        tokio::time::sleep(FLUSH_AFTER).await;
        drop(shared.flush().await);
    }
}

fn rows_at(owner: OwnerId, at: Micros) -> Vec<u8> {
    [owner.0.to_be_bytes(), (!(at.max(0) as u64)).to_be_bytes()].concat()
}
