//! Turns mutations into changes of rows, under locks, and writes them as one batch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gale_bigtable::Batch;
use gale_machine::Micros;
use tokio::sync::{OwnedMutexGuard, oneshot};

use crate::coordinator::Coordinator;
use crate::error::require;
use crate::index::{self, INDEX_BYTES_MAX};
use crate::limits::{self, COMMIT_BYTES_MAX};
use crate::locks::{Holder, Mode};
use crate::rows::{Mark, VERSIONS};
use crate::timeline::Stamp;
use crate::value::{ENTITY_FORMAT, footprint_bytes, key_footprint_bytes, pace};
use crate::{Entity, Error, Key, Properties, Result};

const SETTLE_RETRY_AFTER: Duration = Duration::from_millis(100);
/// Index rows can be far larger than their entities, so a database's commits with more than this
/// go one at a time.
const LARGE_INDEX_BYTES: usize = 256 << 10;
const WAIT_TO_BE_LARGE_MAX: Duration = Duration::from_secs(10);
const DELETED: Vec<u8> = Vec::new();

#[derive(Clone, Debug)]
pub enum Mutation {
    /// Fails if the entity exists.
    Insert(Entity),
    /// Fails unless the entity exists.
    Update(Entity),
    Upsert(Entity),
    /// Deleting nothing succeeds.
    Delete(Key),
}

impl Mutation {
    pub fn key(&self) -> &Key {
        match self {
            Self::Insert(entity) | Self::Update(entity) | Self::Upsert(entity) => &entity.key,
            Self::Delete(key) => key,
        }
    }

    /// About how much memory it takes.
    pub fn footprint_bytes(&self) -> usize {
        key_footprint_bytes(self.key()) + self.properties().map_or(0, footprint_bytes)
    }

    fn properties(&self) -> Option<&Properties> {
        match self {
            Self::Insert(entity) | Self::Update(entity) | Self::Upsert(entity) => Some(&entity.properties),
            Self::Delete(_) => None,
        }
    }

    fn check(&self) -> Result<usize> {
        if matches!(self, Self::Update(_) | Self::Delete(_)) {
            limits::check_own_key(self.key())?;
        }
        match self {
            Self::Insert(entity) | Self::Update(entity) | Self::Upsert(entity) => {
                limits::check_entity(entity)
            }
            Self::Delete(key) => limits::check_writable_key(key).map(|()| key.size_bytes()),
        }
    }
}

/// Mutations that are valid and have complete keys.
pub struct Commit {
    mutations: Vec<Mutation>,
}

/// Rows, and the new cell of each.
#[derive(Default)]
struct Changes {
    rows: Vec<Vec<u8>>,
    cells: Vec<Vec<u8>>,
    index_bytes: usize,
    _turn_to_be_large: Option<OwnedMutexGuard<()>>,
}

impl Commit {
    pub async fn prepare(coordinator: &Coordinator, mut mutations: Vec<Mutation>) -> Result<Self> {
        let size_bytes = mutations.iter().map(Mutation::check).sum::<Result<usize>>()?;
        require(size_bytes <= COMMIT_BYTES_MAX, || {
            format!("a commit may have at most {} MiB; write in smaller batches", COMMIT_BYTES_MAX >> 20)
        })?;
        for mutation in &mut mutations {
            if let Mutation::Insert(entity) | Mutation::Upsert(entity) = mutation
                && !entity.key.is_complete()
            {
                coordinator.assign_id(&mut entity.key).await?;
                let entity = Entity {
                    key: std::mem::take(&mut entity.key),
                    properties: std::mem::take(&mut entity.properties),
                };
                *mutation = Mutation::Insert(entity);
            }
        }
        Ok(Self { mutations })
    }

    pub fn into_keys(self) -> Vec<Key> {
        let into_key = |mutation| match mutation {
            Mutation::Insert(entity) | Mutation::Update(entity) | Mutation::Upsert(entity) => entity.key,
            Mutation::Delete(key) => key,
        };
        self.mutations.into_iter().map(into_key).collect()
    }

    /// Returns once the commit is durable. If this is dropped, it may still happen, and whole.
    pub async fn apply(&self, coordinator: &Arc<Coordinator>, holder: Holder) -> Result<()> {
        if self.mutations.is_empty() {
            return Ok(());
        }
        let changes = self.lock_and_derive(coordinator, &holder).await;
        // Without its locks the commit may have judged by rows that were changing.
        holder.check()?;
        let changes = changes?;
        coordinator.timeline().await?;
        holder.begin_commit()?;
        let (reply, outcome) = oneshot::channel();
        tokio::spawn(write(coordinator.clone(), holder, changes, reply));
        outcome.await.unwrap_or_else(|_| Err(Error::OutcomeUnknown("the node is stopping".into())))
    }

    async fn lock_and_derive(&self, coordinator: &Coordinator, holder: &Holder) -> Result<Changes> {
        let mut by_row: BTreeMap<Vec<u8>, Vec<&Mutation>> = BTreeMap::new();
        for mutation in &self.mutations {
            by_row.entry(coordinator.layout.entity(mutation.key())).or_default().push(mutation);
        }
        let (entity_rows, histories): (Vec<_>, Vec<_>) = by_row.into_iter().unzip();
        holder.lock_rows(&entity_rows, Mode::Exclusive).await?;

        let mut turn_to_be_large = None;
        let (mut changes, entity_cells) = loop {
            if let Some(derived) =
                derive(coordinator, &entity_rows, &histories, turn_to_be_large.take()).await?
            {
                break derived;
            }
            let turn =
                tokio::time::timeout(WAIT_TO_BE_LARGE_MAX, coordinator.large_commit.clone().lock_owned());
            turn_to_be_large = Some(
                turn.await.map_err(|_| Error::Unavailable("too many large commits are waiting".into()))?,
            );
        };
        // Queries in transactions hold ranges of these.
        holder.lock_rows(&changes.rows, Mode::Exclusive).await?;
        changes.rows.extend(entity_rows);
        changes.cells.extend(entity_cells);
        Ok(changes)
    }
}

/// The changes to the indexes, and each entity's new cell. `None` if it is large, and has no turn.
async fn derive(
    coordinator: &Coordinator,
    entity_rows: &[Vec<u8>],
    histories: &[Vec<&Mutation>],
    turn_to_be_large: Option<OwnedMutexGuard<()>>,
) -> Result<Option<(Changes, Vec<Vec<u8>>)>> {
    let may_be_large = turn_to_be_large.is_some();
    let mut changes = Changes { _turn_to_be_large: turn_to_be_large, ..Changes::default() };
    let mut entity_cells = Vec::with_capacity(entity_rows.len());
    for (row, history) in entity_rows.iter().zip(histories) {
        let stored = coordinator.entity_cell(row, Micros::MAX).await?;
        let before: Option<Properties> = stored.map(|cell| ENTITY_FORMAT.decode(cell.value())).transpose()?;
        let after = outcome_of(history, before.as_ref())?;
        changes.add_index_changes(coordinator, history[0].key(), before.as_ref(), after)?;
        if changes.index_bytes > LARGE_INDEX_BYTES && !may_be_large {
            return Ok(None);
        }
        entity_cells.push(after.map_or(DELETED, |properties| ENTITY_FORMAT.encode(properties)));
        pace(before.iter().chain(after).map(footprint_bytes).sum()).await;
    }
    Ok(Some((changes, entity_cells)))
}

/// What one entity is after its mutations, taken in order.
fn outcome_of<'a>(
    history: &[&'a Mutation],
    mut current: Option<&'a Properties>,
) -> Result<Option<&'a Properties>> {
    for mutation in history {
        match (mutation, current) {
            (Mutation::Insert(entity), Some(_)) => return Err(Error::AlreadyExists(entity.key.to_string())),
            (Mutation::Update(entity), None) => return Err(Error::NotFound(entity.key.to_string())),
            _ => current = mutation.properties(),
        }
    }
    Ok(current)
}

impl Changes {
    fn add_index_changes(
        &mut self,
        coordinator: &Coordinator,
        key: &Key,
        before: Option<&Properties>,
        after: Option<&Properties>,
    ) -> Result<()> {
        let entries = |properties: Option<&Properties>| {
            properties.map_or(Ok(BTreeMap::new()), |properties| {
                index::entries(&coordinator.layout, key, properties)
            })
        };
        let mut stale = entries(before)?;
        for (row, entry) in entries(after)? {
            if stale.remove(&row) != Some(entry) {
                self.push(row, entry.as_bytes().into());
            }
        }
        stale.into_keys().for_each(|row| self.push(row, DELETED));
        // Twice an entity's most, so that any entity can be replaced by any other.
        require(self.index_bytes <= 2 * INDEX_BYTES_MAX, || {
            format!(
                "a commit may change at most {} MiB of index entries; write in smaller batches",
                INDEX_BYTES_MAX >> 19
            )
        })
    }

    fn push(&mut self, row: Vec<u8>, cell: Vec<u8>) {
        self.index_bytes += row.len() + index::ROW_OVERHEAD_BYTES;
        self.rows.push(row);
        self.cells.push(cell);
    }

    fn to_batch(&self, coordinator: &Coordinator, stamp: &Stamp) -> Result<Batch> {
        let Coordinator { table, layout, .. } = coordinator;
        let mut batch = Batch::default();
        for (row, cell) in self.rows.iter().zip(&self.cells) {
            batch.set(table, row, VERSIONS, stamp.timestamp, cell)?;
        }
        if let Some(ceiling) = stamp.new_ceiling {
            layout.raise_mark(&mut batch, table, Mark::TimestampCeiling, ceiling)?;
        }
        Ok(batch)
    }
}

/// Runs as its own task: once a commit has a timestamp, it keeps its locks until its fate is known.
async fn write(
    coordinator: Arc<Coordinator>,
    holder: Holder,
    changes: Changes,
    reply: oneshot::Sender<Result<()>>,
) {
    let Ok(timeline) = coordinator.timeline().await else { unreachable!("the caller started it") };
    let bigtable = coordinator.table.bigtable();
    let stamp = timeline.stamp(bigtable.clock().now());
    let outcome = match changes.to_batch(&coordinator, &stamp) {
        Ok(batch) => bigtable.write(batch).await.map_err(Error::from),
        Err(error) => Err(error),
    };
    if let Err(Error::OutcomeUnknown(_)) = outcome {
        let _ = reply.send(outcome);
        while bigtable.settle().await.is_err() {
            tokio::time::sleep(SETTLE_RETRY_AFTER).await;
        }
        return timeline.finish(stamp, false);
    }
    timeline.finish(stamp, outcome.is_ok());
    drop(holder);
    let _ = reply.send(outcome);
}
