//! A transaction: read-write, which locks what it reads and takes all its writes at the commit, or
//! read-only, which sees a snapshot.

use std::sync::Arc;

use crate::coordinator::Coordinator;
use crate::error::require;
use crate::index::Removals;
use crate::locks::{Holder, Mode};
use crate::timeline::Snapshot;
use crate::write::Commit;
use crate::{Committed, Enclosure, Mutation, Reader, Result};

/// Dropping it rolls it back. Its reads do not see its own writes.
pub struct Transaction {
    coordinator: Arc<Coordinator>,
    holder: Holder,
    access: Access,
}

#[derive(Clone, Copy)]
enum Access {
    ReadWrite(Mode, Removals),
    ReadOnly(Snapshot),
}

impl Transaction {
    /// Having met contention once, a transaction reads under exclusive locks, so that rivals queue
    /// instead of aborting each other.
    pub(crate) fn read_write(coordinator: Arc<Coordinator>, retry_of: Option<u64>) -> Self {
        let read_mode = if retry_of.is_some() { Mode::Exclusive } else { Mode::Shared };
        let access = Access::ReadWrite(read_mode, coordinator.owner.catalog.removals());
        Self { holder: coordinator.locks.holder(retry_of), coordinator, access }
    }

    pub(crate) fn read_only(coordinator: Arc<Coordinator>, snapshot: Snapshot) -> Self {
        Self { holder: coordinator.locks.holder(None), coordinator, access: Access::ReadOnly(snapshot) }
    }

    /// Its place in the queue for locks, which a retry keeps so that it wins in the end.
    pub fn first_attempt(&self) -> u64 {
        self.holder.first_attempt()
    }

    /// Rolls back, and starts again as a retry.
    pub fn restart(&mut self) {
        if let Access::ReadWrite(..) = self.access {
            self.holder.release();
            *self = Self::read_write(self.coordinator.clone(), Some(self.first_attempt()));
        }
    }

    pub fn is_expired(&self) -> bool {
        self.holder.is_expired()
    }

    /// The memory that its locks take.
    pub fn held_bytes(&self) -> usize {
        self.holder.held_bytes()
    }

    pub fn reader(&mut self) -> Result<Reader<'_>> {
        self.holder.touch()?;
        Ok(match self.access {
            Access::ReadWrite(mode, removals) => {
                Reader::locking(&self.coordinator, &self.holder, mode, removals)
            }
            Access::ReadOnly(snapshot) => Reader::of_snapshot(&self.coordinator, snapshot),
        })
    }

    /// As [`Database::commit`](crate::Database::commit). Whatever the outcome, only
    /// [`restart`](Self::restart) may follow.
    pub async fn commit(&mut self, mutations: Vec<Mutation>) -> Result<Committed> {
        self.commit_enclosing(mutations, None).await
    }

    pub async fn commit_enclosing(
        &mut self,
        mutations: Vec<Mutation>,
        enclosure: Option<Enclosure>,
    ) -> Result<Committed> {
        let spent = self.coordinator.locks.holder(Some(self.first_attempt()));
        spent.release();
        let holder = std::mem::replace(&mut self.holder, spent);
        holder.touch()?;
        match self.access {
            Access::ReadWrite(_, removals) => {
                let commit = Commit::prepare(&self.coordinator, mutations).await?;
                let applied = commit.apply(&self.coordinator, holder, Some(removals), enclosure).await?;
                Ok(commit.finish(applied))
            }
            Access::ReadOnly(snapshot) => {
                require(mutations.is_empty() && enclosure.is_none(), || {
                    "a read-only transaction cannot write".into()
                })?;
                Ok(Committed { time: snapshot.time, outcomes: Vec::new(), index_updates: 0 })
            }
        }
    }
}
