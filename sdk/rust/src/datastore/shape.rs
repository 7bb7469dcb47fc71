//! What a struct says that one of its properties is, found by asking it to read that property.

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};
use serde::forward_to_deserialize_any;

use super::host::Value;
use crate::{Timestamp, timestamp};

/// It travels as the error, since no value is ever made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Integer,
    Double,
    Boolean,
    Timestamp,
    /// The struct has no such field.
    Undeclared,
    /// Anything else, such as text, a key, or whatever a flattened field takes.
    Open,
}

/// `path` is a property's name, or names joined by dots.
pub fn of<T: DeserializeOwned>(path: &str) -> Shape {
    T::deserialize(Probe { rest_of_path: Some(path), is_in_array: false }).err().unwrap_or(Shape::Open)
}

/// Datastore sorts by type before value, so a filter of another type would match all or nothing.
pub fn fit(shape: Shape, path: &str, value: Value) -> Result<Value, String> {
    match (shape, value) {
        (Shape::Double, Value::Integer(number)) => Ok(Value::Double(number as f64)),
        (Shape::Timestamp, Value::Text(text)) => match text.parse::<Timestamp>() {
            Ok(moment) => Ok(Value::Timestamp(moment.as_micros())),
            Err(error) => Err(format!("`{path}` is a timestamp, and this text is not: {error}")),
        },
        (Shape::Open | Shape::Undeclared, value)
        | (_, value @ Value::Null)
        | (Shape::Integer, value @ Value::Integer(_))
        | (Shape::Double, value @ Value::Double(_))
        | (Shape::Boolean, value @ Value::Boolean(_))
        | (Shape::Timestamp, value @ Value::Timestamp(_)) => Ok(value),
        (shape, _) => Err(format!("`{path}` is of the type {shape}, and the value given is not")),
    }
}

/// The names of a struct's fields, aliases included. Empty for a type that does not list them.
pub fn fields<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut names = &[][..];
    let _ = T::deserialize(FieldNames(&mut names));
    names
}

struct FieldNames<'a>(&'a mut &'static [&'static str]);

impl<'de> de::Deserializer<'de> for FieldNames<'_> {
    type Error = Shape;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Open)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, Shape> {
        *self.0 = fields;
        Err(Shape::Open)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    rest_of_path: Option<&'a str>,
    is_in_array: bool,
}

/// A struct with one field.
struct Field<'a>(&'static str, Probe<'a>);

macro_rules! answer {
    ($($shape:ident: $($method:ident)*;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Shape> {
            Err(Shape::$shape)
        }
    )*)*};
}

impl<'de> de::Deserializer<'de> for Probe<'_> {
    type Error = Shape;

    answer! {
        Open: deserialize_any;
        Boolean: deserialize_bool;
        Double: deserialize_f32 deserialize_f64;
        Integer: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64;
        Integer: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64;
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Shape> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Shape> {
        // Arrays do not nest, and a type such as `struct Tree(Vec<Tree>)` would never end.
        if self.is_in_array {
            Err(Shape::Open)
        } else {
            visitor.visit_seq(Self { is_in_array: true, ..self })
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Shape> {
        if name == timestamp::SERDE_NAME { Err(Shape::Timestamp) } else { visitor.visit_newtype_struct(self) }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Shape> {
        let path = self.rest_of_path.ok_or(Shape::Open)?;
        let (name, rest) = match path.split_once('.') {
            Some((name, rest)) if !fields.contains(&path) => (name, Some(rest)),
            _ => (path, None),
        };
        visitor.visit_map(Field(
            fields.iter().find(|field| **field == name).ok_or(Shape::Undeclared)?,
            Probe { rest_of_path: rest, is_in_array: false },
        ))
    }

    forward_to_deserialize_any! {
        i128 u128 char str string bytes byte_buf unit unit_struct tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de> de::SeqAccess<'de> for Probe<'_> {
    type Error = Shape;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Shape> {
        seed.deserialize(*self).and(Err(Shape::Open))
    }
}

impl<'de> de::MapAccess<'de> for Field<'_> {
    type Error = Shape;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Shape> {
        seed.deserialize(BorrowedStrDeserializer::new(self.0)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Shape> {
        seed.deserialize(self.1).and(Err(Shape::Open))
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl std::error::Error for Shape {}

impl de::Error for Shape {
    fn custom<T: std::fmt::Display>(_: T) -> Self {
        Self::Open
    }
}
