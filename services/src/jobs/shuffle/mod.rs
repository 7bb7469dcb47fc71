//! How pairs get from the maps to the reduces. A map sorts its own into runs on its node's disk, and
//! each reduce merges one range of keys from all the runs.

mod merge;
mod ranges;
mod run;
mod sorter;
#[cfg(test)]
mod tests;

pub use merge::{Merge, RunSource};
pub use ranges::{KeyRange, Sample, by_partition, by_samples};
pub use run::{Run, locate, read};
pub use sorter::Sorter;

const HEAD_BYTES: usize = 8;

/// The first pair's key, and its whole length. `job-task` in `jobs.wit` has the format.
#[inline]
fn first_pair(pairs: &[u8]) -> Option<(&[u8], usize)> {
    let (head, rest) = pairs.split_first_chunk::<HEAD_BYTES>()?;
    let lengths = u64::from_le_bytes(*head);
    let (key_bytes, value_bytes) = (lengths as u32 as usize, (lengths >> 32) as usize);
    Some((&rest.get(..key_bytes + value_bytes)?[..key_bytes], HEAD_BYTES + key_bytes + value_bytes))
}
