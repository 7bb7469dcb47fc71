//! What is written to one row.

use std::ops::RangeBounds;

use super::{host, span};
use crate::Timestamp;

/// What the host holds for a mutation beside its bytes.
const OVERHEAD_BYTES: usize = 128;

/// Its steps apply in order, and all or none. A cell's timestamp is rounded down to the table's granularity.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Change(pub(super) Vec<host::Mutation>);

/// Makes new versions of columns from their newest, with no write in between.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Modify(pub(super) Vec<host::Modification>);

impl Change {
    pub fn new() -> Self {
        Self::default()
    }

    /// At the server's time. It replaces a version that has the same timestamp.
    pub fn set(self, family: &str, qualifier: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        self.then(host::Mutation::Set((column(family, qualifier), None, value.as_ref().into())))
    }

    pub fn set_at(
        self,
        family: &str,
        qualifier: impl AsRef<[u8]>,
        time: Timestamp,
        value: impl AsRef<[u8]>,
    ) -> Self {
        self.then(host::Mutation::Set((
            column(family, qualifier),
            Some(time.as_micros()),
            value.as_ref().into(),
        )))
    }

    /// Joins the number into the cell at this very time, as the family's [`Aggregate`](super::Aggregate) says.
    pub fn add(self, family: &str, qualifier: impl AsRef<[u8]>, time: Timestamp, number: i64) -> Self {
        self.then(host::Mutation::Add((column(family, qualifier), time.as_micros(), number)))
    }

    /// The one that [`set_at`](Self::set_at) wrote for this time.
    pub fn delete_cell(self, family: &str, qualifier: impl AsRef<[u8]>, time: Timestamp) -> Self {
        self.then(host::Mutation::DeleteCell((column(family, qualifier), time.as_micros())))
    }

    /// Those whose timestamps, as they were stored, are in the range.
    pub fn delete_versions(
        self,
        family: &str,
        qualifier: impl AsRef<[u8]>,
        times: impl RangeBounds<Timestamp>,
    ) -> Self {
        self.then(host::Mutation::DeleteCells((column(family, qualifier), span::of_times(times))))
    }

    pub fn delete_column(self, family: &str, qualifier: impl AsRef<[u8]>) -> Self {
        self.delete_versions(family, qualifier, ..)
    }

    pub fn delete_family(self, family: &str) -> Self {
        self.then(host::Mutation::DeleteFamily(family.into()))
    }

    pub fn delete_row(self) -> Self {
        self.then(host::Mutation::DeleteRow)
    }

    pub(crate) fn of_row(self, key: &[u8]) -> host::Change {
        host::Change { key: key.into(), mutations: self.0 }
    }

    pub(crate) fn size_bytes(&self) -> usize {
        let size_bytes = |mutation: &host::Mutation| match mutation {
            host::Mutation::Set((column, _, value)) => column_bytes(column) + value.len(),
            host::Mutation::Add((column, ..)) | host::Mutation::DeleteCells((column, _)) => {
                column_bytes(column)
            }
            host::Mutation::DeleteCell((column, _)) => column_bytes(column),
            host::Mutation::DeleteFamily(family) => OVERHEAD_BYTES + family.len(),
            host::Mutation::DeleteRow => OVERHEAD_BYTES,
        };
        OVERHEAD_BYTES + self.0.iter().map(size_bytes).sum::<usize>()
    }

    fn then(mut self, mutation: host::Mutation) -> Self {
        self.0.push(mutation);
        self
    }
}

impl Modify {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn append(mut self, family: &str, qualifier: impl AsRef<[u8]>, bytes: impl AsRef<[u8]>) -> Self {
        self.0.push(host::Modification::Append((column(family, qualifier), bytes.as_ref().into())));
        self
    }

    /// The value must be a big-endian 64-bit integer, and is zero if there is none.
    pub fn increment(mut self, family: &str, qualifier: impl AsRef<[u8]>, amount: i64) -> Self {
        self.0.push(host::Modification::Increment((column(family, qualifier), amount)));
        self
    }

    pub(super) fn size_bytes(&self) -> usize {
        let size_bytes = |modification: &host::Modification| match modification {
            host::Modification::Append((column, bytes)) => column_bytes(column) + bytes.len(),
            host::Modification::Increment((column, _)) => column_bytes(column),
        };
        self.0.iter().map(size_bytes).sum()
    }
}

fn column(family: &str, qualifier: impl AsRef<[u8]>) -> host::Column {
    host::Column { family: family.into(), qualifier: qualifier.as_ref().into() }
}

fn column_bytes(column: &host::Column) -> usize {
    OVERHEAD_BYTES + column.family.len() + column.qualifier.len()
}
