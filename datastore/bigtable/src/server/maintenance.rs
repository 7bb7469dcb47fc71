//! The server's background loops. They are apart, so that a long merge delays no flush.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use gale_chubby::Complaints;
use tokio::time::{sleep, timeout};

use super::committer::{LOG_AGE_MAX, Submission};
use super::{Server, compaction, handover};
use crate::log::Kind;
use crate::tablet::Tablet;
use crate::{Error, Result};

/// A small memtable's flush mostly waits for syncs.
const FLUSHES_AT_ONCE: usize = 8;
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// A merge that failed like this may have written much, and may do so again.
const RETRY_COSTLY_MERGE_AFTER: Duration = Duration::from_secs(120);
/// Cells perish with time alone.
const MERGE_CHECK_EVERY: Duration = Duration::from_secs(300);

pub async fn keep_flushing(server: Arc<Server>) {
    let mut complaints = Complaints::default();
    loop {
        match flush_and_trim(&server).await {
            Ok(()) => server.flush_wanted.notified().await,
            Err(error) => {
                complaints.add(format_args!("cannot flush a memtable, and will try again: {error}"));
                sleep(RETRY_AFTER).await;
            }
        }
    }
}

pub async fn keep_merging(server: Arc<Server>) {
    let mut complaints = Complaints::default();
    loop {
        match split_and_merge(&server).await {
            Ok(()) => _ = timeout(MERGE_CHECK_EVERY, server.merge_wanted.notified()).await,
            // A tablet has moved, this one or its record's.
            Err(Error::Elsewhere(_)) => sleep(RETRY_AFTER).await,
            Err(error) => {
                complaints.add(format_args!("cannot merge SSTables, and will try again: {error}"));
                let is_costly = matches!(error, Error::DiskFull | Error::Damaged(_));
                sleep(if is_costly { RETRY_COSTLY_MERGE_AFTER } else { RETRY_AFTER }).await;
            }
        }
    }
}

/// A committer looks at its file's age only when it has something to do.
pub async fn keep_aging_logs(server: &Server) {
    loop {
        sleep(LOG_AGE_MAX / 4).await;
        for kind in [Kind::Data, Kind::Metadata] {
            let _ = server.log(kind).submit(Submission::default()).await;
        }
    }
}

async fn flush_and_trim(server: &Server) -> Result<()> {
    let mut outcome = Ok(());
    // One memtable of each tablet a round, so that a busy tablet starves no other.
    let flushes = server.all_tablets().into_iter().filter(|tablet| !tablet.layers().frozen.is_empty());
    let flushes: Vec<_> =
        flushes.map(|tablet| async move { compaction::flush(server, &tablet).await }).collect();
    let mut flushes = stream::iter(flushes).buffer_unordered(FLUSHES_AT_ONCE);
    while let Some(flushed) = flushes.next().await {
        match flushed {
            Ok(true) => {
                [&server.flush_wanted, &server.merge_wanted].iter().for_each(|wanted| wanted.notify_one())
            }
            Ok(false) => {}
            Err(error) => outcome = Err(error),
        }
    }
    outcome.and(trim(server, Kind::Data).await).and(trim(server, Kind::Metadata).await)
}

async fn trim(server: &Server, kind: Kind) -> Result<()> {
    let closed = &server.log(kind).closed_files;
    loop {
        // Read first: once a file is closed, all its cells are in the memtables that come next.
        let Some((path, last_sequence)) = closed.borrow().front().cloned() else { return Ok(()) };
        if server
            .tablets_of(kind)
            .filter_map(|tablet| tablet.oldest_unflushed())
            .any(|oldest| oldest <= last_sequence)
        {
            return Ok(());
        }
        // The tablets are let go at the end of a tenure, unflushed.
        server.confirm().await?;
        server.gfs.delete(&path).await?;
        closed.send_modify(|closed| drop(closed.pop_front()));
    }
}

async fn split_and_merge(server: &Server) -> Result<()> {
    let mut outcome = Ok(());
    // One tablet's damaged SSTable must not stop the merges of the others.
    for tablet in server.all_tablets() {
        let changed = match handover::split_if_large(server, &tablet).await {
            Ok(false) => compaction::merge_if_due(server, &tablet).await,
            split => split,
        };
        match changed {
            Ok(true) => server.merge_wanted.notify_one(),
            Ok(false) => outcome = outcome.and(load_groups_in_memory(server, &tablet).await),
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

async fn load_groups_in_memory(server: &Server, tablet: &Tablet) -> Result<()> {
    let layers = tablet.layers();
    for sstable in layers.sstables.iter().filter(|sstable| layers.is_in_memory(sstable)) {
        sstable.load_into(&server.resident).await?;
    }
    Ok(())
}
