//! Rust values to Datastore's. Enums take the shapes that they have in JSON.

use serde::ser::{self, Serialize};

use super::host::Value as Single;
use super::value::{Mismatch, Property, Value};
use super::{GeoPoint, de, geo_point, key, vector};
use crate::{Timestamp, timestamp};

type Result<T> = std::result::Result<T, Mismatch>;

pub fn to_value(value: &(impl Serialize + ?Sized)) -> Result<Value> {
    value.serialize(Serializer)
}

pub fn to_properties(entity: &impl Serialize) -> Result<Vec<Property>> {
    match to_value(entity)? {
        Value::Entity(_, properties) => Ok(properties),
        _ => Err(Mismatch::new("an entity must be a struct with named fields, or a map")),
    }
}

struct Serializer;

/// An array or an entity in the making.
struct Compound {
    members: Vec<Property>,
    variant: Option<&'static str>,
    next_name: String,
}

macro_rules! serialize_single {
    ($($method:ident: $type:ty => $variant:ident,)*) => {$(
        fn $method(self, value: $type) -> Result<Value> {
            Ok(Value::Single(Single::$variant(value.into())))
        }
    )*};
}

macro_rules! serialize_wide_integer {
    ($($method:ident: $type:ty,)*) => {$(
        fn $method(self, value: $type) -> Result<Value> {
            self.serialize_i64(value.try_into().map_err(|_| Mismatch::new(format!("{value} does not fit a 64-bit signed integer")))?)
        }
    )*};
}

impl ser::Serializer for Serializer {
    type Ok = Value;
    type Error = Mismatch;
    type SerializeSeq = Compound;
    type SerializeTuple = Compound;
    type SerializeTupleStruct = Compound;
    type SerializeTupleVariant = Compound;
    type SerializeMap = Compound;
    type SerializeStruct = Compound;
    type SerializeStructVariant = Compound;

    serialize_single! {
        serialize_bool: bool => Boolean,
        serialize_i8: i8 => Integer,
        serialize_i16: i16 => Integer,
        serialize_i32: i32 => Integer,
        serialize_i64: i64 => Integer,
        serialize_u8: u8 => Integer,
        serialize_u16: u16 => Integer,
        serialize_u32: u32 => Integer,
        serialize_f32: f32 => Double,
        serialize_f64: f64 => Double,
        serialize_char: char => Text,
        serialize_str: &str => Text,
        serialize_bytes: &[u8] => Blob,
    }

    serialize_wide_integer! {
        serialize_u64: u64,
        serialize_i128: i128,
        serialize_u128: u128,
    }

    fn serialize_unit(self) -> Result<Value> {
        Ok(Value::Single(Single::Null))
    }

    fn serialize_none(self) -> Result<Value> {
        self.serialize_unit()
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<Value> {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Value> {
        to_value(value)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<Value> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> Result<Value> {
        Ok(match (name, to_value(value)?) {
            (timestamp::SERDE_NAME, Value::Single(Single::Text(text))) => Value::Single(Single::Timestamp(
                text.parse::<Timestamp>().map_err(Mismatch::new)?.as_micros(),
            )),
            (key::SERDE_NAME, Value::Single(Single::Text(text))) => {
                Value::Single(Single::Key(key::from_text(&text).ok_or(Mismatch::new("the key is damaged"))?))
            }
            (geo_point::SERDE_NAME, value) => {
                let GeoPoint { latitude, longitude } = de::from_property(&Property::new("", value))?;
                Value::Single(Single::Point((latitude, longitude)))
            }
            (vector::SERDE_NAME, value) => Value::Vector(de::from_property(&Property::new("", value))?),
            (_, value) => value,
        })
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<Value> {
        Ok(tagged(Some(variant), to_value(value)?))
    }

    fn serialize_seq(self, length: Option<usize>) -> Result<Compound> {
        Compound::new(length.unwrap_or(0), None)
    }

    fn serialize_tuple(self, length: usize) -> Result<Compound> {
        Compound::new(length, None)
    }

    fn serialize_tuple_struct(self, _: &'static str, length: usize) -> Result<Compound> {
        Compound::new(length, None)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Compound> {
        Compound::new(length, Some(variant))
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Compound> {
        Compound::new(length.unwrap_or(0), None)
    }

    fn serialize_struct(self, _: &'static str, length: usize) -> Result<Compound> {
        Compound::new(length, None)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Compound> {
        Compound::new(length, Some(variant))
    }
}

impl Compound {
    fn new(length: usize, variant: Option<&'static str>) -> Result<Self> {
        Ok(Self { members: Vec::with_capacity(length), variant, next_name: String::new() })
    }

    fn push(&mut self, name: String, value: &(impl Serialize + ?Sized)) -> Result<()> {
        let value =
            to_value(value).map_err(|error| if name.is_empty() { error } else { error.inside(&name) })?;
        self.members.push(Property::new(name, value));
        Ok(())
    }
}

fn tagged(variant: Option<&str>, value: Value) -> Value {
    match variant {
        Some(variant) => Value::Entity(None, vec![Property::new(variant, value)]),
        None => value,
    }
}

macro_rules! serialize_as_array {
    ($($trait:ident::$method:ident,)*) => {$(
        impl ser::$trait for Compound {
            type Ok = Value;
            type Error = Mismatch;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
                self.push(String::new(), value)
            }

            fn end(self) -> Result<Value> {
                Ok(tagged(self.variant, Value::Array(self.members)))
            }
        }
    )*};
}

macro_rules! serialize_as_entity {
    ($($trait:ident,)*) => {$(
        impl ser::$trait for Compound {
            type Ok = Value;
            type Error = Mismatch;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<()> {
                self.push(name.into(), value)
            }

            fn end(self) -> Result<Value> {
                Ok(tagged(self.variant, Value::Entity(None, self.members)))
            }
        }
    )*};
}

serialize_as_array! {
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field,
}

serialize_as_entity! {
    SerializeStruct,
    SerializeStructVariant,
}

impl ser::SerializeMap for Compound {
    type Ok = Value;
    type Error = Mismatch;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, name: &T) -> Result<()> {
        self.next_name = match to_value(name)? {
            Value::Single(Single::Text(text)) => text,
            Value::Single(Single::Integer(number)) => number.to_string(),
            _ => return Err(Mismatch::new("a map's keys must be strings or integers")),
        };
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let name = std::mem::take(&mut self.next_name);
        self.push(name, value)
    }

    fn end(self) -> Result<Value> {
        Ok(Value::Entity(None, self.members))
    }
}
