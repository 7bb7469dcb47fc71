//! Where a database's rows lie in the table. The parts are encoded by [`ordered`](crate::ordered).
//!
//! ```text
//! owner:u64 database 'E' namespace path                              an entity
//! owner:u64 database 'K' namespace kind path                         its kind's index
//! owner:u64 database 'A' namespace kind property value path          a property's index
//! owner:u64 database 'D' namespace kind property inverted-value path the same, descending
//! owner:u64 database 'M' name                                        a high-water mark
//! ```
//!
//! A cell's timestamp is its commit's, and an empty cell means "deleted".

use std::time::Duration;

use gale_bigtable::{Batch, Column, Family, Retention, Table};
use gale_machine::{Format, Micros};

use crate::{Direction, Key, OwnerId, Result, ordered};

pub const VERSIONS: Column = Column::unqualified(1);
const MARKS: Column = Column::unqualified(2);
const SNAPSHOT_WINDOW: Duration = Duration::from_secs(3600);
/// A coordinator reads a mark before anything else, so this version covers the row keys too.
const MARK_FORMAT: Format = Format { name: "Datastore database", version: 1 };

pub fn families() -> [Family; 2] {
    [
        Family {
            id: VERSIONS.family,
            name: "versions".into(),
            retention: Retention::Snapshots(SNAPSHOT_WINDOW),
        },
        Family { id: MARKS.family, name: "marks".into(), retention: Retention::Newest },
    ]
}

/// A number that only rises.
#[derive(Clone, Copy)]
pub enum Mark {
    TimestampCeiling = b't' as isize,
    ReservedIds = b'i' as isize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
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

    pub fn belongs_to(&self, owner: OwnerId) -> bool {
        self.prefix.starts_with(&Self::owner_prefix(owner))
    }

    /// The part of a row key that is the same in every database.
    pub fn within_database<'a>(&self, row: &'a [u8]) -> &'a [u8] {
        &row[self.prefix.len()..]
    }

    pub fn entities(&self, namespace: &str) -> Vec<u8> {
        self.start(b'E', &[namespace])
    }

    pub fn entity(&self, key: &Key) -> Vec<u8> {
        let mut row = self.entities(&key.namespace);
        ordered::push_path(&key.path, &mut row);
        row
    }

    pub fn kind_index(&self, namespace: &str, kind: &str) -> Vec<u8> {
        self.start(b'K', &[namespace, kind])
    }

    pub fn property_index(
        &self,
        namespace: &str,
        kind: &str,
        property: &str,
        direction: Direction,
    ) -> Vec<u8> {
        let tag = match direction {
            Direction::Ascending => b'A',
            Direction::Descending => b'D',
        };
        self.start(tag, &[namespace, kind, property])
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
        [&self.prefix[..], &[b'M', mark as u8]].concat()
    }

    fn start(&self, tag: u8, names: &[&str]) -> Vec<u8> {
        let mut row = Vec::with_capacity(96);
        row.extend_from_slice(&self.prefix);
        row.push(tag);
        names.iter().for_each(|name| ordered::push_text(name, &mut row));
        row
    }
}
