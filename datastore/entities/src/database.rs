//! The way in: the one table, and a handle for each database in it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use gale_bigtable::{Bigtable, RowRange, Table};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::commit::Commit;
use crate::coordinator::Coordinator;
use crate::error::require;
use crate::limits::{self, KEYS_PER_LOOKUP_MAX};
use crate::reader::Reader;
use crate::rows::{self, Layout};
use crate::{Entity, Error, Key, Mutation, Query, Result, Results, Transaction};

/// A write outside a transaction is tried again if it is wounded within this time.
const RETRY_WINDOW: Duration = Duration::from_secs(4);

/// Whose databases these are. An app that is deleted and deployed again is a new owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OwnerId(pub u64);

/// There must be only one for a Bigtable, since it holds the locks.
pub struct Datastore {
    table: Table,
    coordinators: Mutex<HashMap<Layout, Weak<Coordinator>>>,
}

impl Datastore {
    pub async fn open(bigtable: &Bigtable) -> Result<Self> {
        Ok(Self {
            table: bigtable.table("datastore", &rows::families()).await?,
            coordinators: Mutex::default(),
        })
    }

    /// The default database's name is empty.
    pub fn database(&self, owner: OwnerId, name: &str) -> Database {
        let layout = Layout::new(owner, name);
        let mut coordinators = self.coordinators.lock();
        if let Some(coordinator) = coordinators.get(&layout).and_then(Weak::upgrade) {
            return Database(coordinator);
        }
        coordinators.retain(|_, coordinator| coordinator.strong_count() > 0);
        let coordinator = Arc::new(Coordinator::new(self.table.clone(), layout.clone()));
        coordinators.insert(layout, Arc::downgrade(&coordinator));
        Database(coordinator)
    }

    /// Whether any handle, transaction or commit of the owner's is alive.
    pub fn is_in_use(&self, owner: OwnerId) -> bool {
        let coordinators = self.coordinators.lock();
        coordinators
            .iter()
            .any(|(layout, coordinator)| layout.belongs_to(owner) && coordinator.strong_count() > 0)
    }

    /// Deletes all of the owner's databases. After an error, calling it again finishes the work.
    pub async fn erase(&self, owner: OwnerId) -> Result<()> {
        Ok(self.table.delete_rows(RowRange::prefixed(&Layout::owner_prefix(owner))).await?)
    }
}

/// Every read is strongly consistent, and every write is durable when it returns.
#[derive(Clone)]
pub struct Database(Arc<Coordinator>);

impl Database {
    /// Gives an answer for each key in order, all from one moment. If the entities pass 2 MiB it
    /// stops early, and the caller asks again for the rest.
    pub async fn lookup(&self, keys: &[Key]) -> Result<Vec<Option<Entity>>> {
        Reader::strong(&self.0).await?.lookup(keys).await
    }

    pub async fn query(&self, query: &Query) -> Result<Arc<Results>> {
        let reader = Reader::strong(&self.0).await?;
        if let Some(results) = self.0.recent_answers.get(reader.at, query) {
            return Ok(results);
        }
        let results = Arc::new(reader.query(query).await?);
        self.0.recent_answers.remember(reader.at, query, &results);
        Ok(results)
    }

    /// Applies all of the mutations, in order, or none. Gives their keys, each with an id.
    pub async fn commit(&self, mutations: Vec<Mutation>) -> Result<Vec<Key>> {
        let commit = Commit::prepare(&self.0, mutations).await?;
        let (age, began) = (self.0.locks.next_age(), Instant::now());
        loop {
            match commit.apply(&self.0, self.0.locks.holder(age)).await {
                Err(Error::Contended) if began.elapsed() < RETRY_WINDOW => (),
                outcome => return outcome.map(|()| commit.into_keys()),
            }
        }
    }

    pub fn begin(&self) -> Transaction {
        Transaction::begin(self.0.clone())
    }

    /// Gives each key an id that will never be chosen again.
    pub async fn allocate_ids(&self, mut keys: Vec<Key>) -> Result<Vec<Key>> {
        require(keys.len() <= KEYS_PER_LOOKUP_MAX, || {
            format!("at most {KEYS_PER_LOOKUP_MAX} ids are allocated at once")
        })?;
        for key in &mut keys {
            limits::check_writable_key(key)?;
            require(!key.is_complete(), || format!("the key {key} has an id already"))?;
            self.0.assign_id(key).await?;
        }
        Ok(keys)
    }
}
