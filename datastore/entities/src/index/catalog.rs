//! The list of an owner's composite indexes: one stored record, and the copy that is in force.

use std::sync::Arc;

use gale_machine::{Format, Micros};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, watch};

use super::builder;
use crate::owner::Owner;
use crate::rows::{Layout, MARKS};
use crate::{Error, IndexDefinition, Result};

const FORMAT: Format = Format { name: "list of Datastore indexes", version: 1 };

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub id: u64,
    pub definition: IndexDefinition,
    pub state: State,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum State {
    Building,
    /// It is right for every snapshot from this time on.
    Ready {
        complete_since: Micros,
    },
    Failed(String),
    Deleting,
}

/// The list at one moment. A commit or query holds it from start to end.
#[derive(Default)]
pub struct IndexSet {
    pub all: Vec<Index>,
    /// Its receivers learn when the last holder is done.
    in_use: watch::Sender<()>,
}

/// How many times commits have stopped keeping an index that queries could use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Removals(u64);

#[derive(Default)]
pub struct Catalog {
    current: OnceCell<watch::Sender<Arc<IndexSet>>>,
    retired: Mutex<Vec<watch::Receiver<()>>>,
    /// Held while the list is replaced, so that nobody sees a new count with an old list.
    removals: Mutex<u64>,
    editing: tokio::sync::Mutex<()>,
    pub(super) working: tokio::sync::Mutex<()>,
    pub(super) progress: Mutex<Progress>,
}

#[derive(Default)]
pub struct Progress {
    pub index: u64,
    pub done: u64,
    pub total: u64,
}

impl Index {
    pub fn serves(&self, definition: &IndexDefinition) -> bool {
        self.state != State::Deleting && self.definition == *definition
    }

    fn is_ready(&self) -> bool {
        matches!(self.state, State::Ready { .. })
    }

    pub(super) fn needs_work(&self) -> bool {
        matches!(self.state, State::Building | State::Deleting)
    }
}

impl IndexSet {
    pub fn new(all: Vec<Index>) -> Arc<Self> {
        Arc::new(Self { all, in_use: watch::Sender::new(()) })
    }

    pub fn find(&self, definition: &IndexDefinition) -> Option<&Index> {
        self.all.iter().find(|index| index.serves(definition))
    }

    pub fn is_ready(&self, definition: &IndexDefinition) -> bool {
        self.find(definition).is_some_and(Index::is_ready)
    }

    /// Those that a commit to this kind must keep up.
    pub fn maintained(&self, kind: &str) -> impl Iterator<Item = &Index> {
        (self.all.iter()).filter(move |index| {
            index.definition.kind == kind && (index.is_ready() || index.state == State::Building)
        })
    }
}

impl Catalog {
    pub fn removals(&self) -> Removals {
        Removals(*self.removals.lock())
    }

    /// Locks on a range of an index keep nothing out once commits no longer write that index.
    pub fn check_none_since(&self, seen: Removals) -> Result<()> {
        if self.removals() == seen { Ok(()) } else { Err(Error::Contended) }
    }

    pub(super) fn progress_of(&self, index: u64) -> (u64, u64) {
        let progress = self.progress.lock();
        if progress.index == index { (progress.done, progress.total.max(progress.done)) } else { (0, 0) }
    }

    /// Waits until no commit or query goes by an earlier list.
    pub(super) async fn drain(&self) {
        let retired = self.retired.lock().clone();
        for mut in_use in retired {
            let _closed = in_use.changed().await;
        }
    }
}

impl Owner {
    pub async fn current_indexes(self: &Arc<Self>) -> Result<Arc<IndexSet>> {
        Ok(self.index_list().await?.borrow().clone())
    }

    pub(super) async fn watch_indexes(self: &Arc<Self>) -> Result<watch::Receiver<Arc<IndexSet>>> {
        Ok(self.index_list().await?.subscribe())
    }

    /// A change is stored before it is in force, so a stored index is never readier than it is.
    pub(super) async fn edit_indexes(
        self: &Arc<Self>,
        edit: impl FnOnce(&mut Vec<Index>) -> Result<()>,
    ) -> Result<()> {
        let current = self.index_list().await?;
        let _editing = self.catalog.editing.lock().await;
        let before = current.borrow().clone();
        let mut all = before.all.clone();
        edit(&mut all)?;
        if all == before.all {
            return self.confirm().await;
        }
        // In the row that this node always has, so that no list overtakes a later one.
        let mut batch = self.home.batch();
        batch.set(&self.table, &Layout::owner_prefix(self.id), MARKS, 0, &FORMAT.encode(&all))?;
        self.table.bigtable().write(batch).await?;
        let mut removals = self.catalog.removals.lock();
        *removals += u64::from(before.all.iter().any(|index| index.is_ready() && !all.contains(index)));
        let mut retired = self.catalog.retired.lock();
        retired.retain(|in_use| in_use.has_changed().is_ok());
        retired.push(before.in_use.subscribe());
        current.send_replace(IndexSet::new(all));
        self.forget_answers();
        builder::wake(self);
        Ok(())
    }

    async fn index_list(self: &Arc<Self>) -> Result<&watch::Sender<Arc<IndexSet>>> {
        if let Some(current) = self.catalog.current.get() {
            return Ok(current);
        }
        let load = || async {
            self.take_over().await?;
            let cell = self.table.get(&Layout::owner_prefix(self.id), MARKS, Micros::MAX).await?;
            let all: Vec<Index> = cell.map_or(Ok(Vec::new()), |cell| FORMAT.decode(cell.value()))?;
            if all.iter().any(Index::needs_work) {
                builder::wake(self);
            }
            Ok(watch::Sender::new(IndexSet::new(all)))
        };
        // Boxed, since it runs once and would otherwise enlarge every call's future.
        Box::pin(self.catalog.current.get_or_try_init(load)).await
    }
}
