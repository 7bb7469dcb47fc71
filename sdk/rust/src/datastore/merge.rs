//! Keeps the stored properties that a struct does not know.
//!
//! A property is known if the struct declares it, or if it comes back when the stored entity is
//! read into the struct and written out again. The second test covers maps and flattened fields.
//! Where it cannot tell what to keep, it refuses the write.

use std::collections::{BTreeSet, HashMap};

use super::value::{Mismatch, Property, Value};
use super::{Entity, de, ser};
use crate::{Error, ErrorKind};

type Result<T> = std::result::Result<T, Mismatch>;

pub fn keep_unknown<T: Entity>(stored: Vec<Property>, new: &mut Vec<Property>) -> crate::Result<()> {
    let merged = match de::from_properties::<T>(&stored).and_then(|entity| ser::to_properties(&entity)) {
        Ok(read_back) => {
            merge_entity(&stored, &read_back, new).and_then(|()| de::from_properties::<T>(new).map(drop))
        }
        Err(unreadable) if stored.iter().any(|property| holds_entity(&property.value)) => Err(unreadable),
        Err(_) => merge_entity(&stored, &[], new),
    };
    merged.map_err(|cause| {
        let advice = "`datastore::replace` drops them";
        Error::of(
            ErrorKind::Conversion,
            format!("cannot keep the stored properties that {} lacks: {cause}. {advice}", T::KIND),
        )
    })
}

fn holds_entity(value: &Value) -> bool {
    match value {
        Value::Single(_) | Value::Vector(_) => false,
        Value::Entity(..) => true,
        Value::Array(elements) => elements.iter().any(|element| holds_entity(&element.value)),
    }
}

fn merge_entity(stored: &[Property], read_back: &[Property], new: &mut Vec<Property>) -> Result<()> {
    let read_back: HashMap<_, _> =
        read_back.iter().map(|property| (&*property.name, &property.value)).collect();
    let places: HashMap<_, _> =
        new.iter().enumerate().map(|(place, property)| (property.name.clone(), place)).collect();
    for property in stored {
        match (places.get(&property.name).map(|&place| &mut new[place]), read_back.get(&*property.name)) {
            // A catch-all map holds it unchanged, perhaps as text in place of a timestamp or a key.
            (Some(same), Some(&read_back)) if !property.is_declared.get() && same.value == *read_back => {
                *same = Property { indexed: property.indexed && same.indexed, ..property.clone() };
            }
            (Some(edited), Some(&read_back)) => {
                if edited.value == *read_back {
                    edited.meaning = property.meaning;
                }
                merge_value(&property.value, read_back, &mut edited.value)
                    .map_err(|error| error.inside(&property.name))?;
            }
            (None, None) if !property.is_declared.get() => new.push(property.clone()),
            _ => (),
        }
    }
    Ok(())
}

fn merge_value(stored: &Value, read_back: &Value, new: &mut Value) -> Result<()> {
    match (stored, read_back, new) {
        _ if stored == read_back => Ok(()),
        (Value::Entity(stored_key, stored), Value::Entity(_, read_back), Value::Entity(key, new)) => {
            key.clone_from(stored_key);
            merge_entity(stored, read_back, new)
        }
        (Value::Array(stored), Value::Array(read_back), Value::Array(new))
            if stored.len() == read_back.len() =>
        {
            let has_unknown = |old: usize| stored[old] != read_back[old];
            let pairs = pair_up(read_back, new, has_unknown)?;
            pairs.into_iter().try_for_each(|(old, place)| {
                merge_value(&stored[old].value, &read_back[old].value, &mut new[place].value)
            })
        }
        _ => Ok(()),
    }
}

/// Elements have no names. An old one goes with a new one that is equal to it, wherever that has
/// moved, or else with the one in its place if that is plainly an edit of it.
fn pair_up(
    before: &[Property],
    after: &[Property],
    matters: impl Fn(usize) -> bool,
) -> Result<Vec<(usize, usize)>> {
    let mut unpaired: BTreeSet<usize> = (0..after.len()).collect();
    let (mut pairs, mut changed) = (Vec::new(), Vec::new());
    for (old, element) in before.iter().enumerate() {
        match unpaired.iter().copied().find(|&place| after[place] == *element) {
            Some(place) => pairs.extend(unpaired.take(&place).map(|place| (old, place))),
            None => changed.push(old),
        }
    }
    let likeness = |old: usize, place: usize| shared_properties(&before[old], &after[place]);
    for &old in changed.iter().filter(|&&old| matters(old)) {
        let elsewhere = unpaired.iter().filter(|&&place| place != old).map(|&place| likeness(old, place));
        let is_clear = if unpaired.contains(&old) {
            let others = changed.iter().filter(|&&other| other != old).map(|&other| likeness(other, old));
            let (own, rival) = (likeness(old, old), elsewhere.chain(others).max().unwrap_or(0));
            pairs.push((old, old));
            own > rival || (own == rival && own > 0 && before.len() == after.len())
        } else {
            // It was removed, unless it was both moved and edited.
            elsewhere.max().unwrap_or(0) == 0
        };
        if !is_clear {
            return Err(Mismatch::new(
                "it is unclear which changed element is which; edit elements in one `put`, and add or remove them in another",
            ));
        }
    }
    Ok(pairs)
}

fn shared_properties(old: &Property, new: &Property) -> usize {
    match (&old.value, &new.value) {
        (Value::Entity(_, old), Value::Entity(_, new)) => {
            old.iter().filter(|property| new.contains(property)).count()
        }
        _ => 0,
    }
}
