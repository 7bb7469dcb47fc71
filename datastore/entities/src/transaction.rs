//! A read-write transaction at its coordinator.

use std::sync::Arc;

use crate::coordinator::Coordinator;
use crate::index::Removals;
use crate::locks::{Holder, Mode};
use crate::view::View;
use crate::write::Commit;
use crate::{Committed, Enclosure, Mutation, Result};

pub struct LockingTransaction {
    coordinator: Arc<Coordinator>,
    pub holder: Holder,
    read_mode: Mode,
    removals: Removals,
}

impl LockingTransaction {
    /// Having met contention once, a transaction reads under exclusive locks, so that rivals queue
    /// instead of aborting each other.
    pub fn new(coordinator: Arc<Coordinator>, first_attempt: Option<u64>, is_retry: bool) -> Self {
        Self {
            holder: coordinator.locks.holder(first_attempt),
            read_mode: if is_retry { Mode::Exclusive } else { Mode::Shared },
            removals: coordinator.owner.catalog.removals(),
            coordinator,
        }
    }

    pub fn is_at(&self, coordinator: &Arc<Coordinator>) -> bool {
        Arc::ptr_eq(&self.coordinator, coordinator)
    }

    pub fn view(&self) -> View<'_> {
        View::locking(&self.coordinator, &self.holder, self.read_mode, self.removals)
    }

    pub async fn commit(
        &mut self,
        mut mutations: Vec<Mutation>,
        enclosure: Option<Enclosure>,
    ) -> Result<Committed> {
        let spent = self.coordinator.locks.holder(Some(self.holder.first_attempt()));
        spent.release();
        let holder = std::mem::replace(&mut self.holder, spent);
        let commit = Commit::prepare(&self.coordinator, &mut mutations).await?;
        let applied = commit.apply(&self.coordinator, holder, Some(self.removals), enclosure).await?;
        Ok(commit.finish(applied))
    }
}
