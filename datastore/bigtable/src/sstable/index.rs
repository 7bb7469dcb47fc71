//! Finds the block in which a cell would lie.

use super::BlockEntry;
use crate::cell::CellRef;

const RUN: usize = 32;

/// A number for each block's last row, in their order. Searching these touches far less memory than
/// searching the rows.
pub struct Index {
    /// Of all those rows.
    common_prefix: Vec<u8>,
    numbers: Vec<u64>,
    /// The last of each run of `RUN` numbers. They are few enough to stay in the processor's cache.
    run_ends: Vec<u64>,
}

impl Index {
    pub fn of(blocks: &[BlockEntry]) -> Self {
        let [first, last] =
            [blocks.first(), blocks.last()].map(|entry| entry.map_or(&[][..], BlockEntry::last_row));
        let common_prefix: Vec<_> =
            first.iter().zip(last).take_while(|(one, other)| one == other).map(|(byte, _)| *byte).collect();
        let number =
            |entry: &BlockEntry| number_of(entry.last_row().get(common_prefix.len()..).unwrap_or_default());
        let numbers: Vec<_> = blocks.iter().map(number).collect();
        let run_ends = numbers.chunks_exact(RUN).map(|run| run[RUN - 1]).collect();
        Self { common_prefix, numbers, run_ends }
    }

    /// The first block that does not end before the target.
    pub fn search(&self, blocks: &[BlockEntry], target: CellRef) -> usize {
        let Some(number) = target.row().strip_prefix(&self.common_prefix[..]).map(number_of) else {
            return if target.row() < &self.common_prefix[..] { 0 } else { blocks.len() };
        };
        let first = self.count_where(|other| other < number);
        if self.numbers.get(first) != Some(&number) {
            return first;
        }
        let alike = first..self.count_where(|other| other <= number);
        let ends_before =
            |entry: &BlockEntry| CellRef::first(&entry.last).is_some_and(|last| last.compare(target).is_lt());
        first + blocks[alike].partition_point(ends_before)
    }

    fn count_where(&self, is_early: impl Fn(u64) -> bool) -> usize {
        let start = RUN * self.run_ends.partition_point(|end| is_early(*end));
        start + self.numbers[start..].iter().take(RUN).filter(|number| is_early(**number)).count()
    }
}

/// The first eight bytes, padded with zeros.
fn number_of(bytes: &[u8]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)))
}
