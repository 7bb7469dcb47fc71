//! Finding entities by a property, or below an ancestor.

use std::marker::PhantomData;

use serde::Serialize;

use super::value::{Property, Value};
use super::{Cursor, Entity, Key, decode, host, ser, shape, transaction, unpack};
use crate::{Error, ErrorKind, Result};

/// Built from [`Entity::query`]. It may filter and sort by one property. With an ancestor, that
/// filter must be [`equal`](Self::equal). Ties, and a query with no order, go by key.
///
/// An entity that lacks the property is not found. A filter on a `Vec` matches any element.
#[must_use]
pub struct Query<T> {
    raw: host::Query,
    /// The first mistake, which running the query reports.
    mistake: Option<String>,
    kind: PhantomData<fn() -> T>,
}

#[non_exhaustive]
pub struct Page<T> {
    pub items: Vec<(Key<T>, T)>,
    /// For [`Query::after`]. `None` if no more entities match.
    pub next: Option<Cursor<T>>,
}

impl<T: Entity> Query<T> {
    pub(super) fn new() -> Self {
        let raw = host::Query {
            namespace: String::new(),
            kind: Some(T::KIND.into()),
            ancestor: None,
            filters: Vec::new(),
            orders: Vec::new(),
            limit: None,
            after: None,
            keys_only: false,
        };
        Self { raw, mistake: None, kind: PhantomData }
    }

    /// Only entities at or below this key.
    pub fn ancestor(mut self, key: &Key<impl Entity>) -> Self {
        self.raw.namespace =
            key.raw().partition.as_ref().map(|partition| partition.namespace.clone()).unwrap_or_default();
        self.raw.ancestor = Some(key.raw().clone());
        self
    }

    pub fn equal(self, property: &str, value: impl Serialize) -> Self {
        self.filter(property, host::Operator::Equal, &value)
    }

    pub fn less_than(self, property: &str, value: impl Serialize) -> Self {
        self.filter(property, host::Operator::Less, &value)
    }

    pub fn at_most(self, property: &str, value: impl Serialize) -> Self {
        self.filter(property, host::Operator::LessOrEqual, &value)
    }

    pub fn greater_than(self, property: &str, value: impl Serialize) -> Self {
        self.filter(property, host::Operator::Greater, &value)
    }

    pub fn at_least(self, property: &str, value: impl Serialize) -> Self {
        self.filter(property, host::Operator::GreaterOrEqual, &value)
    }

    pub fn order_ascending(self, property: &str) -> Self {
        self.order(property, false)
    }

    pub fn order_descending(self, property: &str) -> Self {
        self.order(property, true)
    }

    pub fn limit(mut self, count: usize) -> Self {
        self.raw.limit = count.try_into().ok();
        self
    }

    /// Goes on from an earlier page of the same query. `None` is the start.
    pub fn after(mut self, cursor: impl Into<Option<Cursor<T>>>) -> Self {
        self.raw.after = cursor.into().map(|cursor| cursor.bytes).filter(|bytes| !bytes.is_empty());
        self
    }

    /// Gives every match, up to the limit.
    pub fn fetch(self) -> Result<Page<T>> {
        let mut items = Vec::new();
        let next = self.run(|key, properties| {
            let entity = decode(&key, &properties)?;
            items.push((key, entity));
            Ok(())
        })?;
        Ok(Page { items, next })
    }

    pub fn first(self) -> Result<Option<(Key<T>, T)>> {
        Ok(self.limit(1).fetch()?.items.pop())
    }

    /// As [`fetch`](Self::fetch), without reading the entities.
    pub fn keys(mut self) -> Result<Vec<Key<T>>> {
        self.raw.keys_only = true;
        let mut keys = Vec::new();
        self.run(|key, _| {
            keys.push(key);
            Ok(())
        })?;
        Ok(keys)
    }

    fn run(mut self, mut take: impl FnMut(Key<T>, Vec<Property>) -> Result<()>) -> Result<Option<Cursor<T>>> {
        if let Some(mistake) = self.mistake {
            return Err(Error::of(ErrorKind::Invalid, format!("in a query of {}, {mistake}", T::KIND)));
        }
        loop {
            let results = transaction::call(|within| host::run_query(&self.raw, within))?;
            let mut entities = unpack::entities(&results.entities);
            if entities.len() == 0 {
                self.warn_of_misspelling();
            }
            self.raw.limit = self.raw.limit.map(|limit| limit - entities.len() as u32);
            entities.try_for_each(|(key, properties)| take(Key::from_raw(key), properties))?;
            match results.more {
                host::More::NotFinished => self.raw.after = Some(results.cursor),
                host::More::AfterLimit => return Ok(Some(Cursor::new(results.cursor))),
                host::More::None => return Ok(None),
            }
        }
    }

    fn filter(mut self, property: &str, operator: host::Operator, value: &impl Serialize) -> Self {
        self.check_indexed(property);
        match ser::to_value(value) {
            Ok(Value::Single(value)) => match shape::fit::<T>(property, value) {
                Ok(value) => {
                    self.raw.filters.push(host::Filter { property: property.into(), operator, value })
                }
                Err(mistake) => self.note(mistake),
            },
            Ok(_) => self.note(format!("the filter on `{property}` must compare with a single value")),
            Err(mismatch) => self.note(mismatch.inside(property).to_string()),
        }
        self
    }

    fn order(mut self, property: &str, descending: bool) -> Self {
        self.check_indexed(property);
        self.raw.orders.push(host::Order { property: property.into(), descending });
        self
    }

    /// Such a query would find nothing, and not say why.
    fn check_indexed(&mut self, property: &str) {
        let covers = |path: &&str| {
            property.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        if T::UNINDEXED.iter().any(covers) {
            self.note(format!("`{property}` is in `UNINDEXED`, so no query can use it"));
        }
    }

    /// Not an error, since a property may be one that is only written, or that a newer version has.
    fn warn_of_misspelling(&self) {
        let properties = self
            .raw
            .filters
            .iter()
            .map(|filter| &filter.property)
            .chain(self.raw.orders.iter().map(|order| &order.property));
        for property in
            properties.filter(|name| *name != "__key__" && shape::of::<T>(name) == shape::Shape::Undeclared)
        {
            log::warn!("a query found no {}, and the struct has no field `{property}`", T::KIND);
        }
    }

    fn note(&mut self, mistake: String) {
        self.mistake.get_or_insert(mistake);
    }
}

impl<T> Page<T> {
    /// The entities without their keys.
    pub fn entities(&self) -> impl Iterator<Item = &T> {
        self.items.iter().map(|(_, entity)| entity)
    }
}

impl<T> Clone for Query<T> {
    fn clone(&self) -> Self {
        Self { raw: self.raw.clone(), mistake: self.mistake.clone(), kind: PhantomData }
    }
}
