//! A Bloom filter over row keys. It is stored, so its hashing is part of the SSTable format.
//!
//! A row's XXH3 hash picks one 64-byte line with its top half. The hash times an odd constant
//! then gives seven 9-bit positions in that line. At ten bits a row, about 1% of absent rows pass.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

const LINE_BYTES: usize = 64;
const BITS_PER_ROW: usize = 10;
const PROBES: u64 = 7;

#[derive(Clone, Copy)]
pub struct RowHash(u64);

impl RowHash {
    pub fn of(row: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(row))
    }

    /// Each as the index of a byte and a mask.
    pub fn bits(self, filter_bytes: usize) -> impl Iterator<Item = (usize, u8)> {
        let line = (((self.0 >> 32) * (filter_bytes / LINE_BYTES) as u64) >> 32) as usize;
        let positions = self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1;
        (0..PROBES).map(move |probe| {
            let bit = (positions >> (9 * probe)) as usize % (LINE_BYTES * 8);
            (line * LINE_BYTES + bit / 8, 1 << (bit % 8))
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Bloom(Bytes);

impl Bloom {
    pub fn of(rows: &[RowHash]) -> Self {
        let mut filter = vec![0; (rows.len() * BITS_PER_ROW).div_ceil(LINE_BYTES * 8) * LINE_BYTES];
        let filter_bytes = filter.len();
        rows.iter().flat_map(|row| row.bits(filter_bytes)).for_each(|(byte, mask)| filter[byte] |= mask);
        Self(filter.into())
    }

    pub fn may_hold(&self, row: RowHash) -> bool {
        row.bits(self.0.len()).all(|(byte, mask)| self.0.get(byte).is_some_and(|bits| bits & mask != 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_present_row_passes_and_few_absent_ones() {
        let rows = |numbers: std::ops::Range<u32>| numbers.map(|number| RowHash::of(&number.to_be_bytes()));
        let bloom = Bloom::of(&rows(0..20_000).collect::<Vec<_>>());
        assert!(rows(0..20_000).all(|row| bloom.may_hold(row)));
        assert!(rows(20_000..40_000).filter(|&row| bloom.may_hold(row)).count() < 300);
    }
}
