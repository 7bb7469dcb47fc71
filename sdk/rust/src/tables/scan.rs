//! Reading rows, a page at a time.

use std::ops::RangeBounds;

use super::{Filter, Row, Table, host, span};
use crate::__private::job_bindings::exports::gale::platform::job_runner::TablePart;
use crate::{Error, ErrorKind, Result};

/// Iterate over it for the rows, in the order of their keys. Each row is read as of one moment, but not
/// all as of the same.
///
/// [`key`](Self::key), [`keys`](Self::keys), [`prefix`](Self::prefix) and [`range`](Self::range) each add to
/// what is read. With none of them, it is the whole table. For the next page, use [`after`](Self::after).
#[derive(Clone, Debug)]
#[must_use]
pub struct Scan {
    table: Table,
    ranges: Option<Vec<host::Span>>,
    filter: Option<Filter>,
    is_reversed: bool,
    limit: Option<u64>,
    after: Option<Vec<u8>>,
}

/// It fetches about 1 MiB at a time, and ends after an error.
pub struct Rows {
    table: Table,
    /// For the next page.
    query: Option<host::Query>,
    size_bytes: usize,
    page: std::vec::IntoIter<host::Row>,
}

impl Scan {
    pub(super) fn of(table: Table) -> Self {
        Self { table, ranges: None, filter: None, is_reversed: false, limit: None, after: None }
    }

    pub fn key(self, key: impl AsRef<[u8]>) -> Self {
        self.keys([key])
    }

    pub fn keys(self, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        self.adding(keys.into_iter().map(|key| span::of_one(key.as_ref())))
    }

    pub fn prefix(self, prefix: impl AsRef<[u8]>) -> Self {
        self.adding([span::of_prefix(prefix.as_ref())])
    }

    pub fn range<K: AsRef<[u8]>>(self, keys: impl RangeBounds<K>) -> Self {
        self.adding([span::of_range(keys)])
    }

    /// It gets what any earlier filter passed.
    pub fn filter(self, filter: Filter) -> Self {
        let filter = self.filter.into_iter().chain([filter]).reduce(Filter::then);
        Self { filter, ..self }
    }

    /// From the last key to the first. A row's cells keep their order.
    pub fn reversed(self) -> Self {
        Self { is_reversed: true, ..self }
    }

    /// Leaves out this key, and all that the scan would give before it.
    pub fn after(self, key: impl AsRef<[u8]>) -> Self {
        Self { after: Some(key.as_ref().into()), ..self }
    }

    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows), ..self }
    }

    pub fn first(self) -> Result<Option<Row>> {
        let limit = self.limit.map_or(1, |limit| limit.min(1));
        self.limit(limit).into_iter().next().transpose()
    }

    /// They must fit in the app's memory.
    pub fn all(self) -> Result<Vec<Row>> {
        self.into_iter().collect()
    }

    pub(crate) fn into_source(self) -> Result<TablePart> {
        if self.is_reversed || self.limit.is_some() || self.after.is_some() {
            return Err(Error::of(
                ErrorKind::Invalid,
                "a job's scan cannot use `reversed`, `limit` or `after`",
            ));
        }
        let (table, host::Query { ranges, filter, .. }) = self.into_query();
        Ok(TablePart { table: table.0.into(), ranges, filter })
    }

    fn adding(mut self, spans: impl IntoIterator<Item = host::Span>) -> Self {
        self.ranges.get_or_insert_default().extend(spans);
        self
    }

    fn into_query(self) -> (Table, host::Query) {
        let Self { table, ranges, filter, is_reversed, limit, after } = self;
        let place = after.map(|key| if is_reversed { key } else { [key, vec![0]].concat() });
        let ranges = ranges.unwrap_or_else(|| vec![span::of_prefix(b"")]);
        let filter = filter.map(|filter| filter.0).unwrap_or_default();
        (table, host::Query { ranges, filter, is_reversed, rows_max: limit, place })
    }
}

impl IntoIterator for Scan {
    type Item = Result<Row>;
    type IntoIter = Rows;

    fn into_iter(self) -> Rows {
        let size_bytes = self
            .ranges
            .iter()
            .flatten()
            .map(span::size_bytes)
            .chain(self.filter.iter().map(Filter::size_bytes))
            .sum();
        let (table, query) = self.into_query();
        Rows { table, query: Some(query), size_bytes, page: Vec::new().into_iter() }
    }
}

impl Rows {
    fn fetch(&mut self, mut query: host::Query) -> Result<()> {
        self.table.check_call(self.size_bytes)?;
        let host::Page { rows, next } = host::read(self.table.name(), &query)?;
        query.rows_max = query.rows_max.map(|rows_max| rows_max - rows.len() as u64);
        if let Some(place) = &next {
            // So that many keys are not all sent for every page.
            query.ranges.retain(|span| match query.is_reversed {
                true => span.start < *place,
                false => span.end.as_ref().is_none_or(|end| end > place),
            });
        }
        (self.page, self.query) =
            (rows.into_iter(), next.map(|place| host::Query { place: Some(place), ..query }));
        Ok(())
    }
}

impl Iterator for Rows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        loop {
            if let Some(row) = self.page.next() {
                return Some(Ok(Row::from_host(row)));
            }
            let query = self.query.take()?;
            if let Err(error) = self.fetch(query) {
                return Some(Err(error));
            }
        }
    }
}
