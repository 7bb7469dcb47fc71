//! Changes to a property that are worked out from its stored value, inside the commit.

use std::cmp::Ordering;
use std::collections::HashSet;

use gale_machine::Micros;

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::mask::parse_path;
use crate::{Datum, Properties, Result, Value, limits, ordered};

/// What comparing an element costs beside its bytes.
const COMPARISON_BYTES: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transform {
    /// A path, as in a mask.
    pub property: String,
    pub change: Change,
}

/// The three on numbers overwrite what is missing or no number. The two on arrays take what is no
/// array as an empty one, and hold 3 equal to 3.0.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    SetToRequestTime,
    Increment(Datum),
    Maximum(Datum),
    Minimum(Datum),
    AppendMissing(Vec<Datum>),
    RemoveAll(Vec<Datum>),
}

impl Transform {
    pub(crate) fn footprint_bytes(&self) -> usize {
        let operands = self.operands().iter().map(|datum| datum.value.footprint_bytes());
        size_of::<Self>() + self.property.len() + operands.sum::<usize>()
    }

    /// Gives its size.
    pub(crate) fn check(&self) -> Result<usize> {
        let name = &self.property;
        parse_path(name)?;
        if let Change::Increment(operand) | Change::Maximum(operand) | Change::Minimum(operand) = &self.change
        {
            require(as_double(&operand.value).is_some(), || {
                format!("the transform of `{name}` needs an integer or a double")
            })?;
        }
        self.operands()
            .iter()
            .try_fold(name.len(), |size_bytes, datum| Ok(size_bytes + limits::check_datum(name, datum)?))
    }

    /// Gives its result, and how many bytes of stored elements it had to compare.
    pub(crate) fn apply(&self, properties: &mut Properties, request_time: Micros) -> Result<(Value, usize)> {
        let indexed = match &self.change {
            Change::Increment(operand) | Change::Maximum(operand) | Change::Minimum(operand) => {
                operand.indexed
            }
            _ => true,
        };
        let mut compared_bytes = 0;
        let mut compare = |element: &Datum| {
            let identity = identity(element);
            compared_bytes += identity.len() + COMPARISON_BYTES;
            identity
        };
        let stored = reach(properties, &parse_path(&self.property)?, indexed);
        stored.value = match &self.change {
            Change::SetToRequestTime => Value::Timestamp(request_time - request_time.rem_euclid(1000)),
            Change::Increment(operand) => sum(&stored.value, &operand.value),
            Change::Maximum(operand) => extreme(&stored.value, &operand.value, Ordering::Greater),
            Change::Minimum(operand) => extreme(&stored.value, &operand.value, Ordering::Less),
            Change::AppendMissing(given) => {
                let elements = elements_of(stored);
                let mut present: HashSet<_> = elements.iter().map(&mut compare).collect();
                elements.extend(given.iter().filter(|element| present.insert(identity(element))).cloned());
                return Ok((Value::Null, compared_bytes));
            }
            Change::RemoveAll(given) => {
                let unwanted: HashSet<_> = given.iter().map(identity).collect();
                elements_of(stored).retain(|element| !unwanted.contains(&compare(element)));
                return Ok((Value::Null, compared_bytes));
            }
        };
        stored.meaning = 0;
        Ok((stored.value.clone(), 0))
    }

    fn operands(&self) -> &[Datum] {
        match &self.change {
            Change::SetToRequestTime => &[],
            Change::Increment(operand) | Change::Maximum(operand) | Change::Minimum(operand) => {
                std::slice::from_ref(operand)
            }
            Change::AppendMissing(elements) | Change::RemoveAll(elements) => elements,
        }
    }
}

/// The property at the path, made null if it is absent, with embedded entities on the way to it.
fn reach<'a>(properties: &'a mut Properties, path: &[String], indexed: bool) -> &'a mut Datum {
    let (name, inner) = path.split_first().expect("a path has a name");
    let place = properties.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
        let absent = Datum { indexed: indexed || !inner.is_empty(), ..Value::Null.indexed() };
        properties.push((name.clone(), absent));
        properties.len() - 1
    });
    let datum = &mut properties[place].1;
    if inner.is_empty() {
        return datum;
    }
    if !matches!(datum.value, Value::Entity { .. }) {
        *datum = Value::Entity { key: None, properties: Properties::new() }.indexed();
    }
    let Value::Entity { properties, .. } = &mut datum.value else { unreachable!("it was just made one") };
    reach(properties, inner, indexed)
}

fn elements_of(datum: &mut Datum) -> &mut Vec<Datum> {
    if !matches!(datum.value, Value::Array(_)) {
        *datum = Value::Array(Vec::new()).indexed();
    }
    let Value::Array(elements) = &mut datum.value else { unreachable!("it was just made one") };
    elements
}

fn as_double(value: &Value) -> Option<f64> {
    match *value {
        Value::Integer(number) => Some(number as f64),
        Value::Double(number) => Some(number),
        _ => None,
    }
}

fn sum(stored: &Value, operand: &Value) -> Value {
    match (stored, operand, as_double(stored).zip(as_double(operand))) {
        (Value::Integer(left), Value::Integer(right), _) => Value::Integer(left.saturating_add(*right)),
        (.., Some((left, right))) => Value::Double(left + right),
        (.., None) => operand.clone(),
    }
}

/// The operand if it lies `beyond` the stored number. NaN lies beyond all.
fn extreme(stored: &Value, operand: &Value, beyond: Ordering) -> Value {
    // Large integers that differ can round to one double.
    let exact = |value: &Value| match *value {
        Value::Integer(number) => number.into(),
        _ => as_double(value).unwrap_or_default() as i128,
    };
    let keeps_stored =
        as_double(stored).zip(as_double(operand)).is_some_and(|(old, new)| match new.partial_cmp(&old) {
            Some(order) => order.then(exact(operand).cmp(&exact(stored))) != beyond,
            None => old.is_nan(),
        });
    if keeps_stored { stored } else { operand }.clone()
}

/// Bytes that are the same for elements that count as equal.
fn identity(element: &Datum) -> Vec<u8> {
    let mut bytes = Vec::new();
    push_identity(&element.value, &mut bytes);
    bytes
}

fn push_identity(value: &Value, into: &mut Vec<u8>) {
    match value {
        Value::Double(number) if number.fract() == 0.0 && i64::try_from(*number as i128).is_ok() => {
            ordered::push_value(&Value::Integer(*number as i64), into)
        }
        Value::Timestamp(_) => {
            into.push(b't');
            ordered::push_value(value, into);
        }
        Value::Array(elements) => {
            into.push(b'[');
            elements.iter().for_each(|element| push_identity(&element.value, into));
            into.push(b']');
        }
        Value::Entity { key, properties } => {
            into.push(b'{');
            ordered::push_text(&format!("{key:?}"), into);
            let mut sorted: Vec<_> = properties.iter().collect();
            sorted.sort_by_key(|(name, _)| name);
            for (name, datum) in sorted {
                into.push(b',');
                ordered::push_text(name, into);
                push_identity(&datum.value, into);
            }
            into.push(b'}');
        }
        _ => ordered::push_value(value, into),
    }
}
