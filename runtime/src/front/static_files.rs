//! Serves a version's static files, without its app.

use std::ops::{Range, RangeInclusive};
use std::time::SystemTime;

use bytes::Bytes;
use flate2::Compression;
use futures_util::{TryStreamExt, stream};
use gale_machine::blocking;
use gale_manifest::StaticOptions;
use gale_sandbox::{Body, BoxError};
use headers::{
    AcceptRanges, CacheControl, ContentLength, ContentRange, ETag, Expires, HeaderMapExt, IfMatch,
    IfNoneMatch, IfRange,
};
use http::header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, EXPIRES, IF_RANGE, RANGE, VARY};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, Either, StreamBody};
use http_range::{HttpRange, HttpRangeParseError};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::{Buffers, Problem, Visit, compression, whole};
use crate::Digest;
use crate::error::Error;
use crate::objects::PIECE_BYTES;
use crate::platform::Platform;
use crate::version::StoredFile;

const CACHE_BYTES: u64 = 64 << 20;
const CACHE_ITEMS_EXPECTED: usize = 128;
const CACHE_ENTRY_BYTES: u64 = 128;
/// A larger file is streamed from storage, unless it is compressed.
const CACHED_BYTES_MAX: u64 = 1 << 20;
const COMPRESSED_BYTES: RangeInclusive<u64> = 256..=16 << 20;

pub struct StaticFiles {
    /// By digest, and by whether they are compressed.
    cache: Cache<(Digest, bool), Bytes, BySize>,
    /// For the pieces of files that are streamed.
    pieces: Buffers,
}

#[derive(Clone)]
struct BySize;

enum Selection {
    All,
    Part(Range<u64>),
    Unsatisfiable,
}

impl Default for StaticFiles {
    fn default() -> Self {
        Self {
            cache: Cache::with_weighter(CACHE_ITEMS_EXPECTED, CACHE_BYTES, BySize),
            pieces: Buffers::default(),
        }
    }
}

impl Weighter<(Digest, bool), Bytes> for BySize {
    fn weight(&self, _: &(Digest, bool), contents: &Bytes) -> u64 {
        contents.len() as u64 + CACHE_ENTRY_BYTES
    }
}

impl StaticFiles {
    pub(super) async fn serve(
        &self,
        platform: &Platform,
        visit: &Visit<'_>,
        request: &Parts,
        path: &str,
        file: StoredFile,
        options: &StaticOptions,
    ) -> Result<Response<Body>, Problem> {
        if request.method != Method::GET && request.method != Method::HEAD {
            return Err(Problem::StaticMethod);
        }
        let media_type = options.mime_type.clone().unwrap_or_else(|| media_type(path));
        let has_gzip = COMPRESSED_BYTES.contains(&file.size_bytes) && compression::suits(&media_type);
        let is_gzip =
            has_gzip && compression::is_accepted(&request.headers) && !request.headers.contains_key(RANGE);
        let tag = format!("\"{}{}\"", &file.digest.to_string()[..32], if is_gzip { "-gzip" } else { "" });
        let tag: ETag = tag.parse().expect("hexadecimal digits make a tag");

        let mut response = Response::new(whole(Bytes::new()));
        *response.headers_mut() = caching_headers(options, tag.clone(), has_gzip);
        if let Some(status) = failed_precondition(&request.headers, &tag) {
            *response.status_mut() = status;
            return Ok(response);
        }
        let range = match select(&request.headers, &tag, file.size_bytes) {
            Selection::All => 0..file.size_bytes,
            Selection::Part(range) => {
                *response.status_mut() = StatusCode::PARTIAL_CONTENT;
                response.headers_mut().typed_insert(
                    ContentRange::bytes(range.clone(), file.size_bytes).expect("it is not empty"),
                );
                range
            }
            Selection::Unsatisfiable => {
                *response.status_mut() = StatusCode::RANGE_NOT_SATISFIABLE;
                response.headers_mut().clear();
                response.headers_mut().typed_insert(ContentRange::unsatisfied_bytes(file.size_bytes));
                return Ok(response);
            }
        };

        let (length, body) = self
            .body(platform, visit, file, range, is_gzip)
            .await
            .map_err(|error| visit.unavailable(&error))?;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, media_type);
        headers.typed_insert(ContentLength(length));
        headers.typed_insert(AcceptRanges::bytes());
        if is_gzip {
            headers.insert(CONTENT_ENCODING, compression::GZIP);
        }
        *response.body_mut() = body;
        Ok(response)
    }

    /// Requests that miss the cache together share one read.
    pub(super) async fn contents(
        &self,
        platform: &Platform,
        visit: &Visit<'_>,
        digest: Digest,
        is_gzip: bool,
    ) -> Result<Bytes, Error> {
        let read = async {
            let contents = platform.objects.read_all(&visit.version.app.id, digest).await?;
            Ok(if is_gzip {
                blocking(move || compression::gzip(&contents, Compression::default())).await.into()
            } else {
                contents
            })
        };
        self.cache.get_or_insert_async(&(digest, is_gzip), read).await
    }

    async fn body(
        &self,
        platform: &Platform,
        visit: &Visit<'_>,
        file: StoredFile,
        range: Range<u64>,
        is_gzip: bool,
    ) -> Result<(u64, Body), Error> {
        if is_gzip || file.size_bytes <= CACHED_BYTES_MAX {
            let contents = self.contents(platform, visit, file.digest, is_gzip).await?;
            let contents =
                if is_gzip { contents } else { contents.slice(range.start as usize..range.end as usize) };
            return Ok((contents.len() as u64, whole(contents)));
        }
        let pieces =
            Box::pin(platform.objects.read(&visit.version.app.id, file.digest).await?.stream(range.clone()));
        let frames = stream::try_unfold((pieces, self.pieces.clone()), async |(mut pieces, buffers)| {
            let room = buffers.room(PIECE_BYTES as u32).await;
            Ok::<_, BoxError>(
                pieces.try_next().await?.map(|piece| (Frame::data(room.fill(piece)), (pieces, buffers))),
            )
        });
        Ok((range.end - range.start, Either::Right(StreamBody::new(frames).boxed_unsync())))
    }
}

pub fn media_type(path: &str) -> HeaderValue {
    let guess = mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream");
    let charset = if guess.starts_with("text/") { "; charset=utf-8" } else { "" };
    HeaderValue::try_from(format!("{guess}{charset}")).expect("a media type is plain text")
}

/// For a file behind a sign-in, whatever its handler says: no shared cache may keep it, and a
/// browser must ask again before it shows it.
pub fn make_private(headers: &mut HeaderMap) {
    headers.typed_insert(CacheControl::new().with_private().with_no_cache());
    headers.remove(EXPIRES);
}

fn caching_headers(options: &StaticOptions, tag: ETag, varies: bool) -> HeaderMap {
    let mut headers = options.headers.clone();
    headers.typed_insert(tag);
    if !headers.contains_key(CACHE_CONTROL) {
        headers.typed_insert(CacheControl::new().with_public().with_max_age(options.expiration));
        headers.typed_insert(Expires::from(SystemTime::now() + options.expiration));
    }
    if varies {
        headers.append(VARY, compression::BY_ENCODING);
    }
    headers
}

pub fn failed_precondition(headers: &HeaderMap, tag: &ETag) -> Option<StatusCode> {
    if headers.typed_get::<IfMatch>().is_some_and(|condition| !condition.precondition_passes(tag)) {
        return Some(StatusCode::PRECONDITION_FAILED);
    }
    headers
        .typed_get::<IfNoneMatch>()
        .filter(|condition| !condition.precondition_passes(tag))
        .map(|_| StatusCode::NOT_MODIFIED)
}

/// Unless the client wants it only of another version of the file.
pub fn range_asked<'a>(headers: &'a HeaderMap, tag: &ETag) -> Option<&'a HeaderValue> {
    let is_current = |condition: IfRange| !condition.is_modified(Some(tag), None);
    headers
        .get(RANGE)
        .filter(|_| !headers.contains_key(IF_RANGE) || headers.typed_get().is_some_and(is_current))
}

/// HTTP lets a server answer any range with the whole file, as this does for several at once.
fn select(headers: &HeaderMap, tag: &ETag, size_bytes: u64) -> Selection {
    match range_asked(headers, tag).map(|range| HttpRange::parse_bytes(range.as_bytes(), size_bytes)) {
        Some(Ok(ranges)) if ranges.len() == 1 && ranges[0].length > 0 => {
            Selection::Part(ranges[0].start..ranges[0].start + ranges[0].length)
        }
        Some(Err(HttpRangeParseError::NoOverlap)) => Selection::Unsatisfiable,
        _ => Selection::All,
    }
}
