//! An app made with the SDK, with a route for each thing that the tests want an app to do.

mod blobs;
mod cache;
mod data;
mod jobs;
mod queries;
mod scaling;
mod services;
mod tables;
mod tasks;
mod writes;

use std::convert::Infallible;
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::http::HeaderMap;
use axum::response::{AppendHeaders, IntoResponse};
use axum::routing::{any, get};
use futures_util::{StreamExt, stream};

gale::serve!(app(), jobs: [jobs::obey, jobs::rank, jobs::remainders, jobs::flood, jobs::sums, jobs::visit, tables::copy_rows]);

static REQUESTS: AtomicU32 = AtomicU32::new(0);

fn app() -> Router {
    assert!(gale::env("FAIL_TO_START").is_none(), "told not to start");
    Router::new()
        .route("/", get(async || gale::env("GAE_VERSION").unwrap()))
        .route("/env/{name}", get(async |Path(name): Path<String>| gale::env(&name).unwrap_or_default()))
        .route("/count", get(async || (REQUESTS.fetch_add(1, Relaxed) + 1).to_string()))
        .route("/headers", any(headers))
        .route("/text/{size}", any(async |Path(size)| "x".repeat(size)))
        .route("/echo", any(async |body: Body| body))
        .route("/short", any(async || ([("content-length", "10")], "12345")))
        .route("/endless", any(async || endless(())))
        .route("/hold/{mib}", get(async |Path(mib): Path<usize>| endless(vec![1_u8; mib << 20])))
        .route("/spin", get(async || after_a_start(spin)))
        .route("/loop", get(async || spin()))
        .route("/allocate", get(allocate))
        .route("/recurse", get(async || recurse(0).to_string()))
        .route("/panic", get(async || black_box(None::<String>).expect("the probe gives up")))
        .route("/log/{text}", get(async |Path(text): Path<String>| log::warn!("{text}")))
        .route("/random", get(random))
        .nest("/cache", cache::routes())
        .merge(jobs::routes())
        .merge(scaling::routes())
        .merge(services::routes())
        .merge(tasks::routes())
        .nest("/tables", tables::routes())
        .nest("/blobs", blobs::routes())
        .nest("/data", data::routes().merge(queries::routes()).merge(writes::routes()))
}

async fn headers(headers: HeaderMap) -> impl IntoResponse {
    let cookies: Vec<_> = headers.get_all("x-a").iter().map(|value| ("set-cookie", value.clone())).collect();
    let lines: String =
        headers.iter().map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap())).collect();
    (AppendHeaders(cookies), lines)
}

/// Sends one piece and then nothing, while it keeps `held`.
fn endless(held: impl Send + 'static) -> Body {
    let wait = async move {
        gale::sleep(Duration::from_secs(3600)).await;
        drop(black_box(held));
        "the end"
    };
    Body::from_stream(stream::iter(["the start"]).chain(stream::once(wait)).map(Ok::<_, Infallible>))
}

/// Lets the client see that `work` has begun.
fn after_a_start(work: impl FnOnce() -> &'static str + Send + 'static) -> Body {
    Body::from_stream(
        stream::iter(["the start"]).chain(stream::once(async { work() })).map(Ok::<_, Infallible>),
    )
}

fn spin() -> &'static str {
    while black_box(true) {}
    "never"
}

async fn allocate() {
    while black_box(true) {
        black_box(Vec::<u8>::with_capacity(16 << 20)).leak();
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) + 1 } else { depth }
}

async fn random() -> Vec<u8> {
    let mut bytes = vec![0; 32];
    gale::fill_random(&mut bytes);
    bytes
}
