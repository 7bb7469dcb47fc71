//! The kinds `__namespace__`, `__kind__` and `__property__`. They are not stored: each result is a
//! name that some live row of an index starts with.

use std::borrow::Cow;

use super::scanner::Scanner;
use super::template::{Slot, Template};
use crate::rows::{Layout, Tag};
use crate::view::View;
use crate::{Cost, Direction, Element, Id, Key, Query, Result, Select, Value, Versioned, ordered};

const NAMESPACE: &str = "__namespace__";
const KIND: &str = "__kind__";
const PROPERTY: &str = "__property__";
/// The default namespace's name is empty, which no key's may be.
const DEFAULT_NAMESPACE_ID: i64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Metadata {
    Namespaces,
    Kinds,
    Properties,
}

impl Metadata {
    pub fn of(query: &Query) -> Option<Self> {
        match query.kind.as_deref()? {
            NAMESPACE => Some(Self::Namespaces),
            KIND => Some(Self::Kinds),
            PROPERTY => Some(Self::Properties),
            _ => None,
        }
    }

    /// A key's path as this query's positions have it.
    pub fn stored_path<'a>(query: &Query, key: &'a Key) -> Cow<'a, [Element]> {
        if Self::of(query) == Some(Self::Namespaces)
            && key.path == Key::root(NAMESPACE, DEFAULT_NAMESPACE_ID).path
        {
            return Key::root(NAMESPACE, "").path.into();
        }
        key.path[..].into()
    }

    pub fn rows(self, layout: &Layout, namespace: &str) -> Vec<u8> {
        match self {
            Self::Namespaces => layout.rows(Tag::Kind, &[]),
            Self::Kinds => layout.rows(Tag::Kind, &[namespace]),
            Self::Properties => layout.rows(Tag::Ascending, &[namespace]),
        }
    }

    /// Makes a path of the names that a row starts with.
    pub fn template(self) -> Template {
        let kinds: &[&str] = match self {
            Self::Namespaces => &[NAMESPACE],
            Self::Kinds => &[KIND],
            Self::Properties => &[KIND, PROPERTY],
        };
        let elements = kinds.iter().flat_map(|kind| [Slot::Fixed(ordered::before_name(kind)), Slot::Text]);
        Template(elements.chain([Slot::Fixed(ordered::path(&[]))]).collect())
    }

    pub async fn entity(
        self,
        view: &View<'_>,
        query: &Query,
        mut key: Key,
        cost: &mut Cost,
    ) -> Result<Versioned> {
        let mut properties = Vec::new();
        match &mut key.path[..] {
            [Element { id, .. }] if *id == Id::from("") => *id = Id::Number(DEFAULT_NAMESPACE_ID),
            [Element { id: Id::Name(kind), .. }, Element { id: Id::Name(name), .. }]
                if query.select == Select::Entities =>
            {
                let index = view.coordinator.layout.property_index(
                    &query.namespace,
                    kind,
                    name,
                    Direction::Ascending,
                );
                properties.push((
                    "property_representation".into(),
                    representations(view, &index, cost).await?.indexed(),
                ));
            }
            _ => (),
        }
        Ok(Versioned {
            version: view.snapshot().time,
            created: view.snapshot().time,
            ..Versioned::unversioned(key, properties)
        })
    }
}

/// The types that a property's index holds, found by jumping from each to the next.
async fn representations(view: &View<'_>, index: &[u8], cost: &mut Cost) -> Result<Value> {
    let (mut scanner, mut names, mut unseen) = (Scanner::over(index), Vec::new(), Vec::new());
    while scanner.seek_across_gaps(view, &unseen, cost).await? {
        let ending = &scanner.cell().row()[index.len()..];
        let length =
            ordered::value_length(ending, Direction::Ascending).ok_or_else(crate::rows::damaged_row)?;
        names.push(match ordered::read_value(&ending[..length]) {
            Some(Value::Integer(_)) => "INT64",
            Some(Value::Boolean(_)) => "BOOLEAN",
            Some(Value::Blob(_) | Value::Text(_)) => "STRING",
            Some(Value::Double(_)) => "DOUBLE",
            Some(Value::Point { .. }) => "POINT",
            Some(Value::Key(_)) => "REFERENCE",
            _ => "NULL",
        });
        unseen = ordered::past(&ending[..1]);
    }
    names.dedup();
    Ok(Value::Array(names.into_iter().map(|name| Value::Text(name.into()).indexed()).collect()))
}
