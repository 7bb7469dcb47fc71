//! What is deployed, kept as platform records.

mod records;

use std::collections::HashMap;

use gale_entities::{Action, Datastore, Key, Mutation, OwnerId, Query, Versioned};
use gale_machine::Format;
use gale_services::records::Records;
pub use records::{AppFile, AppRecord, ProjectRecord, Secret, VersionRecord, new_owner};

use crate::backup::Claim;
use crate::error::Result;

pub const PLATFORM: OwnerId = OwnerId(0);
const FORMAT: Format = Format { name: "catalog record", version: 2 };
const APP: &str = "App";
const VERSION: &str = "Version";
const PROJECT: &str = "EmulatorProject";
/// An owner whose app or project is deleted and whose data is still to be erased.
const ERASURE: &str = "Erasure";
/// An owner that a restore is filling, and that no app has yet.
const DRAFT: &str = "Draft";

pub struct Catalog(Records);

impl Catalog {
    pub fn new(datastore: &Datastore) -> Self {
        Self(Records { database: datastore.database(PLATFORM), format: FORMAT })
    }

    pub async fn apps(&self) -> Result<Vec<AppRecord>> {
        Ok(self.0.all(APP, None).await?)
    }

    /// Each with its versions, all as of one moment.
    pub async fn apps_with_versions(&self) -> Result<Vec<(AppRecord, Vec<VersionRecord>)>> {
        let (reader, mut versions) = (self.0.database.reader(None).await?, HashMap::<_, Vec<_>>::new());
        let of_kind = |kind: &str| Query { kind: Some(kind.into()), ..Query::default() };
        let note_version = |found: &Versioned| {
            let app = found.entity.key.path.first().map(|root| root.id.clone());
            self.0.decode(found).map(|version| versions.entry(app).or_default().push(version))
        };
        Records::visit_through(&reader, of_kind(VERSION), note_version).await?;
        let mut apps = Vec::new();
        let note_app = |found: &Versioned| {
            let own = versions.remove(&found.entity.key.path.first().map(|root| root.id.clone()));
            self.0.decode(found).map(|app| apps.push((app, own.unwrap_or_default())))
        };
        Records::visit_through(&reader, of_kind(APP), note_app).await?;
        Ok(apps)
    }

    /// Reads under a lock, and so waits for any commit to the app whose outcome is unknown.
    pub async fn app(&self, id: &str) -> Result<Option<AppRecord>> {
        Ok(self.0.get_through(&self.0.database.begin(None).reader()?, Key::root(APP, id)).await?)
    }

    pub async fn versions(&self, app: &str) -> Result<Vec<VersionRecord>> {
        Ok(self.0.all(VERSION, Some(Key::root(APP, app))).await?)
    }

    /// All in one commit, which is what makes a deploy atomic.
    pub async fn store_app(
        &self,
        app: &AppRecord,
        added: &[VersionRecord],
        removed: &[VersionRecord],
    ) -> Result<()> {
        Ok(self.0.commit(self.changes_to(app, added, removed)).await?)
    }

    /// Gives a draft's data to `app`, in place of any app with its id.
    pub async fn adopt_draft(
        &self,
        app: &AppRecord,
        versions: &[VersionRecord],
        old: Option<OwnerId>,
    ) -> Result<()> {
        let mut mutations = self.changes_to(app, versions, &self.versions(&app.id).await?);
        mutations.push(Mutation::delete(draft_key(app.owner)));
        mutations.extend(old.map(|owner| self.0.put(erasure_key(owner), &owner)));
        Ok(self.0.commit(mutations).await?)
    }

    pub async fn drafts(&self) -> Result<Vec<(OwnerId, Claim)>> {
        Ok(self.0.all(DRAFT, None).await?)
    }

    pub async fn add_draft(&self, owner: OwnerId, claim: Claim) -> Result<()> {
        Ok(self.0.commit(vec![self.0.put(draft_key(owner), &(owner, claim))]).await?)
    }

    /// It does nothing to one that was adopted, and waits for an adoption whose outcome is unknown.
    pub async fn discard_draft(&self, owner: OwnerId) -> Result<()> {
        let mut transaction = self.0.database.begin(None);
        if self.0.get_through::<(OwnerId, Claim)>(&transaction.reader()?, draft_key(owner)).await?.is_some() {
            transaction
                .commit(vec![Mutation::delete(draft_key(owner)), self.0.put(erasure_key(owner), &owner)])
                .await?;
        }
        Ok(())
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

    fn changes_to(
        &self,
        app: &AppRecord,
        added: &[VersionRecord],
        removed: &[VersionRecord],
    ) -> Vec<Mutation> {
        let deletes = removed.iter().map(|version| Mutation::delete(version_key(app, version)));
        let puts = added.iter().map(|version| self.0.put(version_key(app, version), version));
        deletes.chain(puts).chain([self.0.put(Key::root(APP, &*app.id), app)]).collect()
    }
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

fn draft_key(owner: OwnerId) -> Key {
    Key::root(DRAFT, &*format!("{:016x}", owner.0))
}

fn token_secret_key() -> Key {
    Key::root("Secret", "admin-token")
}
