//! An edit of one entity by an update job, which writes only if that makes a difference.

use std::collections::{BTreeMap, BTreeSet};

use super::transaction::{self, Write, transaction};
use super::value::{Property, Value};
use super::{Entity, Key, decode, encode, host, key, merge};
use crate::{Error, ErrorKind, Result, Timestamp};

const SHOWN_CHARS_MAX: usize = 200;

/// `before_commit` gets the transaction, unless that has nothing to write.
pub fn commit_edit<T: Entity>(
    key: &Key<T>,
    mut edit: impl FnMut(&mut T) -> Result<()>,
    before_commit: impl Fn(host::Transaction),
) -> Result<()> {
    transaction(|| {
        if let Some((_, edited)) = apply(key, &mut edit)? {
            transaction::write(vec![Write::new(host::Action::Update, key.raw().clone(), edited)])?;
        }
        if let (id, 1..) = transaction::pending() {
            before_commit(id);
        }
        Ok(())
    })
}

/// Describes what [`commit_edit`] would write, if anything.
pub fn preview_edit<T: Entity>(
    key: &Key<T>,
    mut edit: impl FnMut(&mut T) -> Result<()>,
) -> Result<Option<String>> {
    let mut preview = None;
    let abandoned = transaction::<()>(|| {
        preview = None;
        let mut changes = apply(key, &mut edit)?.map(|(old, new)| changes(&old, &new)).unwrap_or_default();
        if let (_, others @ 1..) = transaction::pending() {
            changes.push(format!("other writes and tasks: {others}"));
        }
        preview = Some(changes);
        Err(Error::of(ErrorKind::Other, "it is a dry run"))
    });
    match preview {
        Some(changes) => Ok((!changes.is_empty()).then(|| changes.join(", "))),
        None => abandoned.map(|()| None),
    }
}

/// Gives the properties as they are and as they should be, if those differ.
fn apply<T: Entity>(
    key: &Key<T>,
    edit: &mut impl FnMut(&mut T) -> Result<()>,
) -> Result<Option<(Vec<Property>, Vec<Property>)>> {
    let Some(stored) = transaction::read(std::slice::from_ref(key.raw()), None)?.pop().flatten() else {
        return Ok(None);
    };
    let mut entity = decode(key.raw(), stored.properties.clone())?;
    edit(&mut entity)?;
    // The app's own write, such as a delete, has the last word.
    if transaction::has_written(key.raw()) {
        return Ok(None);
    }
    let mut edited = encode(&entity)?;
    merge::keep_unknown::<T>(stored.properties.clone(), &mut edited)?;
    Ok((!are_same(&stored.properties, &edited, [true; 2])).then_some((stored.properties, edited)))
}

fn by_name(properties: &[Property]) -> BTreeMap<&str, &Property> {
    properties.iter().map(|property| (&*property.name, property)).collect()
}

fn are_same(old: &[Property], new: &[Property], are_indexed: [bool; 2]) -> bool {
    old.len() == new.len()
        && std::iter::zip(by_name(old), by_name(new))
            .all(|((old_name, old), (new_name, new))| old_name == new_name && is_same(old, new, are_indexed))
}

/// A value is indexed only if all that is around it is.
fn is_same(old: &Property, new: &Property, around: [bool; 2]) -> bool {
    let are_indexed = [around[0] && old.indexed, around[1] && new.indexed];
    match (&old.value, &new.value) {
        (Value::Entity(_, old), Value::Entity(_, new)) => are_same(old, new, are_indexed),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_same(old, new, are_indexed))
        }
        (Value::Vector(old), Value::Vector(new)) => old == new,
        (old, new) => old == new && are_indexed[0] == are_indexed[1],
    }
}

fn changes(old: &[Property], new: &[Property]) -> Vec<String> {
    let (old, new) = (by_name(old), by_name(new));
    let shown = |property: Option<&&Property>| {
        let text = property.map_or("absent".into(), |property| show(&property.value));
        match text.char_indices().nth(SHOWN_CHARS_MAX) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    };
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let change = |name: &&str| match (old.get(name), new.get(name)) {
        (Some(old), Some(new)) if is_same(old, new, [true; 2]) => None,
        (Some(old), Some(new)) if is_same(old, new, [false; 2]) => Some(format!("{name}: indexed anew")),
        (old, new) => Some(format!("{name}: {} -> {}", shown(old), shown(new))),
    };
    names.into_iter().filter_map(change).collect()
}

fn show(value: &Value) -> String {
    let join = |inner: &[Property], show: fn(&Property) -> String| {
        inner.iter().map(show).collect::<Vec<_>>().join(", ")
    };
    match value {
        Value::Single(host::Value::Integer(number)) => number.to_string(),
        Value::Single(host::Value::Double(number)) => format!("{number:?}"),
        Value::Single(host::Value::Boolean(flag)) => flag.to_string(),
        Value::Single(host::Value::Text(text)) => format!("{text:?}"),
        Value::Single(host::Value::Timestamp(micros)) => {
            Timestamp::from_micros(*micros).unwrap_or_default().to_string()
        }
        Value::Single(host::Value::Blob(bytes)) => format!("{} bytes", bytes.len()),
        Value::Single(host::Value::Point(point)) => format!("{point:?}"),
        Value::Single(host::Value::Key(key)) => key::describe(key),
        Value::Single(_) => "null".into(),
        Value::Vector(numbers) => format!("{numbers:?}"),
        Value::Array(elements) => format!("[{}]", join(elements, |element| show(&element.value))),
        Value::Entity(_, inner) => {
            format!("{{{}}}", join(inner, |property| format!("{}: {}", property.name, show(&property.value))))
        }
    }
}
