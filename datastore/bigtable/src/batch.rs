//! Changes that are logged as one record, and so happen together or not at all.

use std::sync::Arc;

use bytes::Bytes;
use gale_machine::{Format, Micros};

use crate::cell::{self, Position};
use crate::protocol::{Authority, Writes};
use crate::{Column, Error, Result, Table};

pub(crate) const KEY_BYTES_MAX: usize = u16::MAX as usize;
/// Room for Datastore's largest commit with its index entries.
const BATCH_BYTES_MAX: usize = 64 << 20;
const SAVED: Format = Format { name: "saved batch", version: 1 };

/// Changes apply in the order in which they were added.
#[derive(Default)]
pub struct Batch {
    /// The encoded cells of each table.
    parts: Vec<(Arc<str>, Vec<u8>)>,
    pub(crate) authority: Option<Authority>,
}

/// A batch that is complete. It can be sent again, and is cheap to clone.
#[derive(Clone)]
pub struct Sealed(pub(crate) Writes);

impl Batch {
    pub fn set(
        &mut self,
        table: &Table,
        row: &[u8],
        column: Column,
        timestamp: Micros,
        value: &[u8],
    ) -> Result<()> {
        if table.schema.retention(column.family).is_none() {
            return Err(Error::Invalid(format!("table {} has no family {}", table.name, column.family)));
        }
        self.add(table, Position::before(row, column, timestamp), value)
    }

    /// Hides every cell that was written to the row before this, whatever its timestamp.
    pub fn delete_row(&mut self, table: &Table, row: &[u8]) -> Result<()> {
        self.add(table, Position::row_start(row), b"")
    }

    pub fn size_bytes(&self) -> usize {
        self.parts.iter().map(|(_, cells)| cells.len()).sum()
    }

    fn add(&mut self, table: &Table, position: Position, value: &[u8]) -> Result<()> {
        check_key(position.row, position.column)?;
        if self.size_bytes() + position.row.len() + value.len() > BATCH_BYTES_MAX {
            return Err(Error::Invalid(format!("one write may hold at most {} MiB", BATCH_BYTES_MAX >> 20)));
        }
        let part = self.parts.iter().position(|(name, _)| *name == table.name).unwrap_or_else(|| {
            self.parts.push((table.name.clone(), Vec::with_capacity(1024)));
            self.parts.len() - 1
        });
        position.encode(value, &mut self.parts[part].1);
        Ok(())
    }
}

impl From<Batch> for Sealed {
    fn from(Batch { parts, authority }: Batch) -> Self {
        Self(Writes {
            parts: parts.into_iter().map(|(table, cells)| (table, cells.into())).collect(),
            authority,
        })
    }
}

impl Sealed {
    /// For a redo record. [`Home::restore`](crate::Home::restore) reads it.
    pub fn save(&self) -> Vec<u8> {
        SAVED.encode(&self.0.parts)
    }

    pub(crate) fn restore(saved: &[u8], authority: Authority) -> Result<Self> {
        Ok(Self(Writes { parts: SAVED.decode(saved)?, authority: Some(authority) }))
    }
}

/// Sorts cells, in their order, into the shares that `share_of` names for their rows. Where all
/// have one share, nothing is copied.
pub(crate) fn divide<S>(
    cells: &Bytes,
    mut share_of: impl FnMut(&[u8]) -> Result<S>,
    has_row: impl Fn(&S, &[u8]) -> bool,
) -> Result<Vec<(S, Bytes)>> {
    let (mut shares, mut offset) = (Vec::<(S, Vec<u8>)>::with_capacity(1), 0);
    for cell in cell::split(cells) {
        let cell = cell.ok_or_else(|| Error::Invalid("a batch ends inside a cell".into()))?;
        let index = match shares.iter().rposition(|(share, _)| has_row(share, cell.row())) {
            Some(index) => index,
            None => {
                if let [(_, first)] = &mut shares[..] {
                    first.extend_from_slice(&cells[..offset]);
                }
                shares.push((share_of(cell.row())?, vec![]));
                shares.len() - 1
            }
        };
        if shares.len() > 1 {
            shares[index].1.extend_from_slice(cell.encoded());
        }
        offset += cell.encoded().len();
    }
    let is_whole = shares.len() == 1;
    Ok(shares
        .into_iter()
        .map(|(share, own)| (share, if is_whole { cells.clone() } else { own.into() }))
        .collect())
}

pub(crate) fn check_key(row: &[u8], column: Column) -> Result<()> {
    if row.len().max(column.qualifier.len()) > KEY_BYTES_MAX {
        return Err(Error::Invalid(format!("a row key or qualifier may have at most {KEY_BYTES_MAX} bytes")));
    }
    Ok(())
}
