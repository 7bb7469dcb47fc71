//! The catalog as the front end needs it: in memory, and replaced an app at a time.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Weak};

use gale_entities::OwnerId;
use gale_manifest::Rule;
use gale_sandbox::{ConstantHeaders, Secrets, Tenant};
use gale_scheduler::VersionId;
use gale_services::logs::AppLog;
use parking_lot::{Mutex, RwLock};
use percent_encoding::percent_decode_str;
use tokio::sync::watch;

use crate::api::SplitBy;
use crate::app_files::parse_dispatch;
use crate::background::AppWork;
use crate::catalog::{AppRecord, VersionRecord};
use crate::front::{Samplers, without_port};
use crate::platform::Platform;
use crate::quotas::Meter;
use crate::secrets;
use crate::traffic::Split;
use crate::version::Version;

pub const DEFAULT_SERVICE: &str = "default";

#[derive(Default)]
pub struct Apps {
    by_name: RwLock<foldhash::HashMap<String, Arc<Routes>>>,
    by_domain: RwLock<HashMap<String, Arc<Routes>>>,
    by_owner: RwLock<HashMap<OwnerId, Arc<Routes>>>,
    versions: RwLock<HashMap<VersionId, Arc<Version>>>,
    /// Those that have had a version loaded lately. The node's rounds pass the others by.
    awake: Mutex<HashSet<OwnerId>>,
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
    pub meter: Meter,
    pub samplers: Samplers,
    pub secrets: Arc<Secrets>,
    /// It lives while any version is loaded.
    tenant: Mutex<Weak<Tenant>>,
}

/// An app's versions at one moment.
pub struct Routes {
    pub app: Arc<App>,
    pub record: AppRecord,
    versions: Vec<Arc<Version>>,
    /// By service.
    serving: BTreeMap<String, Serving>,
    rules: Vec<Rule>,
}

struct Serving {
    /// The version with the largest share.
    lead: Arc<Version>,
    /// If there are others.
    split: Option<Split>,
}

/// Gives a request its place in a split, from 0 to 999, or `None` for the version with the largest share.
pub trait Draw: FnOnce(SplitBy) -> Option<u16> {}

impl<F: FnOnce(SplitBy) -> Option<u16>> Draw for F {}

/// What a host name and a path lead to.
#[derive(Clone, Copy)]
pub struct Target<'a>(&'a Arc<Version>, Option<&'a Split>);

impl Apps {
    pub fn get(&self, id: &str) -> Option<Arc<Routes>> {
        self.by_name.read().get(id).cloned()
    }

    pub fn with_domain(&self, host: &str) -> Option<Arc<Routes>> {
        self.by_domain.read().get(&without_port(host).trim_end_matches('.').to_ascii_lowercase()).cloned()
    }

    pub fn of_owner(&self, owner: OwnerId) -> Option<Arc<Routes>> {
        self.by_owner.read().get(&owner).cloned()
    }

    pub fn note_awake(&self, owner: OwnerId) {
        self.awake.lock().insert(owner);
    }

    pub fn note_all_awake(&self) {
        let owners: Vec<_> = self.by_owner.read().keys().copied().collect();
        self.awake.lock().extend(owners);
    }

    pub fn awake(&self) -> Vec<Arc<Routes>> {
        let owners = self.awake.lock().clone();
        owners.into_iter().filter_map(|owner| self.of_owner(owner)).collect()
    }

    /// As [`awake`](Self::awake), after which those with no version loaded no longer count as such.
    pub fn take_awake(&self) -> Vec<Arc<Routes>> {
        let mut awake = self.awake.lock();
        let apps: Vec<_> =
            std::mem::take(&mut *awake).into_iter().filter_map(|owner| self.of_owner(owner)).collect();
        let is_loaded = |routes: &&Arc<Routes>| routes.versions.iter().any(|version| version.is_loaded());
        awake.extend(apps.iter().filter(is_loaded).map(|routes| routes.app.owner));
        apps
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
        platform: &Platform,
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
        let to_serving = |version: &Arc<Version>| {
            let split = &record.serving.get(&version.record.service)?.split;
            let serving =
                || Serving { lead: version.clone(), split: (split.shares.len() > 1).then(|| split.clone()) };
            (split.lead() == version.record.name).then(|| (version.record.service.clone(), serving()))
        };
        let serving = versions.iter().filter_map(to_serving).collect();
        let rules = parse_dispatch(record.dispatch.as_ref().map_or("", |file| &file.text));
        let rules = rules.inspect_err(|error| tracing::error!("cannot route for {}: {error}", app.id));
        let routes = Arc::new(Routes { app, record, versions, serving, rules: rules.unwrap_or_default() });
        routes.app.adopt_settings(platform, &routes.record);
        routes.app.work.follow(&routes.record, || {
            // A restore has put another owner in its place.
            let old = self.replace(&routes.app.id, Some(routes.clone()));
            old.filter(|old| old.app.owner != routes.app.owner).inspect(|old| old.app.work.close());
        });
        // A deploy loads its version before the app has it.
        if routes.versions.iter().any(|version| version.is_loaded()) {
            self.note_awake(routes.app.owner);
        }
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
        let mut by_domain = self.by_domain.write();
        for domain in old.iter().flat_map(|old| &old.record.domains) {
            if by_domain.get(domain).is_some_and(|routes| routes.app.id == id) {
                by_domain.remove(domain);
            }
        }
        by_domain.extend(
            new.iter().flat_map(|new| new.record.domains.iter().map(|domain| (domain.clone(), new.clone()))),
        );
        let mut by_owner = self.by_owner.write();
        old.iter().for_each(|old| drop(by_owner.remove(&old.app.owner)));
        by_owner.extend(new.clone().map(|new| (new.app.owner, new)));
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
        let app = Self {
            meter: Meter::new(platform, record.owner, log.clone()),
            samplers: Samplers::new(platform),
            secrets: Arc::default(),
            id: record.id.clone(),
            owner: record.owner,
            log,
            constant_headers,
            work: AppWork::new(platform, record),
            tenant: Mutex::default(),
        };
        // A deploy starts its version before it is published.
        app.adopt_settings(platform, record);
        Arc::new(app)
    }

    fn adopt_settings(&self, platform: &Platform, record: &AppRecord) {
        self.meter.set_limits(platform.config.limits_with(&record.quotas));
        self.secrets.replace(secrets::values_of(&platform.keyring, record));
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

    pub fn version(&self, service: &str, name: &str) -> Option<&Arc<Version>> {
        self.versions.iter().find(|version| version.record.service == service && version.record.name == name)
    }

    /// Of each service, the version with the largest share.
    pub fn serving(&self) -> impl Iterator<Item = &Arc<Version>> {
        self.serving.values().map(|serving| &serving.lead)
    }

    pub fn serving_of(&self, service: &str) -> Option<&Arc<Version>> {
        self.serving.get(service).map(|serving| &serving.lead)
    }

    pub fn service(&self, name: &str) -> Option<Target<'_>> {
        self.serving.get(name).map(|serving| Target(&serving.lead, serving.split.as_ref()))
    }

    /// `prefix` is what the host name has before `-dot-APP`: a service, a version of the default
    /// service, or `VERSION-dot-SERVICE`. A version that is named comes before `dispatch.yaml`, and
    /// that before a service that is named. `None` leaves the request to the default service.
    pub fn resolve(&self, prefix: Option<&str>, host: &str, path: &str) -> Option<Target<'_>> {
        let (version, service) = match prefix.map(|prefix| (prefix, prefix.rsplit_once("-dot-"))) {
            Some((_, Some((version, service)))) => (self.version(service, version), self.service(service)),
            Some((name, None)) if self.serving.contains_key(name) => (None, self.service(name)),
            Some((name, None)) => (self.version(DEFAULT_SERVICE, name), None),
            None => (None, None),
        };
        version.map(|version| Target(version, None)).or_else(|| self.dispatched(host, path)).or(service)
    }

    /// Whether a service or a version has exactly this prefix.
    pub fn has_prefix(&self, prefix: &str) -> bool {
        match prefix.rsplit_once("-dot-") {
            Some((version, service)) => self.version(service, version).is_some(),
            None => self.serving.contains_key(prefix) || self.version(DEFAULT_SERVICE, prefix).is_some(),
        }
    }

    pub fn choose(&self, Target(lead, split): Target, draw: impl Draw) -> Arc<Version> {
        let drawn =
            split.and_then(|split| self.version(&lead.record.service, split.version_for(draw(split.by)?)));
        drawn.unwrap_or(lead).clone()
    }

    fn dispatched(&self, host: &str, path: &str) -> Option<Target<'_>> {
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
            .find_map(|rule| self.service(&rule.service))
    }
}
