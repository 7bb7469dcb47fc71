//! Reading entities by their keys.

use std::slice;

use serde::de::DeserializeOwned;

use super::{Entity, Key, Version, change, decode, shape, transaction};
use crate::Result;

pub fn get<T: Entity>(key: &Key<T>) -> Result<Option<T>> {
    Ok(get_versioned(key)?.map(|(entity, _)| entity))
}

/// Gives an answer for each key, in order.
pub fn get_all<'a, T: Entity + 'a>(keys: impl IntoIterator<Item = &'a Key<T>>) -> Result<Vec<Option<T>>> {
    let keys: Vec<_> = keys.into_iter().map(|key| key.raw().clone()).collect();
    let found = keys.iter().zip(transaction::read(&keys, None)?);
    found.map(|(key, stored)| stored.map(|stored| decode(key, stored.properties)).transpose()).collect()
}

/// With the version that [`put_if`](super::put_if) and [`delete_if`](super::delete_if) take.
pub fn get_versioned<T: Entity>(key: &Key<T>) -> Result<Option<(T, Version)>> {
    let Some(stored) = transaction::read(slice::from_ref(key.raw()), None)?.remove(0) else {
        return Ok(None);
    };
    Ok(Some((decode(key.raw(), stored.properties)?, Version(stored.version))))
}

/// Reads only the properties that are fields of the struct `P`, so large others cost the app nothing.
pub fn get_part<P: DeserializeOwned>(key: &Key<impl Entity>) -> Result<Option<P>> {
    let mask: Vec<_> = shape::fields::<P>().iter().map(|name| change::path_of(name)).collect();
    let found = transaction::read(slice::from_ref(key.raw()), (!mask.is_empty()).then_some(&mask))?.remove(0);
    found.map(|stored| decode(key.raw(), stored.properties)).transpose()
}
