//! Writes to some of an entity's properties, which read nothing and so never make a transaction retry.

use std::marker::PhantomData;

use serde::Serialize;

use super::shape::{self, Shape};
use super::transaction::{self, Write};
use super::value::{self, Mismatch, Property, Value};
use super::{Entity, Key, Row, Version, host, key, ser};
use crate::{Error, ErrorKind, Result};

/// Built by [`change`]. A property is a field's name, or names joined by dots. `set` and `remove`
/// happen first, and then the others in order, all as one write.
#[must_use = "a change does nothing until it is applied"]
pub struct Change<T> {
    write: Write,
    /// The first one, which `apply` reports.
    mistake: Option<String>,
    kind: PhantomData<fn() -> T>,
}

/// Changes some properties of an entity, and leaves the rest as they are.
///
/// ```no_run
/// # use gale::datastore::{self, Entity, Key};
/// # #[derive(serde::Serialize, serde::Deserialize)]
/// # struct Post { views: i64, seen: gale::Timestamp }
/// # impl Entity for Post { const KIND: &str = "Post"; }
/// let key = Key::<Post>::named("hello");
/// let views: i64 = datastore::change(&key).increment("views", 1).set_to_now("seen").apply()?.get("views")?;
/// # Ok::<(), gale::Error>(())
/// ```
pub fn change<T: Entity>(key: &Key<T>) -> Change<T> {
    let mut write = Write::new(host::Action::Update, key.raw().clone(), Vec::new());
    write.mutation.mask = Some(Vec::new());
    Change { write, mistake: None, kind: PhantomData }
}

/// The path of a property whose name may have dots.
pub(super) fn path_of(name: &str) -> String {
    name.replace('\\', "\\\\").replace('.', "\\.")
}

impl<T: Entity> Change<T> {
    pub fn set(mut self, property: &str, value: impl Serialize) -> Self {
        if let Some(value) = self.convert(property, &value) {
            place(&mut self.write.properties, property, Some(value));
        }
        self.mask(property)
    }

    pub fn remove(mut self, property: &str) -> Self {
        place(&mut self.write.properties, property, None);
        self.mask(property)
    }

    /// An absent number counts as zero. An integer stops at the end of its range.
    pub fn increment(self, property: &str, by: impl Serialize) -> Self {
        self.transform(property, host::Change::Increment, [by])
    }

    /// Keeps the greater of the stored number and this one.
    pub fn raise_to(self, property: &str, number: impl Serialize) -> Self {
        self.transform(property, host::Change::Maximum, [number])
    }

    /// Keeps the lesser of the stored number and this one.
    pub fn lower_to(self, property: &str, number: impl Serialize) -> Self {
        self.transform(property, host::Change::Minimum, [number])
    }

    /// The time of the commit, to the millisecond.
    pub fn set_to_now(self, property: &str) -> Self {
        self.transform::<()>(property, host::Change::SetToRequestTime, [])
    }

    /// Adds to an array those elements that it lacks.
    pub fn append_missing(self, property: &str, elements: impl IntoIterator<Item: Serialize>) -> Self {
        self.transform(property, host::Change::AppendMissing, elements)
    }

    pub fn remove_all(self, property: &str, elements: impl IntoIterator<Item: Serialize>) -> Self {
        self.transform(property, host::Change::RemoveAll, elements)
    }

    /// Without this, a change of an entity that does not exist fails with `NotFound`.
    pub fn or_create(mut self) -> Self {
        self.write.mutation.action = host::Action::Upsert;
        self
    }

    /// On the condition that [`put_if`](super::put_if) has.
    pub fn only_if(mut self, version: Version) -> Self {
        self.write.mutation.condition = Some(version.condition());
        self
    }

    /// Gives the new values of the numbers and times that Datastore worked out. In a transaction
    /// that happens at the commit: the row is empty, and the entity cannot be read again before then.
    pub fn apply(mut self) -> Result<Row> {
        if let Some(mistake) = self.mistake {
            let key = key::describe(&self.write.mutation.key);
            return Err(Error::of(ErrorKind::Conversion, format!("cannot change {key}: {mistake}")));
        }
        T::UNINDEXED
            .iter()
            .for_each(|path| _ = value::exclude_from_indexes(&mut self.write.properties, path));
        let names: Vec<_> =
            self.write.mutation.transforms.iter().map(|transform| transform.property.clone()).collect();
        let values = transaction::write(vec![self.write])?.remove(0).transformed;
        let mut row = Row::default();
        for (name, value) in names.into_iter().zip(values) {
            row.0.retain(|earlier| earlier.name != name);
            row.0.push(Property::new(name, value));
        }
        Ok(row)
    }

    fn mask(mut self, property: &str) -> Self {
        self.write.mutation.mask.get_or_insert_default().push(property.into());
        self
    }

    fn transform<V: Serialize>(
        mut self,
        property: &str,
        change: host::Change,
        operands: impl IntoIterator<Item = V>,
    ) -> Self {
        self.check_declared(property);
        let operands = operands.into_iter().filter_map(|operand| self.convert(property, &operand));
        let mut operands: Vec<_> = operands.map(|operand| Property::new(property, operand)).collect();
        for path in T::UNINDEXED {
            value::exclude_from_indexes(
                &mut operands,
                if value::is_within(property, path) { property } else { path },
            );
        }
        let operands = value::to_fields(operands);
        self.write.mutation.transforms.push(host::Transform { property: property.into(), change, operands });
        self
    }

    /// A value of another type than its field's would leave an entity that the app cannot read.
    fn convert(&mut self, property: &str, value: &impl Serialize) -> Option<Value> {
        self.check_declared(property);
        let converted = ser::to_value(value).map_err(|mismatch| mismatch.inside(property)).and_then(
            |value| match value {
                Value::Single(value) => shape::fit(shape::of::<T>(property), property, value)
                    .map(Value::Single)
                    .map_err(Mismatch::new),
                compound => Ok(compound),
            },
        );
        converted.map_err(|mismatch| self.mistake.get_or_insert(mismatch.to_string())).ok()
    }

    fn check_declared(&mut self, property: &str) {
        if shape::of::<T>(property) == Shape::Undeclared {
            self.mistake.get_or_insert(format!("the struct has no field `{property}`"));
        }
    }
}

/// Puts a value at a path, inside new embedded entities where it must, or takes one away.
fn place(properties: &mut Vec<Property>, path: &str, value: Option<Value>) {
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    let earlier = properties.extract_if(.., |property| property.name == name).last();
    let value = rest.map_or(value.clone(), |rest| {
        let mut inner = match earlier {
            Some(Property { value: Value::Entity(_, inner), .. }) => inner,
            _ => Vec::new(),
        };
        place(&mut inner, rest, value);
        Some(Value::Entity(None, inner))
    });
    properties.extend(value.map(|value| Property::new(name, value)));
}
