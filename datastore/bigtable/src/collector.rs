//! Decides, cell by cell in order, what a read may still need.

use gale_machine::Micros;

use crate::cell::{CellRef, Sequence};
use crate::sstable::{Amount, Census};
use crate::{Column, Retention, Schema};

pub struct Collector<'a> {
    schema: &'a Schema,
    now: Micros,
    /// Reads at this time must go on working, however long ago it is.
    pinned: Micros,
    /// No older SSTable is left out, so a deletion has nothing more to hide.
    is_major: bool,
    previous: Vec<u8>,
    row_deleted_through: Sequence,
    kept_timestamp: Option<Micros>,
    older_versions_needed: bool,
    /// Of the cells that it kept.
    pub census: Census,
}

impl<'a> Collector<'a> {
    pub fn new(schema: &'a Schema, now: Micros, pinned: Micros, is_major: bool) -> Self {
        Self {
            schema,
            now,
            pinned,
            is_major,
            previous: vec![],
            row_deleted_through: 0,
            kept_timestamp: None,
            older_versions_needed: true,
            census: Census::default(),
        }
    }

    pub fn keeps(&mut self, cell: CellRef) -> bool {
        self.enter_column_of(cell);
        let superseded_at = self.kept_timestamp;
        let is_needed = self.is_needed(cell);
        if is_needed {
            self.count(cell, superseded_at);
        }
        is_needed
    }

    fn count(&mut self, cell: CellRef, superseded_at: Option<Micros>) {
        let after = |time: Micros, span: std::time::Duration| time.saturating_add(span.as_micros() as Micros);
        let perishes_at = match self.schema.retention(cell.column().family) {
            _ if cell.column() == Column::ROW_DELETION => Some(self.now),
            None | Some(Retention::Newest) => None,
            Some(Retention::MaxAge(age)) => Some(after(cell.timestamp(), age)),
            Some(Retention::Snapshots(window)) => {
                let deleted_at = cell.value().is_empty().then_some(cell.timestamp());
                deleted_at.or(superseded_at).map(|time| after(time, window))
            }
        };
        let amount = Amount { cells: 1, bytes: cell.encoded().len() as u64 };
        self.census.all = self.census.all.plus(amount);
        if let Some(time) = perishes_at {
            self.census.perishable = self.census.perishable.plus(amount);
            self.census.perished_at = self.census.perished_at.max(time);
        }
    }

    fn is_needed(&mut self, cell: CellRef) -> bool {
        if cell.sequence() < self.row_deleted_through {
            return false;
        }
        if cell.column() == Column::ROW_DELETION {
            self.row_deleted_through = cell.sequence();
            return !self.is_major;
        }
        let overwritten = self.kept_timestamp.replace(cell.timestamp()) == Some(cell.timestamp());
        if overwritten || !self.older_versions_needed {
            return false;
        }
        let is_within =
            |age: std::time::Duration| cell.timestamp() > self.now.saturating_sub(age.as_micros() as Micros);
        let (keep, older_versions_needed) = match self.schema.retention(cell.column().family) {
            None => (false, false),
            Some(Retention::Newest) => (true, false),
            Some(Retention::MaxAge(age)) => (is_within(age), true),
            Some(Retention::Snapshots(window)) if is_within(window) || cell.timestamp() > self.pinned => {
                (true, true)
            }
            Some(Retention::Snapshots(_)) => (!(self.is_major && cell.value().is_empty()), false),
        };
        self.older_versions_needed = older_versions_needed;
        keep
    }

    fn enter_column_of(&mut self, cell: CellRef) {
        let previous_in_row = CellRef::first(&self.previous).filter(|previous| previous.row() == cell.row());
        match previous_in_row {
            Some(previous) if previous.column() == cell.column() => return,
            Some(_) => {}
            None => self.row_deleted_through = 0,
        }
        (self.kept_timestamp, self.older_versions_needed) = (None, true);
        self.previous.clear();
        cell.position().encode(b"", &mut self.previous);
    }
}
