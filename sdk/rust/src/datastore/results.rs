//! Running a query: for a page, a stream, totals or an explanation.

use serde::de::DeserializeOwned;

use super::shape::Shape;
use super::value::Property;
use super::{Cursor, Key, Query, Row, host, transaction, unpack};
use crate::{Error, ErrorKind, Result};

const KEY_PROPERTY: &str = "__key__";

#[non_exhaustive]
pub struct Page<T, R = T> {
    pub items: Vec<(Key<T>, R)>,
    /// For [`Query::after`]. `None` if no more entities match.
    pub next: Option<Cursor<T>>,
}

/// Holds one batch of results at a time. It ends after an error in fetching one.
#[must_use]
pub struct Iter<T, R = T> {
    query: Query<T, R>,
    batch: std::vec::IntoIter<(host::Key, Vec<Property>)>,
    is_last_batch: bool,
}

/// How a query was answered.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Explanation {
    /// Such as `Post(author, at desc)`.
    pub indexes: Vec<String>,
    pub results: u64,
    pub index_entries_read: u64,
    pub entities_read: u64,
}

impl<T, R> Query<T, R> {
    /// Gives every match, up to the limit.
    pub fn fetch(mut self) -> Result<Page<T, R>> {
        let mut items = Vec::new();
        loop {
            let batch = self.next_batch()?;
            for (key, properties) in unpack::entities(&batch.entities) {
                let result = (self.read)(&key, properties)?;
                items.push((Key::from_raw(key), result));
            }
            let next = match batch.more {
                host::More::NotFinished(_) => continue,
                host::More::Stopped => Some(Cursor::new(batch.cursor)),
                host::More::None => None,
            };
            if items.is_empty() {
                self.warn_of_misspelling();
            }
            return Ok(Page { items, next });
        }
    }

    pub fn first(self) -> Result<Option<(Key<T>, R)>> {
        Ok(self.limit(1).fetch()?.items.pop())
    }

    /// As [`fetch`](Self::fetch), without reading the entities.
    pub fn keys(self) -> Result<Vec<Key<T>>> {
        Ok(self.keys_only().fetch()?.items.into_iter().map(|(key, ())| key).collect())
    }

    /// The same query with `()` in place of each entity, to page or stream through keys.
    pub fn keys_only(self) -> Query<T, ()> {
        self.select(vec![KEY_PROPERTY.into()], |_, _| Ok(()))
    }

    /// Every match, however many, in bounded memory. Outside a transaction or a
    /// [`snapshot`](super::snapshot), each batch of up to 500 sees the writes before it.
    pub fn iter(self) -> Iter<T, R> {
        Iter { query: self, batch: Default::default(), is_last_batch: false }
    }

    /// Counts index entries, up to the limit, and reads no entities.
    pub fn count(self) -> Result<u64> {
        self.total(host::Aggregation::Count)
    }

    /// Leaves out what is no number. The sum is an `f64` if any term is, or if it overflows an `i64`.
    pub fn sum<N: DeserializeOwned>(mut self, property: &str) -> Result<N> {
        self.check_indexed(property);
        self.total(host::Aggregation::Sum(property.into()))
    }

    /// `None` if no result has a number there.
    pub fn average(mut self, property: &str) -> Result<Option<f64>> {
        self.check_indexed(property);
        self.total(host::Aggregation::Average(property.into()))
    }

    /// The answer to GQL that aggregates, such as `SELECT COUNT(*) AS posts, SUM(views) AS views FROM Post`.
    pub fn totals(self) -> Result<Row> {
        self.aggregate(&[])
    }

    /// Runs the query, and tells what that took.
    pub fn explain(mut self) -> Result<Explanation> {
        self.check()?;
        let mut explanation = Explanation {
            indexes: transaction::call(|_| host::explain(&self.raw))?,
            ..Explanation::default()
        };
        loop {
            let batch = self.next_batch()?;
            explanation.results += unpack::entities(&batch.entities).len() as u64;
            explanation.index_entries_read += batch.index_entries_read;
            explanation.entities_read += batch.entities_read;
            if !matches!(batch.more, host::More::NotFinished(_)) {
                return Ok(explanation);
            }
        }
    }

    fn next_batch(&mut self) -> Result<host::Results> {
        self.check()?;
        let batch = transaction::call(|within| host::run_query(&self.raw, within))?;
        if let host::More::NotFinished((offset, limit)) = batch.more {
            (self.raw.after, self.raw.offset, self.raw.limit) =
                (Some(batch.cursor.clone()), Some(offset), limit);
        }
        Ok(batch)
    }

    fn total<N: DeserializeOwned>(self, aggregation: host::Aggregation) -> Result<N> {
        let totals = self.aggregate(&[aggregation])?;
        totals.get(totals.names().last().unwrap_or_default())
    }

    fn aggregate(&self, aggregations: &[host::Aggregation]) -> Result<Row> {
        self.check()?;
        Ok(Row(unpack::totals(&transaction::call(|within| {
            host::aggregate(&self.raw, aggregations, within)
        })?)))
    }

    pub(super) fn check(&self) -> Result<()> {
        let Some(mistake) = &self.mistake else { return Ok(()) };
        Err(Error::of(ErrorKind::Invalid, format!("in a query of {}, {mistake}", self.kind_name())))
    }

    /// Not an error, since a property may be one that is only written, or that a newer version has.
    fn warn_of_misspelling(&self) {
        let filtered = self.raw.filters.iter().filter_map(|filter| match filter {
            host::Filter::Compare(comparison) => Some(&comparison.property),
            _ => None,
        });
        let named =
            filtered.chain(self.raw.orders.iter().map(|order| &order.property)).chain(&self.raw.projection);
        for property in
            named.filter(|name| *name != KEY_PROPERTY && (self.shape_of)(name) == Shape::Undeclared)
        {
            log::warn!("a query found no {}, and the struct has no field `{property}`", self.kind_name());
        }
    }

    fn kind_name(&self) -> &str {
        self.raw.kind.as_deref().unwrap_or("rows")
    }
}

impl<T, R> Page<T, R> {
    /// The results without their keys.
    pub fn entities(&self) -> impl Iterator<Item = &R> {
        self.items.iter().map(|(_, entity)| entity)
    }
}

impl<T, R> Iterator for Iter<T, R> {
    type Item = Result<(Key<T>, R)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some((key, properties)) = self.batch.next() {
                return Some((self.query.read)(&key, properties).map(|result| (Key::from_raw(key), result)));
            }
            if std::mem::replace(&mut self.is_last_batch, true) {
                return None;
            }
            let batch = match self.query.next_batch() {
                Ok(batch) => batch,
                Err(error) => return Some(Err(error)),
            };
            self.is_last_batch = !matches!(batch.more, host::More::NotFinished(_));
            self.batch = unpack::entities(&batch.entities).collect::<Vec<_>>().into_iter();
        }
    }
}
