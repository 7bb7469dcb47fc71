//! The platform's own records, as entities in a database that no app can name. Each has the
//! property `record`, which holds a version byte and the record in postcard.

use gale_entities::{
    Action, Condition, Database, Entity, Filter, Id, Key, More, Mutation, OnConflict, Operator, Query,
    Reader, Result, Value, Versioned,
};
use gale_machine::{Format, Micros};
use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Clone)]
pub struct Records {
    pub database: Database,
    pub format: Format,
}

impl Records {
    pub async fn get<T: DeserializeOwned>(&self, key: Key) -> Result<Option<T>> {
        self.get_through(&self.database.reader(None).await?, key).await
    }

    pub async fn get_through<T: DeserializeOwned>(&self, reader: &Reader<'_>, key: Key) -> Result<Option<T>> {
        reader.lookup(&[key]).await?.pop().flatten().map(|found| self.decode(&found)).transpose()
    }

    pub async fn all<T: DeserializeOwned>(&self, kind: &str, ancestor: Option<Key>) -> Result<Vec<T>> {
        let filters = ancestor.map(Filter::Ancestor).into_iter().collect();
        let (query, mut records) =
            (Query { kind: Some(kind.into()), filters, ..Query::default() }, Vec::new());
        self.visit(query, |found| self.decode(found).map(|record| records.push(record))).await?;
        Ok(records)
    }

    /// Every result of the query, up to its limit, from one snapshot.
    pub async fn visit(&self, query: Query, each: impl FnMut(&Versioned) -> Result<()>) -> Result<()> {
        Self::visit_through(&self.database.reader(None).await?, query, each).await
    }

    pub async fn visit_through(
        reader: &Reader<'_>,
        mut query: Query,
        mut each: impl FnMut(&Versioned) -> Result<()>,
    ) -> Result<()> {
        loop {
            let results = reader.query_afresh(&query).await?;
            results.rows.iter().try_for_each(|row| each(&row.found))?;
            query.limit = query.limit.map(|limit| limit - results.rows.len() as u32);
            if results.more != More::NotFinished || query.limit == Some(0) {
                return Ok(());
            }
            query.after = Some(results.cursor.clone());
            tokio::task::yield_now().await;
        }
    }

    pub fn put(&self, key: Key, record: &impl Serialize) -> Mutation {
        Mutation::new(Action::Upsert, self.entity(key, record))
    }

    pub fn entity(&self, key: Key, record: &impl Serialize) -> Entity {
        let value = Value::Blob(self.format.encode(record).into()).unindexed();
        Entity { key, properties: vec![("record".into(), value)] }
    }

    pub async fn commit(&self, mutations: Vec<Mutation>) -> Result<()> {
        self.database.commit(mutations).await.map(drop)
    }

    pub fn decode<T: DeserializeOwned>(&self, stored: &Versioned) -> Result<T> {
        decode(self.format, &stored.entity)
    }
}

pub(crate) fn decode<T: DeserializeOwned>(format: Format, entity: &Entity) -> Result<T> {
    match entity.get("record") {
        Some(Value::Blob(record)) => Ok(format.decode(record)?),
        _ => Err(format.damaged().into()),
    }
}

pub(crate) fn name_of(key: &Key) -> &str {
    match key.path.last().map(|element| &element.id) {
        Some(Id::Name(name)) => name,
        _ => "",
    }
}

pub(crate) fn compare(property: &str, operator: Operator, value: Value) -> Filter {
    Filter::Compare { property: property.into(), operator, value }
}

/// The mutation is left out unless its entity is still at `version`, where zero means absent.
pub(crate) fn if_at(version: Micros, mutation: Mutation) -> Mutation {
    Mutation { condition: Some(Condition { version, on_conflict: OnConflict::SkipMutation }), ..mutation }
}

/// As [`if_at`], but the whole commit fails with `Conflict`.
pub(crate) fn only_at(version: Micros, mutation: Mutation) -> Mutation {
    Mutation { condition: Some(Condition { version, on_conflict: OnConflict::FailCommit }), ..mutation }
}
