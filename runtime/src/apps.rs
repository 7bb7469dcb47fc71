//! The catalog as the front end needs it: in memory, and replaced an app at a time.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use gale_entities::OwnerId;
use gale_manifest::Rule;
use gale_sandbox::{ConstantHeaders, Tenant};
use gale_scheduler::VersionId;
use gale_services::logs::AppLog;
use parking_lot::{Mutex, RwLock};
use percent_encoding::percent_decode_str;
use tokio::sync::watch;

use crate::app_files::parse_dispatch;
use crate::background::AppWork;
use crate::catalog::{AppRecord, VersionRecord};
use crate::front::without_port;
use crate::platform::Platform;
use crate::version::Version;

pub const DEFAULT_SERVICE: &str = "default";

#[derive(Default)]
pub struct Apps {
    by_name: RwLock<HashMap<String, Arc<Routes>>>,
    versions: RwLock<HashMap<VersionId, Arc<Version>>>,
    changes: watch::Sender<()>,
}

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
    rules: Vec<Rule>,
}

impl Apps {
    pub fn get(&self, id: &str) -> Option<Arc<Routes>> {
        self.by_name.read().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Routes>> {
        self.by_name.read().values().cloned().collect()
    }

    pub fn version(&self, id: VersionId) -> Option<Arc<Version>> {
        self.versions.read().get(&id).cloned()
    }

    /// It changes whenever an app does.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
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
        let rules = parse_dispatch(record.dispatch.as_ref().map_or("", |file| &file.text));
        let rules = rules.inspect_err(|error| tracing::error!("cannot route for {}: {error}", app.id));
        let routes = Arc::new(Routes { app, record, versions, serving, rules: rules.unwrap_or_default() });
        routes.app.work.follow(&routes.record, || drop(self.replace(&routes.app.id, Some(routes.clone()))));
    }

    pub fn remove(&self, id: &str) {
        self.replace(id, None).iter().for_each(|routes| routes.app.work.close());
    }

    /// Gives the old routes, which are not to be dropped under a lock, since they may free code.
    fn replace(&self, id: &str, new: Option<Arc<Routes>>) -> Option<Arc<Routes>> {
        let (mut by_name, mut versions) = (self.by_name.write(), self.versions.write());
        let old = by_name.remove(id);
        old.iter()
            .flat_map(|old| &old.versions)
            .for_each(|version| drop(versions.remove(&version.record.id)));
        versions.extend(
            new.iter().flat_map(|new| &new.versions).map(|version| (version.record.id, version.clone())),
        );
        by_name.extend(new.map(|new| (id.into(), new)));
        self.changes.send_replace(());
        old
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
            let tenant = platform.sandboxes.tenant(platform.services_for(self));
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

    pub fn serving_of(&self, service: &str) -> Option<&Arc<Version>> {
        self.serving.get(service)
    }

    /// `prefix` is what the host name has before `-dot-APP`: a service, a version of the default
    /// service, or `VERSION-dot-SERVICE`. A version that is named comes before `dispatch.yaml`, and
    /// that before a service that is named. `None` leaves the request to the default service.
    pub fn resolve(&self, prefix: Option<&str>, host: &str, path: &str) -> Option<&Arc<Version>> {
        let named = |service, name| {
            self.versions
                .iter()
                .find(|version| version.record.service == service && version.record.name == name)
        };
        let (version, service) = match prefix.map(|prefix| (prefix, prefix.rsplit_once("-dot-"))) {
            Some((_, Some((version, service)))) => (named(service, version), self.serving.get(service)),
            Some((name, None)) if self.serving.contains_key(name) => (None, self.serving.get(name)),
            Some((name, None)) => (named(DEFAULT_SERVICE, name), None),
            None => (None, None),
        };
        version.or_else(|| self.dispatched(host, path)).or(service)
    }

    fn dispatched(&self, host: &str, path: &str) -> Option<&Arc<Version>> {
        if self.rules.is_empty() {
            return None;
        }
        let (host, path) =
            (without_port(host).trim_end_matches('.'), percent_decode_str(path).decode_utf8_lossy());
        // Mail, sign-ins and the SDKs' tasks belong to the service that they were meant for.
        if path.starts_with("/_ah/") && !path.starts_with("/_ah/queue/") {
            return None;
        }
        self.rules
            .iter()
            .filter(|rule| rule.matches(host, &path))
            .find_map(|rule| self.serving.get(&rule.service))
    }
}
