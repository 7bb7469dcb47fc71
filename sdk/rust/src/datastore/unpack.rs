//! Reads the entities that the host returns. `datastore.wit` has the format, which the host keeps to.

use super::host;
use super::value::{Property, VECTOR_MEANING, Value};

const HAS_MEANING: u8 = 0x40;
const UNINDEXED: u8 = 0x80;

pub struct Stored {
    pub version: i64,
    pub properties: Vec<Property>,
}

pub struct Outcome {
    pub key: host::Key,
    pub transformed: Vec<Value>,
}

pub fn found(packed: &[u8]) -> impl Iterator<Item = Option<Stored>> {
    let mut reader = Reader(packed);
    (0..reader.count()).map(move |_| reader.flag().then(|| reader.stored()))
}

pub fn entities(packed: &[u8]) -> impl ExactSizeIterator<Item = (host::Key, Vec<Property>)> {
    let mut reader = Reader(packed);
    (0..reader.count()).map(move |_| (reader.key(), reader.stored().properties))
}

pub fn totals(packed: &[u8]) -> Vec<Property> {
    Reader(packed).properties()
}

pub fn outcomes(packed: &[u8]) -> Vec<Outcome> {
    let mut reader = Reader(packed);
    let outcomes = (0..reader.count()).map(|_| {
        let (key, _version, _is_skipped) = (reader.key(), reader.fixed::<8>(), reader.flag());
        Outcome {
            key,
            transformed: (0..reader.count()).map(|_| reader.property(String::new()).value).collect(),
        }
    });
    outcomes.collect()
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn fixed<const N: usize>(&mut self) -> [u8; N] {
        let (taken, rest) = self.0.split_first_chunk().expect("the host sends whole entities");
        self.0 = rest;
        *taken
    }

    fn flag(&mut self) -> bool {
        self.fixed() != [0]
    }

    fn count(&mut self) -> usize {
        u32::from_le_bytes(self.fixed()) as usize
    }

    #[inline(always)]
    fn bytes(&mut self) -> Vec<u8> {
        match self.count() {
            // Most parts of most keys.
            0 => Vec::new(),
            count => self.0.split_off(..count).expect("the host sends whole entities").to_vec(),
        }
    }

    #[inline(always)]
    fn text(&mut self) -> String {
        // SAFETY: the host sends text as UTF-8, as it does WIT's own strings, which are not checked either.
        unsafe { String::from_utf8_unchecked(self.bytes()) }
    }

    fn key(&mut self) -> host::Key {
        let (project, database, namespace) = (self.text(), self.text(), self.text());
        let is_default = project.is_empty() && database.is_empty() && namespace.is_empty();
        let path =
            (0..self.count()).map(|_| match (self.text(), i64::from_le_bytes(self.fixed()), self.text()) {
                (kind, 0, name) if name.is_empty() => host::Element { kind, id: host::Id::Unassigned },
                (kind, 0, name) => host::Element { kind, id: host::Id::Name(name) },
                (kind, number, _) => host::Element { kind, id: host::Id::Number(number) },
            });
        host::Key {
            path: path.collect(),
            partition: (!is_default).then_some(host::Partition { project, database, namespace }),
        }
    }

    fn stored(&mut self) -> Stored {
        Stored { version: i64::from_le_bytes(self.fixed()), properties: self.properties() }
    }

    fn properties(&mut self) -> Vec<Property> {
        let read = |reader: &mut Self| {
            let name = reader.text();
            reader.property(name)
        };
        (0..self.count()).map(|_| read(self)).collect()
    }

    fn property(&mut self, name: String) -> Property {
        let [case] = self.fixed();
        let meaning = if case & HAS_MEANING == 0 { 0 } else { i32::from_le_bytes(self.fixed()) };
        let value = match case & !(UNINDEXED | HAS_MEANING) {
            0 => Value::Single(host::Value::Null),
            1 => Value::Single(host::Value::Integer(i64::from_le_bytes(self.fixed()))),
            2 => Value::Single(host::Value::Timestamp(i64::from_le_bytes(self.fixed()))),
            3 => Value::Single(host::Value::Boolean(self.flag())),
            4 => Value::Single(host::Value::Blob(self.bytes())),
            5 => Value::Single(host::Value::Text(self.text())),
            6 => Value::Single(host::Value::Double(f64::from_le_bytes(self.fixed()))),
            7 => Value::Single(host::Value::Point((
                f64::from_le_bytes(self.fixed()),
                f64::from_le_bytes(self.fixed()),
            ))),
            8 => Value::Single(host::Value::Key(self.key())),
            9 => Value::Entity(self.flag().then(|| self.key()), self.properties()),
            10 => Value::Array((0..self.count()).map(|_| self.property(String::new())).collect()),
            other => panic!("the host sent a value of the unknown type {other}"),
        };
        let indexed = case & UNINDEXED == 0;
        match (meaning == VECTOR_MEANING).then(|| as_numbers(&value)).flatten() {
            Some(numbers) => Property { indexed, ..Property::new(name, Value::Vector(numbers)) },
            None => Property { indexed, meaning, ..Property::new(name, value) },
        }
    }
}

fn as_numbers(value: &Value) -> Option<Vec<f64>> {
    let Value::Array(elements) = value else { return None };
    let number = |element: &Property| match element.value {
        Value::Single(host::Value::Double(number)) => Some(number),
        _ => None,
    };
    elements.iter().map(number).collect()
}
