//! What is deployed, kept as platform records.

use std::collections::BTreeMap;

use gale_entities::{Action, Datastore, IndexDefinition, Key, Mutation, OwnerId};
use gale_machine::{Format, Micros, random_id};
use gale_scheduler::{Scaling, VersionId};
use gale_services::records::Records;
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

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AppRecord {
    pub id: String,
    pub owner: OwnerId,
    pub created: Micros,
    /// With this, a record that is unchanged shows that the app's versions are too.
    pub newest_version: VersionId,
    /// For each service, the version that has its traffic.
    pub serving: BTreeMap<String, String>,
    /// For each service, the indexes that a prune keeps: those of the version with its traffic, and
    /// of any deployed since. An `index.yaml` that belongs to no service has the empty name.
    pub indexes: BTreeMap<String, Vec<IndexDefinition>>,
    pub cron: Option<AppFile>,
    pub queues: Option<AppFile>,
    pub dispatch: Option<AppFile>,
}

/// A file such as `cron.yaml`, of which an app has one for all its services.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AppFile {
    pub text: String,
    /// The service that it came with, whose next deploy replaces or removes it. Empty for none.
    pub service: String,
    pub deployed: Micros,
}

#[derive(Serialize, Deserialize)]
pub struct ProjectRecord {
    pub id: String,
    pub owner: OwnerId,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct VersionRecord {
    pub id: VersionId,
    pub service: String,
    pub name: String,
    /// If not, the node chose its name, and removes it once it is old.
    pub is_named_by_user: bool,
    pub deployed: Micros,
    /// The text of `app.yaml`.
    pub manifest: String,
    /// From `manifest`, so that the scheduler need not parse every version's.
    pub scaling: Scaling,
    pub component: Option<Digest>,
    /// The object that lists its files.
    pub listing: Digest,
}

pub struct Catalog(Records);

impl Catalog {
    pub fn new(datastore: &Datastore) -> Self {
        Self(Records { database: datastore.database(PLATFORM), format: FORMAT })
    }

    pub async fn apps(&self) -> Result<Vec<AppRecord>> {
        Ok(self.0.all(APP, None).await?)
    }

    /// Reads under a lock, and so waits for any commit to the app whose outcome is unknown.
    pub async fn app(&self, id: &str) -> Result<Option<AppRecord>> {
        Ok(self.0.get_through(&self.0.database.begin(None).reader()?, Key::root(APP, id)).await?)
    }

    pub async fn versions(&self, app: &str) -> Result<Vec<VersionRecord>> {
        Ok(self.0.all(VERSION, Some(Key::root(APP, app))).await?)
    }

    /// All in one commit, which is what makes a deploy atomic.
    pub async fn record_deploy(
        &self,
        app: &AppRecord,
        added: &VersionRecord,
        removed: &[VersionRecord],
    ) -> Result<()> {
        let mut mutations =
            vec![self.0.put(Key::root(APP, &*app.id), app), self.0.put(version_key(app, added), added)];
        mutations.extend(removed.iter().map(|version| Mutation::delete(version_key(app, version))));
        Ok(self.0.commit(mutations).await?)
    }

    pub async fn update_app(&self, app: &AppRecord) -> Result<()> {
        Ok(self.0.commit(vec![self.0.put(Key::root(APP, &*app.id), app)]).await?)
    }

    pub async fn delete_app(&self, app: &AppRecord) -> Result<()> {
        let mut mutations =
            vec![Mutation::delete(Key::root(APP, &*app.id)), self.0.put(erasure_key(app.owner), &app.owner)];
        mutations.extend(
            self.versions(&app.id).await?.iter().map(|version| Mutation::delete(version_key(app, version))),
        );
        Ok(self.0.commit(mutations).await?)
    }

    pub async fn projects(&self) -> Result<Vec<ProjectRecord>> {
        Ok(self.0.all(PROJECT, None).await?)
    }

    pub async fn add_project(&self, project: &ProjectRecord) -> Result<()> {
        Ok(self.0.commit(vec![self.0.put(project_key(project), project)]).await?)
    }

    pub async fn delete_project(&self, project: &ProjectRecord) -> Result<()> {
        Ok(self
            .0
            .commit(vec![
                Mutation::delete(project_key(project)),
                self.0.put(erasure_key(project.owner), &project.owner),
            ])
            .await?)
    }

    pub async fn owners_to_erase(&self) -> Result<Vec<OwnerId>> {
        Ok(self.0.all(ERASURE, None).await?)
    }

    pub async fn finish_erasure(&self, owner: OwnerId) -> Result<()> {
        Ok(self.0.commit(vec![Mutation::delete(erasure_key(owner))]).await?)
    }

    pub async fn token_secret(&self) -> Result<Option<[u8; 32]>> {
        Ok(self.0.get(token_secret_key()).await?)
    }

    /// Gives the secret, which is `proposal` unless another node was first.
    pub async fn agree_on_token_secret(&self, proposal: [u8; 32]) -> Result<[u8; 32]> {
        loop {
            if let Some(secret) = self.token_secret().await? {
                return Ok(secret);
            }
            let insert = Mutation { action: Action::Insert, ..self.0.put(token_secret_key(), &proposal) };
            match self.0.commit(vec![insert]).await {
                Ok(()) | Err(gale_entities::Error::AlreadyExists(_)) => (),
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub async fn set_token_secret(&self, secret: [u8; 32]) -> Result<()> {
        Ok(self.0.commit(vec![self.0.put(token_secret_key(), &secret)]).await?)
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
