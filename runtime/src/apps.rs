//! The catalog as the front end needs it: in memory, and replaced an app at a time.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use gale_entities::OwnerId;
use gale_sandbox::{ConstantHeaders, Tenant};
use gale_services::logs::AppLog;
use parking_lot::{Mutex, RwLock};

use crate::background::AppWork;
use crate::catalog::{AppRecord, VersionRecord};
use crate::platform::Platform;
use crate::version::Version;

pub const DEFAULT_SERVICE: &str = "default";

#[derive(Default)]
pub struct Apps(RwLock<HashMap<String, Arc<Routes>>>);

/// What an app keeps from one deploy to the next.
pub struct App {
    pub id: String,
    pub owner: OwnerId,
    pub log: AppLog,
    /// For HTTP, and for HTTPS.
    pub constant_headers: [Arc<ConstantHeaders>; 2],
    pub work: AppWork,
    /// It lives while any version is loaded.
    tenant: Mutex<Weak<Tenant>>,
}

/// An app's versions at one moment.
pub struct Routes {
    pub app: Arc<App>,
    pub record: AppRecord,
    versions: Vec<Arc<Version>>,
    /// By service.
    serving: BTreeMap<String, Arc<Version>>,
}

impl Apps {
    pub fn get(&self, id: &str) -> Option<Arc<Routes>> {
        self.0.read().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Routes>> {
        self.0.read().values().cloned().collect()
    }

    pub fn newest_version(&self) -> Option<Arc<Version>> {
        self.0
            .read()
            .values()
            .flat_map(|routes| routes.serving())
            .max_by_key(|version| version.record.deployed)
            .cloned()
    }

    /// Requests that have found their version finish on it, and later ones find the new routes.
    /// A version that is already known, or is `fresh`, keeps its warm instances.
    pub fn publish(
        &self,
        app: Arc<App>,
        record: AppRecord,
        versions: Vec<VersionRecord>,
        fresh: Option<Arc<Version>>,
    ) {
        let known: Vec<_> =
            self.get(&app.id).iter().flat_map(|routes| routes.versions.clone()).chain(fresh).collect();
        let to_version = |record| {
            let same = known.iter().find(|version| version.record == record).cloned();
            same.unwrap_or_else(|| Version::new(app.clone(), record))
        };
        let versions: Vec<_> = versions.into_iter().map(to_version).collect();
        let has_traffic = |version: &&Arc<Version>| {
            record.serving.get(&version.record.service) == Some(&version.record.name)
        };
        let serving = versions
            .iter()
            .filter(has_traffic)
            .map(|version| (version.record.service.clone(), version.clone()))
            .collect();
        let routes = Arc::new(Routes { app, record, versions, serving });
        let mut replaced = None;
        routes.app.work.follow(&routes.record, || {
            replaced = self.0.write().insert(routes.app.id.clone(), routes.clone())
        });
        // Not under the lock, since it may free instances and code.
        drop(replaced);
    }

    pub fn remove(&self, id: &str) {
        let removed = self.0.write().remove(id);
        removed.iter().for_each(|routes| routes.app.work.close());
    }
}

impl App {
    /// The one that is serving, or else a new one.
    pub fn of(platform: &Platform, record: &AppRecord) -> Arc<Self> {
        if let Some(routes) = platform.apps.get(&record.id).filter(|routes| routes.app.owner == record.owner)
        {
            return routes.app.clone();
        }
        let host_name = platform.addresses.authority(&record.id);
        let constant_headers =
            [false, true].map(|is_https| crate::front::constant_headers(&host_name, is_https));
        let log = platform.logs.for_app(record.owner);
        Arc::new(Self {
            id: record.id.clone(),
            owner: record.owner,
            log,
            constant_headers,
            work: AppWork::new(platform, record),
            tenant: Mutex::default(),
        })
    }

    pub fn tenant(&self, platform: &Platform) -> Arc<Tenant> {
        let mut known = self.tenant.lock();
        known.upgrade().unwrap_or_else(|| {
            let tenant = platform.sandbox.tenant(platform.services_for(self));
            *known = Arc::downgrade(&tenant);
            tenant
        })
    }
}

impl Routes {
    pub fn versions(&self) -> &[Arc<Version>] {
        &self.versions
    }

    pub fn serving(&self) -> impl Iterator<Item = &Arc<Version>> {
        self.serving.values()
    }

    /// `prefix` is what the host name has before `-dot-APP`: a service, a version of the default
    /// service, or `VERSION-dot-SERVICE`. As on App Engine, an unknown name falls to the default.
    pub fn resolve(&self, prefix: Option<&str>) -> Option<&Arc<Version>> {
        let named = |service, name| {
            self.versions
                .iter()
                .find(|version| version.record.service == service && version.record.name == name)
        };
        let chosen = prefix.and_then(|prefix| match prefix.rsplit_once("-dot-") {
            Some((version, service)) => named(service, version).or_else(|| self.serving.get(service)),
            None => self.serving.get(prefix).or_else(|| named(DEFAULT_SERVICE, prefix)),
        });
        chosen.or_else(|| self.serving.get(DEFAULT_SERVICE))
    }
}
