//! One error type, which `?` makes from any other and which a handler can return.

use std::fmt;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::platform::errors as host;

/// Above every service's own limit, and below what the host traps on.
const CALL_BYTES_MAX: usize = 36 << 20;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// As a response, a 4xx error shows its message to the client. A 5xx error goes to the log, and
/// the client sees only the status.
pub struct Error {
    kind: ErrorKind,
    status: StatusCode,
    cause: Box<dyn std::error::Error + Send + Sync>,
}

/// After any error of a write but `OutcomeUnknown`, nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Other transactions kept winning. 503.
    Contended,
    /// 409.
    AlreadyExists,
    /// 404.
    NotFound,
    /// The entity no longer has the version that the write asked for. 409.
    Conflict,
    /// An argument, such as a key or a query, breaks a rule. 500.
    Invalid,
    /// A cursor is damaged, or comes from another query. 400.
    InvalidCursor,
    /// The query needs a composite index that is absent or not ready. 500.
    NeedsIndex,
    /// A value does not fit the Rust type, or the type does not fit Datastore. 500.
    Conversion,
    /// Try again later. 503.
    Unavailable,
    /// The write may or may not have happened. Read before you try again. 503.
    OutcomeUnknown,
    /// It is not one e-mail address. 400.
    BadAddress,
    /// The file is damaged, or is no image. 400.
    BadImage,
    /// A value, a message, a task, a body or an image passes its limit. 500, or 413 for an image.
    TooLarge,
    /// The operator does not allow this sender, attachment or address. 500.
    NotAllowed,
    /// 503.
    OverQuota,
    /// 504.
    TimedOut,
    /// A server that was fetched from cannot be reached, or did not answer as it should. 502.
    Upstream,
    /// Any other error, such as the app's own.
    Other,
}

impl Error {
    /// An error of the app's own, which answers with this status.
    pub fn new(status: StatusCode, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { kind: ErrorKind::Other, status, cause: cause.into() }
    }

    pub(crate) fn of(kind: ErrorKind, message: impl Into<String>) -> Self {
        let status = match kind {
            ErrorKind::InvalidCursor | ErrorKind::BadAddress | ErrorKind::BadImage => StatusCode::BAD_REQUEST,
            ErrorKind::TimedOut => StatusCode::GATEWAY_TIMEOUT,
            ErrorKind::Upstream => StatusCode::BAD_GATEWAY,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::AlreadyExists | ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::Contended
            | ErrorKind::Unavailable
            | ErrorKind::OutcomeUnknown
            | ErrorKind::OverQuota => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { kind, status, cause: message.into().into() }
    }

    pub(crate) fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The error that this one was made from, if it has this type.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.cause.downcast_ref()
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Error {
    fn from(cause: E) -> Self {
        let any: &dyn std::error::Error = &cause;
        // A blob's reader and writer must wrap the host's errors in those of `std::io`.
        let wrapped = any.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref()?.downcast_ref());
        let Some(host::Error { code, message }) = wrapped.or(any.downcast_ref()) else {
            return Self::new(StatusCode::INTERNAL_SERVER_ERROR, cause);
        };
        let kind = match code {
            host::Code::Invalid => ErrorKind::Invalid,
            host::Code::NotFound => ErrorKind::NotFound,
            host::Code::AlreadyExists => ErrorKind::AlreadyExists,
            host::Code::BadAddress => ErrorKind::BadAddress,
            host::Code::BadImage => ErrorKind::BadImage,
            host::Code::TooLarge => ErrorKind::TooLarge,
            host::Code::NotAllowed => ErrorKind::NotAllowed,
            host::Code::OverQuota => ErrorKind::OverQuota,
            host::Code::TimedOut => ErrorKind::TimedOut,
            host::Code::Upstream => ErrorKind::Upstream,
            host::Code::Unavailable => ErrorKind::Unavailable,
            host::Code::OutcomeUnknown => ErrorKind::OutcomeUnknown,
            host::Code::Internal => ErrorKind::Other,
        };
        Self::of(kind, message)
    }
}

/// Refuses a call to the host, with this many bytes, that would trap.
pub(crate) fn check_call(bytes: usize) -> Result<()> {
    if !crate::IS_HOSTED {
        return Err(Error::of(
            ErrorKind::Unavailable,
            "the services are only there inside Gale; try `gale dev`",
        ));
    } else if bytes > CALL_BYTES_MAX {
        return Err(Error::of(ErrorKind::TooLarge, format!("{bytes} bytes are more than any call takes")));
    }
    Ok(())
}

impl From<Error> for Box<dyn std::error::Error + Send + Sync> {
    fn from(error: Error) -> Self {
        error.cause
    }
}

impl From<Error> for Box<dyn std::error::Error> {
    fn from(error: Error) -> Self {
        error.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut text = self.cause.to_string();
        for cause in
            std::iter::successors(self.cause.source(), |cause| cause.source()).map(ToString::to_string)
        {
            // Many errors repeat their source in their own message.
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        out.write_str(&text)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?}: {self}", self.kind)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        if !self.status.is_server_error() {
            return (self.status, format!("{self}\n")).into_response();
        }
        log::error!("{self}");
        (self.status, format!("{}\n", self.status)).into_response()
    }
}
