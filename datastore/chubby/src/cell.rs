//! What a cell offers. It is kept to what etcd can also do.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gale_machine::FormatError;
use gale_network::Address;
use serde::{Deserialize, Serialize};

/// Counts the cell's commits. It never goes back, even across restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revision(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SessionId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub path: String,
    pub contents: Bytes,
    /// The commit that last wrote it.
    pub revision: Revision,
}

pub struct Listing {
    /// In order of path.
    pub files: Vec<File>,
    pub revision: Revision,
    /// Revisions of different cells do not compare.
    pub cell: u64,
}

#[derive(Clone, Debug)]
pub enum Condition {
    Absent(String),
    Unchanged(String, Revision),
}

impl Condition {
    pub fn path(&self) -> &str {
        self.expectation().0
    }

    pub(crate) fn expectation(&self) -> (&str, Option<Revision>) {
        match self {
            Self::Absent(path) => (path, None),
            Self::Unchanged(path, revision) => (path, Some(*revision)),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Change {
    Write(String, Bytes),
    /// Writes a file that goes away with the session.
    WriteEphemeral(String, Bytes, SessionId),
    Delete(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Nothing was changed.
    #[error("{0} was changed by someone else")]
    Conflict(String),
    /// Nothing was changed, and the session's locks are gone.
    #[error("the Chubby session has ended")]
    SessionEnded,
    /// Nothing was changed.
    #[error("{0} is larger than a Chubby file may be")]
    TooLarge(String),
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("a running node, at {0}, has a copy of this data folder; give each node its own, starting empty")]
    Twin(Address),
    /// A commit may or may not have happened. Read before trying again.
    #[error("Chubby is unavailable: {0}")]
    Unavailable(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Below etcd's default limit on a request, 1.5 MiB.
pub(crate) const FILE_BYTES_MAX: usize = 1 << 20;

#[async_trait]
pub trait Cell: Send + Sync + 'static {
    async fn read(&self, path: &str) -> Result<Option<File>>;

    async fn list(&self, prefix: &str) -> Result<Listing>;

    /// Durably makes all the changes if all the conditions hold, and otherwise none.
    async fn commit(&self, conditions: Vec<Condition>, changes: Vec<Change>) -> Result<Revision>;

    /// Returns once a file under `prefix` may have changed after `seen`. List again to find out.
    async fn watch(&self, prefix: &str, seen: Revision) -> Result<()>;

    /// The cell keeps the session for at least `lease` after this call and after each renewal.
    async fn open_session(&self, lease: Duration) -> Result<SessionId>;

    async fn renew_session(&self, session: SessionId) -> Result<()>;

    async fn close_session(&self, session: SessionId) -> Result<()>;
}

impl dyn Cell {
    /// Gives the file's contents, which are `proposal` if nobody has written it yet.
    pub async fn agree_on(&self, path: &str, proposal: Bytes) -> Result<Bytes> {
        loop {
            if let Some(file) = self.read(path).await? {
                return Ok(file.contents);
            }
            let write = Change::Write(path.into(), proposal.clone());
            match self.commit(vec![Condition::Absent(path.into())], vec![write]).await {
                Err(Error::Conflict(_)) => {}
                outcome => return outcome.map(|_| proposal),
            }
        }
    }
}
