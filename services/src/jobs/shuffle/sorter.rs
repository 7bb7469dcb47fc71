//! Gathers a map's pairs, and writes a sorted run whenever its memory is full.

use std::io;
use std::path::PathBuf;

use memmap2::MmapMut;

use super::run::{Run, RunWriter, Written};
use super::{HEAD_BYTES, Sample, first_pair, ranges};
use crate::jobs::protocol::Setback;

/// The SDKs' limit, and room for the head.
const PAIR_BYTES_MAX: usize = (17 << 20) + 64;

/// Dropping it deletes its runs.
pub struct Sorter {
    folder: PathBuf,
    bytes_max: usize,
    /// Mapped, since the allocator would keep so large a block long after the job.
    pairs: MmapMut,
    used_bytes: usize,
    entries: Vec<Entry>,
    runs: Vec<Written>,
}

struct Entry {
    /// Eight bytes of the key, which settle most comparisons without a look at `pairs`.
    window: u64,
    offset: u32,
    key_bytes: u32,
}

impl Sorter {
    pub fn new(folder: PathBuf, bytes_max: usize) -> io::Result<Self> {
        let pairs = MmapMut::map_anon(bytes_max.max(PAIR_BYTES_MAX))?;
        Ok(Self { folder, bytes_max, pairs, used_bytes: 0, entries: Vec::new(), runs: Vec::new() })
    }

    pub fn add(&mut self, mut pairs: &[u8]) -> Result<(), Setback> {
        while !pairs.is_empty() {
            let pair = first_pair(pairs).filter(|(_, length)| *length <= PAIR_BYTES_MAX);
            let (key, length) = pair.ok_or_else(|| {
                Setback::Fatal("a map emitted a pair that is cut short, or over 17 MiB".into())
            })?;
            if self.used_bytes + length + size_of_val(&self.entries[..]) > self.bytes_max {
                self.spill()?;
            }
            self.entries.push(Entry {
                window: 0,
                offset: self.used_bytes as u32,
                key_bytes: key.len() as u32,
            });
            self.pairs[self.used_bytes..][..length].copy_from_slice(&pairs[..length]);
            self.used_bytes += length;
            pairs = &pairs[length..];
        }
        Ok(())
    }

    /// The runs, in the order in which they were written, now stay.
    pub fn finish(mut self) -> io::Result<(Vec<Run>, Vec<Sample>)> {
        self.spill()?;
        let (mut runs, mut all_samples) = (Vec::new(), Vec::new());
        for Written { run, path, samples } in self.runs {
            path.keep()?;
            runs.push(run);
            all_samples.extend(samples);
        }
        Ok((runs, ranges::of_one_map(all_samples)))
    }

    fn spill(&mut self) -> io::Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        sort(&mut self.entries, &self.pairs);
        let mut run = RunWriter::create(&self.folder)?;
        for entry in self.entries.drain(..) {
            let from_here = &self.pairs[entry.offset as usize..];
            let (key, length) = first_pair(from_here).expect("it was whole when it was added");
            run.add(key, &from_here[..length])?;
        }
        self.used_bytes = 0;
        self.runs.push(run.finish()?);
        Ok(())
    }
}

impl Entry {
    fn key<'a>(&self, pairs: &'a [u8]) -> &'a [u8] {
        &pairs[self.offset as usize + HEAD_BYTES..][..self.key_bytes as usize]
    }
}

/// Sorts by the keys' first eight bytes, then each group that shares those by the next eight, and so on.
/// Equal keys keep their order.
fn sort(entries: &mut [Entry], pairs: &[u8]) {
    const WINDOW_BYTES: u32 = 8;
    let mut groups = vec![(entries, 0)];
    while let Some((group, shared_bytes)) = groups.pop() {
        for entry in &mut *group {
            let rest = &entry.key(pairs)[shared_bytes as usize..];
            entry.window = u64::from_be_bytes(
                rest.first_chunk()
                    .copied()
                    .unwrap_or_else(|| std::array::from_fn(|place| rest.get(place).copied().unwrap_or(0))),
            );
        }
        let window_end = shared_bytes + WINDOW_BYTES;
        // Of keys whose windows are alike, one that ends inside it is the start of any longer one.
        let rank = |entry: &Entry| (entry.window, entry.key_bytes.min(window_end + 1));
        group.sort_unstable_by_key(|entry| (rank(entry), entry.offset));
        let alike = group.chunk_by_mut(|one, other| rank(one) == rank(other));
        let unsettled = alike.filter(|alike| alike.len() > 1 && alike[0].key_bytes > window_end);
        groups.extend(unsettled.map(|alike| (alike, window_end)));
    }
}
