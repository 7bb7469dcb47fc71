//! Why a service refused a call, or could not do it.

use gale_machine::FormatError;
use gale_network::CallError;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
}

/// After any but `OutcomeUnknown`, nothing was stored. A fetch that timed out, or whose response was
/// too large, may still have reached its server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    Invalid,
    NotFound,
    AlreadyExists,
    BadAddress,
    BadImage,
    TooLarge,
    NotAllowed,
    OverQuota,
    TimedOut,
    /// The server of a fetch cannot be found, reached or trusted.
    Upstream,
    /// Try again later.
    Unavailable,
    OutcomeUnknown,
    /// Trying again will not help.
    Internal,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into() }
    }
}

impl From<gale_entities::Error> for Error {
    fn from(error: gale_entities::Error) -> Self {
        let code = match error {
            gale_entities::Error::OutcomeUnknown(_) => Code::OutcomeUnknown,
            gale_entities::Error::Invalid(_) => Code::Invalid,
            gale_entities::Error::Damaged(_) => Code::Internal,
            gale_entities::Error::OverQuota => Code::OverQuota,
            _ => Code::Unavailable,
        };
        code.because(error.to_string())
    }
}

impl From<gale_bigtable::Error> for Error {
    fn from(error: gale_bigtable::Error) -> Self {
        gale_entities::Error::from(error).into()
    }
}

impl From<gale_gfs::Error> for Error {
    fn from(error: gale_gfs::Error) -> Self {
        gale_bigtable::Error::from(error).into()
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Undelivered(cause) => Code::Unavailable.because(cause),
            CallError::Unanswered(cause) => Code::OutcomeUnknown.because(cause),
        }
    }
}

impl From<FormatError> for Error {
    fn from(error: FormatError) -> Self {
        Code::Internal.because(error.to_string())
    }
}

pub(crate) fn require(holds: bool, rule: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Code::Invalid.because(rule())) }
}

/// Runs `work` to its end, even if the caller leaves.
pub(crate) async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(gale_trace::follow(work))
        .await
        .unwrap_or_else(|error| Err(Code::OutcomeUnknown.because(error.to_string())))
}

/// Someone's text, cut short and escaped, for a message.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN_BYTES_MAX: usize = 100;
    let shown = &text[..text.floor_char_boundary(SHOWN_BYTES_MAX)];
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}
