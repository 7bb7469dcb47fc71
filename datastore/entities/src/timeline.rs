//! A database's timestamps: a new one for each commit, and a settled one for each strong read.

use std::collections::BTreeSet;
use std::time::Duration;

use gale_machine::Micros;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::error::require;
use crate::{Error, Result};

/// How far ahead of a commit the ceiling is set, so that few commits have to raise it.
const CEILING_LEAD: Micros = 50_000;
/// A client's clock may be this far ahead of ours.
const CLOCK_SKEW_MAX: Micros = 1_000_000;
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

/// A moment before which nothing will change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub time: Micros,
    /// No commit lies between this and `time`, so snapshots of one version hold the same. It is
    /// under the durable ceiling, so that holds under later coordinators too, whatever their clocks say.
    pub version: Micros,
}

impl Timeline {
    /// Waits for the clock to pass the ceiling, so that commits are not dated in the future.
    pub async fn above(ceiling: Micros, now: Micros) -> Self {
        wait_out((ceiling - now).min(CEILING_LEAD)).await;
        let pending = BTreeSet::new();
        let state =
            State { issued_through: ceiling, newest_finished: ceiling, pending, durable_ceiling: ceiling };
        Self { state: Mutex::new(state), commit_finished: Notify::new() }
    }

    /// Later reads wait for this commit, so [`finish`](Self::finish) must follow.
    /// It has one timestamp in all its databases, so that no backup parts a task from its transaction.
    /// That of the services must come last, since they are locked in this order.
    pub fn stamp<const N: usize>(timelines: [&Self; N], now: Micros) -> [Stamp; N] {
        let states = timelines.map(|timeline| timeline.state.lock());
        let timestamp = states.iter().fold(now, |time, state| time.max(state.issued_through + 1));
        states.map(|mut state| {
            state.issued_through = timestamp;
            state.pending.insert(timestamp);
            let new_ceiling = (timestamp > state.durable_ceiling).then_some(timestamp + CEILING_LEAD);
            Stamp { timestamp, new_ceiling }
        })
    }

    /// Its writer is answered before it is visible, so from now on reads wait for its fate.
    pub fn announce(&self, stamp: &Stamp) {
        let mut state = self.state.lock();
        state.newest_finished = state.newest_finished.max(stamp.timestamp);
    }

    /// The commit is visible by now, or never will be.
    pub fn finish(&self, stamp: Stamp, is_durable: bool) {
        let mut state = self.state.lock();
        state.pending.remove(&stamp.timestamp);
        if is_durable {
            state.newest_finished = state.newest_finished.max(stamp.timestamp);
            state.durable_ceiling = state.durable_ceiling.max(stamp.new_ceiling.unwrap_or(Micros::MIN));
        }
        drop(state);
        self.commit_finished.notify_waiters();
    }

    /// Includes every acknowledged commit. Commits mostly finish in order, so it seldom waits.
    pub async fn present(&self, now: Micros) -> Result<Snapshot> {
        let snapshot = {
            let mut state = self.state.lock();
            let version = state.newest_finished;
            let next_commit = state.pending.range(version + 1..).next();
            let time = next_commit.map_or(now, |next| now.min(next - 1)).max(version);
            state.issued_through = state.issued_through.max(time);
            Snapshot { time, version }
        };
        self.until_settled(snapshot.time).await?;
        Ok(snapshot)
    }

    pub async fn at(&self, time: Micros, now: Micros) -> Result<Snapshot> {
        let ahead = time.saturating_sub(now.max(self.state.lock().issued_through));
        require(ahead <= CLOCK_SKEW_MAX, || "the read time is in the future".into())?;
        wait_out(ahead).await;
        {
            let mut state = self.state.lock();
            state.issued_through = state.issued_through.max(time);
        }
        self.until_settled(time).await?;
        Ok(Snapshot { time, version: time.min(self.state.lock().newest_finished) })
    }

    async fn until_settled(&self, time: Micros) -> Result<()> {
        let is_settled = || self.state.lock().pending.first().is_none_or(|&oldest| oldest > time);
        while !is_settled() {
            let finished = self.commit_finished.notified();
            if !is_settled() && Box::pin(tokio::time::timeout(WAIT_FOR_COMMITS_MAX, finished)).await.is_err()
            {
                return Err(Error::Unavailable("an earlier commit has not finished".into()));
            }
        }
        Ok(())
    }
}

async fn wait_out(span: Micros) {
    if span > 0 {
        tokio::time::sleep(Duration::from_micros(span as u64)).await;
    }
}
