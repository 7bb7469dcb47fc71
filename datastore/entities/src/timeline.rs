//! A database's timestamps: a new one for each commit, and a settled one for each strong read.

use std::collections::BTreeSet;
use std::time::Duration;

use gale_machine::Micros;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{Error, Result};

/// How far ahead of a commit the ceiling is set, so that few commits have to raise it.
const CEILING_LEAD: Micros = 2_000_000;
const WAIT_FOR_COMMITS_MAX: Duration = Duration::from_secs(10);

pub struct Timeline {
    state: Mutex<State>,
    commit_finished: Notify,
}

struct State {
    issued_through: Micros,
    newest_finished: Micros,
    pending: BTreeSet<Micros>,
    /// No stored cell is newer than this, whatever the clock does across a restart.
    durable_ceiling: Micros,
}

pub struct Stamp {
    pub timestamp: Micros,
    /// The commit must store this as the ceiling, in its own batch.
    pub new_ceiling: Option<Micros>,
}

impl Timeline {
    pub fn above(ceiling: Micros) -> Self {
        let pending = BTreeSet::new();
        let state =
            State { issued_through: ceiling, newest_finished: ceiling, pending, durable_ceiling: ceiling };
        Self { state: Mutex::new(state), commit_finished: Notify::new() }
    }

    /// Later reads wait for this commit, so [`finish`](Self::finish) must follow.
    pub fn stamp(&self, now: Micros) -> Stamp {
        let mut state = self.state.lock();
        let timestamp = now.max(state.issued_through + 1);
        state.issued_through = timestamp;
        state.pending.insert(timestamp);
        Stamp {
            timestamp,
            new_ceiling: (timestamp > state.durable_ceiling).then_some(timestamp + CEILING_LEAD),
        }
    }

    /// The commit is visible by now, or never will be.
    pub fn finish(&self, stamp: Stamp, known_durable: bool) {
        let mut state = self.state.lock();
        state.pending.remove(&stamp.timestamp);
        state.newest_finished = state.newest_finished.max(stamp.timestamp);
        if let Some(ceiling) = stamp.new_ceiling.filter(|_| known_durable) {
            state.durable_ceiling = state.durable_ceiling.max(ceiling);
        }
        drop(state);
        self.commit_finished.notify_waiters();
    }

    /// A time that includes every acknowledged commit, and before which nothing will change.
    ///
    /// Commits mostly finish in order, so a read seldom waits for the disk.
    pub async fn snapshot(&self) -> Result<Micros> {
        let at = self.state.lock().newest_finished;
        let is_settled = || self.state.lock().pending.first().is_none_or(|&oldest| oldest > at);
        while !is_settled() {
            let finished = self.commit_finished.notified();
            if !is_settled() && tokio::time::timeout(WAIT_FOR_COMMITS_MAX, finished).await.is_err() {
                return Err(Error::Unavailable("an earlier commit has not finished".into()));
            }
        }
        Ok(at)
    }
}
