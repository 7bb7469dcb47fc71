//! A read-write transaction. It locks what it reads, and takes all its writes at the commit.

use std::sync::Arc;

use crate::commit::Commit;
use crate::coordinator::Coordinator;
use crate::locks::{Age, Holder, Mode};
use crate::reader::Reader;
use crate::{Entity, Key, Mutation, Query, Result, Results};

/// Dropping it rolls it back. Its reads do not see its own writes.
pub struct Transaction {
    coordinator: Arc<Coordinator>,
    holder: Holder,
    read_mode: Mode,
}

impl Transaction {
    pub(crate) fn begin(coordinator: Arc<Coordinator>) -> Self {
        let age = coordinator.locks.next_age();
        Self::attempt(coordinator, age, Mode::Shared)
    }

    fn attempt(coordinator: Arc<Coordinator>, age: Age, read_mode: Mode) -> Self {
        Self { holder: coordinator.locks.holder(age), coordinator, read_mode }
    }

    /// Rolls back, and starts again with the same age. Having met contention once, the transaction
    /// now reads under exclusive locks, so that rivals queue instead of aborting each other.
    pub fn restart(&mut self) {
        self.holder.release();
        *self = Self::attempt(self.coordinator.clone(), self.holder.age(), Mode::Exclusive);
    }

    /// The memory that its locks take.
    pub fn held_bytes(&self) -> usize {
        self.holder.held_bytes()
    }

    /// As [`Database::lookup`](crate::Database::lookup).
    pub async fn lookup(&mut self, keys: &[Key]) -> Result<Vec<Option<Entity>>> {
        Reader::locking(&self.coordinator, &self.holder, self.read_mode).lookup(keys).await
    }

    pub async fn query(&mut self, query: &Query) -> Result<Results> {
        Reader::locking(&self.coordinator, &self.holder, self.read_mode).query(query).await
    }

    /// As [`Database::commit`](crate::Database::commit). Whatever the outcome, only
    /// [`restart`](Self::restart) may follow.
    pub async fn commit(&mut self, mutations: Vec<Mutation>) -> Result<Vec<Key>> {
        let spent = self.coordinator.locks.holder(self.holder.age());
        spent.release();
        let holder = std::mem::replace(&mut self.holder, spent);
        let commit = Commit::prepare(&self.coordinator, mutations).await?;
        commit.apply(&self.coordinator, holder).await?;
        Ok(commit.into_keys())
    }
}
