//! Entities on their way into a job and out of it.

use super::transaction::Write;
use super::{Entity, Key, Query, encode, host, unpack, value};
use crate::Result;

pub fn source<T, R>(query: &Query<T, R>) -> Result<host::Query> {
    query.check().map(|()| query.raw.clone())
}

pub fn rows<T, R>(query: &Query<T, R>, packed: &[u8]) -> impl Iterator<Item = Result<(Key<T>, R)>> {
    let read = query.read;
    unpack::entities(packed)
        .map(move |(key, properties)| read(&key, properties).map(|row| (Key::from_raw(key), row)))
}

pub fn keys<T>(packed: &[u8]) -> impl Iterator<Item = Key<T>> {
    unpack::entities(packed).map(|(key, _)| Key::from_raw(key))
}

pub fn replacement<T: Entity>(key: &Key<T>, entity: &T) -> Result<host::Mutation> {
    let fields = value::to_fields(encode(entity)?);
    Ok(host::Mutation { fields, ..Write::new(host::Action::Upsert, key.raw().clone(), Vec::new()).mutation })
}

pub fn deletion<T>(key: &Key<T>) -> host::Mutation {
    Write::new(host::Action::Delete, key.raw().clone(), Vec::new()).mutation
}
