//! The admin API's routes for an app's blobs.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::response::IntoResponse;
use gale_machine::uninterrupted;
use gale_services::blobs::{BlobInfo, UNKNOWN_TYPE};
use http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};

use super::bodies::contents_of;
use super::{Node, app_named};
use crate::api::{BlobQuery, BlobSummary, timestamp};
use crate::error::Result;

const LISTED_BY_DEFAULT: u32 = 100;

pub async fn list(
    State(platform): Node,
    Path(app): Path<String>,
    Query(query): Query<BlobQuery>,
) -> Result<Json<Vec<BlobSummary>>> {
    let summarise = |blob: BlobInfo| BlobSummary {
        md5: blob.md5_in_hex(),
        key: blob.key,
        filename: blob.description.filename,
        content_type: blob.description.content_type,
        size_bytes: blob.size_bytes,
        created: timestamp(blob.created),
    };
    let blobs = app_named(&platform, &app)?.work.blobs.open();
    let listed = blobs.list(query.after.as_deref(), query.limit.unwrap_or(LISTED_BY_DEFAULT)).await?;
    Ok(Json(listed.into_iter().map(summarise).collect()))
}

/// Never under its own type, or a visitor's page could run where the console does.
pub async fn download(
    State(platform): Node,
    Path((app, key)): Path<(String, String)>,
) -> Result<impl IntoResponse> {
    let blob = app_named(&platform, &app)?.work.blobs.open().open(&key).await?;
    let headers = [(CONTENT_TYPE, UNKNOWN_TYPE), (CONTENT_DISPOSITION, "attachment")];
    Ok((headers, [(CONTENT_LENGTH, blob.info.size_bytes)], Body::from_stream(contents_of(blob, 0))))
}

pub async fn delete(State(platform): Node, Path((app, key)): Path<(String, String)>) -> Result<Json<()>> {
    let blobs = app_named(&platform, &app)?.work.blobs.open();
    Ok(Json(uninterrupted(async move { blobs.delete(vec![key]).await }).await?))
}
