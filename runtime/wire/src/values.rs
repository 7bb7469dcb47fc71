//! Keys, values and entities, between the API's form and the stored one.

use gale_entities::{Datum, Element, Entity, Id, Key, Properties, VECTOR_MEANING, Value};
use googleapis_tonic_google_type::google::r#type::LatLng;
use prost_types::Timestamp;

use crate::proto::key::{PathElement, path_element::IdType};
use crate::proto::value::ValueType;
use crate::status::{invalid, required};
use crate::{Result, proto};

/// Marks an integer that a projection made of a timestamp.
pub const INDEX_VALUE_MEANING: i32 = 18;

/// The project and database of a call. Stored keys leave them out, so data can move between them.
pub struct Partition {
    pub project: String,
    pub database: String,
}

impl Partition {
    /// Gives the namespace.
    pub fn read_own(&self, partition: Option<proto::PartitionId>) -> Result<String> {
        let proto::PartitionId { project_id, database_id, namespace_id } = partition.unwrap_or_default();
        for (what, stated, own) in
            [("project", project_id, &self.project), ("database", database_id, &self.database)]
        {
            if !stated.is_empty() && stated != *own {
                return Err(invalid(format!(
                    "a key or query names the {what} `{stated}`, and the request `{own}`"
                )));
            }
        }
        Ok(namespace_id)
    }

    /// The key of an entity in this database.
    pub fn read_own_key(&self, key: proto::Key) -> Result<Key> {
        Ok(Key { namespace: self.read_own(key.partition_id)?, path: read_path(key.path), ..Key::default() })
    }

    pub fn read_entity(&self, entity: proto::Entity) -> Result<Entity> {
        let key = self.read_own_key(required(entity.key, "an entity to be written has no key")?)?;
        let properties = self.read_properties(entity.properties);
        Ok(Entity {
            properties: properties.map_err(|status| invalid(format!("{key}: {}", status.message())))?,
            key,
        })
    }

    pub fn read_datum(&self, name: &str, given: proto::Value) -> Result<Datum> {
        let proto::Value { meaning, exclude_from_indexes, value_type } = given;
        let refuse = |problem| Err(invalid(format!("the property `{name}` {problem}")));
        let value = match value_type {
            None => return refuse("has no value"),
            Some(_) if meaning == INDEX_VALUE_MEANING => {
                return refuse("comes from a projection, and cannot be stored");
            }
            Some(ValueType::ArrayValue(_)) if exclude_from_indexes && meaning != VECTOR_MEANING => {
                return refuse("is an array, which cannot be excluded from indexes; exclude its elements");
            }
            Some(ValueType::NullValue(_)) => Value::Null,
            Some(ValueType::BooleanValue(truth)) => Value::Boolean(truth),
            Some(ValueType::IntegerValue(number)) => Value::Integer(number),
            Some(ValueType::DoubleValue(number)) => Value::Double(number),
            Some(ValueType::TimestampValue(time)) => Value::Timestamp(read_time(name, time)?),
            Some(ValueType::KeyValue(key)) => Value::Key(self.read_key_value(key).into()),
            Some(ValueType::StringValue(text)) => Value::Text(text),
            Some(ValueType::BlobValue(bytes)) => Value::Blob(bytes),
            Some(ValueType::GeoPointValue(LatLng { latitude, longitude })) => {
                Value::Point { latitude, longitude }
            }
            Some(ValueType::EntityValue(entity)) => Value::Entity {
                key: entity.key.map(|key| self.read_key_value(key).into()),
                properties: (self.read_properties(entity.properties))
                    .map_err(|status| invalid(format!("in `{name}`, {}", status.message())))?,
            },
            Some(ValueType::ArrayValue(array)) => Value::Array(self.read_elements(name, array)?),
        };
        Ok(Datum { value, indexed: !exclude_from_indexes, meaning })
    }

    pub fn read_elements(&self, name: &str, array: proto::ArrayValue) -> Result<Vec<Datum>> {
        array.values.into_iter().map(|element| self.read_datum(name, element)).collect()
    }

    /// A value to compare with, which may be one that a projection gave.
    pub fn read_operand(&self, name: &str, given: proto::Value) -> Result<Value> {
        Ok(self.read_datum(name, proto::Value { meaning: 0, exclude_from_indexes: false, ..given })?.value)
    }

    fn read_properties(&self, given: impl IntoIterator<Item = (String, proto::Value)>) -> Result<Properties> {
        given
            .into_iter()
            .map(|(name, value)| self.read_datum(&name, value).map(|datum| (name, datum)))
            .collect()
    }

    fn read_key_value(&self, key: proto::Key) -> Key {
        let proto::PartitionId { project_id, database_id, namespace_id } =
            key.partition_id.unwrap_or_default();
        let is_unstated = project_id.is_empty() && database_id.is_empty();
        let database = if is_unstated { self.database.clone() } else { database_id };
        let project = if project_id == self.project { String::new() } else { project_id };
        Key { project, database, namespace: namespace_id, path: read_path(key.path) }
            .stored_in(&self.database)
    }

    pub fn key(&self, key: &Key) -> proto::Key {
        let project = if key.project.is_empty() { &self.project } else { &key.project };
        let database = key.database_from(&self.database);
        let element = |Element { kind, id }: &Element| PathElement {
            kind: kind.clone(),
            id_type: match id {
                Id::Unassigned => None,
                Id::Number(number) => Some(IdType::Id(*number)),
                Id::Name(name) => Some(IdType::Name(name.clone())),
            },
        };
        let partition = proto::PartitionId {
            project_id: project.into(),
            database_id: database.into(),
            namespace_id: key.namespace.clone(),
        };
        proto::Key { partition_id: Some(partition), path: key.path.iter().map(element).collect() }
    }

    pub fn entity(&self, key: Option<&Key>, properties: &Properties) -> proto::Entity {
        let properties = properties.iter().map(|(name, datum)| (name.clone(), self.datum(datum, true)));
        proto::Entity { key: key.map(|key| self.key(key)), properties: properties.collect() }
    }

    /// As Google gives a projection: with timestamps as integers.
    pub fn projection(&self, Entity { key, properties }: &Entity) -> proto::Entity {
        let as_indexed = |datum: &Datum| match datum.value {
            Value::Timestamp(micros) => {
                proto::Value { meaning: INDEX_VALUE_MEANING, ..self.value(&Value::Integer(micros)) }
            }
            _ => self.value(&datum.value),
        };
        let properties = properties.iter().map(|(name, datum)| (name.clone(), as_indexed(datum)));
        proto::Entity { key: Some(self.key(key)), properties: properties.collect() }
    }

    pub fn value(&self, value: &Value) -> proto::Value {
        proto::Value { value_type: Some(self.value_type(value, true)), ..Default::default() }
    }

    /// An app may mark a whole array as unindexed, which the API says of each element.
    fn datum(&self, datum: &Datum, may_be_indexed: bool) -> proto::Value {
        let indexed = datum.indexed && may_be_indexed;
        let is_plain_array = matches!(datum.value, Value::Array(_)) && datum.meaning != VECTOR_MEANING;
        proto::Value {
            meaning: datum.meaning,
            exclude_from_indexes: !indexed && !is_plain_array,
            value_type: Some(self.value_type(&datum.value, indexed || !is_plain_array)),
        }
    }

    fn value_type(&self, value: &Value, elements_may_be_indexed: bool) -> ValueType {
        match value {
            Value::Null => ValueType::NullValue(0),
            Value::Integer(number) => ValueType::IntegerValue(*number),
            Value::Timestamp(micros) => ValueType::TimestampValue(time(*micros)),
            Value::Boolean(truth) => ValueType::BooleanValue(*truth),
            Value::Blob(bytes) => ValueType::BlobValue(bytes.clone()),
            Value::Text(text) => ValueType::StringValue(text.clone()),
            Value::Double(number) => ValueType::DoubleValue(*number),
            &Value::Point { latitude, longitude } => ValueType::GeoPointValue(LatLng { latitude, longitude }),
            Value::Key(key) => ValueType::KeyValue(self.key(key)),
            Value::Entity { key, properties } => {
                ValueType::EntityValue(self.entity(key.as_deref(), properties))
            }
            Value::Array(elements) => ValueType::ArrayValue(proto::ArrayValue {
                values: elements.iter().map(|element| self.datum(element, elements_may_be_indexed)).collect(),
            }),
        }
    }
}

fn read_path(path: Vec<PathElement>) -> Vec<Element> {
    let read = |PathElement { kind, id_type }| {
        let id = match id_type {
            None => Id::Unassigned,
            Some(IdType::Id(number)) => Id::Number(number),
            Some(IdType::Name(name)) => Id::Name(name),
        };
        Element { kind, id }
    };
    path.into_iter().map(read).collect()
}

/// Rounds down to microseconds.
pub fn read_time(name: &str, Timestamp { seconds, nanos }: Timestamp) -> Result<i64> {
    let micros =
        seconds.checked_mul(1_000_000).and_then(|micros| micros.checked_add(i64::from(nanos / 1000)));
    micros
        .filter(|_| (0..1_000_000_000).contains(&nanos))
        .ok_or_else(|| invalid(format!("`{name}` is no valid timestamp")))
}

pub fn time(micros: i64) -> Timestamp {
    Timestamp { seconds: micros.div_euclid(1_000_000), nanos: micros.rem_euclid(1_000_000) as i32 * 1000 }
}
