//! Bigtable, for time series, crawls and event logs: rows in the order of their keys, each with any number
//! of columns, and each column with versions by timestamp. A change to one row is atomic.
//!
//! ```no_run
//! use gale::tables::{Change, Rule, Family, Filter, Schema, Table};
//!
//! const READINGS: Table = Table::new("readings");
//!
//! # fn main() -> gale::Result<()> {
//! READINGS.create_if_absent(Schema::new().family(Family::new("air").rule(Rule::max_versions(100))))?;
//! READINGS.write("roof#north", Change::new().set("air", "celsius", "21.5"))?;
//!
//! for row in READINGS.scan().prefix("roof#").filter(Filter::newest(1)) {
//!     let row = row?;
//!     log::info!("{}: {:?}", row.key_text()?, row.value("air", "celsius"));
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A table or family that is absent gives [`NotFound`](crate::ErrorKind::NotFound).

mod change;
mod filter;
mod row;
mod scan;
mod schema;
mod span;

use std::borrow::Cow;
use std::ops::RangeBounds;

pub use change::{Change, Modify};
pub use filter::Filter;
pub use row::{Cell, Row};
pub use scan::{Rows, Scan};
pub use schema::{Aggregate, Alter, Compression, Family, Group, Rule, Schema};

use crate::error::check_call;
use crate::platform::tables as host;
use crate::{ErrorKind, Result};

/// Names one of the app's tables, which need not exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table(Cow<'static, str>);

/// A place at which a table could be divided.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// `None` is the end of the table.
    pub key: Option<Vec<u8>>,
    /// About what the rows before it take on disk.
    pub offset_bytes: u64,
}

/// The app's tables, in the order of their names.
pub fn list() -> Result<Vec<Table>> {
    check_call(0)?;
    Ok(host::names()?.into_iter().map(Table::named).collect())
}

impl Table {
    pub const fn new(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    /// For a name that is not a constant.
    pub fn named(name: impl Into<String>) -> Self {
        Self(Cow::Owned(name.into()))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// The whole row, with every version that has not been collected.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Row>> {
        self.scan().key(key).first()
    }

    /// All rows, until it is told which.
    pub fn scan(&self) -> Scan {
        Scan::of(self.clone())
    }

    /// Returns once the change is durable.
    pub fn write(&self, key: impl AsRef<[u8]>, change: Change) -> Result<()> {
        self.write_each([(key, change)])?.into_iter().collect()
    }

    /// Gives the outcome of each change. They are atomic one by one, and those of one row apply in order.
    pub fn write_each<K: AsRef<[u8]>>(
        &self,
        changes: impl IntoIterator<Item = (K, Change)>,
    ) -> Result<Vec<Result<()>>> {
        let (mut size_bytes, mut all) = (0, Vec::new());
        for (key, change) in changes {
            size_bytes += key.as_ref().len() + change.size_bytes();
            all.push(change.of_row(key.as_ref()));
        }
        self.check_call(size_bytes)?;
        Ok(host::write(&self.0, &all)?.into_iter().map(|outcome| Ok(outcome?)).collect())
    }

    /// As [`write_each`](Self::write_each), but it gives the first error. The other changes still apply.
    pub fn write_all<K: AsRef<[u8]>>(&self, changes: impl IntoIterator<Item = (K, Change)>) -> Result<()> {
        self.write_each(changes)?.into_iter().collect()
    }

    /// Applies `then` if the predicate passes any cell of the row, and else `otherwise`, with no write
    /// in between. Says whether it passed. One of the two may be empty.
    pub fn write_if(
        &self,
        key: impl AsRef<[u8]>,
        predicate: Filter,
        then: Change,
        otherwise: Change,
    ) -> Result<bool> {
        self.check_call(
            key.as_ref().len() + predicate.size_bytes() + then.size_bytes() + otherwise.size_bytes(),
        )?;
        Ok(host::write_if(&self.0, key.as_ref(), &predicate.0, &then.0, &otherwise.0)?)
    }

    /// Gives the new version of each column that it changed.
    pub fn modify(&self, key: impl AsRef<[u8]>, modify: Modify) -> Result<Row> {
        self.check_call(key.as_ref().len() + modify.size_bytes())?;
        Ok(Row::from_host(host::modify(&self.0, key.as_ref(), &modify.0)?))
    }

    /// Gives the counter's new value. One that is absent starts at zero.
    pub fn increment(
        &self,
        key: impl AsRef<[u8]>,
        family: &str,
        qualifier: impl AsRef<[u8]>,
        amount: i64,
    ) -> Result<i64> {
        let row = self.modify(key, Modify::new().increment(family, qualifier, amount))?;
        row.cells.first().map_or(Ok(0), Cell::integer)
    }

    /// Deletes the rows a part at a time. After an error, calling it again finishes the work.
    pub fn delete_range<K: AsRef<[u8]>>(&self, keys: impl RangeBounds<K>) -> Result<()> {
        self.delete_span(span::of_range(keys))
    }

    /// As [`delete_range`](Self::delete_range). An empty prefix deletes every row.
    pub fn delete_prefix(&self, prefix: impl AsRef<[u8]>) -> Result<()> {
        self.delete_span(span::of_prefix(prefix.as_ref()))
    }

    /// Keys that divide the table into parts of about one size, in order.
    pub fn samples(&self) -> Result<Vec<Sample>> {
        self.check_call(0)?;
        Ok(host::samples(&self.0)?
            .into_iter()
            .map(|it| Sample { key: it.key, offset_bytes: it.offset_bytes })
            .collect())
    }

    /// Fails with [`AlreadyExists`](ErrorKind::AlreadyExists) if there is one of this name.
    pub fn create(&self, schema: Schema) -> Result<()> {
        self.check_call(schema.splits.iter().map(Vec::len).sum())?;
        Ok(host::create(&self.0, &schema.to_host(), &schema.splits)?)
    }

    /// Says whether it did. A table that exists stays as it is, whatever its schema.
    pub fn create_if_absent(&self, schema: Schema) -> Result<bool> {
        let created = self.create(schema).map(|()| true);
        // Two families of one name are refused in the same way.
        created.or_else(|error| {
            if error.kind() == ErrorKind::AlreadyExists && self.exists()? { Ok(false) } else { Err(error) }
        })
    }

    pub fn exists(&self) -> Result<bool> {
        let found = self.schema().map(|_| true);
        found.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(false) } else { Err(error) })
    }

    pub fn schema(&self) -> Result<Schema> {
        self.check_call(0)?;
        Ok(Schema::from_host(host::describe(&self.0)?))
    }

    /// All of it applies, or none.
    pub fn alter(&self, alter: Alter) -> Result<()> {
        self.check_call(0)?;
        Ok(host::alter(&self.0, &alter.0)?)
    }

    /// With all its rows, for good.
    pub fn delete_table(&self) -> Result<()> {
        self.check_call(0)?;
        Ok(host::delete(&self.0)?)
    }

    fn delete_span(&self, keys: host::Span) -> Result<()> {
        self.check_call(span::size_bytes(&keys))?;
        Ok(host::delete_rows(&self.0, &keys)?)
    }

    fn check_call(&self, size_bytes: usize) -> Result<()> {
        check_call(self.0.len() + size_bytes)
    }
}
