//! Builds and deletes an owner's composite indexes, one at a time, while reads and writes go on.
//!
//! Commits keep a new index up from the moment it is declared. The builder enters the entities that
//! were there before, each under a shared lock and at the time of its own version. So it cannot
//! undo a later commit, and reads of the past can use the index too.

use std::sync::Arc;
use std::time::Duration;

use gale_bigtable::{Batch, RowRange, Scan};
use gale_machine::Micros;

use super::catalog::Progress;
use super::entries::{self, Entries};
use super::{Index, IndexSet, IndexedValues, State};
use crate::coordinator::Coordinator;
use crate::locks::Mode;
use crate::owner::{Owner, SERVICES_DATABASE};
use crate::rows::{Layout, Names, Tag, VERSIONS, damaged_row, horizon};
use crate::value::pace;
use crate::{Error, Key, Result, Versioned, ordered};

const RETRY_AFTER: Duration = Duration::from_secs(1);
const ENTITIES_PER_PAGE: usize = 512;
const BATCH_BYTES: usize = 1 << 20;
/// Writers queue behind the builder, so it soon stops waiting for a whole page's locks.
const WAIT_FOR_PAGE_MAX: Duration = Duration::from_millis(50);
/// Of one entity. A read from before the oldest that was entered cannot use the index.
const VERSIONS_MAX: usize = 64;

/// Sees that the work that the list of indexes calls for gets done.
pub fn wake(owner: &Arc<Owner>) {
    let owner = owner.clone();
    tokio::spawn(async move {
        let _working = owner.catalog.working.lock().await;
        loop {
            match do_next(&owner).await {
                Ok(true) => (),
                Ok(false) => return,
                Err(_) if !owner.home.is_held() => return,
                Err(error) => {
                    tracing::warn!("cannot build or delete an index, and will try again: {error}");
                    tokio::time::sleep(RETRY_AFTER).await;
                }
            }
        }
    });
}

/// Says whether there was work.
async fn do_next(owner: &Arc<Owner>) -> Result<bool> {
    let next = owner.current_indexes().await?.all.iter().find(|index| index.needs_work()).cloned();
    let Some(index) = next else { return Ok(false) };
    owner.catalog.drain().await;
    if index.state == State::Deleting {
        erase(owner, &index).await?;
        let forget = |indexes: &mut Vec<Index>| {
            indexes.retain(|known| known.id != index.id);
            Ok(())
        };
        return owner.edit_indexes(forget).await.map(|()| true);
    }
    let state = match build(owner, &index).await {
        Ok(complete_since) => State::Ready { complete_since },
        Err(error @ (Error::Invalid(_) | Error::Damaged(_) | Error::DiskFull)) => {
            State::Failed(error.to_string())
        }
        Err(error) => return Err(error),
    };
    let has_failed = matches!(state, State::Failed(_));
    let conclude = |indexes: &mut Vec<Index>| {
        if let Some(building) = indexes.iter_mut().find(|known| **known == index) {
            building.state = state;
        }
        Ok(())
    };
    owner.edit_indexes(conclude).await?;
    if has_failed {
        owner.catalog.drain().await;
        erase(owner, &index).await?;
    }
    Ok(true)
}

async fn erase(owner: &Owner, index: &Index) -> Result<()> {
    let mut databases = Names::after(&Layout::owner_prefix(owner.id));
    while let Some(database) = databases.next(&owner.table).await? {
        let rows = RowRange::prefixed(&Layout::new(owner.id, &database).composite_index(index.id));
        owner.table.delete_rows(rows).await?;
    }
    Ok(())
}

/// Gives the time from which the index is complete.
async fn build(owner: &Arc<Owner>, index: &Index) -> Result<Micros> {
    *owner.catalog.progress.lock() = Progress { index: index.id, ..Progress::default() };
    let mut pages = Pages::of(owner, &index.definition.kind);
    while let Some(page) = pages.next().await? {
        owner.catalog.progress.lock().total += page.live;
    }
    let mut complete_since = Micros::MIN;
    let mut pages = Pages::of(owner, &index.definition.kind);
    while let Some(page) = pages.next().await? {
        let indexes = owner.current_indexes().await?;
        if !indexes.all.contains(index) {
            return Err(Error::Invalid("it was removed".into()));
        }
        let backfill = Backfill { coordinator: &page.coordinator, indexes: &indexes, index };
        complete_since = complete_since.max(backfill.enter_all(&page.keys).await?);
        owner.catalog.progress.lock().done += page.live;
    }
    Ok(complete_since)
}

/// The keys of a kind, in every database and namespace.
struct Pages<'a> {
    owner: &'a Arc<Owner>,
    kind: &'a str,
    databases: Names,
    database: Option<(Arc<Coordinator>, Names)>,
    namespace: Option<(String, RowRange)>,
}

struct Page {
    coordinator: Arc<Coordinator>,
    /// With those of entities that were lately deleted, which reads of the past still see.
    keys: Vec<Key>,
    live: u64,
}

impl<'a> Pages<'a> {
    fn of(owner: &'a Arc<Owner>, kind: &'a str) -> Self {
        Self {
            owner,
            kind,
            databases: Names::after(&Layout::owner_prefix(owner.id)),
            database: None,
            namespace: None,
        }
    }

    async fn next(&mut self) -> Result<Option<Page>> {
        let table = &self.owner.table;
        loop {
            tokio::task::yield_now().await;
            let Some((coordinator, namespaces)) = &mut self.database else {
                let Some(name) = self.databases.next(table).await? else { return Ok(None) };
                if name == SERVICES_DATABASE {
                    continue;
                }
                let coordinator = self.owner.coordinator(&name);
                let namespaces = Names::after(&coordinator.layout.rows(Tag::Kind, &[]));
                self.database = Some((coordinator, namespaces));
                continue;
            };
            let Some((namespace, rows)) = self.namespace.take() else {
                match namespaces.next(table).await? {
                    Some(name) => {
                        let rows = RowRange::prefixed(&coordinator.layout.kind_index(&name, self.kind));
                        self.namespace = Some((name, rows));
                    }
                    None => self.database = None,
                }
                continue;
            };
            let page = table.scan(Scan { rows: &rows, at: Micros::MAX, rows_max: ENTITIES_PER_PAGE }).await?;
            let path_at = coordinator.layout.kind_index(&namespace, self.kind).len();
            let keys = page.cells.iter().map(|cell| {
                let path = ordered::read_path(&cell.row()[path_at..]).ok_or_else(damaged_row)?;
                Ok(Key { namespace: namespace.clone(), path, ..Key::default() })
            });
            let keys = keys.collect::<Result<_>>()?;
            let live = page.cells.iter().filter(|cell| !cell.value().is_empty()).count() as u64;
            self.namespace = page.resume_at.map(|start| (namespace, RowRange { start, ..rows }));
            return Ok(Some(Page { coordinator: coordinator.clone(), keys, live }));
        }
    }
}

struct Backfill<'a> {
    coordinator: &'a Coordinator,
    indexes: &'a IndexSet,
    index: &'a Index,
}

impl Backfill<'_> {
    /// Each of these gives the time from which what it entered is complete.
    async fn enter_all(&self, keys: &[Key]) -> Result<Micros> {
        match self.enter_locked(keys, WAIT_FOR_PAGE_MAX).await {
            Err(Error::Contended) => (),
            outcome => return outcome,
        }
        let mut complete_since = Micros::MIN;
        for key in keys.chunks(1) {
            complete_since = complete_since.max(loop {
                match self.enter_locked(key, RETRY_AFTER).await {
                    Err(Error::Contended) => (),
                    outcome => break outcome?,
                }
            });
        }
        Ok(complete_since)
    }

    async fn enter_locked(&self, keys: &[Key], wait_max: Duration) -> Result<Micros> {
        let Coordinator { owner, layout, locks, .. } = self.coordinator;
        let rows: Vec<_> = keys.iter().map(|key| layout.entity(key)).collect();
        let holder = locks.holder(None);
        let locked = tokio::time::timeout(wait_max, holder.lock_rows(&rows, Mode::Shared)).await;
        locked.unwrap_or(Err(Error::Contended))?;
        holder.begin_commit()?;

        let (mut batch, mut complete_since) = (owner.home.batch(), Micros::MIN);
        for (key, row) in keys.iter().zip(&rows) {
            complete_since = complete_since.max(self.enter(key, row, &mut batch).await?);
            if batch.size_bytes() >= BATCH_BYTES {
                owner.write_in_parts(std::mem::replace(&mut batch, owner.home.batch())).await?;
            }
        }
        owner.write_in_parts(batch).await?;
        Ok(complete_since)
    }

    /// Adds what each of the entity's versions changed in the index, from the newest back.
    async fn enter(&self, key: &Key, row: &[u8], batch: &mut Batch) -> Result<Micros> {
        let table = &self.coordinator.table;
        let Some((mut version, mut entries)) = self.entries_at(key, row, Micros::MAX).await? else {
            return Ok(Micros::MIN);
        };
        let (horizon, room_ends) = (horizon(self.coordinator.now()), batch.size_bytes() + 8 * BATCH_BYTES);
        for count in 1.. {
            let may_go_on = version > horizon && count < VERSIONS_MAX && batch.size_bytes() < room_ends;
            let (older, complete_since) = match may_go_on {
                false => (None, version),
                true => match self.entries_at(key, row, version - 1).await {
                    Err(Error::Invalid(_)) => (None, version),
                    older => (older?, Micros::MIN),
                },
            };
            let before = older.as_ref().map(|(_, entries)| entries.clone()).unwrap_or_default();
            for (row, cell) in entries::difference(before, entries) {
                batch.set(table, &row, VERSIONS, version, &cell)?;
            }
            let Some(older) = older else { return Ok(complete_since) };
            (version, entries) = older;
        }
        unreachable!("the count ends it")
    }

    async fn entries_at(&self, key: &Key, row: &[u8], at: Micros) -> Result<Option<(Micros, Entries)>> {
        let Some(cell) = self.coordinator.table.get(row, VERSIONS, at).await? else { return Ok(None) };
        let mut entries = Entries::new();
        if !cell.value().is_empty() {
            let stored = Versioned::decode(key.clone(), &cell)?;
            let values = IndexedValues::of(key, &stored.entity.properties)?;
            values.check_size(
                self.indexes
                    .maintained(key.kind())
                    .filter(|other| other.id == self.index.id || other.state != State::Building),
            )?;
            values.add_composite_entries(&self.coordinator.layout, self.index, &mut entries);
            pace(stored.footprint_bytes()).await;
        }
        Ok(Some((cell.timestamp(), entries)))
    }
}
