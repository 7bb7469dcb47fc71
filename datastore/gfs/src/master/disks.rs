//! What each node's disk holds, from its reports and from what the master has had it do since.
//! None of this is stored.

use std::collections::HashMap;

use gale_chubby::{Member, NodeId, Roster};

use crate::chunkserver::RESERVE_BYTES;
use crate::protocol::{CHUNK_BYTES_MAX, ChunkHandle, Holding, Report, SealedChunk, Site, Witnessed};

#[derive(Default)]
pub struct Disks(HashMap<NodeId, Disk>);

#[derive(Clone)]
pub struct Disk {
    pub member: Member,
    pub has_been_asked: bool,
    pub is_silent: bool,
    pub has_bucket: bool,
    pub free_bytes: u64,
    pub used_bytes: u64,
    pub witnessed: Option<Witnessed>,
    pub replicas: HashMap<ChunkHandle, Holding>,
    /// Since a report was last asked for, which may therefore lack them.
    news: HashMap<ChunkHandle, Option<Holding>>,
}

impl Disk {
    pub fn site(&self) -> Site {
        Site::of(&self.member)
    }

    pub fn has_whole(&self, chunk: SealedChunk) -> bool {
        matches!(self.replicas.get(&chunk.handle), Some(Holding::Sealed(length)) if *length >= chunk.length)
    }

    pub fn takes_chunks(&self) -> bool {
        let has_room = self.free_bytes > RESERVE_BYTES + u64::from(CHUNK_BYTES_MAX);
        !self.is_silent && !self.member.is_draining && (has_room || !self.has_been_asked)
    }

    /// The share of its room that chunks would take, with `more_bytes` of them.
    pub fn fullness(&self, more_bytes: i64) -> f64 {
        self.used_bytes.saturating_add_signed(more_bytes) as f64
            / self.used_bytes.saturating_add(self.free_bytes).max(1) as f64
    }

    pub fn note(&mut self, handle: ChunkHandle, holding: Option<Holding>) {
        self.news.insert(handle, holding);
        match holding {
            Some(holding) => self.replicas.insert(handle, holding),
            None => self.replicas.remove(&handle),
        };
    }
}

impl Disks {
    pub fn follow(&mut self, roster: &Roster) {
        // A node that has been away may have been restarted, and is asked anew.
        self.0.retain(|_, disk| roster.tenure(disk.member.tenure).is_some());
        for member in &roster.members {
            let unknown = || Disk {
                member: member.clone(),
                has_been_asked: false,
                is_silent: false,
                has_bucket: false,
                free_bytes: 0,
                used_bytes: 0,
                witnessed: None,
                replicas: HashMap::new(),
                news: HashMap::new(),
            };
            self.0.entry(member.node).or_insert_with(unknown).member.is_draining = member.is_draining;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Disk> + Clone {
        self.0.values()
    }

    pub fn note(&mut self, node: NodeId, handle: ChunkHandle, holding: Option<Holding>) {
        if let Some(disk) = self.0.get_mut(&node) {
            disk.note(handle, holding);
        }
    }

    pub fn expect_reports(&mut self, is_wanted: impl Fn(&Disk) -> bool) -> Vec<Member> {
        let wanted = self.0.values_mut().filter(|disk| is_wanted(disk));
        wanted
            .map(|disk| {
                disk.news.clear();
                disk.member.clone()
            })
            .collect()
    }

    pub fn hear(&mut self, member: &Member, report: Option<Report>) {
        let Some(disk) = self.0.get_mut(&member.node).filter(|disk| disk.member.tenure == member.tenure)
        else {
            return;
        };
        let report = report.filter(|report| report.node == member.node);
        (disk.has_been_asked, disk.is_silent) = (true, report.is_none());
        let Some(report) = report else { return };
        (disk.free_bytes, disk.has_bucket, disk.witnessed) =
            (report.free_bytes, report.has_bucket, report.witnessed);
        disk.replicas = report.replicas.into_iter().collect();
        std::mem::take(&mut disk.news).into_iter().for_each(|(handle, holding)| disk.note(handle, holding));
        let bytes =
            |holding: &Holding| if let Holding::Sealed(length) = holding { u64::from(*length) } else { 0 };
        disk.used_bytes = disk.replicas.values().map(bytes).sum();
    }

    /// Every disk with any replica, since a damaged or stale one still has most of the bytes.
    pub fn sites_of(&self, chunk: SealedChunk, near: NodeId) -> Vec<Site> {
        let rack_mate =
            |disk: &Disk| self.0.get(&near).is_some_and(|near| near.member.shares_rack_with(&disk.member));
        let mut holders: Vec<_> =
            self.iter().filter(|disk| disk.replicas.contains_key(&chunk.handle)).collect();
        fastrand::shuffle(&mut holders);
        holders.sort_by_key(|disk| {
            (disk.is_silent, !disk.has_whole(chunk), disk.member.node != near, !rack_mate(disk))
        });
        holders.into_iter().map(Disk::site).collect()
    }
}

/// The best place for one more replica: in a rack that has none, then at `near`, then likelier
/// where there is more room. Always choosing the emptiest would send every writer to one disk.
pub fn choose<'a>(
    candidates: impl Iterator<Item = &'a Disk>,
    holders: &[Member],
    near: Option<NodeId>,
) -> Option<&'a Disk> {
    candidates.filter(|disk| holders.iter().all(|holder| holder.node != disk.member.node)).max_by_key(
        |disk| {
            let is_in_new_rack = !holders.iter().any(|holder| holder.shares_rack_with(&disk.member));
            (
                is_in_new_rack,
                Some(disk.member.node) == near,
                fastrand::u64(disk.free_bytes / 2..=disk.free_bytes),
            )
        },
    )
}
