//! Every route of the admin API, with the role that it needs. A route that is not here does not exist.

use std::sync::Arc;

use axum::Json;
use axum::handler::Handler;
use axum::routing::{MethodFilter, MethodRouter, on};

use super::{
    apps, audit, backups, blobs, charts, cluster, cron, datastore, deploys, instances, jobs, logs, mail,
    memcache, prometheus, queues, releases, settings, tokens, traces, users,
};
use crate::api::Role::{self, Admin, Deployer, Owner, Viewer};
use crate::api::RouteSummary;
use crate::platform::Platform;
use Access::{AllApps, App, Token};

#[derive(Clone, Copy)]
pub enum Access {
    /// Any. The handler shows or changes only what the caller's roles allow.
    Token,
    /// In the app that the path names.
    App(Role),
    AllApps(Role),
}

#[derive(Clone, Copy)]
pub struct Rule {
    pub method: &'static str,
    pub path: &'static str,
    pub access: Access,
    /// As in "the token may not …".
    pub does: &'static str,
    pub is_audited: bool,
    pub takes_query: bool,
    pub takes_body: bool,
}

type Route = (Rule, MethodRouter<Arc<Platform>>);

/// `?` marks a route that takes a query, and `BODY` one that takes a body.
#[rustfmt::skip]
pub fn all() -> Vec<Route> {
    vec![
        route("GET /api/v1", Token, "list these routes", index),
        route("GET /api/v1/caller", Token, "describe the caller's token", tokens::caller),
        route("GET /api/v1/tokens", Token, "list the tokens of the apps that the caller owns", tokens::list),
        route("POST /api/v1/tokens BODY", Token, "create a token", tokens::create),
        route("DELETE /api/v1/tokens/{id}", Token, "revoke a token", tokens::revoke),
        route("GET /api/v1/apps", Token, "list the apps in which the caller has a role", apps::list),
        route("GET /metrics", Token, "read this node's metrics of those apps", prometheus::metrics),

        route("GET /api/v1/apps/{app}", App(Viewer), "describe the app", apps::show),
        route("GET /api/v1/apps/{app}/versions", App(Viewer), "list versions", releases::versions),
        route("GET /api/v1/apps/{app}/instances", App(Viewer), "list instances", instances::list),
        route("GET /api/v1/apps/{app}/instances/decisions", App(Viewer), "list the scheduler's decisions", instances::decisions),
        route("GET /api/v1/apps/{app}/logs ?", App(Viewer), "search the log", logs::search),
        route("GET /api/v1/apps/{app}/traces ?", App(Viewer), "list traced requests", traces::list),
        route("GET /api/v1/apps/{app}/traces/{id}", App(Viewer), "read a trace", traces::show),
        route("GET /api/v1/apps/{app}/chart ?", App(Viewer), "read rate, latency and errors over time", charts::show),
        route("GET /api/v1/apps/{app}/quotas", App(Viewer), "read quotas and their use", settings::quotas),
        route("GET /api/v1/apps/{app}/indexes", App(Viewer), "list indexes", deploys::list_indexes),
        route("GET /api/v1/apps/{app}/memcache", App(Viewer), "read memcache's figures", memcache::stats),
        route("GET /api/v1/apps/{app}/queues", App(Viewer), "list queues", queues::list),
        route("GET /api/v1/apps/{app}/cron", App(Viewer), "list cron jobs", cron::list),
        route("GET /api/v1/apps/{app}/jobs ?", App(Viewer), "list jobs", jobs::list),
        route("GET /api/v1/apps/{app}/jobs/{id}", App(Viewer), "read a job's progress", jobs::status),

        route("PUT /api/v1/apps/{app}", App(Deployer), "create the app", apps::create),
        unaudited("POST /api/v1/apps/{app}/missing-files BODY", App(Deployer), "ask which files to upload", deploys::missing_files),
        unaudited("PUT /api/v1/apps/{app}/files/{digest} BODY", App(Deployer), "upload a file", deploys::upload),
        route("POST /api/v1/apps/{app}/versions BODY", App(Deployer), "deploy a version", deploys::deploy),
        route("PUT /api/v1/apps/{app}/services/{service}/traffic BODY", App(Deployer), "move traffic", releases::set_traffic),
        route("POST /api/v1/apps/{app}/services/{service}/rollback", App(Deployer), "roll back", releases::roll_back),
        route("DELETE /api/v1/apps/{app}/services/{service}/versions/{version}", App(Deployer), "delete a version", releases::delete_version),
        route("POST /api/v1/apps/{app}/indexes BODY", App(Deployer), "deploy index.yaml", deploys::declare_indexes),
        route("POST /api/v1/apps/{app}/indexes/prune BODY", App(Deployer), "prune indexes", deploys::prune_indexes),
        route("PUT /api/v1/apps/{app}/cron.yaml BODY", App(Deployer), "deploy cron.yaml", cron::declare),
        route("PUT /api/v1/apps/{app}/queue.yaml BODY", App(Deployer), "deploy queue.yaml", queues::declare),
        route("PUT /api/v1/apps/{app}/dispatch.yaml BODY", App(Deployer), "deploy dispatch.yaml", instances::declare_dispatch),

        route("DELETE /api/v1/apps/{app}", App(Owner), "delete the app", apps::delete),
        route("GET /api/v1/apps/{app}/audit ?", App(Owner), "read the audit log", audit::of_app),
        route("POST /api/v1/apps/{app}/backup", App(Owner), "take a backup", backups::of_app),
        route("GET /api/v1/apps/{app}/secrets", App(Owner), "list secrets' names", settings::secrets),
        route("PUT /api/v1/apps/{app}/secrets/{name} BODY", App(Owner), "set a secret", settings::set_secret),
        route("DELETE /api/v1/apps/{app}/secrets/{name}", App(Owner), "delete a secret", settings::delete_secret),
        route("PATCH /api/v1/apps/{app}/pauses BODY", App(Owner), "pause or resume queues, cron or mail", settings::pause),
        route("POST /api/v1/apps/{app}/datastore/commit BODY", App(Owner), "change entities", datastore::commit),
        route("DELETE /api/v1/apps/{app}/memcache", App(Owner), "flush memcache", memcache::flush),
        route("GET /api/v1/apps/{app}/memcache/item ?", App(Owner), "read a memcache item", memcache::get),
        route("PUT /api/v1/apps/{app}/memcache/item ? BODY", App(Owner), "set a memcache item", memcache::set),
        route("DELETE /api/v1/apps/{app}/memcache/item ?", App(Owner), "delete a memcache item", memcache::delete),
        route("GET /api/v1/apps/{app}/blobs ?", App(Owner), "list blobs", blobs::list),
        route("GET /api/v1/apps/{app}/blobs/{key}", App(Owner), "download a blob", blobs::download),
        route("DELETE /api/v1/apps/{app}/blobs/{key}", App(Owner), "delete a blob", blobs::delete),
        route("GET /api/v1/apps/{app}/mail ?", App(Owner), "list mail", mail::list),
        route("GET /api/v1/apps/{app}/mail/{id}", App(Owner), "read a message", mail::show),
        route("POST /api/v1/apps/{app}/mail/{id}/retry", App(Owner), "retry a message", mail::retry),
        route("POST /api/v1/apps/{app}/cron/run BODY", App(Owner), "run a cron job", cron::run),
        route("POST /api/v1/apps/{app}/queues/{queue} BODY", App(Owner), "change a queue", queues::change),
        route("GET /api/v1/apps/{app}/queues/{queue}/tasks ?", App(Owner), "list tasks", queues::list_tasks),
        route("PUT /api/v1/apps/{app}/jobs/{id} BODY", App(Owner), "start a job", jobs::start),
        unaudited("POST /api/v1/apps/{app}/jobs/{id}/check BODY", App(Owner), "check a job before its uploads", jobs::check),
        unaudited("POST /api/v1/apps/{app}/jobs/{id}/inputs ? BODY", App(Owner), "upload a job's input", jobs::upload),
        unaudited("DELETE /api/v1/apps/{app}/jobs/{id}/inputs", App(Owner), "discard a job's uploads", jobs::discard_uploads),
        route("POST /api/v1/apps/{app}/jobs/{id}/cancel", App(Owner), "cancel a job", jobs::cancel),
        route("GET /api/v1/apps/{app}/jobs/{id}/output ?", App(Owner), "download a job's output", jobs::output),
        route("DELETE /api/v1/apps/{app}/jobs/{id}/output", App(Owner), "delete a job's output", jobs::delete_output),

        route("GET /api/v1/cluster", AllApps(Viewer), "read the cluster's state", cluster::status),
        route("GET /api/v1/cluster/tablets", AllApps(Viewer), "list tablets", cluster::tablets),
        route("PATCH /api/v1/apps/{app}/quotas BODY", AllApps(Admin), "set quotas", settings::set_quotas),
        route("PUT /api/v1/apps/{app}/domains/{domain}", AllApps(Admin), "add a domain", settings::add_domain),
        route("DELETE /api/v1/apps/{app}/domains/{domain}", AllApps(Admin), "delete a domain", settings::delete_domain),
        route("GET /api/v1/audit ?", AllApps(Admin), "read the whole audit log", audit::of_installation),
        route("POST /api/v1/backup", AllApps(Admin), "back up the installation", backups::of_installation),
        route("POST /api/v1/restore ? BODY", AllApps(Admin), "restore a backup", backups::restore),
        route("GET /api/v1/users", AllApps(Admin), "list accounts", users::list),
        route("POST /api/v1/users BODY", AllApps(Admin), "change an account", users::change),
        route("POST /api/v1/cluster/drain BODY", AllApps(Admin), "drain a node", cluster::drain),
        route("GET /api/v1/gfs/files ?", AllApps(Admin), "list GFS's files", cluster::gfs_files),
        route("POST /api/v1/gfs/check BODY", AllApps(Admin), "check and repair GFS", cluster::check_gfs),
        route("GET /api/v1/chubby/files ?", AllApps(Admin), "list Chubby's files", cluster::chubby_files),
        route("GET /api/v1/chubby/file ?", AllApps(Admin), "read a file of Chubby's", cluster::chubby_file),
    ]
}

async fn index() -> Json<Vec<RouteSummary>> {
    let summarise = |(Rule { method, path, access, does, .. }, _): Route| RouteSummary {
        method: method.into(),
        path: path.into(),
        role: if let App(role) | AllApps(role) = access { Some(role) } else { None },
        in_all_apps: matches!(access, AllApps(_)),
        does: does.into(),
    };
    Json(all().into_iter().map(summarise).collect())
}

fn route<T: 'static>(
    line: &'static str,
    access: Access,
    does: &'static str,
    handler: impl Handler<T, Arc<Platform>>,
) -> Route {
    let [method, path, ref marks @ ..] = line.split(' ').collect::<Vec<_>>()[..] else {
        panic!("it is a method and a path")
    };
    let [takes_query, takes_body] = ["?", "BODY"].map(|mark| marks.contains(&mark));
    let filter = method.parse::<http::Method>().ok().and_then(|method| MethodFilter::try_from(method).ok());
    (
        Rule { method, path, access, does, is_audited: method != "GET", takes_query, takes_body },
        on(filter.expect("it is a method"), handler),
    )
}

/// For a step towards a change, which has no effect of its own.
fn unaudited<T: 'static>(
    line: &'static str,
    access: Access,
    does: &'static str,
    handler: impl Handler<T, Arc<Platform>>,
) -> Route {
    let (rule, handler) = route(line, access, does, handler);
    (Rule { is_audited: false, ..rule }, handler)
}
