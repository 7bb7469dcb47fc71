//! Merges one range of many runs into a stream. Pairs with one key come in the order of their runs.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use futures_util::future::try_join_all;
use gale_network::Address;
use tempfile::TempPath;
use tokio_util::task::AbortOnDropHandle;

use super::run::{self, Run, RunWriter, Written};
use super::{HEAD_BYTES, KeyRange, first_pair};
use crate::Result;
use crate::jobs::protocol::Setback;

const BATCH_BYTES: usize = 256 << 10;

/// One job's runs, on whichever node.
#[async_trait]
pub trait RunSource: Send + Sync {
    async fn locate(&self, node: Address, run: u64, range: KeyRange) -> Result<Vec<u64>>;

    async fn read(&self, node: Address, run: u64, piece: Range<u64>) -> Result<Bytes>;
}

pub struct Merge {
    cursors: BinaryHeap<Box<Cursor>>,
    total_bytes: u64,
    unpacked_bytes: u64,
    _own_runs: Vec<TempPath>,
}

struct Cursor {
    source: Arc<dyn RunSource>,
    node: Address,
    run: u64,
    rank: usize,
    range: KeyRange,
    /// Of the pieces that are yet to be asked for, last first.
    bounds: Vec<u64>,
    coming: Option<AbortOnDropHandle<Result<Bytes>>>,
    piece: Bytes,
    is_past_first_block: bool,
    /// Only what is in range.
    block: Vec<u8>,
    /// Where the next pair is in the block.
    pair: Range<usize>,
    key_bytes: usize,
}

impl Merge {
    /// Runs that cannot all be read within `bytes_max` are first merged in groups, into runs in `folder`,
    /// which `source` finds at `here`.
    pub async fn open(
        source: Arc<dyn RunSource>,
        mut runs: Vec<(Address, Run)>,
        range: &KeyRange,
        (here, folder, bytes_max): (Address, &Path, u64),
    ) -> Result<Self, Setback> {
        let mut own_runs = Vec::new();
        while let groups @ [_, _, ..] = &group(&runs, bytes_max)[..] {
            let (mut merged, mut paths) = (Vec::new(), Vec::new());
            for group in groups {
                let Written { run, path, .. } = Self::of(&source, group, range).await?.write(folder).await?;
                merged.push((here, run));
                paths.push(path);
            }
            (runs, own_runs) = (merged, paths);
        }
        Ok(Self { _own_runs: own_runs, ..Self::of(&source, &runs, range).await? })
    }

    /// Empty at the end.
    pub async fn next_batch(&mut self) -> Result<Vec<u8>, Setback> {
        let mut batch = Vec::with_capacity(BATCH_BYTES + BATCH_BYTES / 8);
        while batch.len() < BATCH_BYTES {
            let Some(mut least) = self.cursors.peek_mut() else { break };
            batch.extend_from_slice(&least.block[least.pair.clone()]);
            if !least.step() {
                let mut spent = PeekMut::pop(least);
                if spent.refill(&mut self.unpacked_bytes).await? {
                    self.cursors.push(spent);
                }
            }
        }
        Ok(batch)
    }

    pub fn fraction(&self) -> f64 {
        self.unpacked_bytes as f64 / self.total_bytes.max(1) as f64
    }

    async fn of(
        source: &Arc<dyn RunSource>,
        runs: &[(Address, Run)],
        range: &KeyRange,
    ) -> Result<Self, Setback> {
        let opening = runs
            .iter()
            .enumerate()
            .map(|(rank, &(node, run))| Cursor::open(source, node, run.id, rank, range));
        let (opened, mut cursors) = (try_join_all(opening).await?, BinaryHeap::new());
        let (total_bytes, mut unpacked_bytes) = (opened.iter().map(|(_, bytes)| bytes).sum(), 0);
        for (mut cursor, _) in opened {
            if cursor.refill(&mut unpacked_bytes).await? {
                cursors.push(cursor);
            }
        }
        Ok(Self { cursors, total_bytes, unpacked_bytes, _own_runs: Vec::new() })
    }

    async fn write(mut self, folder: &Path) -> Result<Written, Setback> {
        let mut run = RunWriter::create(folder)?;
        while !self.cursors.is_empty() {
            let batch = self.next_batch().await?;
            let mut rest = &batch[..];
            while let Some((key, length)) = first_pair(rest) {
                run.add(key, &rest[..length])?;
                rest = &rest[length..];
            }
        }
        Ok(run.finish()?)
    }
}

/// Neighbours go together, at least two at a time.
fn group(runs: &[(Address, Run)], bytes_max: u64) -> Vec<Vec<(Address, Run)>> {
    let (mut groups, mut bytes) = (Vec::<Vec<_>>::new(), 0);
    for &(node, run) in runs {
        bytes += run.reader_bytes;
        match groups.last_mut() {
            Some(group) if bytes <= bytes_max || group.len() < 2 => group.push((node, run)),
            _ => {
                groups.push(vec![(node, run)]);
                bytes = run.reader_bytes;
            }
        }
    }
    groups
}

impl Cursor {
    /// With the number of bytes that it will read.
    async fn open(
        source: &Arc<dyn RunSource>,
        node: Address,
        run: u64,
        rank: usize,
        range: &KeyRange,
    ) -> Result<(Box<Self>, u64), Setback> {
        let mut bounds = source.locate(node, run, range.clone()).await.map_err(|error| lost(node, error))?;
        let bytes = bounds.last().zip(bounds.first()).map_or(0, |(end, start)| end.saturating_sub(*start));
        bounds.reverse();
        let (source, range) = (source.clone(), range.clone());
        let (coming, piece, is_past_first_block, block, pair, key_bytes) = Default::default();
        let mut cursor = Self {
            source,
            node,
            run,
            rank,
            range,
            bounds,
            coming,
            piece,
            is_past_first_block,
            block,
            pair,
            key_bytes,
        };
        cursor.ask_for_next_piece();
        Ok((Box::new(cursor), bytes))
    }

    #[inline]
    fn key(&self) -> &[u8] {
        &self.block[self.pair.start + HEAD_BYTES..][..self.key_bytes]
    }

    /// Gives false at the end of the block.
    #[inline]
    fn step(&mut self) -> bool {
        let Some((key, length)) = first_pair(&self.block[self.pair.end..]) else { return false };
        (self.key_bytes, self.pair) = (key.len(), self.pair.end..self.pair.end + length);
        true
    }

    /// Goes to the first pair of the next block that has any in range, or gives false.
    async fn refill(&mut self, unpacked_bytes: &mut u64) -> Result<bool, Setback> {
        loop {
            if self.piece.is_empty() {
                let Some(coming) = self.coming.take() else { return Ok(false) };
                let piece = coming.await.map_err(|error| Setback::Passing(error.to_string()))?;
                self.piece = piece.map_err(|error| lost(self.node, error))?;
                self.ask_for_next_piece();
            }
            let length;
            (self.block, length) = run::unpack(&self.piece).map_err(|error| lost(self.node, error))?;
            self.piece.advance(length);
            *unpacked_bytes += length as u64;
            if let (Some(end), true) = (&self.range.end, self.piece.is_empty() && self.coming.is_none()) {
                self.block.truncate(bytes_before(&self.block, end));
            }
            let is_first = !std::mem::replace(&mut self.is_past_first_block, true);
            self.pair = 0..if is_first { bytes_before(&self.block, &self.range.start) } else { 0 };
            if self.step() {
                return Ok(true);
            }
        }
    }

    fn ask_for_next_piece(&mut self) {
        let Some((start, &end)) = self.bounds.pop().zip(self.bounds.last()) else { return };
        let (source, node, run) = (self.source.clone(), self.node, self.run);
        let read = async move { source.read(node, run, start..end).await };
        self.coming = Some(AbortOnDropHandle::new(tokio::spawn(read)));
    }
}

fn bytes_before(pairs: &[u8], bound: &[u8]) -> usize {
    let mut bytes = 0;
    while let Some((_, length)) = first_pair(&pairs[bytes..]).filter(|(key, _)| *key < bound) {
        bytes += length;
    }
    bytes
}

fn lost(node: Address, cause: impl std::fmt::Display) -> Setback {
    Setback::Lost(node, format!("cannot read the maps' output on {node}: {cause}"))
}

/// The least is the greatest, since that is what a heap gives first.
impl Ord for Cursor {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (other.key(), other.rank).cmp(&(self.key(), self.rank))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank
    }
}

impl Eq for Cursor {}
