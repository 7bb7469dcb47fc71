use gale_machine::FormatError;
use gale_network::CallError;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    #[error("the GFS file {0} does not exist")]
    NotFound(String),
    #[error("the GFS file {0} exists already")]
    Exists(String),
    /// Someone else writes now. Stop.
    #[error("another writer has taken over {0}")]
    Fenced(String),
    /// Try again once there is room.
    #[error("the disk is full")]
    DiskFull,
    /// Trying again will not help.
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    /// The node cannot start as it is set up.
    #[error("{0}")]
    Refused(String),
    /// A change may or may not have happened.
    #[error("{0}")]
    Unavailable(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<gale_chubby::Error> for Error {
    fn from(error: gale_chubby::Error) -> Self {
        match error {
            gale_chubby::Error::Format(_) | gale_chubby::Error::Twin(_) => Self::Refused(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<FormatError> for Error {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::Unknown { .. } => Self::Refused(error.to_string()),
            FormatError::Damaged { .. } => Self::Damaged(error.to_string()),
        }
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(format!("the disk failed: {error}"))
    }
}
