//! The requests that start and stop an instance, and calls between services.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{any, get};
use gale::memcache::Cache;
use gale::{Result, fetch};

static IS_WARM: AtomicBool = AtomicBool::new(false);

pub fn routes() -> Router {
    Router::new()
        .route("/_ah/warmup", get(async || IS_WARM.store(true, Relaxed)))
        .route("/_ah/start", get(start))
        .route("/_ah/stop", get(async || log::info!("it was told to stop")))
        .route("/is-warm", get(async || IS_WARM.load(Relaxed).to_string()))
        .route("/burn/{millions}", get(burn))
        .route("/nap/{name}", any(nap))
        .route("/call/{service}/{*path}", get(call))
}

/// With `START_AFTER`, it fails until memcache has that key.
async fn start() -> Result<StatusCode> {
    let awaited = gale::env("START_AFTER").map(|key| Cache::<String>::new("").get(&key)).transpose()?;
    Ok(if awaited == Some(None) { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK })
}

async fn burn(Path(millions): Path<u64>) {
    (0..millions * 1_000_000).for_each(|round| _ = black_box(round));
}

async fn nap(Path(name): Path<String>) -> &'static str {
    log::info!("{name} naps");
    gale::sleep(Duration::from_secs(3)).await;
    "rested"
}

async fn call(Path((service, path)): Path<(String, String)>) -> Result<String> {
    let response = fetch::get(format!("{}/{path}", fetch::service_url(&service))).await?;
    Ok(response.error_for_status()?.text())
}
