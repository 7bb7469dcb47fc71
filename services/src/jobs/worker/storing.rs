//! A job's last stage, which writes the entities and rows in a parked file. That holds batches, each
//! after its length in four bytes.

use gale_bigtable::wide::RowChange;
use gale_bigtable::wide::limits::MUTATIONS_MAX;
use gale_entities::{Action, Mutation};
use gale_machine::Format;
use serde::{Deserialize, Serialize};

use super::watch::Watch;
use crate::Error;
use crate::jobs::protocol::{Report, Setback};
use crate::jobs::{Counters, Jobs, counters};

const FORMAT: Format = Format { name: "job's writes", version: 1 };
const MUTATIONS_PER_COMMIT: usize = 500;
const BYTES_PER_COMMIT: usize = 2 << 20;

#[derive(Serialize, Deserialize)]
pub enum Parked {
    /// Each with the name of its database.
    Entities(Vec<(String, Mutation)>),
    /// With the name of their table.
    Rows(String, Vec<RowChange>),
}

impl Parked {
    pub fn encode(&self) -> Vec<u8> {
        let batch = FORMAT.encode(self);
        [&(batch.len() as u32).to_le_bytes()[..], &batch].concat()
    }
}

/// Doing so twice does no harm.
pub async fn commit(jobs: &Jobs, job: &str, file: &str, watch: &Watch) -> Result<Report, Setback> {
    let blob = jobs.blobs.open_for(job, file).await?;
    let (mut offset, mut counters) = (0, Counters::default());
    let (mut commit, mut writes) = (Commit::default(), Writes::default());
    while offset < blob.info.size_bytes {
        let length =
            blob.read(offset..offset + 4).await?[..].try_into().map_err(|_| Error::from(FORMAT.damaged()))?;
        let batch = offset + 4..offset + 4 + u64::from(u32::from_le_bytes(length));
        offset = batch.end;
        match FORMAT.decode(&blob.read(batch).await?).map_err(Error::from)? {
            Parked::Entities(mutations) => {
                for (database, mutation) in mutations {
                    let is_deletion = mutation.action == Action::Delete;
                    counters.add(if is_deletion { counters::DELETED } else { counters::STORED }, 1);
                    commit.add(jobs, database, mutation).await?;
                }
            }
            Parked::Rows(table, changes) => {
                counters.add(counters::CHANGED, changes.len() as i64);
                for change in changes {
                    writes.add(jobs, &table, change).await?;
                }
            }
        }
        watch.note_headway(offset as f64 / blob.info.size_bytes as f64, &counters);
    }
    commit.send(jobs).await?;
    writes.send(jobs).await.map(|()| Report { counters, ..Report::default() })
}

#[derive(Default)]
struct Commit {
    database: String,
    mutations: Vec<Mutation>,
    size_bytes: usize,
}

impl Commit {
    async fn add(&mut self, jobs: &Jobs, database: String, mutation: Mutation) -> Result<(), Setback> {
        let is_full = self.mutations.len() >= MUTATIONS_PER_COMMIT || self.size_bytes >= BYTES_PER_COMMIT;
        if database != self.database || is_full {
            std::mem::replace(self, Self { database, ..Self::default() }).send(jobs).await?;
        }
        self.size_bytes += mutation.footprint_bytes();
        self.mutations.push(mutation);
        Ok(())
    }

    async fn send(self, jobs: &Jobs) -> Result<(), Setback> {
        if !self.mutations.is_empty() {
            jobs.store.0.database.sibling(&self.database)?.commit(self.mutations).await?;
        }
        Ok(())
    }
}

/// For any number of tables, so that a job which writes to several in turn does not sync for each row.
#[derive(Default)]
struct Writes {
    by_table: std::collections::BTreeMap<String, Vec<RowChange>>,
    mutations: usize,
    size_bytes: usize,
}

impl Writes {
    async fn add(&mut self, jobs: &Jobs, table: &str, change: RowChange) -> Result<(), Setback> {
        if self.mutations + change.mutations.len() > MUTATIONS_MAX || self.size_bytes >= BYTES_PER_COMMIT {
            std::mem::take(self).send(jobs).await?;
        }
        self.mutations += change.mutations.len();
        self.size_bytes += super::rows::size_bytes(&change);
        self.by_table.entry(table.into()).or_default().push(change);
        Ok(())
    }

    async fn send(self, jobs: &Jobs) -> Result<(), Setback> {
        for (table, changes) in self.by_table {
            jobs.app.tables.mutate(&table, &changes).await?.into_iter().collect::<crate::Result<()>>()?;
        }
        Ok(())
    }
}
