//! Reads and writes of an app's table, each taken to the server of its row.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use gale_chubby::Patience;
use gale_network::Address;

use super::mutation::check_count;
use super::{Conditional, Filter, Modification, Mutation, Query, Reading, Row, RowChange};
use crate::protocol::Place;
use crate::router::{Router, patiently};
use crate::{Bigtable, Error, Result, RowRange};

/// A tablet gets its share of a batch in calls of about this size.
const CALL_BYTES: usize = 4 << 20;
const TABLETS_AT_ONCE: usize = 16;

/// A call fails with `NoTable` before the table is created, and once it is dropped.
#[derive(Clone)]
pub struct WideTable {
    pub(super) bigtable: Bigtable,
    name: Arc<str>,
}

/// A change, with its place in the batch and its size.
type Numbered<'a> = (usize, usize, &'a RowChange);

impl Bigtable {
    pub fn wide_table(&self, name: &str) -> WideTable {
        WideTable { bigtable: self.clone(), name: name.into() }
    }
}

impl WideTable {
    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn router(&self) -> &Router {
        self.bigtable.router()
    }

    pub(super) fn place(&self, row: &[u8]) -> Place {
        Place { table: self.name().into(), row: row.into() }
    }

    /// Where the row was last known to be.
    pub async fn address_of(&self, row: &[u8]) -> Result<Address> {
        self.router().address_of(self.name(), row).await
    }

    pub fn read(&self, query: Query) -> Result<Reading> {
        Reading::new(self.clone(), query)
    }

    /// Gives the outcome of each. Those of one row apply in their order.
    pub async fn mutate(&self, changes: &[RowChange]) -> Result<Vec<Result<()>>> {
        check_count(changes.iter().map(|change| change.mutations.len().max(1)).sum())?;
        let (mut outcomes, mut pending) = (vec![Ok(()); changes.len()], Vec::with_capacity(changes.len()));
        for (index, change) in changes.iter().enumerate() {
            match change.check() {
                Ok(size_bytes) => pending.push((index, size_bytes, change)),
                Err(refusal) => outcomes[index] = Err(refusal),
            }
        }
        pending.sort_by(|left, right| left.2.key.cmp(&right.2.key));
        let mut patience = Patience::of(Patience::FAILOVER);
        loop {
            let tried = self.try_to_mutate(&pending).await;
            if tried.contains(&Err(Error::NoTable)) {
                return Err(Error::NoTable);
            }
            pending.iter().zip(tried).for_each(|((index, ..), outcome)| outcomes[*index] = outcome);
            pending.retain(|(index, ..)| matches!(outcomes[*index], Err(Error::Elsewhere(_))));
            if pending.is_empty() || !patience.wait().await {
                return Ok(outcomes);
            }
        }
    }

    async fn try_to_mutate(&self, mut sorted: &[Numbered<'_>]) -> Vec<Result<()>> {
        let (mut shares, mut unplaced) = (Vec::new(), Vec::new());
        while let Some((.., first)) = sorted.first() {
            match self.router().rows_around(self.name(), &first.key).await {
                Ok(rows) => {
                    let (share, rest) =
                        sorted.split_at(sorted.partition_point(|(.., it)| rows.contains(&it.key)));
                    shares.push(self.send(share));
                    sorted = rest;
                }
                Err(error) => {
                    unplaced = vec![Err(error.into_repeatable()); std::mem::take(&mut sorted).len()]
                }
            }
        }
        let mut outcomes = stream::iter(shares).buffered(TABLETS_AT_ONCE).concat().await;
        outcomes.append(&mut unplaced);
        outcomes
    }

    async fn send(&self, share: &[Numbered<'_>]) -> Vec<Result<()>> {
        let mut outcomes = Vec::with_capacity(share.len());
        while let rest @ [(.., first), ..] = &share[outcomes.len()..] {
            let mut total = 0;
            let fits = |(_, size_bytes, _): &&Numbered| {
                total += size_bytes;
                total == *size_bytes || total <= CALL_BYTES
            };
            let changes: Vec<_> = rest.iter().take_while(fits).map(|(.., change)| *change).collect();
            let (count, table) = (changes.len(), self.name());
            let sent = match self.router().local_tablet(table, &first.key) {
                Some((server, tablet)) => super::mutate(&server, &tablet, &changes).await,
                None => {
                    let changes = changes.into_iter().cloned().collect();
                    self.router().call(table, &first.key, |server| server.mutate(table.into(), changes)).await
                }
            };
            outcomes.extend(sent.unwrap_or_else(|error| vec![Err(error); count]));
            // The rest must not overtake one that will be tried again.
            if let Some(Err(error @ Error::Elsewhere(_))) = outcomes.last().cloned() {
                self.router().forget(table, &first.key);
                outcomes.resize(share.len(), Err(error));
            }
        }
        outcomes
    }

    /// Says whether the predicate held.
    pub async fn check_and_mutate(&self, key: &[u8], conditional: &Conditional) -> Result<bool> {
        conditional.check(key)?;
        let attempt = || {
            self.router().call(self.name(), key, |server| {
                server.check_and_mutate(self.place(key), conditional.clone())
            })
        };
        patiently(Patience::FAILOVER, attempt).await
    }

    /// Gives the new version of each column.
    pub async fn modify(&self, key: &[u8], modifications: &[Modification]) -> Result<Row> {
        Modification::check_all(key, modifications)?;
        let attempt = || {
            self.router()
                .call(self.name(), key, |server| server.modify(self.place(key), modifications.into()))
        };
        patiently(Patience::FAILOVER, attempt).await
    }

    /// A portion at a time. After an error, calling it again finishes the work.
    pub async fn delete_rows(&self, rows: RowRange) -> Result<()> {
        let mut reading = self.read(Query { filter: Filter::keys_only(), ..Query::of(vec![rows]) })?;
        while let Some(rows) = reading.next().await? {
            let deletion = |row: Row| RowChange { key: row.key, mutations: vec![Mutation::DeleteRow] };
            self.mutate(&Vec::from_iter(rows.into_iter().map(deletion)))
                .await?
                .into_iter()
                .collect::<Result<()>>()?;
        }
        Ok(())
    }
}
