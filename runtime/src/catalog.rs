//! What is deployed, kept in a Datastore database that belongs to no app. Each entity has one
//! property, `record`, which holds a version byte and a record in postcard.

use std::collections::BTreeMap;

use gale_entities::{Database, Datastore, Entity, Key, More, Mutation, OwnerId, Query, Value};
use gale_machine::{Format, Micros};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::error::Result;

pub const PLATFORM: OwnerId = OwnerId(0);
const FORMAT: Format = Format { name: "catalog record", version: 1 };
const APP: &str = "App";
const VERSION: &str = "Version";
/// An owner whose app is deleted and whose data is still to be erased.
const ERASURE: &str = "Erasure";

#[derive(Clone, Serialize, Deserialize)]
pub struct AppRecord {
    pub id: String,
    pub owner: OwnerId,
    pub created: Micros,
    /// For each service, the version that has its traffic.
    pub serving: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct VersionRecord {
    pub service: String,
    pub name: String,
    /// If not, the node chose its name, and removes it once it is old.
    pub is_named_by_user: bool,
    pub deployed: Micros,
    /// The text of `app.yaml`.
    pub manifest: String,
    pub component: Option<Digest>,
    /// The object that lists its files.
    pub listing: Digest,
}

pub struct Catalog(Database);

impl Catalog {
    pub fn new(datastore: &Datastore) -> Self {
        Self(datastore.database(PLATFORM, ""))
    }

    pub async fn apps(&self) -> Result<Vec<AppRecord>> {
        self.all(APP, None).await
    }

    /// Reads under a lock, and so waits for any commit to the app whose outcome is unknown.
    pub async fn app(&self, id: &str) -> Result<Option<AppRecord>> {
        self.0.begin().lookup(&[Key::root(APP, id)]).await?.pop().flatten().as_ref().map(decode).transpose()
    }

    pub async fn versions(&self, app: &str) -> Result<Vec<VersionRecord>> {
        self.all(VERSION, Some(Key::root(APP, app))).await
    }

    /// All in one commit, which is what makes a deploy atomic.
    pub async fn record_deploy(
        &self,
        app: &AppRecord,
        added: &VersionRecord,
        removed: &[VersionRecord],
    ) -> Result<()> {
        let mut mutations = vec![put(Key::root(APP, &*app.id), app), put(version_key(app, added), added)];
        mutations.extend(removed.iter().map(|version| Mutation::Delete(version_key(app, version))));
        self.commit(mutations).await
    }

    pub async fn delete_app(&self, app: &AppRecord) -> Result<()> {
        let mut mutations =
            vec![Mutation::Delete(Key::root(APP, &*app.id)), put(erasure_key(app.owner), &app.owner)];
        mutations.extend(
            self.versions(&app.id).await?.iter().map(|version| Mutation::Delete(version_key(app, version))),
        );
        self.commit(mutations).await
    }

    pub async fn owners_to_erase(&self) -> Result<Vec<OwnerId>> {
        self.all(ERASURE, None).await
    }

    pub async fn finish_erasure(&self, owner: OwnerId) -> Result<()> {
        self.commit(vec![Mutation::Delete(erasure_key(owner))]).await
    }

    pub async fn token_secret(&self) -> Result<Option<[u8; 32]>> {
        self.0.lookup(&[token_secret_key()]).await?.pop().flatten().as_ref().map(decode).transpose()
    }

    pub async fn set_token_secret(&self, secret: [u8; 32]) -> Result<()> {
        self.commit(vec![put(token_secret_key(), &secret)]).await
    }

    async fn all<T: DeserializeOwned>(&self, kind: &str, ancestor: Option<Key>) -> Result<Vec<T>> {
        let mut query = Query { kind: Some(kind.into()), ancestor, ..Query::default() };
        let mut records = Vec::new();
        loop {
            let results = self.0.query(&query).await?;
            records.extend(results.entities.iter().map(decode).collect::<Result<Vec<T>>>()?);
            if results.more == More::None {
                return Ok(records);
            }
            query.after = Some(results.cursor.clone());
        }
    }

    async fn commit(&self, mutations: Vec<Mutation>) -> Result<()> {
        self.0.commit(mutations).await?;
        Ok(())
    }
}

fn version_key(app: &AppRecord, version: &VersionRecord) -> Key {
    Key::root(APP, &*app.id).child(VERSION, &*format!("{}/{}", version.service, version.name))
}

fn erasure_key(owner: OwnerId) -> Key {
    Key::root(ERASURE, &*format!("{:016x}", owner.0))
}

fn token_secret_key() -> Key {
    Key::root("Secret", "admin-token")
}

fn put(key: Key, record: &impl Serialize) -> Mutation {
    Mutation::Upsert(Entity {
        key,
        properties: vec![("record".into(), Value::Blob(FORMAT.encode(record).into()).unindexed())],
    })
}

fn decode<T: DeserializeOwned>(entity: &Entity) -> Result<T> {
    let Some(Value::Blob(record)) = entity.get("record") else { return Err(FORMAT.damaged().into()) };
    Ok(FORMAT.decode(record)?)
}
