use gale_machine::FormatError;

/// After any error but `OutcomeUnknown`, nothing of the batch was written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("the disk is full")]
    DiskFull,
    /// Try again later.
    #[error("{0}")]
    Unavailable(String),
    /// Trying again will not help.
    #[error("{0}")]
    Damaged(String),
    /// The batch may appear until [`Bigtable::settle`](crate::Bigtable::settle) next succeeds.
    #[error("the write may or may not have happened: {0}")]
    OutcomeUnknown(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<gale_gfs::Error> for Error {
    fn from(error: gale_gfs::Error) -> Self {
        use gale_gfs::Error::*;
        match error {
            DiskFull => Self::DiskFull,
            NotFound(_) | Damaged(_) | Format(_) | ForeignDisk => Self::Damaged(error.to_string()),
            Exists(_) | Fenced(_) | Unavailable(_) => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<gale_chubby::Error> for Error {
    fn from(error: gale_chubby::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<FormatError> for Error {
    fn from(error: FormatError) -> Self {
        Self::Damaged(error.to_string())
    }
}
