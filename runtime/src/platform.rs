//! The parts of a running node, which the front end, the admin API and the janitor share.

use std::path::PathBuf;

use gale_bigtable::Bigtable;
use gale_entities::Datastore;
use gale_machine::Micros;
use gale_sandbox::Sandbox;
use gale_services::logs::Logs;
use tokio::sync::{Mutex, Notify};

use crate::Config;
use crate::apps::Apps;
use crate::catalog::Catalog;
use crate::front::Addresses;
use crate::objects::Objects;

pub struct Platform {
    pub config: Config,
    pub addresses: Addresses,
    pub bigtable: Bigtable,
    pub datastore: Datastore,
    pub catalog: Catalog,
    pub objects: Objects,
    pub logs: Logs,
    pub sandbox: Sandbox,
    pub apps: Apps,
    pub unpacked_files: PathBuf,
    /// Held to change the catalog, and to collect what it does not name.
    pub changing: Mutex<()>,
    pub cleanup_wanted: Notify,
}

impl Platform {
    pub fn now(&self) -> Micros {
        self.bigtable.clock().now()
    }
}
