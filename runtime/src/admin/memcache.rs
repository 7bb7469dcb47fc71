//! The admin API's routes for an app's memcache.

use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gale_services::memcache::{AppCache, Entry, Expiry, Policy, Stats};

use super::audit::Act;
use super::{Node, app_named};
use crate::api::{CacheItem, CacheKey, CacheText};
use crate::error::{Error, Result};
use crate::platform::Platform;

pub async fn stats(State(platform): Node, Path(app): Path<String>) -> Result<Json<Stats>> {
    Ok(Json(cache_of(&platform, &app)?.stats().await))
}

pub async fn flush(State(platform): Node, Path(app): Path<String>) -> Result<Json<()>> {
    Ok(Json(cache_of(&platform, &app)?.flush().await?))
}

pub async fn get(
    State(platform): Node,
    Path(app): Path<String>,
    Query(place): Query<CacheKey>,
) -> Result<Json<CacheItem>> {
    let item = cache_of(&platform, &app)?.get(&place.namespace, vec![place.key]).await?.pop().flatten();
    let item = item.ok_or_else(|| Error::NotFound("memcache has no item with that key".into()))?;
    Ok(Json(CacheItem {
        text: str::from_utf8(&item.value).ok().map(String::from),
        base64: BASE64_STANDARD.encode(&item.value),
        size_bytes: item.value.len(),
        flags: item.flags,
    }))
}

pub async fn set(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path(app): Path<String>,
    Query(CacheKey { namespace, key }): Query<CacheKey>,
    Json(CacheText { text }): Json<CacheText>,
) -> Result<Json<()>> {
    act.describe(format_args!("set the memcache item {key}"));
    let entry = Entry { key, value: text.into(), flags: 0, expiry: Expiry::Never, policy: Policy::Set };
    cache_of(&platform, &app)?.store(&namespace, vec![entry]).await?;
    Ok(Json(()))
}

pub async fn delete(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path(app): Path<String>,
    Query(CacheKey { namespace, key }): Query<CacheKey>,
) -> Result<Json<()>> {
    act.describe(format_args!("delete the memcache item {key}"));
    cache_of(&platform, &app)?.delete(&namespace, vec![key], Duration::ZERO).await?;
    Ok(Json(()))
}

fn cache_of(platform: &Platform, app: &str) -> Result<AppCache> {
    Ok(platform.memcache.for_app(app_named(platform, app)?.owner))
}
