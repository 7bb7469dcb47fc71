//! A table's column families, and how long each keeps its versions.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Family {
    /// Cells store this in place of the name. Zero is not a family.
    pub id: u16,
    pub name: String,
    pub retention: Retention,
}

/// Compactions carry this out, so a read may still see a version that is due to go.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Retention {
    Newest,
    MaxAge(Duration),
    /// All that a read at any time in this window needs. An empty value means "deleted", and goes
    /// away with the versions before it.
    Snapshots(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Column<'a> {
    pub family: u16,
    pub qualifier: &'a [u8],
}

impl Column<'static> {
    /// Holds a row's deletions, and sorts before its other columns.
    pub(crate) const ROW_DELETION: Self = Self::unqualified(0);

    pub const fn unqualified(family: u16) -> Self {
        Self { family, qualifier: b"" }
    }
}
