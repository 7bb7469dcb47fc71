//! What a server answered.

use axum::http::{HeaderMap, StatusCode};
use serde::de::DeserializeOwned;

use crate::{Error, ErrorKind, Result};

/// A 4xx or a 5xx is a response too.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// After any redirects.
    pub url: String,
    pub is_truncated: bool,
}

impl Response {
    /// As UTF-8, with U+FFFD for what is not.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| {
            Error::of(ErrorKind::Upstream, format!("{} did not send the JSON expected: {error}", self.host()))
        })
    }

    /// Makes a 4xx or a 5xx an error.
    pub fn error_for_status(self) -> Result<Self> {
        if self.status.is_client_error() || self.status.is_server_error() {
            return Err(Error::of(ErrorKind::Upstream, format!("{} answered {}", self.host(), self.status)));
        }
        Ok(self)
    }

    /// The rest of a URL may hold a secret, and errors are logged.
    fn host(&self) -> &str {
        self.url.split('/').nth(2).unwrap_or_default()
    }
}
