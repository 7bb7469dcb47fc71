//! Takes each call to the server of its tablet: this node's own, or one found through Chubby, the
//! root tablet and METADATA. A location is kept until a call to it fails.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use gale_chubby::{Cluster, Patience, TenureId};
use gale_machine::Micros;
use gale_network::Address;
use parking_lot::RwLock;

use crate::batch::divide;
use crate::cell;
use crate::protocol::{MasterService, Place, TabletService, Writes};
use crate::record::Level;
use crate::server::Server;
use crate::tablet::Tablet;
use crate::{Cell, Column, Error, Page, Result, RowRange, Scan};

pub struct Router {
    pub cluster: Cluster,
    /// That of the current tenure.
    pub local: RwLock<Option<Arc<Server>>>,
    /// By table, and then by first row.
    locations: RwLock<HashMap<String, BTreeMap<Vec<u8>, Location>>>,
}

#[derive(Clone)]
struct Location {
    rows: RowRange,
    owner: TenureId,
    address: Address,
}

/// Tries again while the tablet is between servers, which on one node it is during a split.
pub async fn patiently<T, F: Future<Output = Result<T>>>(
    span: Duration,
    attempt: impl Fn() -> F,
) -> Result<T> {
    let mut patience = Patience::of(span);
    loop {
        let failure = match attempt().await {
            Err(failure @ Error::Elsewhere(_)) => failure,
            outcome => return outcome,
        };
        if !patience.wait().await {
            return Err(failure);
        }
    }
}

impl Router {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, local: RwLock::default(), locations: RwLock::default() }
    }

    pub fn local_tablet(&self, table: &str, row: &[u8]) -> Option<(Arc<Server>, Arc<Tablet>)> {
        let server = self.local.read().clone()?;
        server.tablet(table, row).ok().map(|tablet| (server, tablet))
    }

    pub async fn get(&self, table: &str, row: &[u8], column: Column<'_>, at: Micros) -> Result<Option<Cell>> {
        if let Some((server, tablet)) = self.local_tablet(table, row) {
            return server.get_from(&tablet, row, column, at).await;
        }
        let place = Place { table: table.into(), row: row.into() };
        let cell = self
            .call(table, row, move |server| server.get(place, column.family, column.qualifier.into(), at));
        cell.await.map_err(Error::into_repeatable)
    }

    pub async fn scan(&self, table: &str, scan: Scan<'_>) -> Result<Page> {
        if let Some((server, tablet)) = self.local_tablet(table, &scan.rows.start) {
            return server.scan_in(&tablet, scan).await;
        }
        let page = self.call(table, &scan.rows.start, move |server| {
            server.scan(table.into(), scan.rows.clone(), scan.at, scan.rows_max)
        });
        page.await.map_err(Error::into_repeatable)
    }

    pub async fn write(&self, writes: &Writes) -> Result<()> {
        let local = self.local.read().clone();
        if let Some((server, Ok(parts))) = local.as_ref().map(|server| (server, server.tablets_for(writes))) {
            return server.write_to(parts, writes.authority.clone()).await;
        }
        Box::pin(self.write_elsewhere(writes, false)).await
    }

    /// Each server's share is atomic, and after an error some may have been written.
    pub async fn write_elsewhere(&self, writes: &Writes, may_scatter: bool) -> Result<()> {
        let mut shares = HashMap::<Address, (Writes, Vec<Place>)>::new();
        for (table, cells) in &writes.parts {
            let mut known = Vec::<Location>::new();
            for row in cell::split(cells).flatten().map(|cell| cell.row()) {
                if !known.iter().any(|location| location.rows.contains(row)) {
                    known.push(self.locate(table, row).await?);
                }
            }
            let location_of = |row: &[u8]| {
                known
                    .iter()
                    .find(|location| location.rows.contains(row))
                    .ok_or_else(|| Error::elsewhere(table))
            };
            for (location, cells) in divide(cells, location_of, |location, row| location.rows.contains(row))?
            {
                let (share, places) = shares.entry(location.address).or_default();
                share.parts.push((table.clone(), cells));
                places.push(Place { table: table.to_string(), row: location.rows.start.clone() });
            }
        }
        if shares.len() > 1 && !may_scatter {
            return Err(Error::Scattered);
        }
        let send = async |(address, (share, places)): (Address, (Writes, Vec<Place>))| {
            let share = Writes { authority: writes.authority.clone(), ..share };
            let outcome =
                async { self.cluster.network().reach::<dyn TabletService>(address)?.write(share).await }
                    .await;
            places.iter().for_each(|place| self.learn_from(&outcome, &place.table, &place.row));
            outcome
        };
        join_all(shares.into_iter().map(send)).await.into_iter().collect()
    }

    /// Boxed, since finding a tablet may take a call to another.
    pub fn call<'a, T: Send>(
        &'a self,
        table: &'a str,
        row: &'a [u8],
        call: impl for<'s> FnOnce(&'s dyn TabletService) -> BoxFuture<'s, Result<T>> + Send + 'a,
    ) -> BoxFuture<'a, Result<T>> {
        Box::pin(async move {
            let address = self.address_of(table, row).await?;
            let outcome =
                async { call(&*self.cluster.network().reach::<dyn TabletService>(address)?).await }.await;
            self.learn_from(&outcome, table, row);
            outcome
        })
    }

    pub async fn address_of(&self, table: &str, row: &[u8]) -> Result<Address> {
        Ok(self.locate(table, row).await?.address)
    }

    /// Those of the tablet that was last known to have the row.
    pub async fn rows_around(&self, table: &str, row: &[u8]) -> Result<RowRange> {
        match self.local_tablet(table, row) {
            Some((_, tablet)) => Ok(tablet.rows.clone()),
            None => Ok(self.locate(table, row).await?.rows),
        }
    }

    pub fn forget_table(&self, table: &str) {
        self.locations.write().remove(table);
    }

    pub fn forget(&self, table: &str, row: &[u8]) {
        if let Some(locations) = self.locations.write().get_mut(table) {
            let start = last_from(locations, row).map(|location| location.rows.start.clone());
            start.map(|start| locations.remove(&start));
        }
    }

    fn learn_from<T>(&self, outcome: &Result<T>, table: &str, row: &[u8]) {
        if matches!(outcome, Err(Error::Elsewhere(_) | Error::OutcomeUnknown(_))) {
            self.forget(table, row);
        }
    }

    async fn locate(&self, table: &str, row: &[u8]) -> Result<Location> {
        let known = self.locations.read().get(table).and_then(|locations| last_from(locations, row).cloned());
        let is_live = |location: &Location| self.cluster.roster().tenure(location.owner).is_some();
        if let Some(location) = known.filter(|location| location.rows.contains(row) && is_live(location)) {
            return Ok(location);
        }
        let Some(record) = self.record_of(table, row).await?.filter(|record| !record.is_dropped) else {
            self.forget_table(table);
            // The master has yet to found the others.
            return Err(if Level::of(table) == Level::Data {
                Error::NoTable
            } else {
                Error::elsewhere(table)
            });
        };
        let roster = self.cluster.roster();
        let Some(server) = record.owner.and_then(|owner| roster.tenure(owner)) else {
            let _ = async { self.cluster.leader::<dyn MasterService>()?.wake().await }.await;
            return Err(Error::elsewhere(table));
        };
        let location = Location { rows: record.rows, owner: server.tenure, address: server.address };
        self.locations
            .write()
            .entry(table.into())
            .or_default()
            .insert(location.rows.start.clone(), location.clone());
        Ok(location)
    }
}

pub fn last_from<'a, T>(by_first_row: &'a BTreeMap<Vec<u8>, T>, row: &[u8]) -> Option<&'a T> {
    by_first_row.range::<[u8], _>((Unbounded, Included(row))).next_back().map(|(_, value)| value)
}
