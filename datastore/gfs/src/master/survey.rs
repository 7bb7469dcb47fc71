//! Compares the files with what the disks hold, and says what is to be done. It does none of it.

use std::collections::HashMap;

use gale_chubby::{Member, NodeId};

use super::disks::{Disk, choose};
use super::namespace::{Files, SealedRecord};
use crate::protocol::{ChunkHandle, Holding, SealedChunk, Site};
use crate::{DiskStatus, Health};

/// A chunk is moved to a disk that is less full than its own by at least this share.
const IMBALANCE: f64 = 0.1;

#[derive(Debug)]
pub enum Chore {
    /// Its writer then goes on in a better placed chunk, and this one can be copied.
    Seal {
        path: String,
        handle: ChunkHandle,
    },
    /// `instead_of` loses its replica afterwards.
    Copy {
        chunk: SealedChunk,
        to: Site,
        instead_of: Option<Site>,
    },
    Upload {
        path: String,
        chunk: SealedChunk,
        from: Site,
    },
}

#[derive(Default)]
pub struct Survey {
    pub health: Health,
    /// Each with its urgency, lowest first: for a repair, the number of copies.
    pub chores: Vec<(usize, Chore)>,
    pub surplus: HashMap<NodeId, Vec<ChunkHandle>>,
    /// Also in the bucket.
    pub cached: HashMap<NodeId, Vec<ChunkHandle>>,
    to_move: HashMap<NodeId, u64>,
}

struct Surveyor {
    /// Those that answer. Their bytes count the moves that are planned.
    disks: Vec<Disk>,
    copies: usize,
    uploads: bool,
    survey: Survey,
}

pub fn survey(files: &Files, mut disks: Vec<Disk>, copies: usize) -> Survey {
    // A node without the bucket could not read what has moved there.
    let uploads = disks.iter().all(|disk| disk.has_bucket);
    disks.retain(|disk| disk.has_been_asked && !disk.is_silent);
    let mut survey = Survey::default();
    let status = |disk: &Disk| DiskStatus {
        node: disk.member.node,
        chunks: disk.replicas.len() as u64,
        used_bytes: disk.used_bytes,
        free_bytes: disk.free_bytes,
        chunks_to_move: 0,
    };
    survey.health.disks = disks.iter().map(status).collect();
    let mut surveyor = Surveyor { disks, copies, uploads, survey };
    for (path, record) in &files.records {
        record.sealed.iter().for_each(|sealed| surveyor.look_at_sealed(path, *sealed));
        record.open.iter().for_each(|(handle, voters)| surveyor.look_at_open(path, *handle, voters));
    }
    let mut survey = surveyor.survey;
    survey.health.files = files.records.len() as u64;
    survey.health.unreadable_files.dedup();
    for disk in &mut survey.health.disks {
        disk.chunks_to_move = survey.to_move.get(&disk.node).copied().unwrap_or(0);
    }
    survey.chores.sort_by_key(|(urgency, _)| *urgency);
    survey
}

impl Surveyor {
    fn members(&self, is_wanted: impl Fn(&Disk) -> bool) -> Vec<Member> {
        self.disks.iter().filter(|disk| is_wanted(disk)).map(|disk| disk.member.clone()).collect()
    }

    /// Counts the chunk, and says whether the nodes that are staying could hold more copies of it.
    fn lacks_copies(&mut self, path: &str, holders: &[Member]) -> bool {
        let health = &mut self.survey.health;
        health.under_replicated_chunks += u64::from(holders.len() < self.copies);
        if holders.is_empty() {
            health.unreadable_files.push(path.into());
        }
        let (leaving, staying): (Vec<_>, Vec<_>) = holders.iter().partition(|holder| holder.is_draining);
        let stayers = self.disks.iter().filter(|disk| !disk.member.is_draining).count();
        if staying.len() < stayers.clamp(self.copies.min(2), self.copies) {
            leaving.iter().for_each(|holder| *self.survey.to_move.entry(holder.node).or_default() += 1);
        }
        staying.len() < self.copies && self.place_beside(holders).is_some()
    }

    fn place_beside(&self, holders: &[Member]) -> Option<&Disk> {
        let staying: Vec<_> = holders.iter().filter(|holder| !holder.is_draining).cloned().collect();
        choose(self.disks.iter().filter(|disk| disk.takes_chunks()), &staying, None)
    }

    fn look_at_open(&mut self, path: &str, handle: ChunkHandle, voters: &[NodeId]) {
        self.survey.health.chunks += 1;
        let is_sound =
            |disk: &Disk| disk.replicas.get(&handle).is_some_and(|holding| *holding != Holding::Damaged);
        let holders = self.members(|disk| voters.contains(&disk.member.node) && is_sound(disk));
        let lacks_copies = self.lacks_copies(path, &holders);
        if !holders.is_empty() && (lacks_copies || holders.iter().any(|holder| holder.is_draining)) {
            self.survey.chores.push((holders.len(), Chore::Seal { path: path.into(), handle }));
        }
    }

    fn look_at_sealed(&mut self, path: &str, SealedRecord { chunk, is_in_bucket }: SealedRecord) {
        self.survey.health.chunks += 1;
        let holders = self.members(|disk| disk.has_whole(chunk));
        let bad = self.members(|disk| disk.replicas.contains_key(&chunk.handle) && !disk.has_whole(chunk));
        self.survey.health.bad_replicas += bad.len() as u64;
        if is_in_bucket {
            self.survey.health.chunks_in_bucket += 1;
            holders
                .iter()
                .for_each(|holder| self.survey.cached.entry(holder.node).or_default().push(chunk.handle));
            return self.discard(chunk, &bad);
        }
        if let Some(from) = fastrand::choice(&holders).filter(|_| self.uploads).map(Site::of) {
            self.survey.chores.push((self.copies, Chore::Upload { path: path.into(), chunk, from }));
        }
        if self.lacks_copies(path, &holders) {
            // A replica that only missed the seal may be whole, and then nothing is copied.
            let mended = self.disks.iter().filter(|disk| disk.takes_chunks() && bad.contains(&disk.member));
            let to = choose(mended, &holders, None).or_else(|| self.place_beside(&holders)).map(Disk::site);
            if let Some(to) = to.filter(|_| holders.len() + bad.len() > 0) {
                self.survey.chores.push((holders.len(), Chore::Copy { chunk, to, instead_of: None }));
            }
        } else if holders.len() >= self.copies {
            self.discard(chunk, &bad);
            self.improve(chunk, holders);
        }
    }

    /// Drops the worst placed replica if there is one too many, or moves it if that is better.
    fn improve(&mut self, chunk: SealedChunk, mut holders: Vec<Member>) {
        let crowds = |one: &Member, others: &[Member]| {
            others.iter().any(|other| other.node != one.node && other.shares_rack_with(one))
        };
        let badness =
            |disk: &Disk| (disk.member.is_draining, crowds(&disk.member, &holders), disk.fullness(0));
        let held = (0..self.disks.len()).filter(|&index| self.disks[index].has_whole(chunk));
        let compare = |left: &usize, right: &usize| {
            badness(&self.disks[*left])
                .partial_cmp(&badness(&self.disks[*right]))
                .unwrap_or(std::cmp::Ordering::Equal)
        };
        let Some(worst) = held.max_by(compare) else { return };
        let (source, bytes) = (&self.disks[worst], i64::from(chunk.length));
        if holders.len() > self.copies {
            let member = source.member.clone();
            return self.discard(chunk, &[member]);
        }
        holders.retain(|holder| holder.node != source.member.node);
        let is_better =
            |target: &Disk| match (crowds(&source.member, &holders), crowds(&target.member, &holders)) {
                (true, false) => true,
                (false, true) => false,
                _ => {
                    target.fullness(bytes) <= source.fullness(-bytes)
                        && target.fullness(0) < (1.0 - IMBALANCE) * source.fullness(0)
                }
            };
        let targets =
            self.disks.iter().enumerate().filter(|(_, disk)| disk.takes_chunks() && !disk.has_whole(chunk));
        let target = targets
            .filter(|(_, disk)| is_better(disk))
            .min_by(|left, right| left.1.fullness(0).total_cmp(&right.1.fullness(0)));
        if let Some((best, target)) = target {
            self.survey.chores.push((
                self.copies + 1,
                Chore::Copy { chunk, to: target.site(), instead_of: Some(source.site()) },
            ));
            for (index, bytes) in [(worst, -bytes), (best, bytes)] {
                let disk = &mut self.disks[index];
                disk.used_bytes = disk.used_bytes.saturating_add_signed(bytes);
                disk.free_bytes = disk.free_bytes.saturating_add_signed(-bytes);
            }
        }
    }

    fn discard(&mut self, chunk: SealedChunk, holders: &[Member]) {
        holders
            .iter()
            .for_each(|holder| self.survey.surplus.entry(holder.node).or_default().push(chunk.handle));
    }
}
