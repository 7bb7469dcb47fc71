//! Lookups and queries, which see the database through a snapshot or under a transaction's locks.

use std::collections::HashSet;

use gale_bigtable::{Cell, RowRange, Scan};
use gale_machine::Micros;

use crate::coordinator::Coordinator;
use crate::error::require;
use crate::index::{self, Entry};
use crate::limits::{self, ANSWER_BYTES, KEYS_PER_LOOKUP_MAX};
use crate::locks::{Holder, Mode};
use crate::plan::Plan;
use crate::value::{ENTITY_FORMAT, footprint_bytes, pace};
use crate::{Entity, Error, Key, More, Properties, Query, Result, Results, cursor, ordered};

const BATCH_ENTITIES: usize = 1024;
/// The index rows that one batch looks at, deleted and repeated ones included.
const BATCH_ROWS: usize = 100_000;
const SCAN_ROWS_MIN: usize = 16;

pub struct Reader<'a> {
    coordinator: &'a Coordinator,
    pub at: Micros,
    locking: Option<(&'a Holder, Mode)>,
}

/// A query's batch so far.
#[derive(Default)]
struct Gathered {
    entities: Vec<Entity>,
    size_bytes: usize,
    rows_seen: usize,
    /// The paths of the entities with several rows in the index, once each is dealt with.
    repeated: HashSet<Vec<u8>>,
}

impl<'a> Reader<'a> {
    pub async fn strong(coordinator: &'a Coordinator) -> Result<Self> {
        Ok(Self { coordinator, at: coordinator.timeline().await?.snapshot().await?, locking: None })
    }

    /// No commit is under way on a row that is locked, so its newest version is the right one.
    pub fn locking(coordinator: &'a Coordinator, holder: &'a Holder, mode: Mode) -> Self {
        Self { coordinator, at: Micros::MAX, locking: Some((holder, mode)) }
    }

    /// Gives the entities in the order of their keys. It stops early once the answer is full.
    pub async fn lookup(&self, keys: &[Key]) -> Result<Vec<Option<Entity>>> {
        require(keys.len() <= KEYS_PER_LOOKUP_MAX, || {
            format!("a lookup may have at most {KEYS_PER_LOOKUP_MAX} keys, and this one has {}", keys.len())
        })?;
        keys.iter().try_for_each(limits::check_own_key)?;
        let rows: Vec<_> = keys.iter().map(|key| self.coordinator.layout.entity(key)).collect();
        if let Some((holder, mode)) = self.locking {
            holder.lock_rows(&rows, mode).await?;
        }
        let (mut found, mut size_bytes) = (Vec::with_capacity(keys.len()), 0);
        for (key, row) in keys.iter().zip(&rows) {
            if size_bytes >= ANSWER_BYTES {
                break;
            }
            let cell = self.coordinator.entity_cell(row, self.at).await?;
            let properties = cell.map(|cell| ENTITY_FORMAT.decode(cell.value())).transpose()?;
            size_bytes += properties.as_ref().map_or(0, footprint_bytes);
            found.push(properties.map(|properties| Entity { key: key.clone(), properties }));
            tokio::task::consume_budget().await;
        }
        self.check_locks_held()?;
        Ok(found)
    }

    pub async fn query(&self, query: &Query) -> Result<Results> {
        let layout = &self.coordinator.layout;
        let plan = Plan::of(query, layout)?;
        let mut unseen = plan.rows.clone();
        if let Some(after) = &query.after {
            unseen.start = cursor::decode(layout, &plan, after)?;
        }
        if let Some((holder, _)) = self.locking {
            holder.lock_range(&unseen).await?;
        }
        let mut gathered = Gathered::default();
        let outcome = self.gather(query, &plan, &mut unseen, &mut gathered).await;
        // A read that lost its locks may have met a half-seen commit, which is not damage.
        self.check_locks_held()?;
        Ok(Results {
            more: outcome?,
            entities: gathered.entities,
            cursor: cursor::encode(layout, &plan, &unseen.start),
        })
    }

    /// Leaves `unseen` starting just after the last result, or where a full batch stopped.
    async fn gather(
        &self,
        query: &Query,
        plan: &Plan,
        unseen: &mut RowRange,
        gathered: &mut Gathered,
    ) -> Result<More> {
        let limit = query.limit.map_or(usize::MAX, |limit| limit as usize);
        let mut unscanned = unseen.clone();
        loop {
            // One more than is wanted tells whether any follow.
            let wanted = limit.min(BATCH_ENTITIES) + 1 - gathered.entities.len();
            let rows_max = if gathered.rows_seen == 0 { wanted } else { wanted.max(SCAN_ROWS_MIN) };
            let page = self.coordinator.table.scan(Scan { rows: &unscanned, at: self.at, rows_max }).await?;
            for cell in page.cells.iter().filter(|cell| !cell.value().is_empty()) {
                let Some(path) = self.path_if_first(query, plan, cell, gathered).await? else { continue };
                if gathered.entities.len() >= limit {
                    return Ok(More::AfterLimit);
                }
                if gathered.entities.len() >= BATCH_ENTITIES || gathered.size_bytes >= ANSWER_BYTES {
                    return Ok(More::NotFinished);
                }
                let properties =
                    if query.keys_only { Properties::new() } else { self.fetch(query, path).await? };
                gathered.size_bytes += path.len() + footprint_bytes(&properties);
                gathered.entities.push(Entity { key: key_at(query, path)?, properties });
                unseen.start.clear();
                unseen.start.extend_from_slice(cell.row());
                unseen.start.push(0);
            }
            let Some(next) = page.resume_at else { return Ok(More::None) };
            gathered.rows_seen += page.cells.len().max(1);
            if gathered.rows_seen >= BATCH_ROWS {
                unseen.start = next;
                return Ok(More::NotFinished);
            }
            unscanned.start = next;
            tokio::task::consume_budget().await;
        }
    }

    /// The entity's encoded path, unless an earlier row of the query stands for it.
    async fn path_if_first<'c>(
        &self,
        query: &Query,
        plan: &Plan,
        cell: &'c Cell,
        gathered: &mut Gathered,
    ) -> Result<Option<&'c [u8]>> {
        if plan.holds_entities {
            return Ok(Some(&cell.row()[plan.index.len()..]));
        }
        let entry = Entry::decode(cell.value())?;
        let path = entry.path(cell.row())?;
        let rows_differ_in_value = plan.index.len() + path.len() < cell.row().len();
        if !(entry.is_repeated() && rows_differ_in_value) {
            return Ok(Some(path));
        }
        if !gathered.repeated.insert(path.into()) {
            return Ok(None);
        }
        if query.after.is_none() {
            return Ok(Some(path));
        }
        // The earlier row may lie before the cursor, which only the entity can tell.
        let properties = self.fetch(query, path).await?;
        let entries = index::entries(&self.coordinator.layout, &key_at(query, path)?, &properties)?;
        let is_first =
            entries.into_keys().find(|row| plan.rows.contains(row)).is_some_and(|row| row == cell.row());
        pace(footprint_bytes(&properties)).await;
        Ok(is_first.then_some(path))
    }

    /// The properties of an entity that an index names.
    async fn fetch(&self, query: &Query, path: &[u8]) -> Result<Properties> {
        let mut row = self.coordinator.layout.entities(&query.namespace);
        row.extend_from_slice(path);
        if let Some((holder, mode)) = self.locking {
            holder.lock_rows(std::slice::from_ref(&row), mode).await?;
        }
        let cell = self.coordinator.entity_cell(&row, self.at).await?;
        let cell =
            cell.ok_or_else(|| Error::Damaged("an index names an entity that does not exist".into()))?;
        Ok(ENTITY_FORMAT.decode(cell.value())?)
    }

    fn check_locks_held(&self) -> Result<()> {
        self.locking.map_or(Ok(()), |(holder, _)| holder.check())
    }
}

fn key_at(query: &Query, path: &[u8]) -> Result<Key> {
    let path = ordered::read_path(path).ok_or_else(|| Error::Damaged("a stored key is damaged".into()))?;
    Ok(Key { namespace: query.namespace.clone(), path, ..Key::default() })
}
