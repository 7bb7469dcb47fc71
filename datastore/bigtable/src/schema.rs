//! A table's column families, how long each keeps its versions, and where the table may be split.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    pub name: String,
    pub families: Vec<Family>,
    pub splitting: Splitting,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Splitting {
    /// The table stays one tablet, so every batch in it can be atomic.
    Never,
    /// Rows that agree in this many first bytes are a group, which is split only if it is large.
    BetweenGroups(u8),
    /// A new row then lies in the tablet of the row after it.
    JustAfterRows,
}

impl Schema {
    pub fn retention(&self, family: u16) -> Option<Retention> {
        self.families.iter().find(|known| known.id == family).map(|known| known.retention)
    }

    pub(crate) fn group_of<'a>(&self, row: &'a [u8]) -> &'a [u8] {
        match self.splitting {
            Splitting::BetweenGroups(bytes) => row.get(..bytes.into()).unwrap_or(row),
            Splitting::Never | Splitting::JustAfterRows => row,
        }
    }
}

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
