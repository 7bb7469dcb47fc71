//! Changes that are logged as one record, and so happen together or not at all.

use std::sync::Arc;

use gale_machine::Micros;

use crate::cell::Position;
use crate::tablet::Tablet;
use crate::{Column, Error, Result, Table};

pub(crate) const KEY_BYTES_MAX: usize = u16::MAX as usize;
/// Room for Datastore's largest commit with its index entries.
const BATCH_BYTES_MAX: usize = 64 << 20;

/// Changes apply in the order in which they were added.
#[derive(Default)]
pub struct Batch {
    /// The encoded cells of each tablet, not yet numbered.
    pub(crate) parts: Vec<(Arc<Tablet>, Vec<u8>)>,
}

impl Batch {
    pub fn set(
        &mut self,
        table: &Table,
        row: &[u8],
        column: Column,
        timestamp: Micros,
        value: &[u8],
    ) -> Result<()> {
        if table.tablet.retention(column.family).is_none() {
            return Err(Error::Invalid(format!(
                "table {} has no family {}",
                table.tablet.table, column.family
            )));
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
        let part =
            self.parts.iter().position(|(tablet, _)| Arc::ptr_eq(tablet, &table.tablet)).unwrap_or_else(
                || {
                    self.parts.push((table.tablet.clone(), Vec::with_capacity(1024)));
                    self.parts.len() - 1
                },
            );
        position.encode(value, &mut self.parts[part].1);
        Ok(())
    }
}

pub(crate) fn check_key(row: &[u8], column: Column) -> Result<()> {
    if row.len().max(column.qualifier.len()) > KEY_BYTES_MAX {
        return Err(Error::Invalid(format!("a row key or qualifier may have at most {KEY_BYTES_MAX} bytes")));
    }
    Ok(())
}
