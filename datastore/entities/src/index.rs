//! The index rows that an entity has: one for its kind, and two for each indexed value.

use std::collections::BTreeMap;

use gale_machine::{Format, FormatError};

use crate::error::require;
use crate::rows::Layout;
use crate::{Datum, Direction, Key, Properties, Result, Value, ordered};

const FORMAT: Format = Format { name: "Datastore index entry", version: 1 };
const VALUES_PER_ENTITY_MAX: usize = 20_000;
/// Long keys and names repeat in every row, so the count alone would allow a gigabyte.
pub const INDEX_BYTES_MAX: usize = 24 << 20;
/// What a row costs in memory and in the log beside its key.
pub const ROW_OVERHEAD_BYTES: usize = 64;

const IS_REPEATED: u8 = 1;
const IS_TIMESTAMP: u8 = 2;

/// The cell of an index row: `version:u8 flags:u8 path_bytes:u16`, little-endian.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Entry([u8; 4]);

impl Entry {
    fn new(flags: u8, path: &[u8]) -> Self {
        let [low, high] = (path.len() as u16).to_le_bytes();
        Self([FORMAT.version, flags, low, high])
    }

    pub fn decode(cell: &[u8]) -> std::result::Result<Self, FormatError> {
        let entry = Self(cell.try_into().map_err(|_| FORMAT.damaged())?);
        FORMAT.check(entry.0[0])?;
        Ok(entry)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether the entity may have other rows in the same index.
    pub fn is_repeated(self) -> bool {
        self.0[1] & IS_REPEATED != 0
    }

    /// The entity's encoded path, which ends the row key.
    pub fn path(self, row: &[u8]) -> std::result::Result<&[u8], FormatError> {
        let path_bytes = u16::from_le_bytes([self.0[2], self.0[3]]);
        Ok(&row[row.len().checked_sub(path_bytes.into()).ok_or(FORMAT.damaged())?..])
    }
}

pub fn entries(layout: &Layout, key: &Key, properties: &Properties) -> Result<BTreeMap<Vec<u8>, Entry>> {
    let mut path = Vec::new();
    ordered::push_path(&key.path, &mut path);
    let kind_row = [&layout.kind_index(&key.namespace, key.kind())[..], &path].concat();
    let rows = BTreeMap::from([(kind_row, Entry::new(0, &path))]);
    let mut indexer = Indexer { layout, key, path, rows, values: 0, size_bytes: 0 };
    indexer.add_properties("", properties)?;
    Ok(indexer.rows)
}

struct Indexer<'a> {
    layout: &'a Layout,
    key: &'a Key,
    path: Vec<u8>,
    rows: BTreeMap<Vec<u8>, Entry>,
    values: usize,
    size_bytes: usize,
}

impl Indexer<'_> {
    fn add_properties(&mut self, outer: &str, properties: &Properties) -> Result<()> {
        for (name, datum) in properties {
            // A property named `a.b` shares its index with `b` inside `a`.
            match outer {
                "" => self.add(name, datum, name.contains('.'))?,
                _ => self.add(&format!("{outer}.{name}"), datum, true)?,
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &str, datum: &Datum, repeated: bool) -> Result<()> {
        match &datum.value {
            _ if !datum.indexed => Ok(()),
            Value::Array(elements) => elements.iter().try_for_each(|element| self.add(name, element, true)),
            Value::Entity { properties, .. } => self.add_properties(name, properties),
            value => self.add_value(name, value, repeated),
        }
    }

    fn add_value(&mut self, name: &str, value: &Value, repeated: bool) -> Result<()> {
        let is_timestamp = matches!(value, Value::Timestamp(_));
        let flags = (u8::from(repeated) * IS_REPEATED) | (u8::from(is_timestamp) * IS_TIMESTAMP);
        for direction in [Direction::Ascending, Direction::Descending] {
            let mut row = self.layout.property_index(&self.key.namespace, self.key.kind(), name, direction);
            direction.push_value(value, &mut row);
            row.extend_from_slice(&self.path);
            self.size_bytes += row.len() + ROW_OVERHEAD_BYTES;
            self.rows.insert(row, Entry::new(flags, &self.path));
        }
        self.values += 1;
        require(self.values <= VALUES_PER_ENTITY_MAX && self.size_bytes <= INDEX_BYTES_MAX, || {
            format!(
                "the entity {} has over {VALUES_PER_ENTITY_MAX} indexed values or {} MiB of index entries; \
                 mark `{name}` as unindexed",
                self.key,
                INDEX_BYTES_MAX >> 20
            )
        })
    }
}
