//! Keeps the stored properties that a struct does not know.
//!
//! A property is known if the struct declares it, or if it comes back when the stored entity is
//! read into the struct and written out again. The second test covers maps and flattened fields.

use std::collections::{HashMap, HashSet};

use super::value::{Property, Value};
use super::{Entity, de, ser};
use crate::{Error, ErrorKind, Result};

pub fn keep_unknown<T: Entity>(stored: Vec<Property>, new: &mut Vec<Property>) -> Result<()> {
    let read_back = de::from_properties::<T>(&stored).and_then(|entity| ser::to_properties(&entity));
    if !merge_entity(&stored, read_back.as_deref().unwrap_or_default(), new) || read_back.is_err() {
        return Ok(());
    }
    de::from_properties::<T>(new).map(drop).map_err(|cause| {
        let advice = "use `datastore::replace` to drop them";
        Error::of(
            ErrorKind::Conversion,
            format!("this {} would be unreadable with its stored properties ({cause}); {advice}", T::KIND),
        )
    })
}

/// Each of these gives whether it added anything to `new`.
fn merge_entity(stored: &[Property], read_back: &[Property], new: &mut Vec<Property>) -> bool {
    let read_back: HashMap<_, _> =
        read_back.iter().map(|property| (&*property.name, &property.value)).collect();
    let places: HashMap<_, _> =
        new.iter().enumerate().map(|(place, property)| (property.name.clone(), place)).collect();
    let mut is_changed = false;
    for property in stored {
        let read_back = read_back.get(&*property.name).copied();
        match places.get(&property.name) {
            Some(&place) => is_changed |= merge_value(&property.value, read_back, &mut new[place].value),
            None if property.is_declared.get() || read_back.is_some() => (),
            None => {
                new.push(property.clone());
                is_changed = true;
            }
        }
    }
    is_changed
}

fn merge_value(stored: &Value, read_back: Option<&Value>, new: &mut Value) -> bool {
    match (stored, read_back, new) {
        (Value::Entity(stored_key, stored), Some(Value::Entity(_, read_back)), Value::Entity(key, new)) => {
            key.clone_from(stored_key);
            merge_entity(stored, read_back, new)
        }
        (Value::Array(stored), Some(Value::Array(read_back)), Value::Array(new)) => {
            merge_array(stored, read_back, new)
        }
        _ => false,
    }
}

/// Elements have no names, so each new one is paired with the stored one that it most resembles:
/// first those that are unchanged, wherever they have moved, and then those that were edited.
fn merge_array(stored: &[Property], read_back: &[Property], new: &mut [Property]) -> bool {
    if stored == read_back || stored.len() != read_back.len() {
        return false;
    }
    let mut unpaired: Vec<usize> = (0..stored.len()).rev().collect();
    let mut merged = HashSet::new();
    let mut is_changed = false;
    let is_same_length = stored.len() == new.len();
    for is_exact_pass in [true, false] {
        for (place, element) in new.iter_mut().enumerate() {
            if merged.contains(&place) {
                continue;
            }
            let choice = if is_exact_pass {
                unpaired.iter().rposition(|&old| read_back[old] == *element)
            } else {
                let likeness = |old: usize| {
                    (shared_properties(&read_back[old], element), is_same_length && old == place)
                };
                let candidates =
                    (0..unpaired.len()).filter(|&choice| likeness(unpaired[choice]) > (0, false));
                candidates.max_by_key(|&choice| likeness(unpaired[choice]))
            };
            if let Some(old) = choice.map(|choice| unpaired.remove(choice)) {
                is_changed |=
                    merge_value(&stored[old].value, Some(&read_back[old].value), &mut element.value);
                merged.insert(place);
            }
        }
    }
    is_changed
}

fn shared_properties(old: &Property, new: &Property) -> usize {
    match (&old.value, &new.value) {
        (Value::Entity(_, old), Value::Entity(_, new)) => {
            old.iter().filter(|property| new.contains(property)).count()
        }
        _ => 0,
    }
}
