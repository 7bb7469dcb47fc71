//! What each route of the admin API does.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use gale_entities::{IndexDefinition, IndexStatus};
use gale_machine::Micros;
use gale_services::logs::{Entry, Event, Level, RequestId};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::api::{
    AppSummary, Deployed, Deployment, FILE_BYTES_MAX, IndexDeclaration, IndexPruning, LOG_ENTRIES_MAX,
    LogEntry, LogPage, LogQuery, ServiceSummary,
};
use crate::apps::{App, Routes};
use crate::error::{Error, Result};
use crate::platform::Platform;
use crate::{Digest, deploy, indexes};

pub type Node = State<Arc<Platform>>;

pub async fn list_apps(State(platform): Node) -> Json<Vec<AppSummary>> {
    let summarise = |routes: Arc<Routes>| AppSummary {
        id: routes.app.id.clone(),
        created: timestamp(routes.record.created),
        services: (routes.serving().map(|version| &version.record))
            .map(|record| ServiceSummary {
                name: record.service.clone(),
                url: platform.addresses.url(&routes.app.id, &record.service, None),
                version: record.name.clone(),
                deployed: timestamp(record.deployed),
            })
            .collect(),
    };
    let mut apps: Vec<_> = platform.apps.all().into_iter().map(summarise).collect();
    apps.sort_by(|left, right| left.id.cmp(&right.id));
    Json(apps)
}

pub async fn delete_app(State(platform): Node, Path(app): Path<String>) -> Result<Json<()>> {
    tokio::spawn(deploy::delete_app(platform, checked(app)?)).await?.map(Json)
}

pub async fn missing_files(
    State(platform): Node,
    Path(app): Path<String>,
    Json(digests): Json<Vec<Digest>>,
) -> Result<Json<Vec<Digest>>> {
    let app = checked(app)?;
    let mut missing = Vec::new();
    for digest in digests {
        if platform.objects.size(&app, digest).await?.is_none() {
            missing.push(digest);
        }
        tokio::task::consume_budget().await;
    }
    Ok(Json(missing))
}

pub async fn upload(
    State(platform): Node,
    Path((app, digest)): Path<(String, Digest)>,
    body: Body,
) -> Result<Json<()>> {
    let mut pieces = pieces_of(body);
    let outcome = platform.objects.write(&checked(app)?, digest, &mut pieces).await;
    ignore_rest(pieces).await;
    outcome.map(Json)
}

pub fn pieces_of(body: Body) -> impl Stream<Item = Result<Bytes>> + Unpin {
    body.into_data_stream().map_err(|error| Error::Invalid(format!("the upload was cut off: {error}")))
}

/// A client that is still sending would see a reset connection in place of the reason.
pub async fn ignore_rest(mut pieces: impl Stream<Item = Result<Bytes>> + Unpin) {
    let mut ignored_bytes = 0;
    while ignored_bytes < FILE_BYTES_MAX
        && let Some(Ok(piece)) = pieces.next().await
    {
        ignored_bytes += piece.len() as u64;
    }
}

pub async fn deploy(
    State(platform): Node,
    Path(app): Path<String>,
    Json(deployment): Json<Deployment>,
) -> Result<Json<Deployed>> {
    let client_left = CancellationToken::new();
    let _on_leaving = client_left.clone().drop_guard();
    tokio::spawn(deploy::deploy(platform, checked(app)?, deployment, client_left)).await?.map(Json)
}

pub async fn list_indexes(State(platform): Node, Path(app): Path<String>) -> Result<Json<Vec<IndexStatus>>> {
    Ok(Json(indexes::of_app(&platform, &app)?.list().await?))
}

pub async fn declare_indexes(
    State(platform): Node,
    Path(app): Path<String>,
    Json(declaration): Json<IndexDeclaration>,
) -> Result<Json<()>> {
    tokio::spawn(indexes::declare(platform, checked(app)?, declaration)).await?.map(Json)
}

pub async fn prune_indexes(
    State(platform): Node,
    Path(app): Path<String>,
    Json(pruning): Json<IndexPruning>,
) -> Result<Json<Vec<IndexDefinition>>> {
    tokio::spawn(indexes::prune(platform, checked(app)?, pruning)).await?.map(Json)
}

pub async fn logs(
    State(platform): Node,
    Path(app): Path<String>,
    Query(query): Query<LogQuery>,
) -> Result<Json<LogPage>> {
    let owner = platform.apps.get(&app).ok_or_else(|| deploy::no_such_app(&app))?.app.owner;
    let tail = platform.logs.tail(owner, query.after, query.limit.min(LOG_ENTRIES_MAX)).await?;
    Ok(Json(LogPage {
        entries: tail.entries.into_iter().map(to_log_entry).collect(),
        position: tail.position,
    }))
}

fn to_log_entry(entry: Entry) -> LogEntry {
    let (level, message) = match entry.event {
        Event::Message { level: Level::Debug, text } => ("debug", text.into()),
        Event::Message { level: Level::Info, text } => ("info", text.into()),
        Event::Message { level: Level::Warning, text } => ("warning", text.into()),
        Event::Message { level: Level::Error, text } => ("error", text.into()),
        Event::Answered { method, path, status, latency_micros } => {
            ("request", format!("{method} {path} {status} {:.1} ms", latency_micros as f64 / 1000.0))
        }
    };
    LogEntry {
        at: timestamp(entry.at),
        level: level.into(),
        service: entry.source.service.into(),
        version: entry.source.version.into(),
        request_id: (entry.request != RequestId::default()).then(|| entry.request.to_string()),
        message,
    }
}

pub fn app_named(platform: &Platform, id: &str) -> Result<Arc<App>> {
    Ok(platform.app_named(id).ok_or_else(|| deploy::no_such_app(id))?.app.clone())
}

pub fn checked(app: String) -> Result<String> {
    gale_manifest::check_app_id(&app).map_err(Error::Invalid)?;
    Ok(app)
}

pub fn timestamp(micros: Micros) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or_default()
}
