//! The server's two background loops. They are apart, so that a long merge delays no flush.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use crate::server::Server;
use crate::{Result, compaction};

const FLUSH_RETRY_AFTER: Duration = Duration::from_secs(1);
/// A merge that failed may have written much, and may do so again.
const MERGE_RETRY_AFTER: Duration = Duration::from_secs(120);
/// Cells perish with time alone.
const MERGE_CHECK_EVERY: Duration = Duration::from_secs(300);

pub async fn keep_flushing(server: Arc<Server>) {
    loop {
        let flushed = flush_and_trim(&server).await;
        wait(flushed, "flush a memtable", &server.flush_wanted, FLUSH_RETRY_AFTER).await;
    }
}

pub async fn keep_merging(server: Arc<Server>) {
    loop {
        let merged = merge(&server).await;
        let waiting = wait(merged, "merge SSTables", &server.merge_wanted, MERGE_RETRY_AFTER);
        let _ = tokio::time::timeout(MERGE_CHECK_EVERY, waiting).await;
    }
}

async fn wait(outcome: Result<()>, work: &str, wanted: &Notify, retry_after: Duration) {
    match outcome {
        Ok(()) => wanted.notified().await,
        Err(error) => {
            tracing::warn!("cannot {work}, and will try again: {error}");
            tokio::time::sleep(retry_after).await;
        }
    }
}

async fn flush_and_trim(server: &Server) -> Result<()> {
    // One memtable of each tablet a round, so that a busy tablet starves no other.
    for tablet in server.tablets() {
        if compaction::flush(server, &tablet).await? {
            server.flush_wanted.notify_one();
            server.merge_wanted.notify_one();
        }
    }
    loop {
        // Read first: once a file is closed, all its cells are in the memtables that come next.
        let Some((path, last_sequence)) = server.closed_logs.lock().front().cloned() else { return Ok(()) };
        if server
            .tablets()
            .iter()
            .filter_map(|tablet| tablet.oldest_unflushed())
            .any(|oldest| oldest <= last_sequence)
        {
            return Ok(());
        }
        server.gfs.delete(&path).await?;
        server.closed_logs.lock().pop_front();
    }
}

async fn merge(server: &Server) -> Result<()> {
    let mut outcome = Ok(());
    // One tablet's damaged SSTable must not stop the merges of the others.
    for tablet in server.tablets() {
        match compaction::merge(server, &tablet).await {
            Ok(true) => server.merge_wanted.notify_one(),
            Ok(false) => {}
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}
