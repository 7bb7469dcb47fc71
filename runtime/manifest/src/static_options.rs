//! How a static handler answers: its caching, media type and extra headers.

use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use crate::duration;
use crate::field::{Field, Section};
use crate::problem::Problem;

pub(crate) const EXPIRATION_DEFAULT: Duration = Duration::from_secs(600);
/// Keeps an `Expires` date within the years that HTTP can write.
const EXPIRATION_DAYS_MAX: u64 = 365_000;
const HEADERS_MAX: usize = 64;
/// Room for a long Content-Security-Policy.
const HEADER_VALUE_BYTES_MAX: usize = 8 << 10;

/// These describe the connection or the encoding of the body, which only the front end knows.
const RESERVED_HEADERS: &[&str] = &[
    "connection",
    "content-encoding",
    "content-length",
    "date",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "server",
    "te",
    "trailer",
    "trailers",
    "transfer-encoding",
    "upgrade",
];

/// What a static handler adds to its responses.
#[derive(Debug, Clone)]
pub struct StaticOptions {
    /// How long a client may cache the file.
    pub expiration: Duration,
    /// From `mime_type`, or from a `Content-Type` in `http_headers`.
    pub mime_type: Option<HeaderValue>,
    /// The rest of `http_headers`.
    pub headers: HeaderMap,
    /// Whether a missing file passes the request on to the next handler, in place of a 404.
    pub require_matching_file: bool,
}

impl StaticOptions {
    pub(crate) fn read(handler: &Section, default_expiration: Duration) -> Result<Self, Problem> {
        let mut headers = handler.read("http_headers", read_headers)?.unwrap_or_default();
        let mime_type = match (handler.get("mime_type"), headers.remove(CONTENT_TYPE)) {
            (Some(field), Some(_)) => {
                let clash = "conflicts with `Content-Type` in `http_headers`; keep only one";
                return Err(field.problem(clash));
            }
            (Some(field), None) => Some(read_mime_type(field)?),
            (None, content_type) => content_type,
        };
        Ok(Self {
            expiration: handler.read("expiration", read_expiration)?.unwrap_or(default_expiration),
            mime_type,
            headers,
            require_matching_file: handler.read("require_matching_file", Field::boolean)?.unwrap_or(false),
        })
    }
}

pub(crate) fn read_expiration(field: Field) -> Result<Duration, Problem> {
    let expiration = duration::read(field)?;
    if expiration > Duration::from_hours(24 * EXPIRATION_DAYS_MAX) {
        return Err(field.expected(format_args!("at most `{EXPIRATION_DAYS_MAX}d`")));
    }
    Ok(expiration)
}

pub(crate) fn read_mime_type(field: Field) -> Result<HeaderValue, Problem> {
    let essence = field.text()?.split(';').next().unwrap_or_default().trim();
    // Both halves are tokens, as a header's name is.
    let is_token = |text: &str| HeaderName::try_from(text).is_ok();
    match essence.split_once('/') {
        Some((kind, subtype)) if is_token(kind) && is_token(subtype) => read_header_value(field),
        _ => Err(field.expected("a media type such as `text/html`")),
    }
}

fn read_headers(field: Field) -> Result<HeaderMap, Problem> {
    let entries = field.entries()?;
    if entries.len() > HEADERS_MAX {
        return Err(field.problem(format_args!("is over the limit of {HEADERS_MAX} headers; remove some")));
    }
    let mut headers = HeaderMap::new();
    for entry in entries {
        let name = HeaderName::try_from(entry.key)
            .map_err(|_| entry.problem("cannot name a header; use letters, digits and hyphens"))?;
        if RESERVED_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("x-appengine") {
            return Err(entry.problem("is a header that only Gale may set; remove it"));
        }
        headers.append(name, read_header_value(entry)?);
    }
    Ok(headers)
}

fn read_header_value(field: Field) -> Result<HeaderValue, Problem> {
    // A value folded with `>` ends in a line break.
    let text = field.text()?.trim();
    if text.len() > HEADER_VALUE_BYTES_MAX {
        return Err(field.expected(format_args!("at most {HEADER_VALUE_BYTES_MAX} bytes long")));
    }
    match HeaderValue::from_str(text) {
        Ok(value) if text.is_ascii() => Ok(value),
        _ => Err(field.expected("one line of printable ASCII")),
    }
}
