//! Apps' logs. Entries gather in memory, and go to Bigtable a few times a second as one row:
//! `owner:u64 inverted-time:u64`, big-endian, so that a scan meets the newest first.
//!
//! Nobody is told that an entry is durable, so a crash may lose the last quarter of a second.

mod buffer;
mod entry;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gale_bigtable::{Bigtable, Column, Family, Result, Retention, RowRange, Scan, Table};
use gale_entities::OwnerId;
use gale_machine::{BackgroundTask, Micros};
use parking_lot::Mutex;
use tokio::sync::Notify;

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
}

struct Shared {
    table: Table,
    buffers: Mutex<HashMap<OwnerId, Arc<Mutex<Buffer>>>>,
    flush_wanted: Notify,
    /// The time of the newest row. Held while writing, so that rows appear in order.
    flushed_through: tokio::sync::Mutex<Micros>,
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

impl Logs {
    pub async fn open(bigtable: &Bigtable) -> Result<Self> {
        let family =
            Family { id: ENTRIES.family, name: "entries".into(), retention: Retention::MaxAge(KEPT_FOR) };
        let table = bigtable.table("logs", &[family]).await?;
        let shared = Arc::new(Shared {
            table,
            buffers: Mutex::default(),
            flush_wanted: Notify::new(),
            flushed_through: 0.into(),
        });
        Ok(Self { _flusher: BackgroundTask::spawn(keep_flushing(shared.clone())), shared })
    }

    pub fn for_app(&self, owner: OwnerId) -> AppLog {
        AppLog {
            shared: self.shared.clone(),
            buffer: self.shared.buffers.lock().entry(owner).or_default().clone(),
        }
    }

    pub async fn flush(&self) {
        self.shared.flush().await;
    }

    /// The last `count` entries that came after the position, with everything written until now.
    pub async fn tail(&self, owner: OwnerId, after: Micros, count: usize) -> Result<Tail> {
        self.flush().await;
        let after = after.max(self.shared.now() - KEPT_FOR.as_micros() as Micros);
        let mut rows = RowRange { start: row(owner, Micros::MAX), end: Some(row(owner, after)) };
        let (mut newest_first, mut position, mut size_bytes) = (Vec::new(), after, 0);
        'pages: loop {
            let page = self
                .shared
                .table
                .scan(Scan { rows: &rows, at: Micros::MAX, rows_max: ROWS_PER_SCAN })
                .await?;
            for cell in page.cells {
                position = position.max(cell.timestamp());
                newest_first.extend(entry::decode_all(cell.value())?.into_iter().rev());
                size_bytes += cell.value().len();
                if newest_first.len() >= count || size_bytes >= READ_BYTES_MAX {
                    break 'pages;
                }
            }
            let Some(next) = page.resume_at else { break };
            rows.start = next;
        }
        Ok(Tail { entries: newest_first.into_iter().take(count).rev().collect(), position })
    }

    pub async fn erase(&self, owner: OwnerId) -> Result<()> {
        let _no_flush = self.shared.flushed_through.lock().await;
        self.shared.buffers.lock().remove(&owner);
        self.shared.table.delete_rows(RowRange::prefixed(&owner.0.to_be_bytes())).await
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

    async fn flush(&self) {
        let mut flushed_through = self.flushed_through.lock().await;
        let buffers: Vec<_> =
            self.buffers.lock().iter().map(|(&owner, buffer)| (owner, buffer.clone())).collect();
        for (owner, buffer) in buffers {
            let cells = buffer.lock().take(self.now());
            for cell in cells {
                *flushed_through = self.now().max(*flushed_through + 1);
                if let Err(error) =
                    self.table.set(&row(owner, *flushed_through), ENTRIES, *flushed_through, &cell).await
                {
                    tracing::debug!("cannot store log entries: {error}");
                }
            }
        }
    }
}

async fn keep_flushing(shared: Arc<Shared>) {
    loop {
        shared.flush_wanted.notified().await;
        tokio::time::sleep(FLUSH_AFTER).await;
        shared.flush().await;
    }
}

fn row(owner: OwnerId, at: Micros) -> Vec<u8> {
    [owner.0.to_be_bytes(), (!(at.max(0) as u64)).to_be_bytes()].concat()
}
