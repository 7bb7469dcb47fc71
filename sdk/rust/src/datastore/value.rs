//! An entity as a tree, between serde on one side and the host on the other.

use std::cell::Cell;
use std::fmt;

use super::host;

pub const VECTOR_MEANING: i32 = 31;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Never an array or an entity.
    Single(host::Value),
    Entity(Option<host::Key>, Vec<Property>),
    /// Its elements have empty names.
    Array(Vec<Property>),
    Vector(Vec<f64>),
}

#[derive(Clone, Debug)]
pub struct Property {
    pub name: String,
    pub indexed: bool,
    /// A mark of Google's clients, such as "compressed", which lasts while the value does.
    pub meaning: i32,
    pub value: Value,
    /// Set when a struct that has this field, under its name or an alias, is read from the tree.
    pub is_declared: Cell<bool>,
}

/// Why a value and a Rust type do not fit, and where in the entity.
#[derive(Debug)]
pub struct Mismatch {
    path: String,
    cause: String,
}

impl Property {
    pub fn new(name: impl Into<String>, value: Value) -> Self {
        Self { name: name.into(), indexed: true, meaning: 0, value, is_declared: false.into() }
    }
}

impl PartialEq for Property {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.value == other.value
    }
}

/// Whether the path is `outer`, or leads into it.
pub fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// `path` is a property's name, or names joined by dots. Gives whether it found any.
pub fn exclude_from_indexes(properties: &mut [Property], path: &str) -> bool {
    let mut is_found = false;
    for property in properties {
        let is_element = property.name.is_empty();
        let rest = if is_element {
            Some(path)
        } else {
            path.strip_prefix(&property.name).and_then(|rest| rest.strip_prefix('.'))
        };
        match (rest, &mut property.value) {
            _ if property.name == path => (property.indexed, is_found) = (false, true),
            (Some(rest), Value::Entity(_, inner) | Value::Array(inner)) => {
                is_found |= exclude_from_indexes(inner, rest)
            }
            _ => (),
        }
    }
    is_found
}

pub fn to_fields(properties: Vec<Property>) -> Vec<host::Field> {
    fn push_all(properties: Vec<Property>, into: &mut Vec<host::Field>) {
        for Property { name, mut indexed, mut meaning, value, .. } in properties {
            let (value, inner) = match value {
                Value::Single(value) => (value, Vec::new()),
                Value::Entity(key, inner) => (host::Value::Entity((inner.len() as u32, key)), inner),
                Value::Array(inner) => (host::Value::Array(inner.len() as u32), inner),
                Value::Vector(numbers) => {
                    (indexed, meaning) = (false, VECTOR_MEANING);
                    let element = |&number| Property::new("", Value::Single(host::Value::Double(number)));
                    (host::Value::Array(numbers.len() as u32), numbers.iter().map(element).collect())
                }
            };
            into.push(host::Field { name, indexed, meaning, value });
            push_all(inner, into);
        }
    }
    let mut fields = Vec::with_capacity(properties.len());
    push_all(properties, &mut fields);
    fields
}

impl Mismatch {
    pub fn new(cause: impl fmt::Display) -> Self {
        Self { path: String::new(), cause: cause.to_string() }
    }

    pub fn inside(mut self, name: &str) -> Self {
        self.path = if self.path.is_empty() { name.into() } else { format!("{name}.{}", self.path) };
        self
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &*self.path {
            "" => write!(out, "{}", self.cause),
            path => write!(out, "in `{path}`, {}", self.cause),
        }
    }
}

impl std::error::Error for Mismatch {}

impl serde::ser::Error for Mismatch {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::new(cause)
    }
}

impl serde::de::Error for Mismatch {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::new(cause)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::new(format!("it has no `{name}`; make the field an `Option`, or give it `#[serde(default)]`"))
    }
}
