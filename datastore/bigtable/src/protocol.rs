//! What clients, the master and tablet servers say to one another.

use bytes::Bytes;
use gale_chubby::TenureId;
use gale_machine::Micros;
use gale_network::service;
use serde::{Deserialize, Serialize};

use crate::record::{Expected, TabletRecord};
use crate::wide::{
    Bookmark, Captured, Conditional, Modification, Part, Portion, PortionRead, Row, RowChange,
};
use crate::{Cell, Error, Page, RowRange, Schema};

/// Says that a batch is from the server that held `home` under this generation of its tablet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Authority {
    pub home: Bytes,
    pub epoch: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Writes {
    /// The encoded cells of each table, not yet numbered.
    pub parts: Vec<(std::sync::Arc<str>, Bytes)>,
    pub authority: Option<Authority>,
}

/// Names the tablet that has this row.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub table: String,
    pub row: Vec<u8>,
}

/// Each does no harm when it is carried out twice, but for a split in the middle.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    Alter(Schema),
    Flush,
    /// Flushes, and merges all SSTables.
    Compact,
    /// At this row, or else in the middle.
    Split(Option<Vec<u8>>),
    Drop,
}

#[derive(Serialize, Deserialize)]
pub struct Survey {
    /// The first rows of parts of the tablet but the first, each with the bytes of the part before it.
    pub marks: Vec<(Vec<u8>, u64)>,
    pub last_part_bytes: u64,
    pub end: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TabletStatus {
    pub table: String,
    pub rows: RowRange,
    pub size_bytes: u64,
    pub calls_per_second: f64,
}

#[derive(Serialize, Deserialize)]
pub struct ServerStatus {
    pub tenure: TenureId,
    pub tablets: Vec<TabletStatus>,
    /// SSTables that a record may come to name, or that a still reads.
    pub unpublished: Vec<u64>,
}

impl TabletStatus {
    pub(crate) fn place(&self) -> Place {
        Place { table: self.table.clone(), row: self.rows.start.clone() }
    }
}

service! {
    /// A call for a tablet that the server does not have fails with `Elsewhere`.
    pub trait TabletService at "tablet-server", fails with Error {
        async fn get(&self, place: Place, family: u16, qualifier: Vec<u8>, at: Micros) -> Option<Cell>;

        /// Stops at the end of the tablet.
        async fn scan(&self, table: String, rows: RowRange, at: Micros, rows_max: usize) -> Page;

        async fn write(&self, writes: Writes) -> ();

        /// Stops at the edge of the tablet.
        async fn read(&self, place: Place, portion: Portion) -> PortionRead;

        /// Gives the outcome of each, which is `Elsewhere` if the first one's tablet lacks its row.
        async fn mutate(&self, table: String, changes: Vec<RowChange>) -> Vec<crate::Result<()>>;

        async fn check_and_mutate(&self, place: Place, conditional: Conditional) -> bool;

        async fn modify(&self, place: Place, modifications: Vec<Modification>) -> Row;

        /// Holds up the tablet's writes until `let_writes_go`.
        async fn capture(&self, place: Place, still: u64) -> Captured;

        async fn let_writes_go(&self, still: u64) -> ();

        async fn read_capture(&self, still: u64, number: usize, rows: RowRange, start: Bookmark) -> Part;

        async fn measure(&self, place: Place, start: Bookmark) -> (u64, Option<Bookmark>);

        async fn keep_captures(&self, still: u64, is_wanted: bool) -> ();

        async fn survey(&self, place: Place) -> Survey;

        /// Gives the end that the tablet had.
        async fn carry_out(&self, place: Place, order: Order) -> Option<Vec<u8>>;

        /// Deletes the record of a dropped tablet, which is at this place in METADATA.
        async fn forget(&self, place: Place) -> ();

        /// Writes the records into `table` if the row of the last is as expected, and is `Deposed`
        /// if not.
        async fn swap(&self, table: String, expected: Expected, records: Vec<TabletRecord>) -> ();

        /// Durably refuses lower epochs, and gives the end of the tablet.
        async fn fence(&self, place: Place, epoch: u64) -> Option<Vec<u8>>;

        /// Takes those of the tablets that have no live server.
        async fn load(&self, places: Vec<Place>) -> ();

        async fn unload(&self, place: Place) -> ();

        async fn status(&self) -> ServerStatus;
    }
}

service! {
    pub trait MasterService at "bigtable-master", fails with Error {
        /// Says that some tablet has no server.
        async fn wake(&self) -> ();

        /// Assigns, balances and sweeps now.
        async fn tend(&self) -> ();
    }
}
