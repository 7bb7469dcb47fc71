//! Writing and deleting whole entities, and choosing their ids.

use super::host::{self, Action};
use super::transaction::{self, KEYS_PER_CALL_MAX, Write, transaction};
use super::{Entity, Key, Version, encode, merge};
use crate::Result;

/// Stores a new entity under an id that Datastore chooses.
pub fn add<T: Entity>(entity: &T) -> Result<Key<T>> {
    Ok(add_all([entity])?.remove(0))
}

pub fn add_all<'a, T: Entity + 'a>(entities: impl IntoIterator<Item = &'a T>) -> Result<Vec<Key<T>>> {
    insert_all(entities.into_iter().map(|entity| (Key::<T>::unassigned(None), entity)))
}

/// As [`add`], with a key below `parent`, which [`Query::ancestor`](super::Query::ancestor) then finds.
pub fn add_child<T: Entity>(parent: &Key<impl Sized>, entity: &T) -> Result<Key<T>> {
    Ok(insert_all([(Key::<T>::unassigned(Some(parent.raw())), entity)])?.remove(0))
}

/// Stores a new entity, and fails with [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if the key is taken.
pub fn insert<T: Entity>(key: &Key<T>, entity: &T) -> Result<()> {
    insert_all([(key.raw().clone(), entity)]).map(drop)
}

/// Stores the entity. Any stored property that `T` does not know is kept, so that an older
/// version of the app cannot erase what a newer one wrote.
pub fn put<T: Entity>(key: &Key<T>, entity: &T) -> Result<()> {
    put_all([(key, entity)])
}

pub fn put_all<'a, T: Entity + 'a>(entities: impl IntoIterator<Item = (&'a Key<T>, &'a T)>) -> Result<()> {
    write_merged(Action::Upsert, entities, None)
}

/// As [`put`], but fails with [`NotFound`](crate::ErrorKind::NotFound) unless the entity exists.
pub fn update<T: Entity>(key: &Key<T>, entity: &T) -> Result<()> {
    write_merged(Action::Update, [(key, entity)], None)
}

/// As [`put`], but fails with [`Conflict`](crate::ErrorKind::Conflict) if the entity has changed or
/// gone since it had this version.
pub fn put_if<T: Entity>(key: &Key<T>, entity: &T, version: Version) -> Result<()> {
    write_merged(Action::Upsert, [(key, entity)], Some(version))
}

/// Stores exactly this entity, without reading what was there. Properties that `T` lacks are lost.
pub fn replace<T: Entity>(key: &Key<T>, entity: &T) -> Result<()> {
    transaction::write(vec![Write::new(Action::Upsert, key.raw().clone(), encode(entity)?)]).map(drop)
}

/// Deleting nothing succeeds. The entity's children stay.
pub fn delete<T>(key: &Key<T>) -> Result<()> {
    delete_all([key])
}

pub fn delete_all<'a, T: 'a>(keys: impl IntoIterator<Item = &'a Key<T>>) -> Result<()> {
    transaction::write(keys.into_iter().map(deletion).collect()).map(drop)
}

/// As [`delete`], on the condition that [`put_if`] has.
pub fn delete_if<T>(key: &Key<T>, version: Version) -> Result<()> {
    let mut write = deletion(key);
    write.mutation.condition = Some(version.condition());
    transaction::write(vec![write]).map(drop)
}

/// Keys with ids that Datastore will never choose again, for entities that must know their keys
/// before they are stored. They may go [`under`](Key::under) any parent.
pub fn allocate<T: Entity>(count: usize) -> Result<Vec<Key<T>>> {
    let mut keys = Vec::with_capacity(count);
    while keys.len() < count {
        let drafts = vec![Key::<T>::unassigned(None); KEYS_PER_CALL_MAX.min(count - keys.len())];
        keys.extend(transaction::call(|_| host::allocate_ids(&drafts))?.into_iter().map(Key::from_raw));
    }
    Ok(keys)
}

/// Keeps Datastore from ever choosing these keys' ids.
pub fn reserve<'a, T: 'a>(keys: impl IntoIterator<Item = &'a Key<T>>) -> Result<()> {
    let keys: Vec<_> = keys.into_iter().map(|key| key.raw().clone()).collect();
    keys.chunks(KEYS_PER_CALL_MAX).try_for_each(|keys| transaction::call(|_| host::reserve_ids(keys)))
}

fn deletion<T>(key: &Key<T>) -> Write {
    Write::new(Action::Delete, key.raw().clone(), Vec::new())
}

fn insert_all<'a, T: Entity + 'a>(
    entities: impl IntoIterator<Item = (host::Key, &'a T)>,
) -> Result<Vec<Key<T>>> {
    let writes =
        entities.into_iter().map(|(key, entity)| Ok(Write::new(Action::Insert, key, encode(entity)?)));
    let outcomes = transaction::write(writes.collect::<Result<_>>()?)?;
    Ok(outcomes.into_iter().map(|outcome| Key::from_raw(outcome.key)).collect())
}

fn write_merged<'a, T: Entity + 'a>(
    action: Action,
    entities: impl IntoIterator<Item = (&'a Key<T>, &'a T)>,
    version: Option<Version>,
) -> Result<()> {
    let (keys, entities): (Vec<_>, Vec<_>) =
        entities.into_iter().map(|(key, entity)| (key.raw().clone(), entity)).unzip();
    transaction(|| {
        let mut writes = Vec::with_capacity(keys.len());
        for ((key, entity), stored) in keys.iter().zip(&entities).zip(transaction::read(&keys, None)?) {
            let mut write = Write::new(action, key.clone(), encode(*entity)?);
            write.mutation.condition = version.map(Version::condition);
            if let Some(stored) = stored {
                merge::keep_unknown::<T>(stored.properties, &mut write.properties)?;
            }
            writes.push(write);
        }
        transaction::write(writes).map(drop)
    })
}
