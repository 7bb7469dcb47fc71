//! Lookups and queries, which see the database through a snapshot or under a transaction's locks.

use std::sync::Arc;

use gale_bigtable::{Cell, Page, RowRange, Scan};
use gale_machine::Micros;

use crate::coordinator::Coordinator;
use crate::error::require;
use crate::index::Removals;
use crate::limits::{self, ANSWER_BYTES, KEYS_PER_LOOKUP_MAX};
use crate::locks::{Holder, Mode};
use crate::query::{self, Plan};
use crate::timeline::{Snapshot, check_readable};
use crate::{
    Aggregates, Aggregation, Error, IndexDefinition, Indexes, Key, MissingIndexes, Query, Result, Results,
    Versioned,
};

pub struct Reader<'a> {
    pub(crate) coordinator: &'a Coordinator,
    view: View<'a>,
}

#[derive(Clone, Copy)]
enum View<'a> {
    Snapshot(Snapshot),
    /// No commit is under way on a row that is locked, so its newest version is the right one.
    Locking(&'a Holder, Mode, Removals),
}

impl<'a> Reader<'a> {
    pub(crate) fn of_snapshot(coordinator: &'a Coordinator, snapshot: Snapshot) -> Self {
        Self { coordinator, view: View::Snapshot(snapshot) }
    }

    pub(crate) fn locking(
        coordinator: &'a Coordinator,
        holder: &'a Holder,
        mode: Mode,
        removals: Removals,
    ) -> Self {
        Self { coordinator, view: View::Locking(holder, mode, removals) }
    }

    /// When what it has read was so. It is also the version of an entity that was found missing.
    pub fn time(&self) -> Micros {
        match self.view {
            View::Snapshot(snapshot) => snapshot.time,
            View::Locking(..) => self.coordinator.now(),
        }
    }

    /// Gives an answer for each key in order. If the entities pass 2 MiB it stops early, and the
    /// caller asks again for the rest.
    pub async fn lookup(&self, keys: &[Key]) -> Result<Vec<Option<Versioned>>> {
        require(keys.len() <= KEYS_PER_LOOKUP_MAX, || {
            format!("a lookup may have at most {KEYS_PER_LOOKUP_MAX} keys, and this one has {}", keys.len())
        })?;
        keys.iter().try_for_each(limits::check_own_key)?;
        let rows: Vec<_> = keys.iter().map(|key| self.coordinator.layout.entity(key)).collect();
        if let View::Locking(holder, mode, _) = self.view {
            holder.lock_rows(&rows, mode).await?;
        }
        let (mut found, mut size_bytes) = (Vec::with_capacity(keys.len()), 0);
        for (key, row) in keys.iter().zip(&rows) {
            if size_bytes >= ANSWER_BYTES {
                break;
            }
            let cell = self.coordinator.entity_cell(row, self.at()).await?;
            let entity = cell.map(|cell| Versioned::decode(key.clone(), &cell)).transpose()?;
            size_bytes += entity.as_ref().map_or(0, Versioned::footprint_bytes);
            found.push(entity);
            tokio::task::consume_budget().await;
        }
        self.confirm(Ok(found))
    }

    /// One batch of the answer.
    pub async fn query(&self, query: &Query) -> Result<Arc<Results>> {
        let recent = &self.coordinator.recent_answers;
        if let View::Snapshot(snapshot) = self.view
            && let Some(results) = recent.get(snapshot.version, query)
        {
            return Ok(results);
        }
        // Boxed, so that only a call that gets this far pays for the large future.
        let results = Box::pin(self.query_afresh(query)).await?;
        if let View::Snapshot(snapshot) = self.view {
            recent.remember(snapshot.version, query, &results);
        }
        Ok(results)
    }

    /// As `query`, but it never reuses an answer, so it can be timed.
    pub async fn query_afresh(&self, query: &Query) -> Result<Arc<Results>> {
        let plan = self.plan(query, &[]).await?;
        self.confirm(query::run(self, query, &plan).await).map(Arc::new)
    }

    pub async fn aggregate(&self, query: &Query, aggregations: &[Aggregation]) -> Result<Aggregates> {
        let plan = self.plan(query, &query::summed_by(query, aggregations)?).await?;
        self.confirm(query::aggregate(self, &plan, aggregations).await)
    }

    /// The indexes that would answer the query, or these aggregations over it.
    pub async fn explain(
        &self,
        query: &Query,
        aggregations: Option<&[Aggregation]>,
    ) -> Result<Vec<IndexDefinition>> {
        let summed =
            aggregations.map_or(Ok(Vec::new()), |aggregations| query::summed_by(query, aggregations))?;
        Ok(self.plan(query, &summed).await?.indexes_used())
    }

    async fn plan<'q>(&self, query: &'q Query, summed: &[&'q str]) -> Result<Plan<'q>> {
        let Coordinator { owner, layout, .. } = self.coordinator;
        loop {
            // Taken after the snapshot, so an index that is ready has every commit in the snapshot.
            let indexes = self.coordinator.indexes().await?;
            let (definition, on_build) =
                match (Plan::of(query, summed, layout, &indexes, self.at()), &owner.missing_indexes) {
                    (Err(Error::NeedsIndex(definition)), MissingIndexes::Build(on_build)) => {
                        (definition, on_build)
                    }
                    (Err(Error::IndexNotReady(definition, _)), MissingIndexes::Build(on_build))
                        if !indexes.is_ready(&definition) =>
                    {
                        (definition, on_build)
                    }
                    (plan, _) => return plan,
                };
            drop(indexes);
            if let View::Locking(holder, Mode::Exclusive, _) = self.view {
                // The build would wait for these locks.
                holder.release();
            }
            on_build(&definition);
            Indexes(owner.clone()).build(&[definition]).await?;
        }
    }

    /// The cell of an entity that an index names.
    pub(crate) async fn fetch(&self, namespace: &str, path: &[u8]) -> Result<Cell> {
        let mut row = self.coordinator.layout.entities(namespace);
        row.extend_from_slice(path);
        if let View::Locking(holder, mode, _) = self.view {
            holder.lock_rows(std::slice::from_ref(&row), mode).await?;
        }
        let cell = self.coordinator.entity_cell(&row, self.at()).await?;
        cell.ok_or_else(|| Error::Damaged("an index names an entity that does not exist".into()))
    }

    pub(crate) async fn scan(&self, rows: &RowRange, rows_max: usize) -> Result<Page> {
        let table = &self.coordinator.table;
        let page = table.scan(Scan { rows, at: self.at(), rows_max }).await?;
        let View::Locking(holder, ..) = self.view else { return Ok(page) };
        // That showed how far the page reaches, so no more than that is locked.
        let locked = RowRange { start: rows.start.clone(), end: page.resume_at.clone().or(rows.end.clone()) };
        holder.lock_range(&locked).await?;
        let settled = table.scan(Scan { rows: &locked, at: Micros::MAX, rows_max }).await?;
        Ok(Page { cells: settled.cells, resume_at: settled.resume_at.or(page.resume_at) })
    }

    fn at(&self) -> Micros {
        match self.view {
            View::Snapshot(snapshot) => snapshot.time,
            View::Locking(..) => Micros::MAX,
        }
    }

    /// A read that lost its locks or its snapshot may have seen anything, even what looks like damage.
    fn confirm<T>(&self, outcome: Result<T>) -> Result<T> {
        match self.view {
            View::Snapshot(snapshot) => check_readable(snapshot.time, self.coordinator.now())?,
            View::Locking(holder, _, removals) => {
                holder.touch()?;
                holder.check()?;
                self.coordinator.owner.catalog.check_none_since(removals)?;
            }
        }
        outcome
    }
}
