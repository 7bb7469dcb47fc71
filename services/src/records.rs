//! The platform's own records, as entities in a database that belongs to no app. Each has one
//! property, `record`, which holds a version byte and the record in postcard.

use gale_entities::{
    Action, Database, Entity, Filter, Key, More, Mutation, Query, Reader, Result, Value, Versioned,
};
use gale_machine::{Format, FormatError};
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
        let mut query = Query { kind: Some(kind.into()), filters, ..Query::default() };
        let (reader, mut records) = (self.database.reader(None).await?, Vec::new());
        loop {
            let results = reader.query(&query).await?;
            for row in &results.rows {
                records.push(self.decode(&row.found)?);
            }
            if results.more == More::None {
                return Ok(records);
            }
            query.after = Some(results.cursor.clone());
        }
    }

    pub fn put(&self, key: Key, record: &impl Serialize) -> Mutation {
        let value = Value::Blob(self.format.encode(record).into()).unindexed();
        Mutation::new(Action::Upsert, Entity { key, properties: vec![("record".into(), value)] })
    }

    pub async fn commit(&self, mutations: Vec<Mutation>) -> Result<()> {
        self.database.commit(mutations).await.map(drop)
    }

    fn decode<T: DeserializeOwned>(&self, stored: &Versioned) -> Result<T> {
        let damaged = |error: FormatError| gale_entities::Error::Damaged(error.to_string());
        match stored.entity.get("record") {
            Some(Value::Blob(record)) => self.format.decode(record).map_err(damaged),
            _ => Err(damaged(self.format.damaged())),
        }
    }
}
