//! Decides, cell by cell in order, what a read may still need.

use std::time::Duration;

use gale_machine::Micros;

use crate::cell::CellRef;
use crate::shadow::{Seen, Shadow};
use crate::{Retention, Schema};

const NEVER: Micros = Micros::MAX;

pub struct Collector<'a> {
    schema: &'a Schema,
    now: Micros,
    /// Reads at this time must go on working, however long ago it is.
    pinned: Micros,
    /// No older SSTable is left out, so a deletion has nothing more to hide.
    is_major: bool,
    row: Vec<u8>,
    shadow: Shadow,
    column: ColumnSoFar,
    stand_in: Vec<u8>,
}

#[derive(Default)]
struct ColumnSoFar {
    number: u64,
    versions: u64,
    last_timestamp: Option<Micros>,
    is_rest_needless: bool,
}

impl<'a> Collector<'a> {
    pub fn new(schema: &'a Schema, now: Micros, pinned: Micros, is_major: bool) -> Self {
        let (shadow, column) = Default::default();
        Self { schema, now, pinned, is_major, row: vec![], shadow, column, stand_in: vec![] }
    }

    /// What to write for the cell, and from when a major compaction would drop that.
    pub fn keep<'c>(&'c mut self, cell: CellRef<'c>) -> Option<(CellRef<'c>, Micros)> {
        if self.row != cell.row() {
            cell.row().clone_into(&mut self.row);
            self.shadow.enter_row();
        }
        let seen = self.shadow.judge(cell);
        if self.column.number != self.shadow.columns_entered {
            self.column = ColumnSoFar { number: self.shadow.columns_entered, ..ColumnSoFar::default() };
        }
        match seen {
            _ if self.column.is_rest_needless => None,
            Seen::Hidden => None,
            Seen::Deletion => (!self.is_major).then_some((cell, self.now)),
            Seen::Value => self.keep_value(cell),
        }
    }

    fn keep_value<'c>(&'c mut self, cell: CellRef<'c>) -> Option<(CellRef<'c>, Micros)> {
        let after = |time: Micros, span: &Duration| time.saturating_add(span.as_micros() as Micros);
        let (timestamp, newer_versions) = (cell.timestamp(), self.column.versions);
        let superseded_at = self.column.last_timestamp.replace(timestamp);
        self.column.versions += 1;
        match self.schema.retention(cell.column().family)? {
            Retention::Newest => {
                self.column.is_rest_needless = true;
                Some((cell, NEVER))
            }
            Retention::MaxAge(age) => Some((cell, after(timestamp, age))).filter(|(_, end)| *end > self.now),
            Retention::Snapshots(window) => {
                let deleted_at = cell.value().is_empty().then_some(timestamp);
                self.column.is_rest_needless =
                    after(timestamp, window) <= self.now && timestamp <= self.pinned;
                let is_spent = self.column.is_rest_needless && self.is_major && deleted_at.is_some();
                (!is_spent)
                    .then(|| (cell, deleted_at.or(superseded_at).map_or(NEVER, |time| after(time, window))))
            }
            Retention::Rule(rule) => {
                let expiry = rule.as_ref().map_or(NEVER, |rule| rule.expiry(newer_versions, timestamp));
                if expiry > self.now {
                    return Some((cell, expiry));
                }
                self.column.is_rest_needless = true;
                if self.is_major {
                    return None;
                }
                // Or a value that this one overwrote, in an older SSTable, would show again.
                self.stand_in.clear();
                cell.position().encode_deletion_from(Micros::MIN, &mut self.stand_in);
                Some((CellRef::first(&self.stand_in)?, self.now))
            }
        }
    }
}
