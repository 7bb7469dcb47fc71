//! A position that users hold. It can only ever narrow the results of the query that it is given to.

use gale_machine::Format;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::shape::Shape;
use super::terms::Terms;
use crate::{Error, Query, Result, ordered};

const FORMAT: Format = Format { name: "cursor", version: 1 };
/// No row key is longer.
const POSITION_BYTES_MAX: usize = 64 << 10;

/// Ties cursors to what gives their positions a meaning. Ranges may differ from page to page.
pub struct Cursors {
    seed: u64,
}

impl Cursors {
    pub fn of(query: &Query, terms: &Terms, shape: &Shape) -> Self {
        let mut seed = 0;
        let mut mix = |bytes: &[u8]| seed = xxh3_64_with_seed(bytes, seed);
        mix(query.namespace.as_bytes());
        mix(query.kind.as_deref().unwrap_or_default().as_bytes());
        terms.conjunctions[0].ancestor.iter().for_each(|ancestor| mix(&ordered::path(&ancestor.path)));
        for column in &shape.columns {
            mix(column.property.as_bytes());
            mix(&[column.direction as u8]);
        }
        // Summed, since the alternatives may come in any order.
        let equalities = terms.conjunctions.iter().flat_map(|conjunction| &conjunction.equalities);
        let hashes = equalities.flat_map(|(property, values)| {
            values.iter().map(|value| xxh3_64_with_seed(value, xxh3_64_with_seed(property.as_bytes(), 0)))
        });
        Self { seed: hashes.fold(seed, u64::wrapping_add) }
    }

    /// `position` is the least that has not been seen.
    pub fn encode(&self, position: &[u8]) -> Vec<u8> {
        FORMAT.encode(&(self.checksum(position), position))
    }

    pub fn decode<'a>(&self, cursor: &'a [u8]) -> Result<&'a [u8]> {
        match FORMAT.decode::<([u8; 4], &[u8])>(cursor) {
            Ok((stated, position))
                if position.len() <= POSITION_BYTES_MAX && stated == self.checksum(position) =>
            {
                Ok(position)
            }
            _ => Err(Error::InvalidCursor),
        }
    }

    fn checksum(&self, position: &[u8]) -> [u8; 4] {
        (xxh3_64_with_seed(position, self.seed) as u32).to_le_bytes()
    }
}
