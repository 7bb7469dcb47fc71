//! Properties that have no struct of their own.

use serde::de::DeserializeOwned;

use super::value::{Mismatch, Property, Value};
use super::{Query, de, host};
use crate::{Error, ErrorKind, Result};

/// An entity of any kind, or the values that an aggregation or a change gave.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row(pub(super) Vec<Property>);

impl Row {
    /// A query across all kinds. It may have an ancestor and filters on `__key__`, and no order.
    pub fn query() -> Query<Self> {
        Query::of_rows(None)
    }

    /// A query for a kind that is known only as the app runs.
    pub fn of_kind(kind: &str) -> Query<Self> {
        Query::of_rows(Some(kind))
    }

    /// As [`Entity::gql`](super::Entity::gql), for any kind.
    pub fn gql(text: &str) -> Query<Self> {
        Self::query().with_gql(text)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|property| &*property.name)
    }

    /// One property. An absent one is null, which only an `Option` takes.
    pub fn get<V: DeserializeOwned>(&self, name: &str) -> Result<V> {
        let value = match self.0.iter().find(|property| property.name == name) {
            Some(property) => de::from_property(property),
            None => de::from_property(&Property::new(name, Value::Single(host::Value::Null)))
                .map_err(|_| Mismatch::new(format!("it has no `{name}`"))),
        };
        value.map_err(unreadable)
    }

    /// All of it, as a struct, a map or a `serde_json::Value`.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        de::from_properties(&self.0).map_err(unreadable)
    }
}

fn unreadable(cause: Mismatch) -> Error {
    Error::of(ErrorKind::Conversion, format!("cannot read a row: {cause}"))
}
