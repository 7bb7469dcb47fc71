//! Entities as `gale:platform/datastore` returns them. Its WIT has the format.

use gale_entities::{Datum, Id, Key, Outcome, Properties, Row, Value, Versioned};

use super::values::Home;

const HAS_MEANING: u8 = 0x40;
const UNINDEXED: u8 = 0x80;
const USUAL_ENTITY_BYTES: usize = 256;

pub struct Packer<'a> {
    home: &'a str,
    packed: Vec<u8>,
}

impl<'a> Packer<'a> {
    pub fn new(home: &'a Home) -> Self {
        Self { home: &home.0, packed: Vec::new() }
    }

    pub fn found(mut self, entities: &[Option<Versioned>]) -> Vec<u8> {
        self.count_entities(entities.len());
        for entity in entities {
            self.packed.push(entity.is_some().into());
            entity.iter().for_each(|entity| self.versioned(entity));
        }
        self.packed
    }

    pub fn rows(mut self, rows: &[Row]) -> Vec<u8> {
        self.count_entities(rows.len());
        for Row { found, .. } in rows {
            self.key(&found.entity.key);
            self.versioned(found);
        }
        self.packed
    }

    pub fn totals(mut self, totals: Vec<(String, Value)>) -> Vec<u8> {
        self.properties(&totals.into_iter().map(|(alias, total)| (alias, total.indexed())).collect());
        self.packed
    }

    pub fn outcomes(mut self, outcomes: Vec<Outcome>) -> Vec<u8> {
        self.count_entities(outcomes.len());
        for outcome in outcomes {
            self.key(&outcome.key);
            self.packed.extend(outcome.version.to_le_bytes());
            self.packed.push(outcome.conflicted.into());
            self.count(outcome.transformed.len());
            outcome.transformed.into_iter().for_each(|value| self.datum(&value.indexed()));
        }
        self.packed
    }

    fn count_entities(&mut self, count: usize) {
        self.packed.reserve(USUAL_ENTITY_BYTES * count);
        self.count(count);
    }

    fn versioned(&mut self, found: &Versioned) {
        self.packed.extend(found.version.to_le_bytes());
        self.properties(&found.entity.properties);
    }

    fn count(&mut self, count: usize) {
        self.packed.extend((count as u32).to_le_bytes());
    }

    fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.count(bytes.as_ref().len());
        self.packed.extend_from_slice(bytes.as_ref());
    }

    fn key(&mut self, key: &Key) {
        [&key.project, key.database_from(self.home), &key.namespace]
            .into_iter()
            .for_each(|part| self.bytes(part));
        self.count(key.path.len());
        for element in &key.path {
            self.bytes(&element.kind);
            let (number, name) = match &element.id {
                Id::Unassigned => (0, ""),
                Id::Number(number) => (*number, ""),
                Id::Name(name) => (0, &**name),
            };
            self.packed.extend(number.to_le_bytes());
            self.bytes(name);
        }
    }

    fn properties(&mut self, properties: &Properties) {
        self.count(properties.len());
        for (name, datum) in properties {
            self.bytes(name);
            self.datum(datum);
        }
    }

    fn datum(&mut self, Datum { value, indexed, meaning }: &Datum) {
        let mut begin = |case: u8, fixed: &[u8]| {
            let case = if *indexed { case } else { case | UNINDEXED };
            if *meaning == 0 {
                self.packed.push(case);
            } else {
                self.packed.push(case | HAS_MEANING);
                self.packed.extend(meaning.to_le_bytes());
            }
            self.packed.extend_from_slice(fixed);
        };
        match value {
            Value::Null => begin(0, &[]),
            Value::Integer(number) => begin(1, &number.to_le_bytes()),
            Value::Timestamp(micros) => begin(2, &micros.to_le_bytes()),
            Value::Boolean(truth) => begin(3, &[u8::from(*truth)]),
            Value::Blob(bytes) => {
                begin(4, &[]);
                self.bytes(bytes);
            }
            Value::Text(text) => {
                begin(5, &[]);
                self.bytes(text);
            }
            Value::Double(number) => begin(6, &number.to_le_bytes()),
            Value::Point { latitude, longitude } => {
                begin(7, [latitude.to_le_bytes(), longitude.to_le_bytes()].as_flattened())
            }
            Value::Key(key) => {
                begin(8, &[]);
                self.key(key);
            }
            Value::Entity { key, properties } => {
                begin(9, &[u8::from(key.is_some())]);
                key.iter().for_each(|key| self.key(key));
                self.properties(properties);
            }
            Value::Array(elements) => {
                begin(10, &[]);
                self.count(elements.len());
                elements.iter().for_each(|element| self.datum(element));
            }
        }
    }
}
