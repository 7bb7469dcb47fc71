//! Apps' own Bigtable tables. The SDK, Google's API, the shell and jobs all come through here.

mod admin;
mod catalog;
mod data;
mod dump;
mod rights;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub use data::Rows;
pub use dump::{StillTable, TablesStill};
use gale_bigtable::Bigtable;
pub use gale_bigtable::wide::*;
pub use gale_bigtable::{Aggregate, Compression, Family, GcRule, Granularity, Group, RowRange, Schema};
use gale_entities::{Database, Gate, OwnerId};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
pub use rights::{Rights, Scope};
use tokio::sync::Semaphore;

use crate::error::quoted;
use crate::{Code, Error, Result};
use catalog::Catalog;

const OPEN_TABLES_MAX: usize = 10_000;
const SETTLE_EVERY: Duration = Duration::from_secs(60);

pub struct Tables {
    catalog: Catalog,
    /// A table's id is never used again, so a stale entry is found out by its first call.
    open: Cache<(OwnerId, String), WideTable>,
    /// Each app's, while it has a reader with a large row.
    rooms: Mutex<HashMap<OwnerId, Weak<Semaphore>>>,
}

/// One app's, as far as a token allows.
#[derive(Clone)]
pub struct AppTables {
    tables: Arc<Tables>,
    owner: OwnerId,
    rights: Arc<Rights>,
    gate: Arc<Gate>,
}

impl Tables {
    /// No app may be able to name `records`.
    pub fn new(bigtable: Bigtable, records: Database) -> Arc<Self> {
        let catalog = Catalog::new(bigtable, records);
        Arc::new(Self { catalog, open: Cache::new(OPEN_TABLES_MAX), rooms: Mutex::default() })
    }

    pub fn for_app(self: &Arc<Self>, owner: OwnerId) -> AppTables {
        AppTables {
            tables: self.clone(),
            owner,
            rights: Rights::all().into(),
            gate: self.catalog.gate_of(owner),
        }
    }

    pub async fn erase(&self, owner: OwnerId) -> Result<()> {
        for record in self.catalog.list(owner).await? {
            self.catalog.drop(owner, &record.name).await?;
        }
        Ok(())
    }

    /// Finishes the changes to tables that a failure cut short. It never returns.
    pub async fn keep_settling(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SETTLE_EVERY).await;
            if let Err(error) = self.catalog.settle_all().await {
                tracing::warn!("cannot finish a change to a table, and will try again: {error}");
            }
        }
    }
}

impl AppTables {
    pub fn limited_to(self, rights: Arc<Rights>) -> Self {
        Self { rights, ..self }
    }

    async fn on<T, F>(&self, name: &str, call: impl Fn(WideTable) -> F) -> Result<T>
    where
        F: Future<Output = gale_bigtable::Result<T>>,
    {
        let (Tables { catalog, open, .. }, key) = (&*self.tables, (self.owner, name.to_owned()));
        if let Some(table) = open.get(&key) {
            match call(table).await {
                Err(gale_bigtable::Error::NoTable) => _ = open.remove(&key),
                outcome => return outcome.map_err(|error| error_in(name, error)),
            }
        }
        let table = catalog.table_of(&Box::pin(catalog.find(self.owner, name)).await?);
        open.insert(key, table.clone());
        Box::pin(call(table)).await.map_err(|error| error_in(name, error))
    }
}

pub(crate) fn error_in(table: &str, error: gale_bigtable::Error) -> Error {
    use gale_bigtable::Error::*;
    let table = quoted(table);
    match error {
        Invalid(cause) => Code::Invalid.because(cause),
        NoTable => Code::NotFound.because(format!("there is no table {table}")),
        NoFamily(family) => {
            Code::NotFound.because(format!("the table {table} has no column family {family:?}"))
        }
        FamilyExists(family) => {
            Code::AlreadyExists.because(format!("the table {table} already has a column family {family:?}"))
        }
        DiskFull => Code::OverQuota.because(error.to_string()),
        Elsewhere(_) => {
            Code::Unavailable.because(format!("a part of the table {table} has no server just now"))
        }
        other => other.into(),
    }
}
