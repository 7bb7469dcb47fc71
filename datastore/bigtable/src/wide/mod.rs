//! The whole data model, as apps use it: named families, versions, filters, and changes to a row
//! that depend on what it holds. Filters and such changes run on the row's tablet server.

mod admin;
mod alteration;
mod change;
mod filter;
pub mod limits;
mod mutation;
mod parts;
mod pattern;
mod reading;
mod scan;
mod sieve;
mod snapshot;
mod still;
mod table;

use std::sync::Arc;

pub use admin::Sample;
pub use alteration::{Alteration, GroupChoice, NewFamily, is_name};
use bytes::Bytes;
pub(crate) use change::{check_and_mutate, modify, mutate};
pub use filter::{ByteRange, Filter, TimeRange};
use gale_machine::Micros;
pub use mutation::{Conditional, Modification, Mutation, Operation, RowChange, Stamp};
pub(crate) use parts::{Bookmark, Part, measure_part};
pub use reading::{Query, Reading};
pub(crate) use scan::{Portion, PortionRead, read_portion};
use serde::{Deserialize, Serialize};
pub(crate) use still::Captures;
pub use still::{Captured, Still};
pub use table::WideTable;

use crate::{Error, Result};

/// It has at least one cell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub key: Bytes,
    /// By family, in the order in which those were made, then by qualifier, and then newest first.
    pub cells: Vec<RowCell>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowCell {
    pub family: Arc<str>,
    pub qualifier: Bytes,
    pub timestamp: Micros,
    pub value: Bytes,
    pub label: Option<Arc<str>>,
}

impl Row {
    /// About what it takes in memory.
    pub fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.key.len() + self.cells.iter().map(RowCell::size_bytes).sum::<usize>()
    }
}

impl RowCell {
    fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.qualifier.len() + self.value.len()
    }
}

fn require(condition: bool, refusal: impl FnOnce() -> String) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(refusal())) }
}
