//! The parts of a running node, which the front end, the admin API and the janitor share.

use std::path::PathBuf;
use std::sync::Arc;

use gale_bigtable::Bigtable;
use gale_chubby::Cluster;
use gale_entities::{Datastore, OwnerId};
use gale_machine::Micros;
use gale_sandbox::{Sandboxes, Services};
use gale_services::background::Background;
use gale_services::blobs::Blobstore;
use gale_services::fetch::Fetch;
use gale_services::images::Images;
use gale_services::jobs::Workshop;
use gale_services::logs::Logs;
use gale_services::mail::{Mail, Policy};
use gale_services::memcache::Memcache;
use gale_services::shares::Shares;
use gale_services::tables::Tables;
use gale_services::users::Users;
use tokio::sync::{Mutex, Notify};

use crate::Config;
use crate::app_tokens::AppTokens;
use crate::apps::{App, Apps, DEFAULT_SERVICE, Routes};
use crate::catalog::Catalog;
use crate::error::Result;
use crate::front::Addresses;
use crate::objects::Objects;
use crate::scaling::{CurrentView, Hosts, decisions_log};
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
    pub tables: Arc<Tables>,
    pub app_tokens: AppTokens,
    pub _workshop: Workshop,
    pub cores: usize,
    pub sandboxes: Sandboxes,
    pub hosts: Hosts,
    pub view: CurrentView,
    pub shares: Arc<Shares>,
    pub started: Micros,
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

    pub fn cluster(&self) -> &Cluster {
        self.bigtable.cluster()
    }

    /// In `gale dev` every name is the one app.
    pub fn app_named(&self, id: &str) -> Option<Arc<Routes>> {
        if self.addresses.is_development() { self.apps.all().pop() } else { self.apps.get(id) }
    }

    /// `path` is as it was sent.
    pub fn version_at(&self, host: &str, path: &str) -> Option<Arc<Version>> {
        if self.addresses.is_development() {
            return self.development_version_at(host, path);
        }
        self.addresses.with_names(host, |app, prefix| {
            let routes = self.apps.get(app)?;
            routes.resolve(prefix, host, path).or_else(|| routes.serving_of(DEFAULT_SERVICE)).cloned()
        })
    }

    /// The data folder may have services from earlier runs, and this run may have no default service.
    fn development_version_at(&self, host: &str, path: &str) -> Option<Arc<Version>> {
        let routes = self.apps.all().pop()?;
        let rank = |version: &&Arc<Version>| {
            let record = &version.record;
            (record.service == DEFAULT_SERVICE && record.deployed >= self.started, record.deployed)
        };
        let prefix = self.addresses.with_names(host, |_, prefix| prefix.map(String::from));
        routes.resolve(prefix.as_deref(), host, path).or_else(|| routes.serving().max_by_key(rank)).cloned()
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
            jobs: app.work.jobs.open(),
            tables: self.tables.for_app(app.owner),
        }
    }

    /// Erases what the services beside Datastore hold of an app that has no request running.
    pub async fn erase_from_services(&self, owner: OwnerId) -> Result<()> {
        self.blobstore.erase(owner).await?;
        self.tables.erase(owner).await?;
        self.app_tokens.erase(Some(owner)).await?;
        // Before the log, which mail writes to.
        self.mail.erase(owner).await?;
        self.logs.erase(decisions_log(owner)).await?;
        Ok(self.logs.erase(owner).await?)
    }
}
