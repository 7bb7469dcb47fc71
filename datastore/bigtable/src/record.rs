//! A tablet's record. Its owner, SSTables and log position are one value, so they change together.
//!
//! ```text
//! table 00 end-row   the row of a tablet that has an end
//! table 01           that of the table's last tablet
//! ```

use std::ops::RangeInclusive;

use gale_chubby::TenureId;
use gale_machine::{Format, random_id};
use serde::{Deserialize, Serialize};

use crate::cell::Sequence;
use crate::tablet::{Layers, TabletId};
use crate::{Column, Family, Retention, RowRange, Schema, Splitting};

pub const FORMAT: Format = Format { name: "tablet record", version: 1 };
pub const COLUMN: Column = Column::unqualified(1);
pub const ROOT: &str = "(root)";
pub const METADATA: &str = "(metadata)";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TabletRecord {
    pub id: TabletId,
    pub schema: Schema,
    pub rows: RowRange,
    /// Rises each time that a server loads the tablet. A split hands it down.
    pub generation: u64,
    /// Rises with each write of the record.
    pub version: u64,
    /// Its log holds what is not yet flushed.
    pub owner: Option<TenureId>,
    /// Newest first.
    pub sstables: Vec<u64>,
    /// Those of the SSTables that are from before a split, so that other tablets may name them.
    pub shared: Vec<u64>,
    pub flushed_through: Sequence,
    /// The lowest epoch that may write to the group of rows which began in an earlier tablet.
    pub fence: u64,
    /// Its table is being dropped. It has no owner and no cells, and never will.
    pub is_dropped: bool,
}

/// What a record must be, for a write to replace it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Expected {
    Absent,
    Present { generation: u64, versions: RangeInclusive<u64> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Root,
    Metadata,
    Data,
}

impl Level {
    pub fn of(table: &str) -> Self {
        match table {
            ROOT => Self::Root,
            METADATA => Self::Metadata,
            _ => Self::Data,
        }
    }

    /// The table that has the records of this level's tablets. The root's is in Chubby.
    pub fn listed_in(self) -> Option<&'static str> {
        match self {
            Self::Root => None,
            Self::Metadata => Some(ROOT),
            Self::Data => Some(METADATA),
        }
    }
}

impl TabletRecord {
    pub fn of_new_table(schema: Schema) -> Self {
        Self {
            id: TabletId(random_id()),
            schema,
            rows: RowRange::default(),
            generation: 0,
            version: 0,
            owner: None,
            sstables: vec![],
            shared: vec![],
            flushed_through: 0,
            fence: 0,
            is_dropped: false,
        }
    }

    pub fn of_new_catalog(name: &str, splitting: Splitting) -> Self {
        let families = vec![Family::new(COLUMN.family, "record", Retention::Newest)];
        Self::of_new_table(Schema::new(name, families, splitting))
    }

    pub fn row(&self) -> Vec<u8> {
        let table = self.schema.name.as_bytes();
        self.rows.end.as_ref().map_or_else(|| [table, &[1]].concat(), |end| [table, &[0], end].concat())
    }

    /// The first of these is the record of the tablet that has `row`.
    pub fn rows_after(table: &str, row: &[u8]) -> RowRange {
        let table = table.as_bytes();
        RowRange { start: [table, &[0], row, &[0]].concat(), end: Some([table, &[2]].concat()) }
    }

    pub fn set_layers(&mut self, layers: &Layers) {
        self.schema = Schema::clone(&layers.schema);
        self.sstables = layers.sstables.iter().map(|sstable| sstable.id).collect();
        self.shared.retain(|id| self.sstables.contains(id));
        self.flushed_through = layers.flushed_through;
    }

    pub fn as_it_is(&self) -> Expected {
        Expected::Present { generation: self.generation, versions: self.version..=self.version }
    }

    /// Raises the version. The owner's earlier writes may or may not have landed, and none can
    /// once this one has.
    pub fn advance(&mut self) -> Expected {
        self.version += 1;
        Expected::Present { generation: self.generation, versions: 0..=self.version - 1 }
    }
}

impl Expected {
    pub fn is_met_by(&self, found: Option<&TabletRecord>) -> bool {
        match (self, found) {
            (Self::Absent, found) => found.is_none(),
            (Self::Present { generation, versions }, found) => found
                .is_some_and(|found| found.generation == *generation && versions.contains(&found.version)),
        }
    }
}
