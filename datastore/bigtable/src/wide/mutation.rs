//! Changes to a row, and the checks on them.

use bytes::Bytes;
use gale_machine::Micros;
use serde::{Deserialize, Serialize};

use super::limits::{
    KEY_BYTES_MAX, MUTATIONS_MAX, NAME_BYTES_MAX, QUALIFIER_BYTES_MAX, ROW_BYTES_MAX, VALUE_BYTES_MAX,
};
use super::{Filter, TimeRange, require};
use crate::cell::HEADER_BYTES;
use crate::{Error, Family, Result, Schema};

/// The mutations apply in order, and all or none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowChange {
    pub key: Bytes,
    pub mutations: Vec<Mutation>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mutation {
    Set {
        family: String,
        qualifier: Bytes,
        timestamp: Stamp,
        value: Bytes,
    },
    /// To the cell at this very timestamp, in an aggregate family.
    Add {
        family: String,
        qualifier: Bytes,
        timestamp: Stamp,
        number: i64,
    },
    DeleteCell {
        family: String,
        qualifier: Bytes,
        timestamp: Stamp,
    },
    DeleteCells {
        family: String,
        qualifier: Bytes,
        times: TimeRange,
    },
    DeleteFamily(String),
    DeleteRow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stamp {
    ServerTime,
    /// It must fit the table's granularity.
    Exact(Micros),
    RoundedDown(Micros),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conditional {
    /// It holds if it passes any cell of the row.
    pub predicate: Filter,
    /// The only ones that the predicate sees, if there is a list.
    pub families: Option<Vec<String>>,
    pub then: Vec<Mutation>,
    pub otherwise: Vec<Mutation>,
}

/// Makes a new version of a column from its newest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Modification {
    pub family: String,
    pub qualifier: Bytes,
    pub operation: Operation,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    Append(Bytes),
    /// The value is a big-endian 64-bit integer, and zero if there is none.
    Increment(i64),
}

impl Mutation {
    /// `None` if it concerns them all.
    pub fn family(&self) -> Option<&str> {
        match self {
            Self::Set { family, .. } | Self::Add { family, .. } | Self::DeleteCells { family, .. } => {
                Some(family)
            }
            Self::DeleteCell { family, .. } | Self::DeleteFamily(family) => Some(family),
            Self::DeleteRow => None,
        }
    }

    pub(super) fn reads(&self) -> bool {
        matches!(self, Self::Add { .. })
    }

    /// Gives its size as a cell, without the row key.
    fn check(&self) -> Result<usize> {
        let (qualifier, value_bytes) = match self {
            Self::Set { qualifier, value, .. } => (&qualifier[..], value.len()),
            Self::Add { qualifier, .. } | Self::DeleteCell { qualifier, .. } => (&qualifier[..], 8),
            Self::DeleteCells { qualifier, times, .. } => times.check().map(|()| (&qualifier[..], 8))?,
            Self::DeleteFamily(_) | Self::DeleteRow => (&[][..], 2),
        };
        check_cell(self.family().unwrap_or_default(), qualifier, value_bytes)
    }
}

impl RowChange {
    /// Refuses what no table would take, and gives its size as cells.
    pub fn check(&self) -> Result<usize> {
        require(!self.mutations.is_empty(), no_mutations)?;
        check_sizes(&self.key, self.mutations.iter().map(Mutation::check))
    }
}

impl Schema {
    /// Refuses what this table would not take.
    pub fn check(&self, mutations: &[Mutation]) -> Result<()> {
        for mutation in mutations {
            let Some(family) = mutation.family() else { continue };
            let Family { name, aggregate, .. } = self.family_named(family)?;
            match mutation {
                Mutation::Set { timestamp, value, .. } => {
                    require(aggregate.is_none() || value.len() == 8, || {
                        format!("{name:?} is an aggregate family, whose values are 8-byte integers")
                    })?;
                    self.check_timestamp(*timestamp)?;
                }
                Mutation::Add { timestamp, .. } => {
                    require(aggregate.is_some(), || format!("{name:?} is not an aggregate family"))?;
                    self.check_timestamp(*timestamp)?;
                }
                Mutation::DeleteCell { timestamp, .. } => self.check_timestamp(*timestamp)?,
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn family_named(&self, name: &str) -> Result<&Family> {
        self.family(name).ok_or_else(|| Error::NoFamily(name.into()))
    }

    fn check_timestamp(&self, stamp: Stamp) -> Result<()> {
        let (Stamp::Exact(time) | Stamp::RoundedDown(time)) = stamp else { return Ok(()) };
        require(time >= 0, || format!("the timestamp {time} is before zero"))?;
        require(stamp != Stamp::Exact(time) || self.granularity.round_down(time) == time, || {
            format!("the timestamp {time} is not a multiple of 1000 microseconds, as this table needs")
        })
    }
}

impl Conditional {
    pub(super) fn check(&self, key: &[u8]) -> Result<usize> {
        require(!self.then.is_empty() || !self.otherwise.is_empty(), no_mutations)?;
        let size = |mutations: &[Mutation]| check_sizes(key, mutations.iter().map(Mutation::check));
        let size_bytes = size(&self.then)? + size(&self.otherwise)?;
        check_row_bytes(size_bytes).and(self.predicate.check_shape()).map(|()| size_bytes)
    }
}

impl Modification {
    pub(super) fn check_all(key: &[u8], modifications: &[Self]) -> Result<usize> {
        require(!modifications.is_empty(), || "there is nothing to append or increment".into())?;
        let check = |it: &Self| {
            let value_bytes = if let Operation::Append(bytes) = &it.operation { bytes.len() } else { 8 };
            check_cell(&it.family, &it.qualifier, value_bytes)
        };
        check_sizes(key, modifications.iter().map(check))
    }
}

/// Google's clients look for the words of this refusal, and of that of an empty key.
fn no_mutations() -> String {
    "No mutations provided".into()
}

pub fn check_key(key: &[u8]) -> Result<()> {
    require(!key.is_empty(), || "Row keys must be non-empty".into())?;
    require(key.len() <= KEY_BYTES_MAX, || {
        format!("a row key has {} bytes, and may have at most {KEY_BYTES_MAX}", key.len())
    })
}

pub fn check_count(mutations: usize) -> Result<()> {
    require(mutations <= MUTATIONS_MAX, || {
        format!("a call has {mutations} mutations, and may have at most {MUTATIONS_MAX}")
    })
}

pub fn check_value_bytes(value_bytes: usize) -> Result<()> {
    require(value_bytes <= VALUE_BYTES_MAX, || {
        format!("a value has {value_bytes} bytes, and may have at most {} MiB", VALUE_BYTES_MAX >> 20)
    })
}

pub fn check_row_bytes(size_bytes: usize) -> Result<()> {
    require(size_bytes <= ROW_BYTES_MAX, || {
        format!(
            "one change to a row may have at most {} MiB, with the key once for each cell",
            ROW_BYTES_MAX >> 20
        )
    })
}

fn check_sizes(key: &[u8], sizes: impl ExactSizeIterator<Item = Result<usize>>) -> Result<usize> {
    check_key(key)?;
    check_count(sizes.len())?;
    let size_bytes = sizes.len() * key.len() + sizes.sum::<Result<usize>>()?;
    check_row_bytes(size_bytes).map(|()| size_bytes)
}

fn check_cell(family: &str, qualifier: &[u8], value_bytes: usize) -> Result<usize> {
    require(family.len() <= NAME_BYTES_MAX, || {
        format!("a family's name may have at most {NAME_BYTES_MAX} characters")
    })?;
    require(qualifier.len() <= QUALIFIER_BYTES_MAX, || {
        format!("a qualifier has {} bytes, and may have at most {QUALIFIER_BYTES_MAX}", qualifier.len())
    })?;
    check_value_bytes(value_bytes).map(|()| HEADER_BYTES + family.len() + qualifier.len() + value_bytes)
}
