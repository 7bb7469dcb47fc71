//! The admin address: the API that the CLI and the console call, the console, and `/healthz`.

mod apps;
mod audit;
mod backups;
mod blobs;
mod bodies;
mod charts;
mod cluster;
mod console;
mod cron;
mod datastore;
mod deploys;
mod guard;
mod instances;
mod jobs;
mod logs;
mod mail;
mod memcache;
mod prometheus;
mod queues;
mod releases;
mod routes;
mod settings;
mod tokens;
mod traces;
mod users;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use http::{HeaderValue, StatusCode, header};
use hyper_util::service::TowerToHyperService;
use tower::Layer;

use crate::access::Doorman;
use crate::api::Refusal;
use crate::apps::App;
use crate::client_api::{ClientApi, Guard};
use crate::error::{Error, Result};
use crate::listener::Peer;
use crate::platform::Platform;

/// Room for the longest list of files.
const JSON_BYTES_MAX: usize = 32 << 20;
const REJECTION_BYTES_MAX: usize = 64 << 10;

type Node = State<Arc<Platform>>;
type Service = TowerToHyperService<middleware::AddExtension<Router, Peer>>;

/// On a response, for the audit log.
#[derive(Clone)]
struct Cause(String);

/// Gives each connection its service.
pub fn services(doorman: Arc<Doorman>, client_api: ClientApi) -> impl Fn(Peer) -> Service {
    // Under `gale dev`, most routes are as open to this machine as the data is.
    let (platform, is_open) = (doorman.platform.clone(), matches!(client_api.guard, Guard::Local));
    let mut router = Router::new();
    for (rule, handler) in routes::all() {
        let door = guard::Door { doorman: doorman.clone(), rule, is_open };
        router =
            router.route(rule.path, handler.route_layer(middleware::from_fn_with_state(door, guard::admit)));
    }
    let for_google = client_api.clone();
    let router = router
        // So that the CLI needs only one address. It has a guard of its own.
        .route("/v1/projects/{*call}", post(async |request: Request| for_google.answer(request).await))
        .merge(console::routes())
        .fallback(async || {
            refuse(StatusCode::NOT_FOUND, "this is Gale's admin address, and it has no such route")
        })
        .method_not_allowed_fallback(async || {
            refuse(StatusCode::METHOD_NOT_ALLOWED, "that route takes another method")
        })
        .layer(Extension(client_api))
        .layer(DefaultBodyLimit::max(JSON_BYTES_MAX))
        .layer(middleware::from_fn_with_state(platform.clone(), guard::check_source))
        .layer(middleware::from_fn(finish))
        .route("/healthz", get(health))
        .with_state(platform);
    move |peer| TowerToHyperService::new(Extension(peer).layer(router.clone()))
}

/// A load balancer that asks sends its requests elsewhere before the node stops taking them.
async fn health(State(platform): Node) -> (StatusCode, &'static str) {
    match platform.hosts.is_stopping() {
        true => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        false => (StatusCode::OK, "ok\n"),
    }
}

/// Gives axum's own refusals the form of ours, and keeps a browser from storing or guessing at any answer.
async fn finish(request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    let (status, media_type) = (response.status(), response.headers().get(header::CONTENT_TYPE));
    if status.is_client_error() && media_type.is_some_and(|it| it.as_bytes().starts_with(b"text/plain")) {
        let text = axum::body::to_bytes(response.into_body(), REJECTION_BYTES_MAX).await.unwrap_or_default();
        response = refuse(status, &String::from_utf8_lossy(&text));
    }
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

fn app_named(platform: &Platform, id: &str) -> Result<Arc<App>> {
    Ok(platform.existing_app(id)?.app.clone())
}

/// The id that the catalog has the app under, which in `gale dev` is not the one that was typed.
fn id_of(platform: &Platform, app: String) -> Result<String> {
    checked(platform.app_named(&app).map_or(app, |routes| routes.app.id.clone()))
}

fn checked(app: String) -> Result<String> {
    gale_manifest::check_app_id(&app).map_err(Error::Invalid)?;
    Ok(app)
}

fn refuse(status: StatusCode, cause: &str) -> Response {
    (status, Extension(Cause(cause.into())), Json(Refusal { error: cause.into() })).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (challenge, refuse(status, &self.to_string())).into_response()
    }
}
