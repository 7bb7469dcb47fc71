//! The app's database. An entity is a serde struct, stored under a [`Key`].
//!
//! ```no_run
//! use gale::datastore::{self, Entity, Key};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Default, Serialize, Deserialize)]
//! struct Counter {
//!     visits: i64,
//! }
//!
//! impl Entity for Counter {
//!     const KIND: &str = "Counter";
//! }
//!
//! let key = Key::<Counter>::named("home");
//! let visits = datastore::transaction(|| {
//!     let mut counter = datastore::get(&key)?.unwrap_or_default();
//!     counter.visits += 1;
//!     datastore::put(&key, &counter)?;
//!     Ok(counter.visits)
//! })?;
//!
//! let busiest = Counter::query().order_descending("visits").limit(10).fetch()?;
//! # Ok::<(), gale::Error>(())
//! ```
//!
//! Every read sees every write that has returned, and a write is durable when it returns. A call
//! that writes several entities writes all or none.

mod cursor;
mod de;
mod key;
mod merge;
mod query;
mod ser;
mod shape;
#[cfg(test)]
mod tests;
mod transaction;
mod unpack;
mod value;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use cursor::Cursor;
pub use key::Key;
pub use query::{Page, Query};
pub use transaction::transaction;

use crate::platform::datastore as host;
use crate::{Error, ErrorKind, Result};
use transaction::Write;
use value::Property;

/// A struct that Datastore can hold. Each of its fields is a property.
pub trait Entity: Serialize + DeserializeOwned {
    /// The name under which entities of this type are stored, so it must never change.
    const KIND: &str;

    /// The properties that no query uses, such as `"body"` or `"address.street"`. They are cheaper
    /// to write, and only they may hold a string or a blob of over 1,500 bytes.
    const UNINDEXED: &[&str] = &[];

    /// A query for every entity of this kind.
    fn query() -> Query<Self> {
        Query::new()
    }
}

pub fn get<T: Entity>(key: &Key<T>) -> Result<Option<T>> {
    Ok(get_all([key])?.pop().flatten())
}

/// Gives an answer for each key, in order.
pub fn get_all<'a, T: Entity + 'a>(keys: impl IntoIterator<Item = &'a Key<T>>) -> Result<Vec<Option<T>>> {
    let keys: Vec<_> = keys.into_iter().collect();
    let found = transaction::read(&keys.iter().map(|key| key.raw().clone()).collect::<Vec<_>>())?;
    keys.iter()
        .zip(found)
        .map(|(key, properties)| properties.map(|properties| decode(key, &properties)).transpose())
        .collect()
}

/// Stores a new entity under an id that Datastore chooses.
pub fn add<T: Entity>(entity: &T) -> Result<Key<T>> {
    Ok(add_all([entity])?.remove(0))
}

pub fn add_all<'a, T: Entity + 'a>(entities: impl IntoIterator<Item = &'a T>) -> Result<Vec<Key<T>>> {
    insert_all(entities.into_iter().map(|entity| (Key::<T>::unassigned(None), entity)))
}

/// As [`add`], with a key below `parent`, which [`Query::ancestor`] then finds.
pub fn add_child<T: Entity>(parent: &Key<impl Entity>, entity: &T) -> Result<Key<T>> {
    Ok(insert_all([(Key::<T>::unassigned(Some(parent.raw())), entity)])?.remove(0))
}

/// Stores a new entity, and fails with [`ErrorKind::AlreadyExists`] if the key is taken.
pub fn insert<T: Entity>(key: &Key<T>, entity: &T) -> Result<()> {
    insert_all([(key.raw().clone(), entity)]).map(drop)
}

/// Stores the entity. Any stored property that `T` does not know is kept, so that an older
/// version of the app cannot erase what a newer one wrote.
pub fn put<T: Entity>(key: &Key<T>, entity: &T) -> Result<()> {
    put_all([(key, entity)])
}

pub fn put_all<'a, T: Entity + 'a>(entities: impl IntoIterator<Item = (&'a Key<T>, &'a T)>) -> Result<()> {
    let (keys, entities): (Vec<_>, Vec<_>) =
        entities.into_iter().map(|(key, entity)| (key.raw().clone(), entity)).unzip();
    transaction(|| {
        let mut writes = Vec::with_capacity(keys.len());
        for ((key, entity), stored) in keys.iter().zip(&entities).zip(transaction::read(&keys)?) {
            let mut properties = encode(*entity)?;
            if let Some(stored) = stored {
                merge::keep_unknown::<T>(stored, &mut properties)?;
            }
            writes.push(Write::Upsert(key.clone(), properties));
        }
        transaction::write(writes).map(drop)
    })
}

/// Stores exactly this entity, without reading what was there. Properties that `T` lacks are lost.
pub fn replace<T: Entity>(key: &Key<T>, entity: &T) -> Result<()> {
    transaction::write(vec![Write::Upsert(key.raw().clone(), encode(entity)?)]).map(drop)
}

/// Deleting nothing succeeds. The entity's children stay.
pub fn delete<T: Entity>(key: &Key<T>) -> Result<()> {
    delete_all([key])
}

pub fn delete_all<'a, T: Entity + 'a>(keys: impl IntoIterator<Item = &'a Key<T>>) -> Result<()> {
    transaction::write(keys.into_iter().map(|key| Write::Delete(key.raw().clone())).collect()).map(drop)
}

fn insert_all<'a, T: Entity + 'a>(
    entities: impl IntoIterator<Item = (host::Key, &'a T)>,
) -> Result<Vec<Key<T>>> {
    let writes = entities.into_iter().map(|(key, entity)| Ok(Write::Insert(key, encode(entity)?)));
    Ok(transaction::write(writes.collect::<Result<_>>()?)?.into_iter().map(Key::from_raw).collect())
}

fn encode<T: Entity>(entity: &T) -> Result<Vec<Property>> {
    let failure = |cause| Error::of(ErrorKind::Conversion, format!("cannot store a {}: {cause}", T::KIND));
    let mut properties = ser::to_properties(entity).map_err(failure)?;
    for path in T::UNINDEXED {
        if !value::exclude_from_indexes(&mut properties, path)
            && shape::of::<T>(path) == shape::Shape::Undeclared
        {
            return Err(failure(value::Mismatch::new(format!(
                "`UNINDEXED` names `{path}`, which is not one of its fields"
            ))));
        }
    }
    Ok(properties)
}

fn decode<T: Entity>(key: &Key<T>, properties: &[Property]) -> Result<T> {
    de::from_properties(properties)
        .map_err(|cause| Error::of(ErrorKind::Conversion, format!("cannot read {key:?}: {cause}")))
}
