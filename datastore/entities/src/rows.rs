//! Where a database's rows lie in the table. The parts are encoded by [`ordered`](crate::ordered).
//!
//! ```text
//! owner:u64 database 'E' namespace path                              an entity
//! owner:u64 database 'K' namespace kind path                         its kind's index
//! owner:u64 database 'A' namespace kind property value path          a property's index
//! owner:u64 database 'D' namespace kind property inverted-value path the same, descending
//! owner:u64 database 'C' index:u64 namespace [ancestor] value* path  a composite index
//! owner:u64 database 'M' name                                        a high-water mark
//! owner:u64 database 'R' count:u64                                   an id that a user reserved
//! owner:u64                                                          the list of composite indexes
//! owner:u64 00 00 id:u64                                             a commit's redo record
//! ```
//!
//! A cell's timestamp is its commit's, and an empty cell means "deleted".

use std::time::Duration;

use gale_bigtable::{Batch, Column, Family, Retention, RowRange, Scan, Table};
use gale_machine::{Format, Micros};

use crate::{Direction, Error, Key, OwnerId, Result, ordered};

pub const VERSIONS: Column = Column::unqualified(1);
pub const MARKS: Column = Column::unqualified(2);
pub const REDO: Column = Column::unqualified(3);
/// Longer than a write of the record can be on its way.
const REDO_DELETION_KEPT: Duration = Duration::from_secs(60);
const SNAPSHOT_WINDOW: Duration = Duration::from_secs(3600);
/// A coordinator reads a mark before anything else, so this version covers the row keys too.
const MARK_FORMAT: Format = Format { name: "Datastore database", version: 1 };

pub fn families() -> [Family; 3] {
    [
        Family::new(VERSIONS.family, "versions", Retention::Snapshots(SNAPSHOT_WINDOW)),
        Family::new(MARKS.family, "marks", Retention::Newest),
        Family::new(REDO.family, "redo", Retention::Snapshots(REDO_DELETION_KEPT)),
    ]
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Tag {
    Entity = b'E',
    Kind = b'K',
    Ascending = b'A',
    Descending = b'D',
    Composite = b'C',
    Mark = b'M',
    ReservedId = b'R',
}

/// The oldest time that can be read without a pin.
pub fn horizon(now: Micros) -> Micros {
    now - SNAPSHOT_WINDOW.as_micros() as Micros
}

/// A number that only rises.
#[derive(Clone, Copy)]
pub enum Mark {
    TimestampCeiling = b't' as isize,
    IssuedIds = b'i' as isize,
}

pub struct Layout {
    prefix: Vec<u8>,
}

impl Layout {
    pub fn new(owner: OwnerId, database: &str) -> Self {
        let mut prefix = Self::owner_prefix(owner).to_vec();
        ordered::push_text(database, &mut prefix);
        Self { prefix }
    }

    pub fn owner_prefix(owner: OwnerId) -> [u8; 8] {
        owner.0.to_be_bytes()
    }

    pub fn redo_records(owner: OwnerId) -> Vec<u8> {
        [&Self::owner_prefix(owner)[..], &[0, 0]].concat()
    }

    /// What the rows with this tag start with, up to the names given.
    pub fn rows(&self, tag: Tag, names: &[&str]) -> Vec<u8> {
        let mut row = Vec::with_capacity(96);
        row.extend_from_slice(&self.prefix);
        row.push(tag as u8);
        names.iter().for_each(|name| ordered::push_text(name, &mut row));
        row
    }

    pub fn composite_index(&self, id: u64) -> Vec<u8> {
        self.numbered(Tag::Composite, id)
    }

    pub fn reserved_id(&self, count: i64) -> Vec<u8> {
        self.numbered(Tag::ReservedId, count as u64)
    }

    pub fn entities(&self, namespace: &str) -> Vec<u8> {
        self.rows(Tag::Entity, &[namespace])
    }

    pub fn entity(&self, key: &Key) -> Vec<u8> {
        let mut row = self.entities(&key.namespace);
        ordered::push_path(&key.path, &mut row);
        row
    }

    pub fn kind_index(&self, namespace: &str, kind: &str) -> Vec<u8> {
        self.rows(Tag::Kind, &[namespace, kind])
    }

    pub fn property_index(
        &self,
        namespace: &str,
        kind: &str,
        property: &str,
        direction: Direction,
    ) -> Vec<u8> {
        let tag = match direction {
            Direction::Ascending => Tag::Ascending,
            Direction::Descending => Tag::Descending,
        };
        self.rows(tag, &[namespace, kind, property])
    }

    pub async fn read_mark(&self, table: &Table, mark: Mark) -> Result<i64> {
        let cell = table.get(&self.mark(mark), MARKS, Micros::MAX).await?;
        Ok(cell.map_or(Ok(0), |cell| MARK_FORMAT.decode(cell.value()))?)
    }

    /// The number is also the cell's timestamp, so the highest wins in whatever order they land.
    pub fn raise_mark(&self, batch: &mut Batch, table: &Table, mark: Mark, to: i64) -> Result<()> {
        Ok(batch.set(table, &self.mark(mark), MARKS, to, &MARK_FORMAT.encode(&to))?)
    }

    fn mark(&self, mark: Mark) -> Vec<u8> {
        [&self.prefix[..], &[Tag::Mark as u8, mark as u8]].concat()
    }

    fn numbered(&self, tag: Tag, number: u64) -> Vec<u8> {
        let mut row = self.rows(tag, &[]);
        row.extend(number.to_be_bytes());
        row
    }
}

/// The distinct names that follow a prefix in row keys, those of deleted rows too.
pub struct Names {
    prefix_bytes: usize,
    unseen: RowRange,
}

impl Names {
    pub fn after(prefix: &[u8]) -> Self {
        let mut unseen = RowRange::prefixed(prefix);
        ordered::push_text("", &mut unseen.start);
        Self { prefix_bytes: prefix.len(), unseen }
    }

    pub async fn next(&mut self, table: &Table) -> Result<Option<String>> {
        loop {
            let page = table.scan(Scan { rows: &self.unseen, at: Micros::MAX, rows_max: 1 }).await?;
            if let Some(cell) = page.cells.first() {
                let mut rest = &cell.row()[self.prefix_bytes..];
                let name = ordered::take_text(&mut rest).ok_or_else(damaged_row)?;
                self.unseen.start = ordered::past(&cell.row()[..cell.row().len() - rest.len()]);
                return Ok(Some(name));
            }
            let Some(next) = page.resume_at else { return Ok(None) };
            self.unseen.start = next;
        }
    }
}

pub fn damaged_row() -> Error {
    Error::Damaged("the key of a stored row is damaged".into())
}
