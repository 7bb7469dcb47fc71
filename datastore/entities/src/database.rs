//! The way in: the one table, and a handle for each database in it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_bigtable::{Bigtable, RowRange, Table};
use gale_machine::Micros;

use crate::coordinator::Coordinator;
use crate::error::require;
use crate::limits::{self, KEYS_PER_LOOKUP_MAX};
use crate::owner::{Live, Owner, SERVICES_DATABASE};
use crate::rows::{self, Layout};
use crate::timeline::Snapshot;
use crate::write::Commit;
use crate::{
    Committed, Error, Id, Indexes, Key, MissingIndexes, Mutation, OwnerId, Reader, Result, Transaction,
};

/// A write outside a transaction is tried again if it is wounded within this time.
const RETRY_WINDOW: Duration = Duration::from_secs(4);
const IDS_PER_CALL_MAX: usize = 100 * KEYS_PER_LOOKUP_MAX;

/// There must be only one for a Bigtable, since it holds the locks.
pub struct Datastore {
    table: Table,
    missing_indexes: MissingIndexes,
    owners: Live<OwnerId, Owner>,
}

impl Datastore {
    pub async fn open(bigtable: &Bigtable, missing_indexes: MissingIndexes) -> Result<Self> {
        let table = bigtable.table("datastore", &rows::families()).await?;
        Ok(Self { table, missing_indexes, owners: Live::default() })
    }

    /// The owner's default database.
    pub fn database(&self, owner: OwnerId) -> Database {
        Database(self.owner(owner).coordinator(""))
    }

    /// Where the platform keeps the owner's tasks, cron runs and blobs. No app or client can name it.
    pub fn services_database(&self, owner: OwnerId) -> Database {
        Database(self.owner(owner).coordinator(SERVICES_DATABASE))
    }

    pub fn indexes(&self, owner: OwnerId) -> Indexes {
        Indexes(self.owner(owner))
    }

    /// Whether any handle, transaction, commit or index build of the owner's is alive.
    pub fn is_in_use(&self, owner: OwnerId) -> bool {
        self.owners.contains(&owner)
    }

    /// Deletes all of the owner's databases. After an error, calling it again finishes the work.
    pub async fn erase(&self, owner: OwnerId) -> Result<()> {
        Ok(self.table.delete_rows(RowRange::prefixed(&Layout::owner_prefix(owner))).await?)
    }

    fn owner(&self, id: OwnerId) -> Arc<Owner> {
        self.owners.get_or_start(id, || Owner::new(id, self.table.clone(), self.missing_indexes.clone()))
    }
}

/// Every read is strongly consistent, and every write is durable when it returns.
#[derive(Clone)]
pub struct Database(Arc<Coordinator>);

impl Database {
    /// Another database of the same owner. It needs no creating. The default one's name is empty.
    pub fn sibling(&self, name: &str) -> Result<Self> {
        limits::check_database_name(name)?;
        Ok(Self(self.0.owner.coordinator(name)))
    }

    /// Reads the database as it is, or as it was at a time in the last hour.
    pub async fn reader(&self, time: Option<Micros>) -> Result<Reader<'_>> {
        Ok(Reader::of_snapshot(&self.0, self.snapshot(time).await?))
    }

    /// Applies all of the mutations, in order, or none.
    pub async fn commit(&self, mutations: Vec<Mutation>) -> Result<Committed> {
        let commit = Commit::prepare(&self.0, mutations).await?;
        let (mut first_attempt, began) = (None, Instant::now());
        loop {
            let holder = self.0.locks.holder(first_attempt);
            first_attempt = Some(holder.first_attempt());
            match commit.apply(&self.0, holder, None, None).await {
                Err(Error::Contended) if began.elapsed() < RETRY_WINDOW => (),
                applied => return applied.map(|applied| commit.finish(applied)),
            }
        }
    }

    /// `retry_of` is the [`first_attempt`](Transaction::first_attempt) of one that met contention.
    pub fn begin(&self, retry_of: Option<u64>) -> Transaction {
        Transaction::read_write(self.0.clone(), retry_of)
    }

    /// A transaction that sees one moment, and takes no locks.
    pub async fn begin_read_only(&self, time: Option<Micros>) -> Result<Transaction> {
        Ok(Transaction::read_only(self.0.clone(), self.snapshot(time).await?))
    }

    /// Gives each key an id that will never be chosen again.
    pub async fn allocate_ids(&self, mut keys: Vec<Key>) -> Result<Vec<Key>> {
        check_id_count(&keys)?;
        for key in &mut keys {
            limits::check_writable_key(key)?;
            require(!key.is_complete(), || format!("the key {key} has an id already"))?;
            self.0.assign_id(key).await?;
        }
        Ok(keys)
    }

    /// Keeps these keys' ids from ever being chosen.
    pub async fn reserve_ids(&self, keys: &[Key]) -> Result<()> {
        check_id_count(keys)?;
        let mut ids = Vec::new();
        for key in keys {
            limits::check_writable_key(key)?;
            limits::check_own_key(key)?;
            if let Some(Id::Number(id)) = key.path.last().map(|element| &element.id) {
                ids.push(*id);
            }
        }
        self.0.ids.reserve(&self.0.table, &self.0.layout, &ids).await
    }

    async fn snapshot(&self, time: Option<Micros>) -> Result<Snapshot> {
        let timeline = self.0.timeline().await?;
        match time {
            None => timeline.present(self.0.now()).await,
            Some(time) => Box::pin(timeline.at(time, self.0.now())).await,
        }
    }
}

impl PartialEq for Database {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Database {}

impl Hash for Database {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.0).hash(hasher);
    }
}

fn check_id_count(keys: &[Key]) -> Result<()> {
    require(keys.len() <= IDS_PER_CALL_MAX, || {
        format!("at most {IDS_PER_CALL_MAX} ids are allocated or reserved at once")
    })
}
