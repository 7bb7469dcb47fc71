//! Entities as `gale:platform/datastore` returns them. Its WIT has the format.

use gale_entities::{Datum, Entity, Id, Key, Properties, Value};

const UNINDEXED: u8 = 0x80;

pub fn found(entities: &[Option<Entity>]) -> Vec<u8> {
    let mut packer = Packer::counting(entities.len());
    for entity in entities {
        packer.0.push(entity.is_some().into());
        entity.iter().for_each(|entity| packer.properties(&entity.properties));
    }
    packer.0
}

pub fn entities(entities: &[Entity]) -> Vec<u8> {
    let mut packer = Packer::counting(entities.len());
    for entity in entities {
        packer.key(&entity.key);
        packer.properties(&entity.properties);
    }
    packer.0
}

struct Packer(Vec<u8>);

impl Packer {
    fn counting(entities: usize) -> Self {
        let mut packer = Self(Vec::with_capacity(256 * entities));
        packer.count(entities);
        packer
    }

    fn count(&mut self, count: usize) {
        self.0.extend((count as u32).to_le_bytes());
    }

    fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.count(bytes.as_ref().len());
        self.0.extend_from_slice(bytes.as_ref());
    }

    fn key(&mut self, key: &Key) {
        [&key.project, &key.database, &key.namespace].into_iter().for_each(|part| self.bytes(part));
        self.count(key.path.len());
        for element in &key.path {
            self.bytes(&element.kind);
            let (number, name) = match &element.id {
                Id::Unassigned => (0, ""),
                Id::Number(number) => (*number, ""),
                Id::Name(name) => (0, &**name),
            };
            self.0.extend(number.to_le_bytes());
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

    fn datum(&mut self, Datum { value, indexed }: &Datum) {
        let mut begin = |case: u8, fixed: &[u8]| {
            self.0.push(if *indexed { case } else { case | UNINDEXED });
            self.0.extend_from_slice(fixed);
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
