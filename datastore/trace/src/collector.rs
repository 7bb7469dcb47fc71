//! Where a node's spans wait, once they have ended, for the task that stores them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::{SpanId, TraceId};

/// Later ones are dropped until these are taken.
const WAITING_MAX: usize = 50_000;

/// It is stored as it stands, so the order of its fields is a format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanRecord {
    pub trace: TraceId,
    pub id: SpanId,
    pub parent: Option<SpanId>,
    pub kind: Kind,
    pub name: String,
    /// In microseconds since 1970, by its node's clock.
    pub began: i64,
    pub duration_micros: u64,
    pub notes: Vec<(String, String)>,
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A front end answers a request.
    Request,
    Work,
    Call,
    /// A node answers another's call.
    Answer,
}

#[derive(Default)]
pub struct Collector {
    /// Each with the owner of its app.
    waiting: Mutex<Vec<(u64, SpanRecord)>>,
    arrived: Notify,
    pub(crate) dropped: AtomicU64,
}

impl Collector {
    pub async fn until_any(&self) {
        self.arrived.notified().await
    }

    pub fn take(&self) -> Vec<(u64, SpanRecord)> {
        std::mem::take(&mut self.waiting.lock())
    }

    /// How many spans have passed a limit since the node started.
    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    pub(crate) fn add(&self, owner: u64, span: SpanRecord) {
        let mut waiting = self.waiting.lock();
        if waiting.is_empty() {
            self.arrived.notify_one();
        }
        if waiting.len() < WAITING_MAX {
            waiting.push((owner, span));
        } else {
            self.dropped.fetch_add(1, Relaxed);
        }
    }
}
