use gale_machine::FormatError;
use gale_network::CallError;
use serde::{Deserialize, Serialize};

/// After any error but `OutcomeUnknown`, nothing of the batch was written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no such table")]
    NoTable,
    #[error("the table has no column family {0:?}")]
    NoFamily(String),
    #[error("the table already has a column family {0:?}")]
    FamilyExists(String),
    #[error("the disk is full")]
    DiskFull,
    /// Try again later.
    #[error("{0}")]
    Unavailable(String),
    /// The tablet is between servers, or its server is down. Try again later.
    #[error("{0}")]
    Elsewhere(String),
    /// Trying again will not help.
    #[error("{0}")]
    Damaged(String),
    /// The batch may appear at any time.
    #[error("the write may or may not have happened: {0}")]
    OutcomeUnknown(String),
    #[error("the batch has rows on several servers")]
    Scattered,
    /// The [`Home`](crate::Home) that the batch came from, or the tablet, has a new holder.
    #[error("another server has taken over")]
    Deposed,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn elsewhere(table: &str) -> Self {
        Self::Elsewhere(format!("a tablet of {table} has no server yet"))
    }

    /// For a call that does no harm when it is made twice.
    pub(crate) fn into_repeatable(self) -> Self {
        if let Self::OutcomeUnknown(cause) = self { Self::Elsewhere(cause) } else { self }
    }
}

impl From<gale_gfs::Error> for Error {
    fn from(error: gale_gfs::Error) -> Self {
        use gale_gfs::Error::*;
        match error {
            DiskFull => Self::DiskFull,
            NotFound(_) | Damaged(_) | Refused(_) => Self::Damaged(error.to_string()),
            Exists(_) | Unavailable(_) => Self::Unavailable(error.to_string()),
            Fenced(_) => Self::Elsewhere(error.to_string()),
        }
    }
}

impl From<gale_chubby::Error> for Error {
    fn from(error: gale_chubby::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Undelivered(cause) => Self::Elsewhere(cause),
            CallError::Unanswered(cause) => Self::OutcomeUnknown(cause),
        }
    }
}

impl From<FormatError> for Error {
    fn from(error: FormatError) -> Self {
        Self::Damaged(error.to_string())
    }
}
