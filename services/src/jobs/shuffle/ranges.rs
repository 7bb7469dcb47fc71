//! Which keys each reduce gets. They are chosen after the maps, from samples of what those gave.

use serde::{Deserialize, Serialize};

/// So a run's index need keep no more of a key.
pub const BOUND_BYTES_MAX: usize = 128;
const SAMPLES_PER_MAP: u64 = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyRange {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sample {
    pub key: Vec<u8>,
    /// Of the pairs that it stands for.
    pub bytes: u64,
}

/// The fewest samples, evenly spaced, that stand for about `step_bytes` each.
fn thin(mut samples: Vec<Sample>, step_bytes: u64) -> Vec<Sample> {
    samples.sort_by(|one, other| one.key.cmp(&other.key));
    let mut kept = Vec::<Sample>::new();
    for sample in samples {
        match kept.last_mut() {
            Some(last) if last.bytes < step_bytes || last.key == sample.key => last.bytes += sample.bytes,
            _ => kept.push(sample),
        }
    }
    kept
}

pub fn of_one_map(samples: Vec<Sample>) -> Vec<Sample> {
    let total_bytes: u64 = samples.iter().map(|sample| sample.bytes).sum();
    thin(samples, total_bytes / SAMPLES_PER_MAP)
}

pub fn by_samples(samples: Vec<Sample>, range_bytes: u64) -> Vec<KeyRange> {
    let mut starts: Vec<_> = thin(samples, range_bytes).into_iter().map(|sample| sample.key).collect();
    starts.first_mut().into_iter().for_each(Vec::clear);
    let ends = starts.iter().skip(1).cloned().map(Some).chain([None]);
    starts.iter().cloned().zip(ends).map(|(start, end)| KeyRange { start, end }).collect()
}

pub fn by_partition(count: u32) -> Vec<KeyRange> {
    let bound = |partition: u32| (partition as u16).to_be_bytes().to_vec();
    (0..count)
        .map(|partition| KeyRange { start: bound(partition), end: Some(bound(partition + 1)) })
        .collect()
}
