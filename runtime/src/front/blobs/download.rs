//! Sends the blob that an app's response names, or a blob as an image.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use gale_sandbox::{Body, BoxError};
use gale_services::Code;
use gale_services::blobs::{Blob, Description, UNKNOWN_TYPE};
use headers::{AcceptRanges, CacheControl, ContentLength, ContentRange, ETag, HeaderMapExt};
use http::header::{
    CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_SECURITY_POLICY, CONTENT_TYPE, IF_MATCH,
    IF_NONE_MATCH, IF_RANGE, RANGE, X_CONTENT_TYPE_OPTIONS,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, Either, StreamBody};
use http_range::HttpRange;

use super::problem;
use crate::front::static_files::{failed_precondition, range_asked};
use crate::front::{Buffers, FrontEnd, Problem, Visit, whole};

pub const BLOB_KEY: HeaderName = HeaderName::from_static("x-appengine-blobkey");
const BLOB_RANGE: HeaderName = HeaderName::from_static("x-appengine-blobrange");
const NO_SNIFFING: HeaderValue = HeaderValue::from_static("nosniff");
const LARGE_PIECES_BYTES: usize = 32 << 20;
const LARGE_PIECE_BYTES: u32 = 1 << 20;
const SMALL_PIECE_BYTES: u32 = 64 << 10;
const UNCOUNTED_BYTES_MAX: usize = 16 << 10;
const PIECES_AT_ONCE: usize = 2;
const IMAGE_CACHED_FOR: Duration = Duration::from_hours(24);

/// Bounds on what the node holds for clients that are slow to take it.
#[derive(Clone)]
pub struct Downloads {
    /// These are faster. Once stalled clients hold them all, the others get small ones.
    large_pieces: Buffers,
    others: Buffers,
}

/// The headers that say which part of a file the client wants, and whether it has it already.
pub fn conditions_in(headers: &HeaderMap) -> Option<Box<HeaderMap>> {
    let is_condition = |name: &HeaderName| matches!(*name, RANGE | IF_RANGE | IF_MATCH | IF_NONE_MATCH);
    headers.keys().any(is_condition).then(|| {
        let conditions = headers.iter().filter(|(name, _)| is_condition(name));
        Box::new(conditions.map(|(name, value)| (name.clone(), value.clone())).collect())
    })
}

impl FrontEnd {
    pub(in crate::front) async fn send_blob(
        &self,
        visit: &Visit<'_>,
        conditions: Box<HeaderMap>,
        response: Response<Body>,
    ) -> Result<Response<Body>, Problem> {
        let (mut head, mut own_body) = response.into_parts();
        let (key, own_range) = (head.headers.remove(BLOB_KEY), head.headers.remove(BLOB_RANGE));
        if head.status != StatusCode::OK {
            return Ok(Response::from_parts(head, own_body));
        }
        while own_body.frame().await.transpose().map_err(|_| Problem::Crashed)?.is_some() {}
        let key = key.as_ref().and_then(|key| key.to_str().ok()).unwrap_or_default();
        let blob = visit.version.app.work.blobs.open().open(key).await.map_err(|error| match error.code {
            Code::NotFound => Problem::NotFound,
            _ => {
                visit.unavailable(&error.into());
                Problem::Unavailable { has_run: true }
            }
        })?;

        let (headers, size_bytes) = (&mut head.headers, blob.info.size_bytes);
        let tag = headers.typed_get().unwrap_or_else(|| tag_of(&blob.info.md5_in_hex()));
        headers.typed_insert(tag.clone());
        headers.typed_insert(AcceptRanges::bytes());
        headers.remove(CONTENT_RANGE);
        let range = match (failed_precondition(&conditions, &tag), &own_range) {
            (Some(status), _) => Err(status),
            (None, Some(own)) => select(Some(own).filter(|own| !own.is_empty()), size_bytes),
            // HTTP has a server ignore a unit that it does not know.
            (None, None) => select(
                range_asked(&conditions, &tag).filter(|range| range.as_bytes().starts_with(b"bytes")),
                size_bytes,
            ),
        };
        let range = match range {
            Ok(None) => 0..size_bytes,
            Ok(Some(range)) => {
                head.status = StatusCode::PARTIAL_CONTENT;
                headers
                    .typed_insert(ContentRange::bytes(range.clone(), size_bytes).expect("it is not empty"));
                range
            }
            Err(status) => {
                for name in [CONTENT_TYPE, CONTENT_ENCODING, CONTENT_LENGTH] {
                    headers.remove(name);
                }
                if status == StatusCode::RANGE_NOT_SATISFIABLE {
                    headers.typed_insert(ContentRange::unsatisfied_bytes(size_bytes));
                }
                head.status = status;
                return Ok(Response::from_parts(head, whole(Bytes::new())));
            }
        };
        set_type(headers, &blob.info.description);
        headers.typed_insert(ContentLength(range.end - range.start));
        Ok(Response::from_parts(head, self.downloads.body_of(blob, range)?))
    }

    pub(in crate::front) async fn send_image(
        &self,
        visit: &Visit<'_>,
        name: &str,
        request: &Parts,
    ) -> Result<Response<Body>, Problem> {
        if request.method != Method::GET && request.method != Method::HEAD {
            return Err(Problem::StaticMethod);
        }
        let blobs = visit.version.app.work.blobs.open();
        let thumbnail = blobs.thumbnail(name).await.map_err(|error| problem(visit, error))?;
        let (mut response, tag) = (Response::new(whole(Bytes::new())), tag_of(name));
        if let Some(status) = failed_precondition(&request.headers, &tag) {
            *response.status_mut() = status;
        } else {
            let time_max = visit.loaded.manifest.request_timeout.min(self.platform.config.request_timeout);
            let file = tokio::time::timeout(time_max, blobs.render(&thumbnail))
                .await
                .map_err(|_| Problem::Timeout)?;
            *response.body_mut() = whole(self.downloads.hold(file.map_err(|error| problem(visit, error))?)?);
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(thumbnail.media_type));
        }
        let headers = response.headers_mut();
        headers.typed_insert(tag);
        headers.typed_insert(CacheControl::new().with_public().with_max_age(IMAGE_CACHED_FOR));
        headers.insert(X_CONTENT_TYPE_OPTIONS, NO_SNIFFING);
        Ok(response)
    }
}

/// A visitor who could choose the type could put a page of their own on the app's origin.
fn set_type(headers: &mut HeaderMap, Description { content_type, is_uploaded, .. }: &Description) {
    let own_type = HeaderValue::from_str(content_type).ok().filter(|_| !is_uploaded);
    let chosen =
        headers.entry(CONTENT_TYPE).or_insert(own_type.unwrap_or(HeaderValue::from_static(UNKNOWN_TYPE)));
    // Some frameworks give every response the type of a page, and SVG runs scripts too.
    let chosen = String::from_utf8_lossy(chosen.as_bytes()).to_ascii_lowercase();
    if *is_uploaded && (chosen.contains("html") || chosen.contains("xml")) {
        headers.entry(CONTENT_SECURITY_POLICY).or_insert(HeaderValue::from_static("sandbox allow-downloads"));
    }
    headers.insert(X_CONTENT_TYPE_OPTIONS, NO_SNIFFING);
}

fn tag_of(checked: &str) -> ETag {
    format!("\"{checked}\"").parse().expect("it has only letters, digits and a few signs")
}

/// As on App Engine, several ranges are refused.
fn select(range: Option<&HeaderValue>, size_bytes: u64) -> Result<Option<Range<u64>>, StatusCode> {
    let parse = |range: &HeaderValue| match HttpRange::parse_bytes(range.as_bytes(), size_bytes).as_deref() {
        Ok([only]) if only.length > 0 => Ok(only.start..only.start + only.length),
        _ => Err(StatusCode::RANGE_NOT_SATISFIABLE),
    };
    range.map(parse).transpose()
}

impl Default for Downloads {
    fn default() -> Self {
        Self { large_pieces: Buffers::of(LARGE_PIECES_BYTES), others: Buffers::default() }
    }
}

impl Downloads {
    fn body_of(&self, blob: Blob, range: Range<u64>) -> Result<Body, Problem> {
        match blob.packed() {
            Some(contents) => {
                Ok(whole(self.hold(contents.clone())?.slice(range.start as usize..range.end as usize)))
            }
            None => Ok(self.clone().pieces(blob.into(), range)),
        }
    }

    fn hold(&self, contents: Bytes) -> Result<Bytes, Problem> {
        if contents.len() <= UNCOUNTED_BYTES_MAX {
            return Ok(contents);
        }
        let room =
            self.others.try_room(contents.len() as u32).ok_or(Problem::Overloaded { has_run: true })?;
        Ok(room.fill(contents))
    }

    fn pieces(self, blob: Arc<Blob>, Range { mut start, end }: Range<u64>) -> Body {
        let reads = std::iter::from_fn(move || {
            let large = self.large_pieces.try_room(LARGE_PIECE_BYTES);
            let piece_bytes = if large.is_some() { LARGE_PIECE_BYTES } else { SMALL_PIECE_BYTES };
            let (blob, others, range) =
                (blob.clone(), self.others.clone(), start..end.min(start + u64::from(piece_bytes)));
            start = range.end;
            (!range.is_empty()).then_some(async move {
                let room = match large {
                    Some(room) => room,
                    None => others.room(piece_bytes).await,
                };
                Ok::<_, BoxError>(Frame::data(room.fill(blob.read(range).await?)))
            })
        });
        Either::Right(StreamBody::new(stream::iter(reads).buffered(PIECES_AT_ONCE)).boxed_unsync())
    }
}
