//! Turns mutations into changes of rows, under locks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gale_machine::Micros;
use tokio::sync::OwnedMutexGuard;

use super::edit::{Allowance, Before, Edit};
use super::landing::{Enclosed, Part, land};
use crate::coordinator::Coordinator;
use crate::error::require;
use crate::index::{self, INDEX_BYTES_MAX, IndexSet, ROW_OVERHEAD_BYTES, Removals};
use crate::locks::{Holder, Mode};
use crate::owner::SERVICES_DATABASE;
use crate::rows::VERSIONS;
use crate::value::{footprint_bytes, pace};
use crate::{Action, Committed, Enclosure, Error, Key, Mutation, Outcome, Properties, Result, limits};

/// Index rows can be far larger than their entities, so a database's commits with more than this
/// go one at a time.
const LARGE_INDEX_BYTES: usize = 256 << 10;
const WAIT_TO_BE_LARGE_MAX: Duration = Duration::from_secs(10);
const TRANSFORMS_MAX: usize = 500;
/// Stands for the commit's timestamp in an outcome, until it has one.
const COMMIT_TIME: Micros = Micros::MAX;

/// Mutations that are valid and have complete keys.
pub struct Commit<'a> {
    mutations: &'a mut [Mutation],
}

/// Rows, and the new cell of each.
pub struct Changes {
    pub rows: Vec<Vec<u8>>,
    pub cells: Vec<Vec<u8>>,
    index_bytes: usize,
    /// An index build waits for the commits that hold an older set.
    indexes: Arc<IndexSet>,
    turn_to_be_large: Option<OwnedMutexGuard<()>>,
}

/// By each entity's row, the places of its mutations.
type Histories = BTreeMap<Vec<u8>, Vec<usize>>;

impl<'a> Commit<'a> {
    pub async fn prepare(coordinator: &Coordinator, mutations: &'a mut [Mutation]) -> Result<Self> {
        // The services have limits of their own, some a little above an entity's.
        if !coordinator.is_for_services {
            let mut allowance = Allowance::default();
            mutations.iter().try_for_each(|mutation| allowance.spend(check(mutation)?))?;
        }
        for mutation in mutations.iter_mut().filter(|mutation| !mutation.key.is_complete()) {
            coordinator.assign_id(&mut mutation.key).await?;
            mutation.action = Action::Insert;
        }
        Ok(Self { mutations })
    }

    /// Completes what [`apply`](Self::apply) gave.
    pub fn finish(self, mut committed: Committed) -> Committed {
        let dated = |time: Micros| if time == COMMIT_TIME { committed.time } else { time };
        for (outcome, mutation) in committed.outcomes.iter_mut().zip(self.mutations) {
            outcome.key = std::mem::take(&mut mutation.key);
            (outcome.version, outcome.created) = (dated(outcome.version), outcome.created.map(dated));
        }
        committed
    }

    /// Returns once the commit is durable. If this is dropped, it may still happen, and whole.
    pub async fn apply(
        &self,
        coordinator: &Arc<Coordinator>,
        holder: Holder,
        read_since: Option<Removals>,
        enclosure: Option<Enclosure>,
    ) -> Result<Committed> {
        let timeline = coordinator.timeline().await?;
        if self.mutations.is_empty() && enclosure.is_none() {
            return Ok(Committed { time: coordinator.now(), outcomes: Vec::new(), index_updates: 0 });
        }
        let derived = Box::pin(self.lock_and_derive(coordinator, &holder)).await;
        // Without its locks the commit may have judged by rows that were changing.
        holder.check()?;
        // A write finds out for itself whether there is a successor.
        if !derived.as_ref().is_ok_and(|(changes, _)| !changes.rows.is_empty()) {
            coordinator.owner.confirm().await?;
        }
        let (changes, mut committed) = derived?;
        let enclosed = match enclosure {
            Some(enclosure) => Some(Box::pin(Self::derive_enclosed(coordinator, enclosure)).await?),
            None => None,
        };
        holder.begin_commit()?;
        read_since.map_or(Ok(()), |removals| coordinator.owner.catalog.check_none_since(removals))?;
        committed.time = if changes.rows.is_empty() && enclosed.is_none() {
            Box::pin(timeline.present(coordinator.now())).await?.time
        } else {
            land(Part { coordinator: coordinator.clone(), holder, changes }, enclosed).await?
        };
        Ok(committed)
    }

    async fn derive_enclosed(beside: &Coordinator, enclosure: Enclosure) -> Result<Box<Enclosed>> {
        let coordinator = beside.owner.coordinator(SERVICES_DATABASE);
        coordinator.timeline().await?;
        let writes = enclosure.entities.into_iter().map(|entity| Mutation::new(Action::Upsert, entity));
        let mut writes: Vec<_> = writes.collect();
        let (commit, holder) =
            (Commit::prepare(&coordinator, &mut writes).await?, coordinator.locks.holder(None));
        let (changes, _) = commit.lock_and_derive(&coordinator, &holder).await?;
        holder.begin_commit()?;
        Ok(Box::new(Enclosed {
            part: Part { coordinator, holder, changes },
            on_written: enclosure.on_written,
        }))
    }

    async fn lock_and_derive(
        &self,
        coordinator: &Coordinator,
        holder: &Holder,
    ) -> Result<(Changes, Committed)> {
        let mut histories = Histories::new();
        for (place, mutation) in self.mutations.iter().enumerate() {
            histories.entry(coordinator.layout.entity(&mutation.key)).or_default().push(place);
        }
        let (entity_rows, histories): (Vec<_>, Vec<_>) = histories.into_iter().unzip();
        holder.lock_rows(&entity_rows, Mode::Exclusive).await?;

        let mut changes = Changes::new(coordinator.indexes().await?);
        let mut deadline = None;
        // Queries in transactions hold ranges of the index rows.
        let (entity_cells, outcomes) = loop {
            match self.derive(coordinator, &entity_rows, &histories, &mut changes).await? {
                Some(derived) if changes.turn_to_be_large.is_none() => {
                    holder.lock_rows(&changes.rows, Mode::Exclusive).await?;
                    break derived;
                }
                Some(derived) => {
                    let Some(blocker) = holder.try_lock_rows(&changes.rows)? else { break derived };
                    // The blocker may want the turn, and wound-wait cannot see who has it.
                    drop(derived);
                    changes = Changes::new(changes.indexes.clone());
                    Box::pin(holder.outwait(blocker, &mut deadline)).await?;
                }
                None => changes = Changes::new(changes.indexes),
            }
            let turn =
                tokio::time::timeout(WAIT_TO_BE_LARGE_MAX, coordinator.large_commit.clone().lock_owned());
            let turn = Box::pin(turn)
                .await
                .map_err(|_| Error::Unavailable("too many large commits are waiting".into()))?;
            changes.turn_to_be_large = Some(turn);
        };
        let committed = Committed { time: COMMIT_TIME, outcomes, index_updates: changes.rows.len() };
        for (row, cell) in entity_rows.into_iter().zip(entity_cells) {
            if let Some(cell) = cell {
                changes.push(row, cell);
            }
        }
        Ok((changes, committed))
    }

    /// Adds the changes to the indexes, and gives each entity's new cell and each mutation's outcome.
    /// `None` if the commit is large, and has no turn.
    async fn derive(
        &self,
        coordinator: &Coordinator,
        entity_rows: &[Vec<u8>],
        histories: &[Vec<usize>],
        changes: &mut Changes,
    ) -> Result<Option<(Vec<Option<Vec<u8>>>, Vec<Outcome>)>> {
        let (now, mut allowance) = (coordinator.now(), Allowance::default());
        let mut outcomes: Vec<_> = self.mutations.iter().map(|_| Outcome::default()).collect();
        let mut entity_cells = Vec::with_capacity(entity_rows.len());
        for (row, history) in entity_rows.iter().zip(histories) {
            let key = &self.mutations[history[0]].key;
            let before = Before::decode(key, coordinator.table.get(row, VERSIONS, Micros::MAX).await?)?;
            let mut edit = Edit::of(&before);
            for &place in history {
                edit.apply(&self.mutations[place], now, &mut allowance, &mut outcomes[place])?;
            }
            let (cell, after) = (edit.changed_cell(), edit.properties.as_deref());
            if cell.is_some() {
                changes.add_index_changes(coordinator, key, before.properties(), after)?;
            }
            if changes.index_bytes > LARGE_INDEX_BYTES && changes.turn_to_be_large.is_none() {
                return Ok(None);
            }
            let unchanged = before.entity.as_ref().filter(|_| cell.is_none());
            for &place in history {
                outcomes[place].version = unchanged.map_or(COMMIT_TIME, |stored| stored.version);
                outcomes[place].created = after.map(|_| edit.created.unwrap_or(COMMIT_TIME));
            }
            entity_cells.push(cell);
            pace(before.properties().into_iter().chain(after).map(footprint_bytes).sum()).await;
        }
        Ok(Some((entity_cells, outcomes)))
    }
}

/// Gives the mutation's size.
pub(super) fn check(mutation: &Mutation) -> Result<usize> {
    let Mutation { action, key, properties, transforms, .. } = mutation;
    if matches!(action, Action::Update | Action::Delete) {
        limits::check_own_key(key)?;
    }
    require(transforms.len() <= TRANSFORMS_MAX, || {
        format!("the entity {key} has over {TRANSFORMS_MAX} transforms")
    })?;
    require(transforms.is_empty() || *action != Action::Delete, || {
        format!("the deletion of {key} cannot have transforms")
    })?;
    let entity_bytes = limits::check_entity(key, properties)?;
    transforms.iter().try_fold(entity_bytes, |size_bytes, transform| Ok(size_bytes + transform.check()?))
}

impl Changes {
    fn new(indexes: Arc<IndexSet>) -> Self {
        Self { rows: Vec::new(), cells: Vec::new(), index_bytes: 0, indexes, turn_to_be_large: None }
    }

    fn add_index_changes(
        &mut self,
        coordinator: &Coordinator,
        key: &Key,
        before: Option<&Properties>,
        after: Option<&Properties>,
    ) -> Result<()> {
        for (row, cell) in index::changes(&coordinator.layout, &self.indexes, key, before, after)? {
            self.push(row, cell);
        }
        // Twice an entity's most, so that any entity can be replaced by any other.
        require(self.index_bytes <= 2 * INDEX_BYTES_MAX, || {
            format!(
                "a commit may change at most {} MiB of index entries; write in smaller batches",
                INDEX_BYTES_MAX >> 19
            )
        })
    }

    fn push(&mut self, row: Vec<u8>, cell: Vec<u8>) {
        self.index_bytes += row.len() + ROW_OVERHEAD_BYTES;
        self.rows.push(row);
        self.cells.push(cell);
    }
}
