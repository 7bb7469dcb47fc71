//! The admin API, which the CLI calls. Everything but `/healthz` needs the token.

mod cluster;
mod cron;
mod handlers;
mod instances;
mod jobs;
mod mail;
mod queues;
mod tokens;
mod users;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use axum::{Extension, Json, Router};
use http::{StatusCode, header};
use hyper_util::service::TowerToHyperService;
use tower::ServiceBuilder;

use crate::api::Refusal;
use crate::client_api::{ClientApi, Guard, is_local};
use crate::error::Error;
use crate::platform::Platform;
use crate::token::Tokens;

/// Room for the longest list of files.
const JSON_BYTES_MAX: usize = 32 << 20;

pub fn service(
    platform: Arc<Platform>,
    tokens: Arc<Tokens>,
    client_api: ClientApi,
) -> TowerToHyperService<Router> {
    // Under `gale dev`, these are as open to this machine as the data is.
    let is_open = matches!(client_api.guard, Guard::Local);
    let service_routes = Router::new()
        .route("/api/v1/apps/{app}/mail", get(mail::list))
        .route("/api/v1/apps/{app}/mail/{id}", get(mail::show))
        .route("/api/v1/apps/{app}/mail/{id}/retry", post(mail::retry))
        .route("/api/v1/apps/{app}/cron", get(cron::list))
        .route("/api/v1/apps/{app}/cron/run", post(cron::run))
        .route("/api/v1/apps/{app}/instances", get(instances::list))
        .route("/api/v1/apps/{app}/instances/decisions", get(instances::decisions))
        .route("/api/v1/apps/{app}/queues", get(queues::list))
        .route("/api/v1/apps/{app}/queues/{queue}", post(queues::change))
        .route("/api/v1/apps/{app}/queues/{queue}/tasks", get(queues::list_tasks))
        .merge(jobs::routes())
        .route_layer(middleware::from_fn_with_state((tokens.clone(), is_open), require_token));
    let guards = ServiceBuilder::new()
        .layer(middleware::from_fn_with_state((tokens.clone(), false), require_token))
        .layer(Extension(tokens))
        .layer(DefaultBodyLimit::max(JSON_BYTES_MAX));
    let router = Router::new()
        .route("/api/v1/apps", get(handlers::list_apps))
        .route("/api/v1/apps/{app}", delete(handlers::delete_app))
        .route("/api/v1/apps/{app}/missing-files", post(handlers::missing_files))
        .route("/api/v1/apps/{app}/files/{digest}", put(handlers::upload))
        .route("/api/v1/apps/{app}/versions", post(handlers::deploy))
        .route("/api/v1/apps/{app}/logs", get(handlers::logs))
        .route("/api/v1/apps/{app}/indexes", get(handlers::list_indexes).post(handlers::declare_indexes))
        .route("/api/v1/apps/{app}/indexes/prune", post(handlers::prune_indexes))
        .route("/api/v1/apps/{app}/cron.yaml", put(cron::declare))
        .route("/api/v1/apps/{app}/queue.yaml", put(queues::declare))
        .route("/api/v1/apps/{app}/dispatch.yaml", put(instances::declare_dispatch))
        .route("/api/v1/apps/{app}/tokens", get(tokens::list).post(tokens::create))
        .route("/api/v1/apps/{app}/tokens/{id}", delete(tokens::revoke))
        .route("/api/v1/users", get(users::list).post(users::change))
        .route("/api/v1/cluster", get(cluster::status))
        .route("/api/v1/cluster/drain", post(cluster::drain))
        .route("/api/v1/gfs/files", get(cluster::gfs_files))
        .route("/api/v1/gfs/check", post(cluster::check_gfs))
        .route("/api/v1/chubby/files", get(cluster::chubby_files))
        .route("/api/v1/chubby/file", get(cluster::chubby_file))
        .route_layer(guards)
        .merge(service_routes)
        // So that the CLI needs only one address. It has a guard of its own.
        .route("/v1/projects/{*call}", post(async |request: Request| client_api.answer(request).await))
        .route("/healthz", get(health))
        .fallback(async || {
            refuse(StatusCode::NOT_FOUND, "this is Gale's admin address, and it has no such route")
        })
        .with_state(platform);
    TowerToHyperService::new(router)
}

/// A load balancer that asks sends its requests elsewhere before the node stops taking them.
async fn health(State(platform): handlers::Node) -> (StatusCode, &'static str) {
    match platform.hosts.is_stopping() {
        true => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        false => (StatusCode::OK, "ok\n"),
    }
}

async fn require_token(
    State((tokens, is_open)): State<(Arc<Tokens>, bool)>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    // By the host name too, since a web page can point its own at this machine.
    if is_open
        && headers.get(header::HOST).is_some_and(is_local)
        && headers.get(header::ORIGIN).is_none_or(is_local)
    {
        return next.run(request).await;
    }
    let Err(cause) = tokens.check(request.headers()) else { return next.run(request).await };
    let refusal = refuse(StatusCode::UNAUTHORIZED, &cause);
    ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
}

fn refuse(status: StatusCode, cause: &str) -> Response {
    (status, Json(Refusal { error: cause.into() })).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        refuse(status, &self.to_string())
    }
}
