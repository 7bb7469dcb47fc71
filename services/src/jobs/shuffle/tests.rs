use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use gale_network::Address;

use super::*;
use crate::jobs::protocol::Setback;
use crate::{Code, Result};

type Pair = (Vec<u8>, Vec<u8>);

struct Folder(PathBuf);

#[async_trait]
impl RunSource for Folder {
    async fn locate(&self, _: Address, run: u64, range: KeyRange) -> Result<Vec<u64>> {
        locate(&self.0, run, &range).map_err(|error| Code::NotFound.because(error.to_string()))
    }

    async fn read(&self, _: Address, run: u64, piece: Range<u64>) -> Result<Bytes> {
        read(&self.0, run, piece).map(Bytes::from).map_err(|error| Code::NotFound.because(error.to_string()))
    }
}

fn here() -> Address {
    "127.0.0.1:1".parse().unwrap()
}

fn pack(pairs: &[Pair]) -> Vec<u8> {
    let pack = |(key, value): &Pair| {
        [&(key.len() as u32).to_le_bytes()[..], &(value.len() as u32).to_le_bytes(), key, value].concat()
    };
    pairs.iter().flat_map(pack).collect()
}

/// With repeated keys, zeros, keys that start others, and keys that differ only past what an index keeps.
fn awkward_pairs(seed: u64, count: u32) -> Vec<Pair> {
    let mut random = fastrand::Rng::with_seed(seed);
    let pair = |number: u32| {
        let mut key = vec![b'p'; [0, 0, 0, 7, 8, 16, 127, 200][random.usize(..8)]];
        key.extend((0..random.usize(..12)).map(|_| [0, 1, b'p', 255][random.usize(..4)]));
        (key, number.to_le_bytes().repeat(random.usize(1..8)))
    };
    (0..count).map(pair).collect()
}

fn sort_into(folder: &Path, pairs: &[Pair], bytes_max: usize) -> (Vec<(Address, Run)>, Vec<Sample>) {
    let mut sorter = Sorter::new(folder.into(), bytes_max).unwrap();
    sorter.add(&pack(pairs)).unwrap();
    let (runs, samples) = sorter.finish().unwrap();
    (runs.into_iter().map(|run| (here(), run)).collect(), samples)
}

async fn merged(
    folder: &Path,
    runs: &[(Address, Run)],
    range: &KeyRange,
    bytes_max: u64,
) -> Result<Vec<u8>, Setback> {
    let mut merge =
        Merge::open(Arc::new(Folder(folder.into())), runs.into(), range, (here(), folder, bytes_max)).await?;
    let mut all = Vec::new();
    loop {
        match merge.next_batch().await? {
            batch if batch.is_empty() => return Ok(all),
            batch => all.extend(batch),
        }
    }
}

#[tokio::test]
async fn the_ranges_together_are_a_stable_sort_in_one_pass_or_many() {
    for (seed, merge_bytes) in [(1, u64::MAX), (2, 0), (3, 2 << 20)] {
        let (folder, mut pairs) = (tempfile::tempdir().unwrap(), awkward_pairs(seed, 40_000));
        let (runs, samples) = sort_into(folder.path(), &pairs, 600 << 10);
        let (ranges, mut all) = (by_samples(samples, 300 << 10), Vec::new());
        assert!(runs.len() > 4 && ranges.len() > 4);
        for range in &ranges {
            all.extend(merged(folder.path(), &runs, range, merge_bytes).await.unwrap());
        }
        pairs.sort_by(|one, other| one.0.cmp(&other.0));
        assert!(all == pack(&pairs), "seed {seed}");
        assert_eq!(folder.path().read_dir().unwrap().count(), runs.len());
    }
}

#[tokio::test]
async fn sampled_ranges_are_even_though_the_keys_are_not() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(4));
    let pairs: Vec<_> =
        (0..100_000).map(|_| (random.u64(..1 << 20).pow(3).to_be_bytes().into(), vec![0; 84])).collect();
    let (runs, samples) = sort_into(folder.path(), &pairs, 4 << 20);
    let ranges = by_samples(samples, 1_000_000);
    for range in &ranges[..ranges.len() - 1] {
        let bytes = merged(folder.path(), &runs, range, u64::MAX).await.unwrap().len();
        assert!((700_000..1_600_000).contains(&bytes), "{bytes}");
    }
}

#[tokio::test]
async fn a_run_that_is_damaged_or_missing_is_lost_and_not_misread() {
    let folder = tempfile::tempdir().unwrap();
    let (runs, _) = sort_into(folder.path(), &awkward_pairs(5, 5000), 64 << 20);
    let path = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let (whole, everything) = (std::fs::read(&path).unwrap(), KeyRange::default());
    let flipped = |place: usize| {
        let mut bytes = whole.clone();
        bytes[place] ^= 0x10;
        bytes
    };
    let ends = (1..200).map(|back| flipped(whole.len() - back));
    for damaged in [flipped(0), flipped(5), flipped(999), whole[..whole.len() / 2].into(), Vec::new()]
        .into_iter()
        .chain(ends)
    {
        std::fs::write(&path, damaged).unwrap();
        assert!(matches!(merged(folder.path(), &runs, &everything, u64::MAX).await, Err(Setback::Lost(..))));
    }
    std::fs::remove_file(path).unwrap();
    assert!(matches!(merged(folder.path(), &runs, &everything, u64::MAX).await, Err(Setback::Lost(..))));
}

#[test]
fn a_sorter_refuses_a_cut_pair_and_takes_its_runs_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let (mut sorter, pairs) =
        (Sorter::new(folder.path().into(), 1000).unwrap(), pack(&awkward_pairs(6, 100)));
    assert!(matches!(sorter.add(&pairs[..pairs.len() - 1]), Err(Setback::Fatal(_))));
    assert_ne!(folder.path().read_dir().unwrap().count(), 0);
    drop(sorter);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
