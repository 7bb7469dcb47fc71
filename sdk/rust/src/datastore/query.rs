//! Stating a query. `results` runs it.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::host::{self, Operator};
use super::shape::{self, Shape};
use super::value::{self, Property, Value};
use super::{Cursor, Entity, Key, Row, decode, partition, ser};
use crate::Result;

type Read<R> = fn(&host::Key, Vec<Property>) -> Result<R>;

/// A query over the kind `T`, whose results are read as `R`. It starts from [`Entity::query`].
///
/// An entity is found only if it has an indexed value for each property that the query names, and
/// `"__key__"` names its key. A filter on a `Vec` matches any element. Ties go by key. A query that
/// needs a composite index says which.
#[must_use]
pub struct Query<T, R = T> {
    pub(super) raw: host::Query,
    /// The first mistake, which running the query reports.
    pub(super) mistake: Option<String>,
    pub(super) read: Read<R>,
    pub(super) shape_of: fn(&str) -> Shape,
    unindexed: &'static [&'static str],
    kind: PhantomData<fn() -> T>,
}

impl<T: Entity> Query<T> {
    pub(super) fn of_entity() -> Self {
        Self { shape_of: shape::of::<T>, unindexed: T::UNINDEXED, ..Self::new(Some(T::KIND), decode) }
    }
}

impl Query<Row> {
    pub(super) fn of_rows(kind: Option<&str>) -> Self {
        Self::new(kind, |_, properties| Ok(Row(properties)))
    }
}

impl<T, R> Query<T, R> {
    fn new(kind: Option<&str>, read: Read<R>) -> Self {
        let (database, namespace) =
            partition::current().map(|own| (own.database, own.namespace)).unwrap_or_default();
        let raw = host::Query {
            database,
            namespace,
            gql: None,
            kind: kind.map(Into::into),
            projection: Vec::new(),
            distinct_on: Vec::new(),
            filters: Vec::new(),
            orders: Vec::new(),
            after: None,
            until: None,
            offset: None,
            limit: None,
            nearest: None,
        };
        Self { raw, mistake: None, read, shape_of: |_| Shape::Open, unindexed: &[], kind: PhantomData }
    }

    pub(super) fn with_gql(mut self, text: &str) -> Self {
        self.raw.gql = Some(host::Gql { text: text.into(), bindings: Vec::new() });
        self
    }

    /// Gives GQL the value of `@name`. `"1"` names `@1`, and a `Vec` serves after `IN`.
    pub fn bind(mut self, name: &str, value: impl Serialize) -> Self {
        match (ser::to_value(&value), &mut self.raw.gql) {
            (Ok(value), Some(gql)) => gql.bindings.extend(value::to_fields(vec![Property::new(name, value)])),
            (Ok(_), None) => self.note("`bind` is only for GQL".into()),
            (Err(mismatch), _) => self.note(mismatch.inside(name).to_string()),
        }
        self
    }

    /// Only entities at or below this key, in its namespace and database.
    pub fn ancestor(mut self, key: &Key<impl Sized>) -> Self {
        (self.raw.database, self.raw.namespace) = (key.database().into(), key.namespace().into());
        self.raw.filters.push(host::Filter::Ancestor(key.raw().clone()));
        self
    }

    pub fn equal(self, property: &str, value: impl Serialize) -> Self {
        self.filter(property, Operator::Equal, [value])
    }

    pub fn not_equal(self, property: &str, value: impl Serialize) -> Self {
        self.filter(property, Operator::NotEqual, [value])
    }

    pub fn less_than(self, property: &str, value: impl Serialize) -> Self {
        self.filter(property, Operator::Less, [value])
    }

    pub fn at_most(self, property: &str, value: impl Serialize) -> Self {
        self.filter(property, Operator::LessOrEqual, [value])
    }

    pub fn greater_than(self, property: &str, value: impl Serialize) -> Self {
        self.filter(property, Operator::Greater, [value])
    }

    pub fn at_least(self, property: &str, value: impl Serialize) -> Self {
        self.filter(property, Operator::GreaterOrEqual, [value])
    }

    /// Takes 1 to 30 values.
    pub fn one_of(self, property: &str, values: impl IntoIterator<Item: Serialize>) -> Self {
        self.filter(property, Operator::OneOf, values)
    }

    /// Takes 1 to 10 values.
    pub fn none_of(self, property: &str, values: impl IntoIterator<Item: Serialize>) -> Self {
        self.filter(property, Operator::NoneOf, values)
    }

    /// Only entities that pass the filters of at least one of these queries, which have nothing else.
    pub fn any_of(mut self, alternatives: impl IntoIterator<Item = Query<T>>) -> Self {
        let alternatives: Vec<_> = alternatives.into_iter().collect();
        self.raw.filters.push(host::Filter::Any(alternatives.len() as u32));
        for Query { mut raw, mistake, .. } in alternatives {
            let filters = std::mem::take(&mut raw.filters);
            let bare = Self::new(raw.kind.as_deref(), self.read).raw;
            if (host::Query { database: bare.database.clone(), namespace: bare.namespace.clone(), ..raw })
                != bare
            {
                self.note("a query inside `any_of` may only filter".into());
            }
            self.mistake = self.mistake.or(mistake);
            self.raw.filters.push(host::Filter::All(outermost(&filters)));
            self.raw.filters.extend(filters);
        }
        self
    }

    pub fn order_ascending(self, property: &str) -> Self {
        self.order(property, false)
    }

    pub fn order_descending(self, property: &str) -> Self {
        self.order(property, true)
    }

    /// Reads just the fields of the struct `P`, and from the index alone. For a `Vec`, `P` has one
    /// element, and there is a result for each.
    pub fn project<P: DeserializeOwned>(mut self) -> Query<T, P> {
        let fields = shape::fields::<P>();
        if fields.is_empty() {
            self.note("`project` needs a struct with named fields, none of them flattened".into());
        }
        fields.iter().for_each(|field| self.check_indexed(field));
        self.select(fields.iter().map(ToString::to_string).collect(), decode)
    }

    pub(super) fn select<P>(self, projection: Vec<String>, read: Read<P>) -> Query<T, P> {
        let Self { raw, mistake, shape_of, unindexed, kind, .. } = self;
        Query { raw: host::Query { projection, ..raw }, mistake, read, shape_of, unindexed, kind }
    }

    /// Keeps the first result for each value of the property, or each combination if it is called
    /// again. Any orders must start with these properties.
    pub fn distinct_on(mut self, property: &str) -> Self {
        self.check_indexed(property);
        self.raw.distinct_on.push(property.into());
        self
    }

    /// Goes on from an earlier page of the same query. `None` is the start.
    pub fn after(mut self, cursor: impl Into<Option<Cursor<T>>>) -> Self {
        self.raw.after = cursor.into().map(|cursor| cursor.bytes).filter(|bytes| !bytes.is_empty());
        self
    }

    /// Stops where an earlier page of the same query did. `None` is the end.
    pub fn until(mut self, cursor: impl Into<Option<Cursor<T>>>) -> Self {
        self.raw.until = cursor.into().map(|cursor| cursor.bytes).filter(|bytes| !bytes.is_empty());
        self
    }

    /// Skipping takes time for each result, which [`after`](Self::after) does not.
    pub fn offset(mut self, count: usize) -> Self {
        self.raw.offset = Some(count.try_into().unwrap_or(u32::MAX));
        self
    }

    pub fn limit(mut self, count: usize) -> Self {
        self.raw.limit = Some(count.try_into().unwrap_or(u32::MAX));
        self
    }

    fn filter(
        mut self,
        property: &str,
        operator: Operator,
        given: impl IntoIterator<Item: Serialize>,
    ) -> Self {
        self.check_indexed(property);
        let convert = |value| match ser::to_value(&value) {
            Ok(Value::Single(value)) => shape::fit((self.shape_of)(property), property, value),
            Ok(_) => Err(format!("the filter on `{property}` must compare with a single value")),
            Err(mismatch) => Err(mismatch.inside(property).to_string()),
        };
        match given.into_iter().map(convert).collect() {
            Ok(values) => self.raw.filters.push(host::Filter::Compare(host::Comparison {
                property: property.into(),
                operator,
                values,
            })),
            Err(mistake) => self.note(mistake),
        }
        self
    }

    fn order(mut self, property: &str, descending: bool) -> Self {
        self.check_indexed(property);
        self.raw.orders.push(host::Order { property: property.into(), descending });
        self
    }

    /// Such a query would find nothing, and not say why.
    pub(super) fn check_indexed(&mut self, property: &str) {
        if self.unindexed.iter().any(|path| value::is_within(property, path)) {
            self.note(format!("`{property}` is in `UNINDEXED`, so no query can use it"));
        }
    }

    pub(super) fn note(&mut self, mistake: String) {
        self.mistake.get_or_insert(mistake);
    }
}

/// How many of the filters are members of no group.
fn outermost(filters: &[host::Filter]) -> u32 {
    let members = |filter: &host::Filter| match filter {
        host::Filter::All(count) | host::Filter::Any(count) => *count,
        _ => 0,
    };
    filters.len() as u32 - filters.iter().map(members).sum::<u32>()
}

impl<T, R> Clone for Query<T, R> {
    fn clone(&self) -> Self {
        Self { raw: self.raw.clone(), mistake: self.mistake.clone(), ..*self }
    }
}
