//! Chunks that no file names. They are deleted late, and not at all once the cell is in doubt.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures_util::future::join_all;

use super::Master;
use super::namespace::Files;
use crate::Result;
use crate::protocol::{ChunkHandle, Site, Witnessed};

/// How long a chunk outlives its file: far longer than a read, or than a commit is in flight.
pub const GRACE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Garbage {
    /// On their disks, and about to be named by a file.
    pub being_added: HashSet<ChunkHandle>,
    on_disks: Unnamed,
    in_bucket: Unnamed,
}

/// Each with when it was first seen so.
#[derive(Default)]
struct Unnamed(HashMap<ChunkHandle, Duration>);

impl Unnamed {
    fn due(
        &mut self,
        unnamed: impl Iterator<Item = ChunkHandle>,
        now: Duration,
        grace: Duration,
    ) -> HashSet<ChunkHandle> {
        self.0 = unnamed.map(|handle| (handle, *self.0.get(&handle).unwrap_or(&now))).collect();
        self.0
            .iter()
            .filter(|(_, since)| now.saturating_sub(**since) >= grace)
            .map(|(handle, _)| *handle)
            .collect()
    }
}

impl Master {
    pub(super) fn garbage_on_disks(&self, files: &Files, grace: Duration) -> HashSet<ChunkHandle> {
        let named = files.named_chunks();
        let held: Vec<_> = self.disks().iter().flat_map(|disk| disk.replicas.keys().copied()).collect();
        let garbage = &mut *self.garbage.lock();
        let unnamed = held
            .into_iter()
            .filter(|handle| !named.contains(handle) && !garbage.being_added.contains(handle));
        garbage.on_disks.due(unnamed, self.cluster().clock().elapsed(), grace)
    }

    /// Halts collection if a disk has seen another cell, or a later state of this one. `seen` must
    /// be from before `now` was read. Gives the cause of the halt, if there is one.
    pub(super) async fn check_history(
        &self,
        seen: &[(Site, Option<Witnessed>)],
        now: Witnessed,
    ) -> Result<Option<String>> {
        // A single node's cell is in the folder that has its chunks.
        if self.cluster().is_alone() {
            return Ok(None);
        }
        if let Some(cause) = self.namespace.halt().await? {
            return Ok(Some(cause));
        }
        let doubt = seen.iter().find_map(|(site, seen)| match (*seen)? {
            seen if seen.cell != now.cell => Some(format!("{} last saw another etcd cluster", site.address)),
            seen if seen.revision > now.revision => {
                Some(format!("{} has seen a later revision of etcd", site.address))
            }
            _ => None,
        });
        match &doubt {
            Some(cause) => {
                tracing::error!("nothing is deleted from now on, since {cause}; see `gale gfs fsck`");
                self.namespace.set_halt(doubt.clone()).await?;
            }
            None => {
                self.tell_history(
                    seen.iter().filter(|(_, seen)| *seen != Some(now)).map(|(site, _)| *site).collect(),
                    now,
                )
                .await
            }
        }
        Ok(doubt)
    }

    pub(super) async fn tell_history(&self, sites: Vec<Site>, now: Witnessed) {
        join_all(sites.iter().map(|site| site.ask(self.network(), |server| server.witness(now)))).await;
    }

    /// Deletes the objects that no file names, and has those that are missing uploaded again.
    pub(super) async fn sweep_bucket(&self) -> Result<()> {
        let Some(bucket) = &self.host.chunkserver.sources().bucket else { return Ok(()) };
        let before = self.namespace.files("/").await?;
        let objects = bucket.list().await?;
        for (path, record) in &before.records {
            for sealed in record.sealed.iter().filter(|sealed| sealed.is_in_bucket) {
                if !objects.contains(&sealed.chunk.handle) {
                    tracing::error!("the bucket has lost chunk {} of {path}", sealed.chunk.handle);
                    self.namespace.set_in_bucket(path, sealed.chunk.handle, false).await?;
                }
            }
        }
        let named = self.namespace.files("/").await?.named_chunks();
        let unnamed = objects.into_iter().filter(|handle| !named.contains(handle));
        let due = self.garbage.lock().in_bucket.due(unnamed, self.cluster().clock().elapsed(), GRACE);
        if self.namespace.halt().await?.is_none() {
            for handle in due {
                bucket.delete(handle).await?;
            }
        }
        Ok(())
    }
}
