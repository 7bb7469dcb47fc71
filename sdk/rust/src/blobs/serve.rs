//! A response that tells the node to send a blob.

use std::ops::{Bound, RangeBounds};

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::http::response::Builder;
use axum::response::{IntoResponse, Response};

use crate::{Error, ErrorKind};

/// The node answers ranges and conditional requests for it, and 404 if there is no such blob.
#[must_use = "it is a response, for a handler to return"]
pub struct Serve(Option<Builder>);

/// Unless you give a type, a blob that the app wrote has its own, and one that was uploaded goes out
/// as `application/octet-stream`.
pub fn serve(key: impl AsRef<str>) -> Serve {
    // A key often comes from the request's path, and one that no header could hold names no blob.
    let key =
        Some(key.as_ref()).filter(|key| key.len() < 1000 && key.bytes().all(|byte| byte.is_ascii_graphic()));
    Serve(key.map(|key| Response::builder().header("x-appengine-blobkey", key)))
}

impl Serve {
    pub fn content_type(self, content_type: &str) -> Self {
        self.header(CONTENT_TYPE.as_str(), content_type)
    }

    /// Has the browser save it under this name, which may be any text.
    pub fn save_as(self, filename: &str) -> Self {
        let escaped = form_urlencoded::byte_serialize(filename.as_bytes()).collect::<String>();
        let escaped = escaped.replace('+', "%20").replace('*', "%2A");
        self.header(CONTENT_DISPOSITION.as_str(), &format!("attachment; filename*=UTF-8''{escaped}"))
    }

    /// Sends these bytes, whatever range the client asked for.
    pub fn range(self, range: impl RangeBounds<u64>) -> Self {
        let first = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let last = match range.end_bound() {
            Bound::Included(end) => end.to_string(),
            Bound::Excluded(end) => (i128::from(*end) - 1).to_string(),
            Bound::Unbounded => String::new(),
        };
        self.header("x-appengine-blobrange", &format!("bytes={first}-{last}"))
    }

    fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.map(|mut response| {
            response.headers_mut().map(|headers| headers.remove(name));
            response.header(name, value)
        }))
    }
}

impl IntoResponse for Serve {
    fn into_response(self) -> Response {
        let Some(response) = self.0 else { return StatusCode::NOT_FOUND.into_response() };
        let invalid = |error| Error::of(ErrorKind::Invalid, format!("cannot serve the blob: {error}"));
        response.body(Body::empty()).map_err(invalid).into_response()
    }
}
