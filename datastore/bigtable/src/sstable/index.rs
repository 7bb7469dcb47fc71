//! Finds the block in which a cell would lie.

use super::BlockEntry;
use crate::cell::CellRef;

/// A number for each block's last row, in their order. Searching these touches far less memory than
/// searching the rows.
pub struct Index {
    /// Of all those rows.
    common_prefix: Vec<u8>,
    numbers: Vec<u64>,
}

impl Index {
    pub fn of(blocks: &[BlockEntry]) -> Self {
        let [first, last] =
            [blocks.first(), blocks.last()].map(|entry| entry.map_or(&[][..], BlockEntry::last_row));
        let common_prefix: Vec<_> =
            first.iter().zip(last).take_while(|(one, other)| one == other).map(|(byte, _)| *byte).collect();
        let number =
            |entry: &BlockEntry| number_of(entry.last_row().get(common_prefix.len()..).unwrap_or_default());
        Self { numbers: blocks.iter().map(number).collect(), common_prefix }
    }

    /// The first block that does not end before the target.
    pub fn search(&self, blocks: &[BlockEntry], target: CellRef) -> usize {
        let Some(number) = target.row().strip_prefix(&self.common_prefix[..]).map(number_of) else {
            return if target.row() < &self.common_prefix[..] { 0 } else { blocks.len() };
        };
        let first = self.numbers.partition_point(|other| *other < number);
        if self.numbers.get(first) != Some(&number) {
            return first;
        }
        let alike = first..self.numbers.partition_point(|other| *other <= number);
        let ends_before =
            |entry: &BlockEntry| CellRef::first(&entry.last).is_some_and(|last| last.compare(target).is_lt());
        first + blocks[alike].partition_point(ends_before)
    }
}

/// The first eight bytes, padded with zeros.
fn number_of(bytes: &[u8]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)))
}
