//! Datastore's values to Rust's. A type that asks for no particular one gets timestamps and keys
//! as text.

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use super::host::Value as Single;
use super::key;
use super::value::{Mismatch, Property, Value};
use crate::{Timestamp, timestamp};

type Result<T> = std::result::Result<T, Mismatch>;

pub fn from_properties<T: DeserializeOwned>(properties: &[Property]) -> Result<T> {
    T::deserialize(Node::Entity(properties))
}

pub fn from_property<T: DeserializeOwned>(property: &Property) -> Result<T> {
    T::deserialize(Node::of(property)).map_err(|error| error.inside(&property.name))
}

#[derive(Clone, Copy)]
enum Node<'a> {
    Single(&'a Single),
    Entity(&'a [Property]),
    Array(&'a [Property]),
    Vector(&'a [f64]),
}

impl<'a> Node<'a> {
    fn of(property: &'a Property) -> Self {
        match &property.value {
            Value::Single(value) => Self::Single(value),
            Value::Entity(_, properties) => Self::Entity(properties),
            Value::Array(elements) => Self::Array(elements),
            Value::Vector(numbers) => Self::Vector(numbers),
        }
    }
}

impl<'de> de::Deserializer<'de> for Node<'de> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Entity(properties) => visitor.visit_map(Members(properties)),
            Self::Array(elements) => {
                SeqDeserializer::new(elements.iter().map(Self::of)).deserialize_any(visitor)
            }
            Self::Vector(numbers) => SeqDeserializer::new(numbers.iter().copied()).deserialize_any(visitor),
            Self::Single(Single::Integer(number)) => visitor.visit_i64(*number),
            Self::Single(Single::Boolean(truth)) => visitor.visit_bool(*truth),
            Self::Single(Single::Double(number)) => visitor.visit_f64(*number),
            Self::Single(Single::Text(text)) => visitor.visit_borrowed_str(text),
            Self::Single(Single::Blob(bytes)) => visitor.visit_borrowed_bytes(bytes),
            Self::Single(Single::Key(raw)) => visitor.visit_string(key::to_text(raw)),
            Self::Single(Single::Timestamp(micros)) => visitor.visit_string(
                Timestamp::from_micros(*micros)
                    .ok_or(Mismatch::new("the timestamp is out of range"))?
                    .to_string(),
            ),
            Self::Single(Single::Point((latitude, longitude))) => visitor.visit_map(MapDeserializer::new(
                [("latitude", *latitude), ("longitude", *longitude)].into_iter(),
            )),
            Self::Single(_) => visitor.visit_unit(),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if matches!(self, Self::Single(Single::Null)) {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value> {
        match (name, self) {
            (timestamp::SERDE_NAME, Self::Single(Single::Timestamp(micros))) => {
                visitor.visit_i128((*micros).into())
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Single(Single::Blob(bytes)) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if let Self::Entity(properties) = self {
            properties
                .iter()
                .for_each(|property| property.is_declared.set(fields.contains(&&*property.name)));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self {
            Self::Single(Single::Text(variant)) => visitor.visit_enum(BorrowedStrDeserializer::new(variant)),
            Self::Entity(variant @ [_]) => visitor.visit_enum(MapAccessDeserializer::new(Members(variant))),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct tuple tuple_struct map identifier
    }
}

impl<'de> IntoDeserializer<'de, Mismatch> for Node<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// The properties that are still to be read.
struct Members<'a>(&'a [Property]);

impl<'de> de::MapAccess<'de> for Members<'de> {
    type Error = Mismatch;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.0.first().map(|property| seed.deserialize(Name(&property.name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        let property =
            self.0.split_off_first().ok_or_else(|| Mismatch::new("a value was asked for before its name"))?;
        seed.deserialize(Node::of(property)).map_err(|error| error.inside(&property.name))
    }
}

/// A property's name, which may stand for an integer key of a map.
struct Name<'a>(&'a str);

macro_rules! deserialize_integer {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            match self.0.parse() {
                Ok(number) => visitor.visit_i64(number),
                Err(_) => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Name<'de> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.0))
    }

    deserialize_integer! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    forward_to_deserialize_any! {
        bool f32 f64 char str string bytes byte_buf option unit unit_struct seq tuple tuple_struct
        map struct identifier ignored_any
    }
}
