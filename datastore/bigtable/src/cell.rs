//! A cell, in the one encoding that the log, memtables and SSTables share. Numbers are
//! little-endian.
//!
//! ```text
//! row_bytes:u16 qualifier_bytes:u16 family:u16 value_bytes:u32 timestamp:i64 sequence:u64 kind:u8
//! row qualifier value
//! ```
//!
//! The sequence rises with each write to a tablet, from server to server. It settles ties of
//! timestamp, and a deletion hides the cells with a lower one. A deletion sorts before all that it hides:
//!
//! ```text
//! of a row       kind 0, family 0, no qualifier
//! of a family    kind 0, family 0, and the family's id as the qualifier
//! of versions    kind 1, at the last timestamp that it hides, with the first as its value
//! ```

use std::cmp::{Ordering, Reverse};

use bytes::{BufMut, Bytes};
use gale_machine::Micros;
use serde::{Deserialize, Serialize};

use crate::Column;

pub(crate) const HEADER_BYTES: usize = 27;
const SEQUENCE_AT: usize = 18;
const KIND_AT: usize = 26;

pub(crate) type Sequence = u64;

/// The order of cells: by row and column, and then newest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position<'a> {
    pub row: &'a [u8],
    pub column: Column<'a>,
    pub timestamp: Reverse<Micros>,
    pub sequence: Reverse<Sequence>,
}

impl<'a> Position<'a> {
    /// Just before the column's versions at `timestamp` and earlier.
    pub fn before(row: &'a [u8], column: Column<'a>, timestamp: Micros) -> Self {
        Self { row, column, timestamp: Reverse(timestamp), sequence: Reverse(Sequence::MAX) }
    }

    pub fn row_start(row: &'a [u8]) -> Self {
        Self::before(row, Column::ROW_DELETION, Micros::MAX)
    }

    /// Just after the column's oldest version, since no cell has sequence zero.
    pub fn after(row: &'a [u8], column: Column<'a>) -> Self {
        Self { row, column, timestamp: Reverse(Micros::MIN), sequence: Reverse(0) }
    }

    /// The row and qualifier must each be under 64 KiB.
    pub fn encode(&self, value: &[u8], into: &mut Vec<u8>) {
        into.reserve(HEADER_BYTES + self.row.len() + self.column.qualifier.len() + value.len());
        into.put_u16_le(self.row.len() as u16);
        into.put_u16_le(self.column.qualifier.len() as u16);
        into.put_u16_le(self.column.family);
        into.put_u32_le(value.len() as u32);
        into.put_i64_le(self.timestamp.0);
        into.put_u64_le(self.sequence.0);
        into.put_u8(0);
        into.put_slice(self.row);
        into.put_slice(self.column.qualifier);
        into.put_slice(value);
    }

    /// Of the column's versions from `first` up to and with this one.
    pub fn encode_deletion_from(&self, first: Micros, into: &mut Vec<u8>) {
        let start = into.len();
        self.encode(&first.to_le_bytes(), into);
        into[start + KIND_AT] = 1;
    }

    pub fn to_cell(self) -> Cell {
        let mut encoded = Vec::new();
        self.encode(b"", &mut encoded);
        Cell(encoded.into())
    }
}

/// Exactly one encoded cell.
#[derive(Clone, Copy)]
pub(crate) struct CellRef<'a>(&'a [u8]);

impl<'a> CellRef<'a> {
    /// The cell that `bytes` starts with, if all of it is there.
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        let header = Self(bytes.get(..HEADER_BYTES)?);
        bytes.get(..header.value_at() + u32::from_le_bytes(header.field(6)) as usize).map(Self)
    }

    pub fn encoded(self) -> &'a [u8] {
        self.0
    }

    pub fn row(self) -> &'a [u8] {
        &self.0[HEADER_BYTES..self.qualifier_at()]
    }

    pub fn column(self) -> Column<'a> {
        Column {
            family: u16::from_le_bytes(self.field(4)),
            qualifier: &self.0[self.qualifier_at()..self.value_at()],
        }
    }

    pub fn timestamp(self) -> Micros {
        Micros::from_le_bytes(self.field(10))
    }

    pub fn sequence(self) -> Sequence {
        Sequence::from_le_bytes(self.field(SEQUENCE_AT))
    }

    pub fn value(self) -> &'a [u8] {
        &self.0[self.value_at()..]
    }

    /// The first timestamp that it hides, if it is a deletion of versions.
    pub fn deletes_from(self) -> Option<Micros> {
        (self.0[KIND_AT] != 0).then(|| self.value().try_into().map_or(Micros::MIN, Micros::from_le_bytes))
    }

    /// The family that it is a cell or a deletion of. `None` for a row's deletion.
    pub fn concerns(self) -> Option<u16> {
        match self.column() {
            Column { family: 0, qualifier } => qualifier.try_into().ok().map(u16::from_be_bytes),
            Column { family, .. } => Some(family),
        }
    }

    pub fn position(self) -> Position<'a> {
        Position {
            row: self.row(),
            column: self.column(),
            timestamp: Reverse(self.timestamp()),
            sequence: Reverse(self.sequence()),
        }
    }

    /// As comparing positions, but most pairs differ in the row and need no more decoded.
    pub fn compare(self, other: CellRef) -> Ordering {
        self.row().cmp(other.row()).then_with(|| self.position().cmp(&other.position()))
    }

    /// Shares `buffer`, which this cell must lie in.
    pub fn share(self, buffer: &Bytes) -> Cell {
        Cell(buffer.slice_ref(self.0))
    }

    fn qualifier_at(self) -> usize {
        HEADER_BYTES + usize::from(u16::from_le_bytes(self.field(0)))
    }

    fn value_at(self) -> usize {
        self.qualifier_at() + usize::from(u16::from_le_bytes(self.field(2)))
    }

    fn field<const N: usize>(self, at: usize) -> [u8; N] {
        self.0[at..at + N].try_into().expect("the slice has N bytes")
    }
}

/// The cells of `bytes`, and then one `None` if something else follows them.
pub(crate) fn split(mut bytes: &[u8]) -> impl Iterator<Item = Option<CellRef<'_>>> {
    std::iter::from_fn(move || {
        let cell = (!bytes.is_empty()).then(|| CellRef::first(bytes))?;
        bytes = cell.map_or(&[], |cell| &bytes[cell.0.len()..]);
        Some(cell)
    })
}

/// Gives each cell the sequence after `last`.
pub(crate) fn number(mut cells: &mut [u8], last: &mut Sequence) {
    while let Some(length) = CellRef::first(cells).map(|cell| cell.0.len()) {
        *last += 1;
        cells[SEQUENCE_AT..KIND_AT].copy_from_slice(&last.to_le_bytes());
        cells = &mut cells[length..];
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Bytes")]
pub struct Cell(Bytes);

impl TryFrom<Bytes> for Cell {
    type Error = &'static str;

    fn try_from(bytes: Bytes) -> Result<Self, Self::Error> {
        CellRef::first(&bytes).map(|cell| cell.share(&bytes)).ok_or("a cell is cut short")
    }
}

impl Cell {
    pub fn row(&self) -> &[u8] {
        self.view().row()
    }

    pub fn column(&self) -> Column<'_> {
        self.view().column()
    }

    pub fn timestamp(&self) -> Micros {
        self.view().timestamp()
    }

    pub fn value(&self) -> &[u8] {
        self.view().value()
    }

    pub(crate) fn view(&self) -> CellRef<'_> {
        CellRef(&self.0)
    }
}
