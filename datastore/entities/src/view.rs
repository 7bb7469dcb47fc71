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
use crate::timeline::Snapshot;
use crate::{
    Aggregates, Aggregation, Error, IndexDefinition, Key, MissingIndexes, Query, Result, Results, Versioned,
};

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub coordinator: &'a Coordinator,
    basis: Basis<'a>,
}

#[derive(Clone, Copy)]
enum Basis<'a> {
    Snapshot(Snapshot),
    /// No commit is under way on a row that is locked, so its newest version is the right one.
    Locking(&'a Holder, Mode, Removals),
}

impl<'a> View<'a> {
    pub fn of_snapshot(coordinator: &'a Coordinator, snapshot: Snapshot) -> Self {
        Self { coordinator, basis: Basis::Snapshot(snapshot) }
    }

    pub fn locking(coordinator: &'a Coordinator, holder: &'a Holder, mode: Mode, removals: Removals) -> Self {
        Self { coordinator, basis: Basis::Locking(holder, mode, removals) }
    }

    /// Under locks, it is the present.
    pub fn snapshot(&self) -> Snapshot {
        match self.basis {
            Basis::Snapshot(snapshot) => snapshot,
            Basis::Locking(..) => Snapshot { time: self.coordinator.now(), version: Micros::MAX },
        }
    }

    pub async fn lookup(&self, keys: &[Key]) -> Result<Vec<Option<Versioned>>> {
        require(keys.len() <= KEYS_PER_LOOKUP_MAX, || {
            format!("a lookup may have at most {KEYS_PER_LOOKUP_MAX} keys, and this one has {}", keys.len())
        })?;
        keys.iter().try_for_each(limits::check_own_key)?;
        self.coordinator.timeline().await?;
        let rows: Vec<_> = keys.iter().map(|key| self.coordinator.layout.entity(key)).collect();
        if let Basis::Locking(holder, mode, _) = self.basis {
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
        self.confirm(Ok(found)).await
    }

    pub async fn query(&self, query: &Query, may_reuse: bool) -> Result<Arc<Results>> {
        let recent = &self.coordinator.recent_answers;
        let version = match self.basis {
            Basis::Snapshot(snapshot) if may_reuse => Some(snapshot.version),
            _ => None,
        };
        if let Some(results) = version.and_then(|version| recent.get(version, query)) {
            return Ok(results);
        }
        // Boxed, so that only a call that gets this far pays for the large future.
        let results = Box::pin(self.query_afresh(query)).await?;
        if let Some(version) = version {
            recent.remember(version, query, &results);
        }
        Ok(results)
    }

    async fn query_afresh(&self, query: &Query) -> Result<Arc<Results>> {
        let plan = self.plan(query, &[]).await?;
        self.confirm(query::run(self, query, &plan).await).await.map(Arc::new)
    }

    pub async fn aggregate(&self, query: &Query, aggregations: &[Aggregation]) -> Result<Aggregates> {
        let plan = self.plan(query, &query::summed_by(query, aggregations)?).await?;
        self.confirm(query::aggregate(self, &plan, aggregations).await).await
    }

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
        self.coordinator.timeline().await?;
        let time = if let Basis::Snapshot(snapshot) = self.basis { snapshot.time } else { Micros::MAX };
        loop {
            // Taken after the snapshot, so an index that is ready has every commit in the snapshot.
            let indexes = self.coordinator.indexes().await?;
            let (definition, on_build) =
                match (Plan::of(query, summed, layout, &indexes, time), &owner.missing_indexes) {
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
            if let Basis::Locking(holder, Mode::Exclusive, _) = self.basis {
                // The build would wait for these locks.
                holder.release();
            }
            on_build(&definition);
            owner.build_indexes(&[definition]).await?;
        }
    }

    /// The cell of an entity that an index names.
    pub async fn fetch(&self, namespace: &str, path: &[u8]) -> Result<Cell> {
        let mut row = self.coordinator.layout.entities(namespace);
        row.extend_from_slice(path);
        if let Basis::Locking(holder, mode, _) = self.basis {
            holder.lock_rows(std::slice::from_ref(&row), mode).await?;
        }
        let cell = self.coordinator.entity_cell(&row, self.at()).await?;
        cell.ok_or_else(|| Error::Damaged("an index names an entity that does not exist".into()))
    }

    pub async fn scan(&self, rows: &RowRange, rows_max: usize) -> Result<Page> {
        let table = &self.coordinator.table;
        let page = table.scan(Scan { rows, at: self.at(), rows_max }).await?;
        let Basis::Locking(holder, ..) = self.basis else { return Ok(page) };
        // That showed how far the page reaches, so no more than that is locked.
        let locked = RowRange { start: rows.start.clone(), end: page.resume_at.clone().or(rows.end.clone()) };
        holder.lock_range(&locked).await?;
        let settled = table.scan(Scan { rows: &locked, at: Micros::MAX, rows_max }).await?;
        Ok(Page { cells: settled.cells, resume_at: settled.resume_at.or(page.resume_at) })
    }

    fn at(&self) -> Micros {
        match self.basis {
            Basis::Snapshot(snapshot) => snapshot.version,
            Basis::Locking(..) => Micros::MAX,
        }
    }

    /// A read that lost its locks or its snapshot may have seen anything, even what looks like damage.
    async fn confirm<T>(&self, outcome: Result<T>) -> Result<T> {
        self.coordinator.owner.confirm().await?;
        match self.basis {
            Basis::Snapshot(snapshot) => self.coordinator.check_readable(snapshot.time).await?,
            Basis::Locking(holder, _, removals) => {
                holder.touch()?;
                holder.check()?;
                self.coordinator.owner.catalog.check_none_since(removals)?;
            }
        }
        outcome
    }
}
