//! What is deployed, kept in a Datastore database that belongs to no app. Each entity has one
//! property, `record`, which holds a version byte and a record in postcard.

use std::collections::BTreeMap;

use gale_entities::{
    Action, Database, Datastore, Entity, Filter, IndexDefinition, Key, More, Mutation, OwnerId, Query, Value,
    Versioned,
};
use gale_machine::{Format, Micros, random_id};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::error::Result;

pub const PLATFORM: OwnerId = OwnerId(0);
const FORMAT: Format = Format { name: "catalog record", version: 1 };
const APP: &str = "App";
const VERSION: &str = "Version";
const PROJECT: &str = "EmulatorProject";
/// An owner whose app or project is deleted and whose data is still to be erased.
const ERASURE: &str = "Erasure";

#[derive(Clone, Serialize, Deserialize)]
pub struct AppRecord {
    pub id: String,
    pub owner: OwnerId,
    pub created: Micros,
    /// For each service, the version that has its traffic.
    pub serving: BTreeMap<String, String>,
    /// For each service, the indexes that a prune keeps: those of the version with its traffic, and
    /// of any deployed since. An `index.yaml` that belongs to no service has the empty name.
    pub indexes: BTreeMap<String, Vec<IndexDefinition>>,
}

#[derive(Serialize, Deserialize)]
pub struct ProjectRecord {
    pub id: String,
    pub owner: OwnerId,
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
        Self(datastore.database(PLATFORM))
    }

    pub async fn apps(&self) -> Result<Vec<AppRecord>> {
        self.all(APP, None).await
    }

    /// Reads under a lock, and so waits for any commit to the app whose outcome is unknown.
    pub async fn app(&self, id: &str) -> Result<Option<AppRecord>> {
        self.0
            .begin(None)
            .reader()?
            .lookup(&[Key::root(APP, id)])
            .await?
            .pop()
            .flatten()
            .as_ref()
            .map(decode)
            .transpose()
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
        mutations.extend(removed.iter().map(|version| Mutation::delete(version_key(app, version))));
        self.commit(mutations).await
    }

    pub async fn update_app(&self, app: &AppRecord) -> Result<()> {
        self.commit(vec![put(Key::root(APP, &*app.id), app)]).await
    }

    pub async fn delete_app(&self, app: &AppRecord) -> Result<()> {
        let mut mutations =
            vec![Mutation::delete(Key::root(APP, &*app.id)), put(erasure_key(app.owner), &app.owner)];
        mutations.extend(
            self.versions(&app.id).await?.iter().map(|version| Mutation::delete(version_key(app, version))),
        );
        self.commit(mutations).await
    }

    pub async fn projects(&self) -> Result<Vec<ProjectRecord>> {
        self.all(PROJECT, None).await
    }

    pub async fn add_project(&self, project: &ProjectRecord) -> Result<()> {
        self.commit(vec![put(project_key(project), project)]).await
    }

    pub async fn delete_project(&self, project: &ProjectRecord) -> Result<()> {
        self.commit(vec![
            Mutation::delete(project_key(project)),
            put(erasure_key(project.owner), &project.owner),
        ])
        .await
    }

    pub async fn owners_to_erase(&self) -> Result<Vec<OwnerId>> {
        self.all(ERASURE, None).await
    }

    pub async fn finish_erasure(&self, owner: OwnerId) -> Result<()> {
        self.commit(vec![Mutation::delete(erasure_key(owner))]).await
    }

    pub async fn token_secret(&self) -> Result<Option<[u8; 32]>> {
        self.0
            .reader(None)
            .await?
            .lookup(&[token_secret_key()])
            .await?
            .pop()
            .flatten()
            .as_ref()
            .map(decode)
            .transpose()
    }

    pub async fn set_token_secret(&self, secret: [u8; 32]) -> Result<()> {
        self.commit(vec![put(token_secret_key(), &secret)]).await
    }

    async fn all<T: DeserializeOwned>(&self, kind: &str, ancestor: Option<Key>) -> Result<Vec<T>> {
        let filters = ancestor.map(Filter::Ancestor).into_iter().collect();
        let mut query = Query { kind: Some(kind.into()), filters, ..Query::default() };
        let (reader, mut records) = (self.0.reader(None).await?, Vec::new());
        loop {
            let results = reader.query(&query).await?;
            records.extend(results.rows.iter().map(|row| decode(&row.found)).collect::<Result<Vec<T>>>()?);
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

pub fn new_owner() -> OwnerId {
    OwnerId(random_id().max(PLATFORM.0 + 1))
}

/// Any text is a project's id, and not any is a key's name.
fn project_key(project: &ProjectRecord) -> Key {
    Key::root(PROJECT, &*format!("id:{}", project.id))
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
    Mutation::new(
        Action::Upsert,
        Entity {
            key,
            properties: vec![("record".into(), Value::Blob(FORMAT.encode(record).into()).unindexed())],
        },
    )
}

fn decode<T: DeserializeOwned>(stored: &Versioned) -> Result<T> {
    let Some(Value::Blob(record)) = stored.entity.get("record") else { return Err(FORMAT.damaged().into()) };
    Ok(FORMAT.decode(record)?)
}
