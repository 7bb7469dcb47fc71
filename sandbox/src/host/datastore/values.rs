//! Keys, values and mutations, from their WIT form, where an entity is a flat list.

use gale_entities::{
    Action, Change, Condition, Datum, Element, Error, Id, Key, Mask, Mutation, NESTING_MAX, OnConflict,
    Properties, Result, Transform, Value,
};

use super::wit;

type Fields = std::vec::IntoIter<wit::Field>;

/// The name of the database that a call is on.
pub struct Home(pub String);

impl Home {
    pub fn of(key: Option<&wit::Key>) -> Self {
        let partition = key.and_then(|key| key.partition.as_ref());
        Self(partition.map(|partition| partition.database.clone()).unwrap_or_default())
    }

    pub fn key(&self, key: wit::Key) -> Key {
        let convert = |wit::Element { kind, id }| match id {
            wit::Id::Unassigned => Element { kind, id: Id::Unassigned },
            wit::Id::Number(number) => Element { kind, id: Id::Number(number) },
            wit::Id::Name(name) => Element { kind, id: Id::Name(name) },
        };
        let path = key.path.into_iter().map(convert).collect();
        match key.partition {
            Some(wit::Partition { project, database, namespace }) => {
                Key { project, database, namespace, path }
            }
            None => Key { path, ..Key::default() },
        }
        .stored_in(&self.0)
    }

    pub fn wit_key(&self, key: Key) -> wit::Key {
        let convert = |Element { kind, id }| match id {
            Id::Unassigned => wit::Element { kind, id: wit::Id::Unassigned },
            Id::Number(number) => wit::Element { kind, id: wit::Id::Number(number) },
            Id::Name(name) => wit::Element { kind, id: wit::Id::Name(name) },
        };
        let database = key.database_from(&self.0).to_owned();
        let Key { project, namespace, path, .. } = key;
        let is_default = project.is_empty() && database.is_empty() && namespace.is_empty();
        let partition = (!is_default).then_some(wit::Partition { project, database, namespace });
        wit::Key { partition, path: path.into_iter().map(convert).collect() }
    }

    pub fn mutation(&self, mutation: wit::Mutation) -> Result<Mutation> {
        Ok(Mutation {
            action: match mutation.action {
                wit::Action::Insert => Action::Insert,
                wit::Action::Update => Action::Update,
                wit::Action::Upsert => Action::Upsert,
                wit::Action::Delete => Action::Delete,
            },
            key: self.key(mutation.key),
            properties: self.properties(mutation.fields)?,
            mask: mutation.mask.as_deref().map(Mask::parse).transpose()?,
            transforms: mutation
                .transforms
                .into_iter()
                .map(|given| self.transform(given))
                .collect::<Result<_>>()?,
            condition: mutation.condition.map(|wit::Condition { version, fails_commit }| Condition {
                version,
                on_conflict: if fails_commit { OnConflict::FailCommit } else { OnConflict::SkipMutation },
            }),
        })
    }

    pub fn properties(&self, fields: Vec<wit::Field>) -> Result<Properties> {
        let mut fields = fields.into_iter();
        let mut properties = Properties::with_capacity(fields.len());
        while fields.len() > 0 {
            properties.push(self.take_property(&mut fields, 0)?);
        }
        Ok(properties)
    }

    pub fn single(&self, value: wit::Value) -> Result<Value> {
        self.value(value, &mut Fields::default(), 0)
    }

    fn transform(&self, wit::Transform { property, change, operands }: wit::Transform) -> Result<Transform> {
        let mut operands: Vec<_> = self.properties(operands)?.into_iter().map(|(_, datum)| datum).collect();
        let change = match (change, operands.len()) {
            (wit::Change::SetToRequestTime, 0) => Change::SetToRequestTime,
            (wit::Change::Increment, 1) => Change::Increment(operands.remove(0)),
            (wit::Change::Maximum, 1) => Change::Maximum(operands.remove(0)),
            (wit::Change::Minimum, 1) => Change::Minimum(operands.remove(0)),
            (wit::Change::AppendMissing, _) => Change::AppendMissing(operands),
            (wit::Change::RemoveAll, _) => Change::RemoveAll(operands),
            (_, count) => return Err(Error::Invalid(format!("this transform cannot take {count} operands"))),
        };
        Ok(Transform { property, change })
    }

    fn take_property(&self, fields: &mut Fields, depth: usize) -> Result<(String, Datum)> {
        let lacking =
            || Error::Invalid("an array or an entity stands where its contents do not follow it".into());
        let wit::Field { name, indexed, meaning, value } = fields.next().ok_or_else(lacking)?;
        if depth > NESTING_MAX {
            return Err(Error::Invalid(format!("a value is nested over {NESTING_MAX} deep")));
        }
        Ok((name, Datum { value: self.value(value, fields, depth)?, indexed, meaning }))
    }

    fn value(&self, value: wit::Value, rest: &mut Fields, depth: usize) -> Result<Value> {
        let mut take_inner = |_| self.take_property(rest, depth + 1);
        Ok(match value {
            wit::Value::Null => Value::Null,
            wit::Value::Integer(number) => Value::Integer(number),
            wit::Value::Timestamp(micros) => Value::Timestamp(micros),
            wit::Value::Boolean(truth) => Value::Boolean(truth),
            wit::Value::Blob(bytes) => Value::Blob(bytes.into()),
            wit::Value::Text(text) => Value::Text(text),
            wit::Value::Double(number) => Value::Double(number),
            wit::Value::Point((latitude, longitude)) => Value::Point { latitude, longitude },
            wit::Value::Key(key) => Value::Key(self.key(key).into()),
            wit::Value::Entity((count, key)) => Value::Entity {
                key: key.map(|key| self.key(key).into()),
                properties: (0..count).map(take_inner).collect::<Result<_>>()?,
            },
            wit::Value::Array(count) => {
                Value::Array((0..count).map(|place| Ok(take_inner(place)?.1)).collect::<Result<_>>()?)
            }
        })
    }
}
