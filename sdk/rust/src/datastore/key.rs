//! The name of an entity, with its type.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::str::FromStr;

use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Entity, Row, host, partition};
use crate::Error;

/// Datastore's serializer knows a key by this name.
pub(super) const SERDE_NAME: &str = "$gale::Key";
/// The text of a key is this byte, its partition and its path, in postcard and then base64url.
const TEXT_VERSION: u8 = 1;

/// The name of a `T`: a number or a string, perhaps below a parent.
///
/// In an entity it is stored as a key. Elsewhere it is text that is safe in a URL, so
/// `Path<Key<T>>` works as an axum extractor. Anyone can make up such text: it grants nothing,
/// and it may name any namespace or database.
pub struct Key<T> {
    raw: host::Key,
    kind: PhantomData<fn() -> T>,
}

impl<T: Entity> Key<T> {
    /// The name must have 1 to 1,500 bytes.
    pub fn named(name: impl Into<String>) -> Self {
        Self::from_raw(extend::<T>(None, host::Id::Name(name.into())))
    }

    /// The id must not be zero.
    pub fn with_id(id: i64) -> Self {
        Self::from_raw(extend::<T>(None, host::Id::Number(id)))
    }

    pub(super) fn unassigned(parent: Option<&host::Key>) -> host::Key {
        extend::<T>(parent, host::Id::Unassigned)
    }

    fn checked(raw: host::Key) -> Option<Self> {
        (raw.path.last()?.kind == T::KIND).then(|| Self::from_raw(raw))
    }
}

impl Key<Row> {
    /// `None` unless it is the key of a `T`.
    pub fn of<T: Entity>(&self) -> Option<Key<T>> {
        Key::checked(self.raw.clone())
    }
}

impl<T> Key<T> {
    /// The same key, below `parent` and in its namespace and database.
    pub fn under(self, parent: &Key<impl Sized>) -> Self {
        let mut raw = parent.raw.clone();
        raw.path.extend(self.raw.path);
        Self::from_raw(raw)
    }

    pub fn kind(&self) -> &str {
        self.raw.path.last().map_or("", |element| &element.kind)
    }

    /// Empty for the default one.
    pub fn namespace(&self) -> &str {
        self.raw.partition.as_ref().map_or("", |partition| &partition.namespace)
    }

    /// Empty for the default one.
    pub fn database(&self) -> &str {
        self.raw.partition.as_ref().map_or("", |partition| &partition.database)
    }

    pub fn id(&self) -> Option<i64> {
        if let host::Id::Number(id) = self.raw.path.last()?.id { Some(id) } else { None }
    }

    pub fn name(&self) -> Option<&str> {
        if let host::Id::Name(name) = &self.raw.path.last()?.id { Some(name) } else { None }
    }

    /// `None` unless it has a parent, and that is a `P`.
    pub fn parent<P: Entity>(&self) -> Option<Key<P>> {
        let mut raw = self.raw.clone();
        raw.path.pop();
        Key::checked(raw)
    }

    pub(super) fn from_raw(raw: host::Key) -> Self {
        Self { raw, kind: PhantomData }
    }

    pub(super) fn raw(&self) -> &host::Key {
        &self.raw
    }
}

fn extend<T: Entity>(parent: Option<&host::Key>, id: host::Id) -> host::Key {
    let mut key =
        parent.cloned().unwrap_or_else(|| host::Key { partition: partition::current(), path: Vec::new() });
    key.path.push(host::Element { kind: T::KIND.into(), id });
    key
}

pub(super) fn describe(key: &host::Key) -> String {
    let element = |element: &host::Element| match &element.id {
        host::Id::Unassigned => format!("{}()", element.kind),
        host::Id::Number(number) => format!("{}({number})", element.kind),
        host::Id::Name(name) => format!("{}({name:?})", element.kind),
    };
    key.path.iter().map(element).collect::<Vec<_>>().join("/")
}

/// An element has either a name or a number.
type Parts<'a> = (u8, Option<(&'a str, &'a str, &'a str)>, Vec<(&'a str, i64, &'a str)>);

pub(super) fn to_text(key: &host::Key) -> String {
    let partition = key
        .partition
        .as_ref()
        .map(|partition| (&*partition.project, &*partition.database, &*partition.namespace));
    let path = key.path.iter().map(|element| match &element.id {
        host::Id::Unassigned => (&*element.kind, 0, ""),
        host::Id::Number(number) => (&*element.kind, *number, ""),
        host::Id::Name(name) => (&*element.kind, 0, &**name),
    });
    let parts: Parts = (TEXT_VERSION, partition, path.collect());
    URL_SAFE_NO_PAD.encode(postcard::to_stdvec(&parts).expect("a key has known lengths"))
}

pub(super) fn from_text(text: &str) -> Option<host::Key> {
    let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
    let Ok(((TEXT_VERSION, partition, path), [])) = postcard::take_from_bytes::<Parts>(&bytes) else {
        return None;
    };
    let element = |(kind, number, name): (&str, i64, &str)| match (number, name) {
        (0, "") => None,
        (number, "") => Some(host::Element { kind: kind.into(), id: host::Id::Number(number) }),
        (0, name) => Some(host::Element { kind: kind.into(), id: host::Id::Name(name.into()) }),
        _ => None,
    };
    let partition = partition.filter(|parts| *parts != ("", "", "")).map(|(project, database, namespace)| {
        host::Partition { project: project.into(), database: database.into(), namespace: namespace.into() }
    });
    Some(host::Key { partition, path: path.into_iter().map(element).collect::<Option<_>>()? })
}

impl<T> Clone for Key<T> {
    fn clone(&self) -> Self {
        Self { raw: self.raw.clone(), kind: PhantomData }
    }
}

impl<T> PartialEq for Key<T> {
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw
    }
}

impl<T> Eq for Key<T> {}

impl<T> Hash for Key<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        to_text(&self.raw).hash(hasher);
    }
}

impl<T> fmt::Debug for Key<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&describe(&self.raw))
    }
}

impl<T> fmt::Display for Key<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&to_text(&self.raw))
    }
}

impl<T: Entity> FromStr for Key<T> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let refusal = || Error::new(StatusCode::BAD_REQUEST, format!("this is not the key of a {}", T::KIND));
        from_text(text).and_then(Self::checked).ok_or_else(refusal)
    }
}

impl<T> Serialize for Key<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(SERDE_NAME, &to_text(&self.raw))
    }
}

impl<'de, T: Entity> Deserialize<'de> for Key<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
