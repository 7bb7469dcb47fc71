//! Works out which cells of a row are hidden by a deletion or a later write. It is shown the row's
//! cells in order, and may be spared the rest of a column or family.

use std::collections::BinaryHeap;

use gale_machine::Micros;

use crate::Column;
use crate::cell::{CellRef, Sequence};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Seen {
    Hidden,
    /// One that no later deletion covers.
    Deletion,
    Value,
}

#[derive(Default)]
pub struct Shadow {
    row_deleted_through: Sequence,
    families_deleted_through: Vec<(u16, Sequence)>,
    family: Option<u16>,
    qualifier: Vec<u8>,
    /// Rises with each column that it is shown.
    pub columns_entered: u64,
    /// Of the row or the family.
    column_deleted_through: Sequence,
    /// Each with the first timestamp that it hides. The latest is on top.
    version_deletions: BinaryHeap<(Sequence, Micros)>,
    last_value_at: Option<Micros>,
}

impl Shadow {
    pub fn enter_row(&mut self) {
        (self.row_deleted_through, self.family) = (0, None);
        self.families_deleted_through.clear();
    }

    /// That of the last cell.
    pub fn column(&self) -> Column<'_> {
        Column { family: self.family.unwrap_or_default(), qualifier: &self.qualifier }
    }

    pub fn judge(&mut self, cell: CellRef) -> Seen {
        let (column, timestamp, sequence) = (cell.column(), cell.timestamp(), cell.sequence());
        if self.family != Some(column.family) || self.qualifier != column.qualifier {
            self.enter_column(column);
        }
        if sequence < self.column_deleted_through {
            return Seen::Hidden;
        }
        if column.family == Column::ROW_DELETION.family {
            match cell.concerns() {
                Some(family) => self.families_deleted_through.push((family, sequence)),
                None => self.row_deleted_through = sequence,
            }
            self.column_deleted_through = sequence;
            return Seen::Deletion;
        }
        while self.version_deletions.peek().is_some_and(|(_, first)| *first > timestamp) {
            self.version_deletions.pop();
        }
        let deletes_from = cell.deletes_from();
        let covers = |&(later, first): &_| later > sequence && first <= deletes_from.unwrap_or(timestamp);
        if self.version_deletions.peek().is_some_and(covers) {
            return Seen::Hidden;
        }
        match deletes_from {
            Some(first) => {
                self.version_deletions.push((sequence, first));
                Seen::Deletion
            }
            None if self.last_value_at.replace(timestamp) == Some(timestamp) => Seen::Hidden,
            None => Seen::Value,
        }
    }

    fn enter_column(&mut self, column: Column) {
        let of_family = self.families_deleted_through.iter().find(|(family, _)| *family == column.family);
        self.column_deleted_through = of_family.map_or(self.row_deleted_through, |(_, sequence)| *sequence);
        (self.family, self.last_value_at) = (Some(column.family), None);
        column.qualifier.clone_into(&mut self.qualifier);
        self.version_deletions.clear();
        self.columns_entered += 1;
    }
}
