//! An entity whose keys leave out its own project and database, so that it can be stored in another.

use anyhow::Result;
use gale_wire::proto::value::ValueType;
use gale_wire::{json, proto};
use prost::Message;

/// Names the default database from a named one, since no name at all means the entity's own.
const DEFAULT_DATABASE: &str = "(default)";

pub struct Portable(proto::Entity);

impl Portable {
    pub fn new(mut entity: proto::Entity) -> Self {
        let home = entity.key.as_ref().and_then(|key| key.partition_id.clone()).unwrap_or_default();
        for_each_key(&mut entity, &mut |key| {
            if let Some(partition) =
                key.partition_id.as_mut().filter(|partition| partition.project_id == home.project_id)
            {
                partition.project_id.clear();
                if partition.database_id == home.database_id {
                    partition.database_id.clear();
                } else if partition.database_id.is_empty() {
                    partition.database_id = DEFAULT_DATABASE.into();
                }
            }
            key.partition_id.take_if(|partition| *partition == proto::PartitionId::default());
        });
        Self(entity)
    }

    pub fn from_json(line: &[u8]) -> serde_json::Result<Self> {
        let protobuf = json::to_protobuf("Entity", line)?;
        proto::Entity::decode(&protobuf[..]).map(Self::new).map_err(serde::de::Error::custom)
    }

    pub fn to_json(&self) -> Result<serde_json::Value> {
        Ok(json::from_protobuf("Entity", &self.0.encode_to_vec())?)
    }

    pub fn settle(mut self, project: &str, database: &str) -> proto::Entity {
        for_each_key(&mut self.0, &mut |key| {
            let partition = key.partition_id.get_or_insert_default();
            if partition.project_id.is_empty() {
                partition.project_id = project.into();
                match &*partition.database_id {
                    "" => partition.database_id = database.into(),
                    DEFAULT_DATABASE => partition.database_id.clear(),
                    _ => (),
                }
            }
        });
        self.0
    }
}

fn for_each_key(entity: &mut proto::Entity, visit: &mut impl FnMut(&mut proto::Key)) {
    entity.key.iter_mut().for_each(&mut *visit);
    entity.properties.values_mut().for_each(|value| for_each_key_in(value, visit));
}

fn for_each_key_in(value: &mut proto::Value, visit: &mut impl FnMut(&mut proto::Key)) {
    match &mut value.value_type {
        Some(ValueType::KeyValue(key)) => visit(key),
        Some(ValueType::EntityValue(entity)) => for_each_key(entity, visit),
        Some(ValueType::ArrayValue(array)) => {
            array.values.iter_mut().for_each(|value| for_each_key_in(value, visit))
        }
        _ => (),
    }
}
