//! The catalog's records. The order of their fields is a stored format, and a backup's too.

use std::collections::{BTreeMap, BTreeSet};

use gale_entities::{IndexDefinition, OwnerId};
use gale_machine::{Micros, random_id};
use gale_scheduler::{Scaling, VersionId};
use gale_services::background::Pauses;
use serde::{Deserialize, Serialize};

use super::PLATFORM;
use crate::Digest;
use crate::api::Resource;
use crate::sealing::Sealed;
use crate::traffic::Traffic;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AppRecord {
    pub id: String,
    /// What tokens and the audit log know it by. It outlasts a restore over the app, as `owner` does
    /// not, and passes to no later app with the same id.
    pub serial: u64,
    pub owner: OwnerId,
    pub created: Micros,
    /// It changes with the versions, so a record that is unchanged shows that they are too.
    pub versions_stamp: u64,
    /// By service.
    pub serving: BTreeMap<String, Traffic>,
    /// For each service, the indexes that a prune keeps: those of the versions with its traffic, and
    /// of any deployed since. An `index.yaml` that belongs to no service has the empty name.
    pub indexes: BTreeMap<String, Vec<IndexDefinition>>,
    pub cron: Option<AppFile>,
    pub queues: Option<AppFile>,
    pub dispatch: Option<AppFile>,
    pub domains: BTreeSet<String>,
    pub secrets: BTreeMap<String, Secret>,
    /// Those that are not the node's defaults. `None` is no limit.
    pub quotas: BTreeMap<Resource, Option<u64>>,
    pub pauses: Pauses,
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
    /// Of the files that an interpreter in the component would run, if there are any.
    pub scripts: Option<Digest>,
    /// The object that lists its files.
    pub listing: Digest,
    /// This and the rest are what it was deployed with, and take effect when it gets the traffic.
    pub indexes: Vec<IndexDefinition>,
    pub cron: Option<String>,
    pub queues: Option<String>,
    pub dispatch: Option<String>,
}

impl AppRecord {
    pub fn new(id: String, created: Micros) -> Self {
        Self {
            id,
            serial: new_owner().0,
            owner: new_owner(),
            created,
            versions_stamp: 0,
            serving: BTreeMap::new(),
            indexes: BTreeMap::new(),
            cron: None,
            queues: None,
            dispatch: None,
            domains: BTreeSet::new(),
            secrets: BTreeMap::new(),
            quotas: BTreeMap::new(),
            pauses: Pauses::default(),
        }
    }

    /// In thousandths of its service's traffic.
    pub fn share_of(&self, version: &VersionRecord) -> u16 {
        self.serving.get(&version.service).map_or(0, |traffic| traffic.split.share_of(&version.name))
    }
}

pub fn new_owner() -> OwnerId {
    OwnerId(random_id().max(PLATFORM.0 + 1))
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    pub sealed: Sealed,
    pub size_bytes: usize,
    pub changed: Micros,
}
