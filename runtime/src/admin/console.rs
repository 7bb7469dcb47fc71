//! The console's files, which are inside the binary. They hold no data, so they need no token.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use include_dir::{Dir, include_dir};

use crate::error::{Error, Result};
use crate::platform::Platform;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

/// Its own files alone, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn routes() -> Router<Arc<Platform>> {
    Router::new()
        .route("/", get(async || file("index.html")))
        .route("/console/{*path}", get(async |Path(path): Path<String>| file(&path)))
}

pub fn has_path(path: &str) -> bool {
    path == "/" || path.starts_with("/console/")
}

fn file(path: &str) -> Result<Response> {
    let file = FILES.get_file(path).ok_or_else(|| Error::NotFound("the console has no such file".into()))?;
    let media_type = format!("{}; charset=utf-8", mime_guess::from_path(path).first_or_text_plain());
    let headers =
        [(CONTENT_TYPE, &*media_type), (CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "same-origin")];
    Ok((headers, file.contents()).into_response())
}
