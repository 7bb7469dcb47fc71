//! Gzip, for text that is worth it and clients that take it.

use std::io::Write;
use std::ops::RangeInclusive;

use flate2::Compression;
use flate2::write::GzEncoder;
use gale_sandbox::Body;
use http::header::{
    ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, VARY,
};
use http::{HeaderMap, HeaderValue, Response};
use http_body::Body as _;
use http_body_util::{BodyExt, Either};

/// Less fits in one packet anyway, and more would hold up the thread.
const DYNAMIC_BYTES: RangeInclusive<u64> = 1024..=256 << 10;
pub const GZIP: HeaderValue = HeaderValue::from_static("gzip");
pub const BY_ENCODING: HeaderValue = HeaderValue::from_static("Accept-Encoding");

pub fn is_accepted(headers: &HeaderMap) -> bool {
    let offers = headers
        .get_all(ACCEPT_ENCODING)
        .iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(','));
    offers.map(|offer| offer.split_once(';').unwrap_or((offer, ""))).any(|(coding, weight)| {
        let is_refused = weight.split_once('=').is_some_and(|(_, weight)| weight.trim().parse() == Ok(0.0));
        coding.trim().eq_ignore_ascii_case("gzip") && !is_refused
    })
}

pub fn suits(media_type: &HeaderValue) -> bool {
    let essence = media_type.to_str().unwrap_or_default().split(';').next().unwrap_or_default().trim();
    essence.starts_with("text/")
        || ["json", "/javascript", "xml", "/wasm", "/ttf", "/otf", "icon"]
            .iter()
            .any(|end| essence.ends_with(end))
}

pub fn gzip(contents: &[u8], effort: Compression) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::with_capacity(contents.len() / 3), effort);
    encoder.write_all(contents).and_then(|()| encoder.finish()).expect("a vector takes every write")
}

/// For an app's responses. One that is streamed goes out as it is, so that no piece is held back.
pub async fn apply(response: Response<Body>, is_accepted: bool) -> Response<Body> {
    let (mut head, body) = response.into_parts();
    let headers = &mut head.headers;
    let forbids_change = |line: &HeaderValue| line.to_str().is_ok_and(|line| line.contains("no-transform"));
    let is_suitable = DYNAMIC_BYTES.contains(&body.size_hint().lower())
        && headers.get(CONTENT_TYPE).is_some_and(suits)
        && !(headers.contains_key(CONTENT_ENCODING) || headers.contains_key(CONTENT_RANGE))
        && !headers.get_all(CACHE_CONTROL).iter().any(forbids_change);
    if is_suitable {
        headers.append(VARY, BY_ENCODING);
    }
    match body {
        Either::Left(whole) if is_suitable && is_accepted => {
            let Ok(contents) = whole.collect().await;
            headers.remove(CONTENT_LENGTH);
            headers.insert(CONTENT_ENCODING, GZIP);
            // A strong tag promises the very bytes that the app sent.
            let strong = headers.get(ETAG).filter(|tag| tag.as_bytes().starts_with(b"\""));
            if let Some(Ok(weak)) =
                strong.map(|tag| HeaderValue::from_bytes(&[b"W/", tag.as_bytes()].concat()))
            {
                headers.insert(ETAG, weak);
            }
            Response::from_parts(head, super::whole(gzip(&contents.to_bytes(), Compression::fast())))
        }
        body => Response::from_parts(head, body),
    }
}
