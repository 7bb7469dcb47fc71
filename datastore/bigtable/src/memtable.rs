//! A tablet's recent cells, sorted in memory. One task writes, and readers take no lock.

use std::cmp::Ordering;
use std::ops::Bound;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crossbeam_skiplist::{SkipSet, set::Entry};

use crate::Cell;
use crate::cell::Sequence;
use crate::sstable::RowHash;

/// What a skip-list node costs beside the cell's own bytes.
const NODE_BYTES: usize = size_of::<Sorted>() + 48;
const ROW_START_WORDS: usize = 6;
/// Ten bits for each row of a full memtable.
const FILTER_BYTES: usize = 128 << 10;
/// Fewer are searched quickly, and a server may have thousands of memtables that small.
const CELLS_BEFORE_FILTER: usize = 256;

#[derive(Default)]
pub struct Memtable {
    cells: SkipSet<Sorted>,
    /// A Bloom filter, which spares most reads of older rows a search.
    filter: OnceLock<Box<[AtomicU8]>>,
    size_bytes: AtomicUsize,
    largest_cell_bytes: AtomicUsize,
    deletes_versions: AtomicBool,
    /// Zero while it is empty.
    first_sequence: AtomicU64,
    last_sequence: AtomicU64,
}

impl Memtable {
    pub fn insert(&self, cell: Cell) {
        let (sequence, size_bytes) = (cell.view().sequence(), cell.view().encoded().len() + NODE_BYTES);
        if self.first_sequence().is_none() {
            self.first_sequence.store(sequence, Relaxed);
        }
        self.last_sequence.store(sequence, Relaxed);
        self.size_bytes.fetch_add(size_bytes, Relaxed);
        self.largest_cell_bytes.store(self.largest_cell_bytes().max(size_bytes), Relaxed);
        if cell.view().deletes_from().is_some() {
            self.deletes_versions.store(true, Relaxed);
        }
        let add = |filter: &[AtomicU8], cell: &Cell| {
            for (byte, mask) in RowHash::of(cell.row()).bits(FILTER_BYTES) {
                filter[byte].store(filter[byte].load(Relaxed) | mask, Relaxed);
            }
        };
        if self.filter.get().is_some() || self.cells.len() >= CELLS_BEFORE_FILTER {
            let of_earlier_cells = || {
                let filter: Box<[_]> = (0..FILTER_BYTES).map(|_| AtomicU8::new(0)).collect();
                self.cells.iter().for_each(|entry| add(&filter, &entry.value().cell));
                filter
            };
            add(self.filter.get_or_init(of_earlier_cells), &cell);
        }
        self.cells.insert(Sorted::new(cell));
    }

    pub fn may_hold(&self, row: RowHash) -> bool {
        let Some(filter) = self.filter.get() else { return self.first_sequence().is_some() };
        row.bits(FILTER_BYTES).all(|(byte, mask)| filter[byte].load(Relaxed) & mask != 0)
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes.load(Relaxed)
    }

    pub fn largest_cell_bytes(&self) -> usize {
        self.largest_cell_bytes.load(Relaxed)
    }

    pub fn first_sequence(&self) -> Option<Sequence> {
        Some(self.first_sequence.load(Relaxed)).filter(|&sequence| sequence != 0)
    }

    pub fn last_sequence(&self) -> Sequence {
        self.last_sequence.load(Relaxed)
    }

    pub fn cursor(&self) -> MemtableCursor<'_> {
        MemtableCursor { memtable: self, entry: None }
    }
}

pub struct MemtableCursor<'a> {
    memtable: &'a Memtable,
    entry: Option<Entry<'a, Sorted>>,
}

impl MemtableCursor<'_> {
    pub fn current(&self) -> Option<&Cell> {
        self.entry.as_ref().map(|entry| &entry.value().cell)
    }

    pub fn seek(&mut self, target: &Sorted) {
        self.entry = self.memtable.cells.lower_bound(Bound::Included(target));
    }

    pub fn row_before(&self, target: &Sorted) -> Option<Vec<u8>> {
        Some(self.memtable.cells.upper_bound(Bound::Excluded(target))?.value().cell.row().into())
    }

    pub fn deletes_versions(&self) -> bool {
        self.memtable.deletes_versions.load(Relaxed)
    }

    pub fn advance(&mut self) {
        self.entry = self.entry.as_ref().and_then(Entry::next);
    }
}

/// A cell that compares by its position.
pub struct Sorted {
    /// Padded with zeros. It settles most comparisons without a trip to the cell's own memory.
    row_start: [u64; ROW_START_WORDS],
    pub cell: Cell,
}

impl Sorted {
    pub fn new(cell: Cell) -> Self {
        let mut words = [[0; 8]; ROW_START_WORDS];
        let shown = &cell.row()[..cell.row().len().min(size_of_val(&words))];
        words.as_flattened_mut()[..shown.len()].copy_from_slice(shown);
        Self { row_start: words.map(u64::from_be_bytes), cell }
    }
}

impl Ord for Sorted {
    fn cmp(&self, other: &Self) -> Ordering {
        self.row_start.cmp(&other.row_start).then_with(|| self.cell.view().compare(other.cell.view()))
    }
}

impl PartialOrd for Sorted {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Sorted {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Sorted {}
