//! The open chunk at the end of a file: placing it, and agreeing on its length.

use futures_util::future::join_all;
use gale_chubby::{Member, NodeId};
use gale_machine::random_id;

use super::Master;
use super::disks::{Disk, choose};
use super::namespace::{FileRecord, SealedRecord};
use crate::protocol::{ChunkHandle, Holding, SealedChunk, Site, Urgency, Vote, Wish, WriterEpoch};
use crate::{Error, Result};

/// Keeps a new chunk from the garbage collector, however long adding it takes.
struct BeingAdded<'a>(&'a Master, ChunkHandle);

impl Drop for BeingAdded<'_> {
    fn drop(&mut self) {
        self.0.garbage.lock().being_added.remove(&self.1);
    }
}

impl Master {
    pub(super) async fn add_tail(
        &self,
        path: &str,
        writer: WriterEpoch,
        wish: Wish,
    ) -> Result<(ChunkHandle, Vec<Site>)> {
        self.seal_for(path, writer).await?;
        let handle = ChunkHandle(random_id());
        self.garbage.lock().being_added.insert(handle);
        let _being_added = BeingAdded(self, handle);
        // Replicas come before the record: a named chunk with no replica could never be sealed.
        let create = async |site: Site| {
            site.ask(self.network(), |server| server.create(handle, wish.urgency)).await?;
            self.disks().note(site.node, handle, Some(Holding::Open));
            Ok(())
        };
        let holders = self.spread(vec![], self.copies(), Some(&wish), &create).await?;
        let add = |record: &mut FileRecord| {
            record.check_writer(path, writer)?;
            match record.open.replace((handle, holders.iter().map(|holder| holder.node).collect())) {
                Some(_) => Err(Error::Unavailable(format!("{path} has just been given a chunk"))),
                None => Ok(()),
            }
        };
        self.namespace.update(path, add).await?;
        Ok((handle, holders.iter().map(Site::of).collect()))
    }

    pub(super) async fn seal_for(&self, path: &str, writer: WriterEpoch) -> Result<FileRecord> {
        let record = self.namespace.get(path).await?;
        record.check_writer(path, writer)?;
        self.seal_tail(path, record).await
    }

    /// Of several attempts at one chunk the first to be recorded stands, whatever the others found.
    pub(super) async fn seal_tail(&self, path: &str, record: FileRecord) -> Result<FileRecord> {
        let Some((handle, voters)) = record.open else { return Ok(record) };
        let chunk = self.agree_on_length(handle, &voters).await?;
        let close = |record: &mut FileRecord| {
            if record.open.take_if(|(open, _)| *open == handle).is_some() && chunk.length > 0 {
                record.sealed.push(SealedRecord { chunk, is_in_bucket: false });
            }
            Ok(())
        };
        self.namespace.update(path, close).await
    }

    async fn agree_on_length(&self, handle: ChunkHandle, voters: &[NodeId]) -> Result<SealedChunk> {
        let roster = self.cluster().roster();
        let vote = async |node| {
            let absent = || Error::Unavailable(format!("the nodes that have chunk {handle} are down"));
            let member = roster.node(node).ok_or_else(absent)?;
            let vote = Site::of(member).ask(self.network(), |server| server.seal(handle)).await?;
            self.disks().note(node, handle, Some(Holding::Sealed(vote.length)));
            Ok((member.clone(), vote))
        };
        let answers: Vec<Result<(Member, Vote)>> = join_all(voters.iter().copied().map(vote)).await;
        let votes = || answers.iter().flatten();
        let Some(length) = elect(votes().map(|(_, vote)| *vote)) else {
            let failures = answers.into_iter().filter_map(Result::err);
            let likeliest_to_pass = failures.max_by_key(|failure| matches!(failure, Error::Unavailable(_)));
            return Err(
                likeliest_to_pass.unwrap_or_else(|| Error::Damaged(format!("chunk {handle} has no disks")))
            );
        };
        let chunk = SealedChunk { handle, length };
        if length > 0 {
            let holders: Vec<_> =
                votes().filter(|(_, vote)| vote.length >= length).map(|(holder, _)| holder.clone()).collect();
            let from: Vec<_> = holders.iter().map(Site::of).collect();
            let copy = async |site: Site| self.copy(chunk, from.clone(), site, Urgency::Essential).await;
            self.spread(holders, self.copies_min(), None, &copy).await?;
        }
        Ok(chunk)
    }

    /// Adds holders until there are `wanted`. It turns to disks that are draining, nearly full or
    /// failing only to reach the least that may hold a chunk.
    async fn spread<F: Future<Output = Result<()>>>(
        &self,
        mut holders: Vec<Member>,
        wanted: usize,
        wish: Option<&Wish>,
        put_at: impl Fn(Site) -> F,
    ) -> Result<Vec<Member>> {
        let (mut tried, mut failure) = (Vec::new(), None);
        let is_welcome = |disk: &&Disk| {
            disk.takes_chunks() && wish.is_none_or(|wish| !wish.avoid.contains(&disk.member.node))
        };
        loop {
            let mut planned = holders.clone();
            while planned.len() < wanted {
                let disks = self.disks();
                let untried = disks.iter().filter(|disk| !tried.contains(&disk.member.node));
                let next = choose(untried.clone().filter(is_welcome), &planned, wish.map(|wish| wish.near))
                    .or_else(|| {
                        choose(untried, &planned, None).filter(|_| planned.len() < self.copies_min())
                    });
                let Some(next) = next else { break };
                tried.push(next.member.node);
                planned.push(next.member.clone());
            }
            // Replicas that are too few to be used would only be garbage.
            if planned.len() == holders.len() || planned.len() < self.copies_min() {
                break;
            }
            let new = planned.split_off(holders.len());
            let outcomes = join_all(new.iter().map(Site::of).map(&put_at)).await;
            for (member, outcome) in new.into_iter().zip(outcomes) {
                match outcome {
                    Ok(()) => holders.push(member),
                    Err(error) => failure = Some(error),
                }
            }
        }
        match failure {
            _ if holders.len() >= self.copies_min() => Ok(holders),
            Some(failure) if failure == Error::DiskFull || self.cluster().is_alone() => Err(failure),
            _ => Err(Error::Unavailable(format!(
                "too few nodes are up: a write needs {}{}",
                self.copies_min(),
                failure.map(|failure| format!(" ({failure})")).unwrap_or_default(),
            ))),
        }
    }
}

/// Every replica had all that was acknowledged, so the shortest loses nothing, if it is sure.
fn elect(votes: impl Iterator<Item = Vote> + Clone) -> Option<u32> {
    let shortest_certain = votes.clone().filter(|vote| vote.is_certain).map(|vote| vote.length).min();
    shortest_certain.or_else(|| votes.map(|vote| vote.length).max())
}
