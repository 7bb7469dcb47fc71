//! What a write waits for on its way to the data log, so that memory stays bounded.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryFutureExt;
use gale_trace::{Context, Kind};
use tokio::sync::OwnedSemaphorePermit;

use super::Server;
use super::committer::Submission;
use crate::protocol::Authority;
use crate::tablet::{Layers, Tablet};
use crate::{Error, Result};

pub const QUEUED_BYTES_MAX: usize = 128 << 20;
pub const WORKSPACE_BYTES: usize = 320 << 20;
const WORKSPACE_FREE_BYTES: usize = 64 << 10;
/// What a queued batch costs beside its cells.
const SUBMISSION_BYTES: usize = 1024;
/// Writers to a tablet wait while it has this many memtables to flush.
const FROZEN_MEMTABLES_MAX: usize = 2;
/// Writers wait while this many log files are full and not yet flushed, which bounds the memory of
/// the memtables however many tablets there are. Those to apps' tables wait first.
const CLOSED_LOG_FILES_MAX: usize = 5;
const CLOSED_LOG_FILES_MAX_FOR_APPS: usize = 3;
const WAIT_FOR_ROOM_MAX: Duration = Duration::from_secs(10);

impl Server {
    pub async fn write_to(
        &self,
        parts: Vec<(Arc<Tablet>, Bytes)>,
        authority: Option<Authority>,
    ) -> Result<()> {
        for (tablet, _) in &parts {
            self.wait_for_flushes(tablet, CLOSED_LOG_FILES_MAX).await?;
        }
        self.commit(parts, authority, vec![]).await
    }

    /// Comes before each write to an app's table.
    pub async fn wait_for_turn(&self, tablet: &Tablet) -> Result<()> {
        self.wait_for_flushes(tablet, CLOSED_LOG_FILES_MAX_FOR_APPS).await
    }

    /// `None` for so little that it is not counted.
    pub async fn workspace_for(&self, size_bytes: usize) -> Result<Option<OwnedSemaphorePermit>> {
        if size_bytes <= WORKSPACE_FREE_BYTES {
            return Ok(None);
        }
        let room = self.workspace.clone().acquire_many_owned(size_bytes.min(WORKSPACE_BYTES) as u32);
        let too_many = |_| Error::Unavailable("too many large reads and writes are under way".into());
        Ok(Box::pin(tokio::time::timeout(WAIT_FOR_ROOM_MAX, room)).await.map_err(too_many)?.ok())
    }

    async fn wait_for_flushes(&self, tablet: &Tablet, closed_files_max: usize) -> Result<()> {
        tablet.traffic.count();
        let has_room = |layers: &Arc<Layers>| layers.frozen.len() < FROZEN_MEMTABLES_MAX;
        let closed = &self.data_log.closed_files;
        if has_room(&tablet.layers.borrow()) && closed.borrow().len() < closed_files_max {
            return Ok(());
        }
        in_time(async {
            let _ = tablet.layers.subscribe().wait_for(has_room).await;
            let _ = closed.subscribe().wait_for(|files| files.len() < closed_files_max).await;
        })
        .await
    }

    /// The locks are held until the cells are visible or refused.
    pub async fn commit(
        &self,
        parts: Vec<(Arc<Tablet>, Bytes)>,
        authority: Option<Authority>,
        mut locks: Vec<OwnedSemaphorePermit>,
    ) -> Result<()> {
        let span = Context::current().begin(Kind::Work, "bigtable.commit");
        let size_bytes: usize = parts.iter().map(|(_, cells)| cells.len()).sum();
        let share = (size_bytes + SUBMISSION_BYTES).min(QUEUED_BYTES_MAX) as u32;
        match self.room.clone().try_acquire_many_owned(share) {
            Ok(room) => locks.push(room),
            Err(_) => locks.extend(in_time(self.room.clone().acquire_many_owned(share)).await?),
        }
        self.data_log
            .submit(Submission { parts, authority, _held: locks, freeze: None, trace: span.context.clone() })
            .await
    }

    /// After this, each write that has been answered is visible or never will be.
    pub async fn settle_doubts(&self) -> Result<()> {
        if self.data_log.is_in_doubt.load(SeqCst) {
            self.data_log.submit(Submission::default()).await.map_err(Error::into_repeatable)?;
        }
        Ok(())
    }
}

/// Boxed, since few writes wait, and a large future is copied at each call that it passes through.
fn in_time<T>(wait: impl Future<Output = T>) -> impl Future<Output = Result<T>> {
    let too_slow = |_| Error::Unavailable("writes arrive faster than the disk takes them".into());
    Box::pin(tokio::time::timeout(WAIT_FOR_ROOM_MAX, wait)).map_err(too_slow)
}
