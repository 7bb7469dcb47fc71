//! Between Datastore's types and those of its WIT interface, where an entity is a flat list.

use gale_entities::{
    Datum, Direction, Element, Entity, Error, Filter, Id, Key, More, Mutation, NESTING_MAX, Operator, Order,
    Properties, Query, Result, Results, Value,
};

use super::bindings::gale::platform::datastore as wit;

type Fields = std::vec::IntoIter<wit::Field>;

impl From<wit::Key> for Key {
    fn from(key: wit::Key) -> Self {
        let convert = |wit::Element { kind, id }| match id {
            wit::Id::Unassigned => Element { kind, id: Id::Unassigned },
            wit::Id::Number(number) => Element { kind, id: Id::Number(number) },
            wit::Id::Name(name) => Element { kind, id: Id::Name(name) },
        };
        let path = key.path.into_iter().map(convert).collect();
        match key.partition {
            Some(wit::Partition { project, database, namespace }) => {
                Self { project, database, namespace, path }
            }
            None => Self { path, ..Self::default() },
        }
    }
}

impl From<Key> for wit::Key {
    fn from(Key { project, database, namespace, path }: Key) -> Self {
        let convert = |Element { kind, id }| match id {
            Id::Unassigned => wit::Element { kind, id: wit::Id::Unassigned },
            Id::Number(number) => wit::Element { kind, id: wit::Id::Number(number) },
            Id::Name(name) => wit::Element { kind, id: wit::Id::Name(name) },
        };
        let is_default = project.is_empty() && database.is_empty() && namespace.is_empty();
        let partition = (!is_default).then_some(wit::Partition { project, database, namespace });
        Self { partition, path: path.into_iter().map(convert).collect() }
    }
}

impl TryFrom<wit::Mutation> for Mutation {
    type Error = Error;

    fn try_from(mutation: wit::Mutation) -> Result<Self> {
        Ok(match mutation {
            wit::Mutation::Insert(entity) => Self::Insert(to_entity(entity)?),
            wit::Mutation::Update(entity) => Self::Update(to_entity(entity)?),
            wit::Mutation::Upsert(entity) => Self::Upsert(to_entity(entity)?),
            wit::Mutation::Delete(key) => Self::Delete(key.into()),
        })
    }
}

impl TryFrom<wit::Query> for Query {
    type Error = Error;

    fn try_from(query: wit::Query) -> Result<Self> {
        let to_filter = |filter: wit::Filter| {
            let operator = match filter.operator {
                wit::Operator::Equal => Operator::Equal,
                wit::Operator::Less => Operator::Less,
                wit::Operator::LessOrEqual => Operator::LessOrEqual,
                wit::Operator::Greater => Operator::Greater,
                wit::Operator::GreaterOrEqual => Operator::GreaterOrEqual,
            };
            Ok(Filter {
                property: filter.property,
                operator,
                value: to_value(filter.value, &mut Fields::default(), 0)?,
            })
        };
        let to_order = |wit::Order { property, descending }| Order {
            property,
            direction: if descending { Direction::Descending } else { Direction::Ascending },
        };
        Ok(Self {
            namespace: query.namespace,
            kind: query.kind,
            ancestor: query.ancestor.map(Key::from),
            filters: query.filters.into_iter().map(to_filter).collect::<Result<_>>()?,
            orders: query.orders.into_iter().map(to_order).collect(),
            limit: query.limit,
            after: query.after,
            keys_only: query.keys_only,
        })
    }
}

impl From<&Results> for wit::Results {
    fn from(results: &Results) -> Self {
        let more = match results.more {
            More::NotFinished => wit::More::NotFinished,
            More::AfterLimit => wit::More::AfterLimit,
            More::None => wit::More::None,
        };
        Self { entities: super::packing::entities(&results.entities), cursor: results.cursor.clone(), more }
    }
}

fn to_entity(entity: wit::Entity) -> Result<Entity> {
    let mut fields = entity.fields.into_iter();
    let mut properties = Properties::with_capacity(fields.len());
    while fields.len() > 0 {
        properties.push(take_property(&mut fields, 0)?);
    }
    Ok(Entity { key: entity.key.into(), properties })
}

fn take_property(fields: &mut Fields, depth: usize) -> Result<(String, Datum)> {
    let lacking =
        || Error::Invalid("an array or an entity stands where its contents do not follow it".into());
    let wit::Field { name, indexed, value } = fields.next().ok_or_else(lacking)?;
    if depth > NESTING_MAX {
        return Err(Error::Invalid(format!("a value is nested over {NESTING_MAX} deep")));
    }
    Ok((name, Datum { value: to_value(value, fields, depth)?, indexed }))
}

fn to_value(value: wit::Value, rest: &mut Fields, depth: usize) -> Result<Value> {
    Ok(match value {
        wit::Value::Null => Value::Null,
        wit::Value::Integer(number) => Value::Integer(number),
        wit::Value::Timestamp(micros) => Value::Timestamp(micros),
        wit::Value::Boolean(truth) => Value::Boolean(truth),
        wit::Value::Blob(bytes) => Value::Blob(bytes.into()),
        wit::Value::Text(text) => Value::Text(text),
        wit::Value::Double(number) => Value::Double(number),
        wit::Value::Point((latitude, longitude)) => Value::Point { latitude, longitude },
        wit::Value::Key(key) => Value::Key(Box::new(key.into())),
        wit::Value::Entity((count, key)) => Value::Entity {
            key: key.map(|key| Box::new(key.into())),
            properties: (0..count).map(|_| take_property(rest, depth + 1)).collect::<Result<_>>()?,
        },
        wit::Value::Array(count) => {
            Value::Array((0..count).map(|_| Ok(take_property(rest, depth + 1)?.1)).collect::<Result<_>>()?)
        }
    })
}
