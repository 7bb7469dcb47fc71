//! Why an outbound request failed.

use std::error::Error;
use std::io;
use std::time::Duration;

use super::{DEPTH_MAX, HEAD_BYTES_MAX, REQUEST_BYTES_MAX, RESPONSE_BYTES_MAX};
use crate::Code;

#[derive(Clone, Debug, thiserror::Error)]
pub enum FetchError {
    #[error("it is not a public address; the operator can add it to `allow` under [fetch] in gale.toml")]
    AddressRefused,
    #[error("its port is not one of 80 to 90, 440 to 450, or 1024 and above")]
    PortRefused,
    #[error("CONNECT is not allowed")]
    MethodRefused,
    #[error("the URL has no valid host and port")]
    BadUrl,
    #[error("apps have called each other {DEPTH_MAX} deep, which looks like a loop")]
    Loop,
    #[error("its headers or its URL have over {HEAD_BYTES_MAX} bytes")]
    HeadTooLarge,
    #[error("its body has over {} MiB", REQUEST_BYTES_MAX >> 20)]
    RequestTooLarge,
    #[error("the response has over {} MiB", RESPONSE_BYTES_MAX >> 20)]
    ResponseTooLarge,
    #[error("too many connections are open")]
    TooManyConnections,
    #[error("the name cannot be resolved: {0}")]
    UnknownName(String),
    #[error("the connection was refused")]
    ConnectionRefused,
    #[error("no connection was made in {0:?}")]
    ConnectTimedOut(Duration),
    #[error("the server sent nothing for {0:?}")]
    TimedOut(Duration),
    #[error("{0}")]
    Certificate(String),
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("{0}")]
    Broken(String),
}

impl From<FetchError> for crate::Error {
    fn from(error: FetchError) -> Self {
        use FetchError::*;
        let code = match error {
            AddressRefused | PortRefused | MethodRefused | Loop => Code::NotAllowed,
            BadUrl => Code::Invalid,
            HeadTooLarge | RequestTooLarge | ResponseTooLarge => Code::TooLarge,
            ConnectTimedOut(_) | TimedOut(_) => Code::TimedOut,
            TooManyConnections => Code::Unavailable,
            UnknownName(_) | ConnectionRefused | Certificate(_) | Tls(_) => Code::Upstream,
            Broken(_) => Code::OutcomeUnknown,
        };
        code.because(format!("the fetch failed: {error}"))
    }
}

impl FetchError {
    /// Finds the cause among the wrappers that hyper and rustls put around it.
    pub(super) fn cause_of(error: &(dyn Error + 'static)) -> Self {
        let io_error = error.downcast_ref::<io::Error>();
        if let Some(known) = error.downcast_ref::<Self>() {
            return known.clone();
        } else if io_error.is_some_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
            return Self::ConnectionRefused;
        } else if error.is::<tower::timeout::error::Elapsed>() {
            return Self::ConnectTimedOut(super::CONNECT_TIME_MAX);
        }
        // An `io::Error` skips its inner error when asked for its source.
        let inner = io_error.and_then(io::Error::get_ref).map(|inner| inner as _).or(error.source());
        match (error.downcast_ref::<rustls::Error>(), inner) {
            (Some(rustls::Error::InvalidCertificate(_)), _) => Self::Certificate(error.to_string()),
            (Some(_), _) => Self::Tls(error.to_string()),
            (None, Some(inner)) => Self::cause_of(inner),
            (None, None) => Self::Broken(error.to_string()),
        }
    }
}
