//! Which tables each app has. A table's record changes first, and Bigtable is then brought to agree with
//! it: by the caller, by whoever next needs the table, or by the janitor.
//!
//! Bigtable knows a table only by a random id, which no app or client can choose.

use std::sync::Arc;
use std::time::Duration;

use gale_bigtable::wide::{Alteration, WideTable};
use gale_bigtable::{Bigtable, Schema};
use gale_entities::{Action, Database, Gate, Key, Mutation, Operator, OwnerId, Query, Value};
use gale_machine::{Format, Micros, random_id};
use serde::{Deserialize, Serialize};

use super::error_in;
use crate::error::{quoted, require};
use crate::records::{Records, compare, only_at};
use crate::{Code, Result};

const FORMAT: Format = Format { name: "table record", version: 1 };
const KIND: &str = "Table";
const IS_UNSETTLED: &str = "is_unsettled";
const TABLES_MAX: usize = 1000;
const COUNTING_TIME_MAX: Duration = Duration::from_secs(5);
const NAME_CHARS_MAX: usize = 128;

pub struct Catalog {
    bigtable: Bigtable,
    records: Records,
}

#[derive(Serialize, Deserialize)]
pub struct TableRecord {
    owner: OwnerId,
    pub name: String,
    pub id: u64,
    pub schema: Schema,
    state: State,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum State {
    /// With the rows at which its first tablets start.
    Creating(Vec<Vec<u8>>),
    Altering,
    Settled,
    Dropping,
}

impl Catalog {
    pub fn new(bigtable: Bigtable, database: Database) -> Self {
        Self { bigtable, records: Records { database, format: FORMAT } }
    }

    /// In the order of their names.
    pub async fn list(&self, owner: OwnerId) -> Result<Vec<TableRecord>> {
        let mut all: Vec<TableRecord> = self.records.all(KIND, Some(owner_key(owner))).await?;
        all.retain(|record| record.state != State::Dropping);
        Ok(all)
    }

    /// Bigtable agrees with what this gives.
    pub async fn find(&self, owner: OwnerId, name: &str) -> Result<TableRecord> {
        Ok(self.settled(owner, name).await?.ok_or_else(|| error_in(name, gale_bigtable::Error::NoTable))?.0)
    }

    pub fn bigtable(&self) -> &Bigtable {
        &self.bigtable
    }

    pub fn gate_of(&self, owner: OwnerId) -> Arc<Gate> {
        self.records.database.gate_of(owner)
    }

    pub fn table_of(&self, record: &TableRecord) -> WideTable {
        self.bigtable.wide_table(&format!("{}{:016x}", prefix_of(record.owner), record.id))
    }

    /// On the nodes that answer.
    pub async fn tablets_of(&self, owner: OwnerId) -> usize {
        let (nodes, prefix) = (self.bigtable.tablets(COUNTING_TIME_MAX).await, prefix_of(owner));
        nodes
            .iter()
            .flat_map(|(_, tablets)| tablets)
            .filter(|tablet| tablet.table.starts_with(&prefix))
            .count()
    }

    pub async fn create(
        &self,
        owner: OwnerId,
        name: &str,
        schema: Schema,
        splits: Vec<Vec<u8>>,
    ) -> Result<()> {
        let record =
            TableRecord { owner, name: name.into(), id: random_id(), schema, state: State::Creating(splits) };
        while self.settled(owner, name).await?.is_none() {
            if self.list(owner).await?.len() >= TABLES_MAX {
                return Err(Code::OverQuota.because(format!("an app may have at most {TABLES_MAX} tables")));
            } else if self.replace(&record, 0).await? {
                return self.finish(&record).await;
            }
        }
        Err(Code::AlreadyExists.because(format!("there is already a table {}", quoted(name))))
    }

    pub async fn alter(&self, owner: OwnerId, name: &str, alterations: &[Alteration]) -> Result<Schema> {
        loop {
            let found = self.settled(owner, name).await?;
            let (record, version) = found.ok_or_else(|| error_in(name, gale_bigtable::Error::NoTable))?;
            let schema = record.schema.altered(alterations).map_err(|error| error_in(name, error))?;
            let record = TableRecord { schema, state: State::Altering, ..record };
            if self.replace(&record, version).await? {
                return self.finish(&record).await.map(|()| record.schema);
            }
        }
    }

    /// Says whether there was one.
    pub async fn drop(&self, owner: OwnerId, name: &str) -> Result<bool> {
        while let Some((record, version)) = self.get(owner, name).await? {
            let (was_there, record) =
                (record.state != State::Dropping, TableRecord { state: State::Dropping, ..record });
            if !was_there || self.replace(&record, version).await? {
                return self.finish(&record).await.map(|()| was_there);
            }
        }
        Ok(false)
    }

    /// Finishes what others began and left.
    pub async fn settle_all(&self) -> Result<()> {
        let filters = vec![compare(IS_UNSETTLED, Operator::Equal, Value::Boolean(true))];
        let (query, mut unsettled) =
            (Query { kind: Some(KIND.into()), filters, ..Query::default() }, Vec::new());
        self.records
            .visit(query, |found| self.records.decode(found).map(|record| unsettled.push(record)))
            .await?;
        let mut outcome = Ok(());
        for TableRecord { owner, name, .. } in unsettled {
            outcome = outcome.and(self.settled(owner, &name).await.map(drop));
        }
        outcome
    }

    async fn finish(&self, record: &TableRecord) -> Result<()> {
        self.settled(record.owner, &record.name).await.map(drop).map_err(|error| {
            Code::OutcomeUnknown
                .because(format!("the change is recorded, and will be finished later: {error}"))
        })
    }

    async fn settled(&self, owner: OwnerId, name: &str) -> Result<Option<(TableRecord, Micros)>> {
        let mut created: Option<(u64, WideTable)> = None;
        loop {
            let found = self.get(owner, name).await?;
            // Another may have dropped it just before it was created here.
            if let Some((_, table)) =
                created.take().filter(|(id, _)| found.as_ref().is_none_or(|(it, _)| it.id != *id))
            {
                table.discard().await.map_err(|error| error_in(name, error))?;
            }
            let Some((mut record, version)) = found else { return Ok(None) };
            let table = self.table_of(&record);
            let done = match &record.state {
                State::Settled => return Ok(Some((record, version))),
                State::Creating(splits) => {
                    created.insert((record.id, table)).1.create(&record.schema, splits.clone()).await
                }
                State::Altering => table.alter(&record.schema).await,
                State::Dropping => table.discard().await,
            };
            // It is being dropped, as the record will now say.
            if done == Err(gale_bigtable::Error::NoTable)
                && self.get(owner, name).await?.is_none_or(|(_, now)| now != version)
            {
                continue;
            }
            done.map_err(|error| error_in(name, error))?;
            if std::mem::replace(&mut record.state, State::Settled) == State::Dropping {
                self.commit_at(version, Mutation::delete(key_of(owner, name))).await?;
            } else {
                self.replace(&record, version).await?;
            }
        }
    }

    async fn get(&self, owner: OwnerId, name: &str) -> Result<Option<(TableRecord, Micros)>> {
        check_name(name)?;
        let found =
            self.records.database.reader(None).await?.lookup(&[key_of(owner, name)]).await?.pop().flatten();
        Ok(found
            .map(|found| self.records.decode(&found).map(|record| (record, found.version)))
            .transpose()?)
    }

    /// Gives false if the record is no longer at that version.
    async fn replace(&self, record: &TableRecord, version: Micros) -> Result<bool> {
        let mut entity = self.records.entity(key_of(record.owner, &record.name), record);
        entity
            .properties
            .push((IS_UNSETTLED.into(), Value::Boolean(record.state != State::Settled).indexed()));
        self.commit_at(version, Mutation::new(Action::Upsert, entity)).await
    }

    async fn commit_at(&self, version: Micros, mutation: Mutation) -> Result<bool> {
        match self.records.commit(vec![only_at(version, mutation)]).await {
            Err(gale_entities::Error::Conflict(_)) => Ok(false),
            Err(gale_entities::Error::Invalid(cause)) => Err(Code::Invalid.because(cause)),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }
}

pub fn check_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    require(is_plain && (1..=NAME_CHARS_MAX).contains(&name.len()) && !name.starts_with(['-', '.']), || {
        let rule =
            format!("use 1 to {NAME_CHARS_MAX} letters, digits, -, _ and ., and start with none of - and .");
        format!("a table cannot be named {}: {rule}", quoted(name))
    })
}

pub fn prefix_of(owner: OwnerId) -> String {
    format!("apps/{:016x}/", owner.0)
}

fn owner_key(owner: OwnerId) -> Key {
    Key::root("TableOwner", &*format!("{:016x}", owner.0))
}

/// A table's name may be one that keys reserve.
fn key_of(owner: OwnerId, name: &str) -> Key {
    owner_key(owner).child(KIND, &*format!("name:{name}"))
}
