//! The parts of a running node, which the front end, the admin API and the janitor share.

use std::path::PathBuf;
use std::sync::Arc;

use gale_bigtable::Bigtable;
use gale_entities::{Datastore, OwnerId};
use gale_machine::Micros;
use gale_sandbox::{Sandbox, Services};
use gale_services::background::Background;
use gale_services::blobs::Blobstore;
use gale_services::fetch::Fetch;
use gale_services::images::Images;
use gale_services::logs::Logs;
use gale_services::mail::{Mail, Policy};
use gale_services::memcache::Memcache;
use gale_services::users::Users;
use tokio::sync::{Mutex, Notify};

use crate::Config;
use crate::apps::{App, Apps, Routes};
use crate::catalog::Catalog;
use crate::error::Result;
use crate::front::Addresses;
use crate::objects::Objects;
use crate::version::Version;

pub struct Platform {
    pub config: Config,
    pub addresses: Addresses,
    pub bigtable: Bigtable,
    pub datastore: Arc<Datastore>,
    pub catalog: Catalog,
    pub objects: Objects,
    pub logs: Arc<Logs>,
    pub memcache: Memcache,
    pub mail: Arc<Mail>,
    pub users: Users,
    pub fetch: Fetch,
    pub images: Images,
    pub background: Background,
    pub blobstore: Blobstore,
    pub sandbox: Sandbox,
    pub apps: Apps,
    pub unpacked_files: PathBuf,
    /// Held from reading an app's records until its routes follow them.
    pub publishing: Mutex<()>,
    pub cleanup_wanted: Notify,
}

impl Platform {
    pub fn now(&self) -> Micros {
        self.bigtable.clock().now()
    }

    /// In `gale dev` every name is the one app.
    pub fn app_named(&self, id: &str) -> Option<Arc<Routes>> {
        if self.addresses.is_development() { self.apps.all().pop() } else { self.apps.get(id) }
    }

    pub fn version_at(&self, host: &str) -> Option<Arc<Version>> {
        if self.addresses.is_development() {
            return self.apps.newest_version();
        }
        self.addresses.with_names(host, |app, prefix| self.apps.get(app)?.resolve(prefix).cloned())
    }

    pub fn services_for(&self, app: &App) -> Services {
        let config = self.config.apps.get(&app.id).cloned().unwrap_or_default();
        let policy = Policy {
            app: app.id.clone(),
            domain: self.addresses.host(&app.id),
            senders: config.senders,
            daily_quota: config.daily_mail_quota.unwrap_or(self.config.mail.daily_quota),
            is_lenient: self.addresses.is_development(),
        };
        Services {
            database: self.datastore.database(app.owner),
            log: app.log.clone(),
            cache: self.memcache.for_app(app.owner),
            mail: self.mail.for_app(app.owner, policy),
            fetch: self.fetch.for_app(&app.id),
            images: app.work.images.clone(),
            queues: app.work.queues.open(),
            blobs: app.work.blobs.open(),
        }
    }

    /// Erases what the services beside Datastore hold of an app that has no request running.
    pub async fn erase_from_services(&self, owner: OwnerId) -> Result<()> {
        self.memcache.erase(owner);
        self.blobstore.erase(owner).await?;
        // Before the log, which mail writes to.
        self.mail.erase(owner).await?;
        Ok(self.logs.erase(owner).await?)
    }
}
