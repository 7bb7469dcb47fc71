//! What a key and an entity may be. These limits are Google Cloud Datastore's.

use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use gale_machine::Micros;

use crate::error::require;
use crate::{Datum, Error, Id, Key, Properties, Result, Value};

/// A lookup or a query stops once its entities take this much memory.
pub const ANSWER_BYTES: usize = 2 << 20;
pub(crate) const COMMIT_BYTES_MAX: usize = 10 << 20;
/// Of embedded entities and arrays.
pub const NESTING_MAX: usize = 20;
pub const KEYS_PER_LOOKUP_MAX: usize = 1000;
const ENTITY_BYTES_MAX: usize = 1_048_572;
const UNINDEXED_BYTES_MAX: usize = 1_048_487;
/// Of a kind, a key's name, a property's name, and an indexed string or blob.
const SHORT_BYTES_MAX: usize = 1500;
/// What even a null takes on the wire, where an entity must fit a client's 4 MiB.
const ELEMENT_BYTES_MIN: usize = 8;
const KEY_BYTES_MAX: usize = 6 << 10;
const KEY_ELEMENTS_MAX: usize = 100;
const NAMESPACE_CHARS_MAX: usize = 100;
/// How much of an overlong name an error repeats.
const SHOWN_CHARS: usize = 120;
/// The years 1 to 9999.
const TIMESTAMPS: RangeInclusive<Micros> = -62_135_596_800_000_000..=253_402_300_799_999_999;

/// A key that names an entity of this database.
pub(crate) fn check_own_key(key: &Key) -> Result<()> {
    check_own_draft(key)?;
    require(key.is_complete(), || format!("the key {key} has no id"))
}

/// A key that an entity may be stored under, once it has an id.
pub(crate) fn check_writable_key(key: &Key) -> Result<()> {
    check_own_draft(key)?;
    check_unreserved("namespace", &key.namespace)?;
    for element in &key.path {
        check_unreserved("kind", &element.kind)?;
        if let Id::Name(name) = &element.id {
            check_unreserved("key name", name)?;
        }
    }
    Ok(())
}

/// Gives the entity's size.
pub(crate) fn check_entity(key: &Key, properties: &Properties) -> Result<usize> {
    check_writable_key(key)?;
    let size_bytes = key.size_bytes() + check_properties(&"", properties, true, 0).map_err(about(key))?;
    require(size_bytes <= ENTITY_BYTES_MAX, || {
        format!("the entity {key} has {size_bytes} bytes, and the limit is {ENTITY_BYTES_MAX}")
    })?;
    Ok(size_bytes)
}

/// Gives the size of a value that is to be stored as, or inside, the property `name`.
pub(crate) fn check_datum(name: &str, datum: &Datum) -> Result<usize> {
    check_value(&name, &datum.value, datum.indexed, 0)
}

pub(crate) fn check_database_name(name: &str) -> Result<()> {
    require(name != "(default)", || "the default database's id is empty, not `(default)`".into())?;
    check_partition_name("database id", name)
}

pub(crate) fn check_filter_value(property: &str, value: &Value) -> Result<()> {
    require(!matches!(value, Value::Array(_) | Value::Entity { .. }), || {
        format!("the filter on `{property}` must compare with a single value, not an array or an entity")
    })?;
    check_value(&property, value, true, 0).map(drop)
}

pub(crate) fn check_namespace(namespace: &str) -> Result<()> {
    check_partition_name("namespace", namespace)
}

fn check_partition_name(what: &str, name: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    require(name.len() <= NAMESPACE_CHARS_MAX && name.bytes().all(is_allowed), || {
        format!(
            "the {what} `{name:.SHOWN_CHARS$}` must have at most {NAMESPACE_CHARS_MAX} letters, digits, dots, \
             hyphens and underscores"
        )
    })
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    require((1..=SHORT_BYTES_MAX).contains(&name.len()), || {
        format!(
            "the {what} `{name:.SHOWN_CHARS$}` has {} bytes, and must have 1 to {SHORT_BYTES_MAX}",
            name.len()
        )
    })
}

/// Names of the form `__name__` are Datastore's own.
pub fn is_reserved(name: &str) -> bool {
    name.len() >= 4 && name.starts_with("__") && name.ends_with("__")
}

fn about(key: &Key) -> impl FnOnce(Error) -> Error {
    move |error| Error::Invalid(format!("{:.SHOWN_CHARS$}: {error}", key.to_string()))
}

pub(crate) fn check_unreserved(what: &str, name: &str) -> Result<()> {
    require(!is_reserved(name), || {
        format!("the {what} `{name}` is reserved, as are all of the form `__name__`")
    })
}

fn check_own_draft(key: &Key) -> Result<()> {
    check_key(key).map_err(about(key))?;
    require(key.project.is_empty() && key.database.is_empty(), || {
        format!("the key {key} belongs to another database")
    })
}

/// Allows the last element to have no id.
fn check_key(key: &Key) -> Result<()> {
    require((1..=KEY_ELEMENTS_MAX).contains(&key.path.len()), || {
        format!("a key must have 1 to {KEY_ELEMENTS_MAX} elements, and this one has {}", key.path.len())
    })?;
    check_namespace(&key.namespace)?;
    for (depth, element) in key.path.iter().enumerate() {
        check_name("kind", &element.kind)?;
        match &element.id {
            Id::Name(name) => check_name("key name", name)?,
            Id::Number(number) => require(*number != 0, || "a key's id must not be zero".into())?,
            Id::Unassigned => require(depth + 1 == key.path.len(), || "a key's parent has no id".into())?,
        }
    }
    require(key.size_bytes() <= KEY_BYTES_MAX, || format!("a key may have at most {KEY_BYTES_MAX} bytes"))
}

/// `prefix` goes before each name in an error.
fn check_properties(
    prefix: &dyn Display,
    properties: &Properties,
    indexed: bool,
    depth: usize,
) -> Result<usize> {
    let mut names = HashSet::with_capacity(properties.len());
    let mut size_bytes = 32;
    for (name, datum) in properties {
        check_name("property name", name)?;
        check_unreserved("property name", name)?;
        let path = format_args!("{prefix}{name}");
        require(names.insert(name), || format!("the property `{path}` appears twice"))?;
        size_bytes += name.len() + 1 + check_value(&path, &datum.value, indexed && datum.indexed, depth)?;
    }
    Ok(size_bytes)
}

fn check_value(name: &dyn Display, value: &Value, indexed: bool, depth: usize) -> Result<usize> {
    require(depth <= NESTING_MAX, || format!("the property `{name}` is nested over {NESTING_MAX} deep"))?;
    let check_length = |length: usize| {
        require(length <= UNINDEXED_BYTES_MAX, || {
            format!(
                "the property `{name}` has {length} bytes, and a value may have at most {UNINDEXED_BYTES_MAX}"
            )
        })?;
        require(!indexed || length <= SHORT_BYTES_MAX, || {
            format!(
                "the property `{name}` has {length} bytes, and an indexed value may have at most \
                 {SHORT_BYTES_MAX}; mark it as unindexed"
            )
        })
        .map(|()| length + 1)
    };
    match value {
        Value::Null | Value::Boolean(_) => Ok(1),
        Value::Integer(_) | Value::Double(_) => Ok(8),
        Value::Timestamp(micros) => {
            require(TIMESTAMPS.contains(micros), || format!("`{name}` is not in the years 1 to 9999"))?;
            Ok(8)
        }
        Value::Blob(bytes) => check_length(bytes.len()),
        Value::Text(text) => check_length(text.len()),
        Value::Point { latitude, longitude } => {
            require(latitude.abs() <= 90.0 && longitude.abs() <= 180.0, || {
                format!("`{name}` must have a latitude within ±90 and a longitude within ±180")
            })?;
            Ok(16)
        }
        Value::Key(key) => {
            check_key(key).map_err(|error| Error::Invalid(format!("in the property `{name}`, {error}")))?;
            require(key.is_complete(), || format!("the key in `{name}` has no id"))?;
            Ok(key.size_bytes())
        }
        Value::Entity { key, properties } => {
            let key_bytes = key.as_deref().map_or(Ok(0), |key| check_key(key).map(|()| key.size_bytes()))?;
            Ok(key_bytes + check_properties(&format_args!("{name}."), properties, indexed, depth + 1)?)
        }
        Value::Array(elements) if elements.is_empty() => Ok(1),
        Value::Array(elements) => {
            let check_element = |element: &Datum| {
                require(!matches!(element.value, Value::Array(_)), || {
                    format!("the array `{name}` holds an array; wrap the inner one in an entity")
                })?;
                check_value(name, &element.value, indexed && element.indexed, depth + 1)
                    .map(|size_bytes| size_bytes.max(ELEMENT_BYTES_MIN))
            };
            elements.iter().map(check_element).sum()
        }
    }
}
