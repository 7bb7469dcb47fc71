//! Which disk holds which chunk, as the heartbeats tell it. None of this is stored.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::protocol::{ChunkHandle, DiskId, Heartbeat};

/// How long a chunk outlives its file: far longer than a read, or than a heartbeat is in flight.
pub const GRACE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Locations {
    disks: HashMap<DiskId, DiskState>,
    /// On their disks, and about to be named by a file.
    pub being_added: HashSet<ChunkHandle>,
    /// The next heartbeat is answered without a grace period.
    pub has_no_readers: bool,
}

#[derive(Default)]
struct DiskState {
    free_bytes: u64,
    last_seen: HashMap<ChunkHandle, Duration>,
    unnamed_since: HashMap<ChunkHandle, Duration>,
}

impl Locations {
    pub fn emptiest(&self, count: usize) -> Vec<DiskId> {
        let mut disks: Vec<_> = self.disks.iter().collect();
        disks.sort_by_key(|(_, state)| std::cmp::Reverse(state.free_bytes));
        disks.into_iter().take(count).map(|(disk, _)| *disk).collect()
    }

    /// On the fullest of the disks that a new chunk would go to.
    pub fn free_bytes(&self, replicas: usize) -> u64 {
        self.emptiest(replicas).last().map_or(0, |disk| self.disks[disk].free_bytes)
    }

    pub fn holders(&self, handle: ChunkHandle) -> Vec<DiskId> {
        let holding = self.disks.iter().filter(|(_, state)| state.last_seen.contains_key(&handle));
        holding.map(|(disk, _)| *disk).collect()
    }

    pub fn note(&mut self, disk: DiskId, handle: ChunkHandle, now: Duration) {
        self.disks.entry(disk).or_default().last_seen.insert(handle, now);
    }

    /// Gives the chunks that no file has named for a whole grace period.
    pub fn hear(
        &mut self,
        heartbeat: Heartbeat,
        named: &HashSet<ChunkHandle>,
        now: Duration,
    ) -> Vec<ChunkHandle> {
        let state = self.disks.entry(heartbeat.disk).or_default();
        state.free_bytes = heartbeat.free_bytes;
        // A chunk made after the heartbeat was sent is missing from it, so forget only old ones.
        state.last_seen.retain(|_, seen| now.saturating_sub(*seen) < GRACE);
        state.last_seen.extend(heartbeat.chunks.iter().map(|&handle| (handle, now)));

        let unnamed = heartbeat
            .chunks
            .into_iter()
            .filter(|handle| !named.contains(handle) && !self.being_added.contains(handle));
        state.unnamed_since =
            unnamed.map(|handle| (handle, *state.unnamed_since.get(&handle).unwrap_or(&now))).collect();
        let grace = if std::mem::take(&mut self.has_no_readers) { Duration::ZERO } else { GRACE };
        let expired = state.unnamed_since.iter().filter(|(_, since)| now.saturating_sub(**since) >= grace);
        expired.map(|(handle, _)| *handle).collect()
    }
}
