use gale_machine::FormatError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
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
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error(
        "the chunks on this disk belong to another installation than the Chubby cell does; restore the data folder as a whole"
    )]
    ForeignDisk,
    /// A change may or may not have happened.
    #[error("{0}")]
    Unavailable(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<gale_chubby::Error> for Error {
    fn from(error: gale_chubby::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(format!("the disk failed: {error}"))
    }
}
