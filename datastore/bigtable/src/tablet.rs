//! A tablet's cells: the memtable that takes writes, frozen ones awaiting their flush, and SSTables.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use bytes::Bytes;
use gale_machine::FormatError;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};

use crate::cell::{self, Sequence};
use crate::memtable::Memtable;
use crate::merge::Source;
use crate::protocol::Authority;
use crate::record::TabletRecord;
use crate::server::{RowLocks, Traffic, Unpublished};
use crate::sstable::{BlockCache, RowHash, Sstable};
use crate::{Error, Group, RowRange, Schema, log};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TabletId(pub u64);

pub struct Tablet {
    pub id: TabletId,
    pub table: String,
    pub rows: RowRange,
    pub generation: u64,
    /// The SSTables that it was loaded with, which a still on its last server may be reading.
    pub inherited: Vec<u64>,
    pub layers: watch::Sender<Arc<Layers>>,
    /// Readers ignore later cells, which belong to a batch that is only partly applied.
    visible_through: AtomicU64,
    /// While it moves or splits. It can still be read.
    pub is_stopped: AtomicBool,
    /// In force before it is in the record.
    pub fence: AtomicU64,
    pub traffic: Traffic,
    pub row_locks: RowLocks,
    /// Held while the SSTables change, in the record and then here.
    pub published: Mutex<Published>,
    pub flushing: Mutex<()>,
    pub merging: Mutex<()>,
    pub handing_over: Mutex<()>,
}

pub struct Published {
    /// With the version that was last tried.
    pub record: TabletRecord,
    /// The record may name these, or come to, until a later write of it succeeds.
    pub in_doubt: Vec<Unpublished>,
    /// The record is no longer this tablet's to write.
    pub is_retired: bool,
}

/// Each list is newest first.
#[derive(Clone)]
pub struct Layers {
    pub schema: Arc<Schema>,
    pub active: Arc<Memtable>,
    pub frozen: Vec<Arc<Memtable>>,
    pub sstables: Vec<Arc<Sstable>>,
    /// The SSTables hold every write up to here.
    pub flushed_through: Sequence,
}

impl Layers {
    pub fn memtables(&self) -> impl Iterator<Item = &Arc<Memtable>> {
        [&self.active].into_iter().chain(&self.frozen)
    }

    /// With `row`, leaves out the layers whose Bloom filter lacks it.
    pub fn sources<'a>(&'a self, cache: &'a BlockCache, row: Option<&[u8]>) -> Vec<Source<'a>> {
        self.sources_among(row, |_| Some(cache))
    }

    /// Leaves out, too, the SSTables for which `cache_of` has no cache.
    pub fn sources_among<'a>(
        &'a self,
        row: Option<&[u8]>,
        cache_of: impl Fn(&Sstable) -> Option<&'a BlockCache>,
    ) -> Vec<Source<'a>> {
        let row = row.map(RowHash::of);
        let stored = self.sstables.iter().filter(|sstable| row.is_none_or(|row| sstable.may_hold(row)));
        let stored = stored
            .filter_map(|sstable| Some(sstable.cursor(Some(cache_of(sstable)?)).for_one_row(row.is_some())));
        let in_memory = self.memtables().filter(|memtable| row.is_none_or(|row| memtable.may_hold(row)));
        in_memory
            .map(|memtable| Source::Memory(memtable.cursor()))
            .chain(stored.map(Source::Stored))
            .collect()
    }

    /// `None` if the schema has changed so that the SSTable must be written again.
    pub fn locality_of(&self, sstable: &Sstable) -> Option<&Group> {
        let scope = Some(sstable.scope()).filter(|scope| scope.layout == self.schema.layout)?;
        self.schema.locality_of(*scope.families.first()?)
    }

    /// Of any block, or of a cell in a memtable.
    pub fn largest_piece_bytes(&self) -> usize {
        let stored = self.sstables.iter().map(|sstable| sstable.largest_block_bytes);
        stored.chain(self.memtables().map(|memtable| memtable.largest_cell_bytes())).max().unwrap_or(0)
    }

    pub fn is_in_memory(&self, sstable: &Sstable) -> bool {
        self.schema.groups.iter().any(|group| group.is_in_memory)
            && self.locality_of(sstable).is_some_and(|group| group.is_in_memory)
    }
}

impl Tablet {
    pub fn new(record: TabletRecord, sstables: Vec<Arc<Sstable>>) -> Self {
        let layers = Layers {
            schema: record.schema.clone().into(),
            active: Arc::default(),
            frozen: vec![],
            sstables,
            flushed_through: record.flushed_through,
        };
        Self {
            id: record.id,
            table: record.schema.name.clone(),
            rows: record.rows.clone(),
            generation: record.generation,
            inherited: record.sstables.clone(),
            layers: watch::Sender::new(Arc::new(layers)),
            visible_through: record.flushed_through.into(),
            is_stopped: false.into(),
            fence: record.fence.into(),
            traffic: Traffic::default(),
            row_locks: RowLocks::default(),
            published: Published { record, in_doubt: vec![], is_retired: false }.into(),
            flushing: ().into(),
            merging: ().into(),
            handing_over: ().into(),
        }
    }

    /// Whether a batch may be logged now.
    pub fn admit(&self, authority: Option<&Authority>) -> crate::Result<()> {
        let is_deposed = |Authority { home, epoch }: &Authority| match self.rows.contains(home) {
            true => *epoch != self.generation,
            false => *epoch < self.fence.load(Ordering::SeqCst),
        };
        if self.is_stopped.load(Ordering::SeqCst) {
            return Err(Error::elsewhere(&self.table));
        }
        if authority.is_some_and(is_deposed) { Err(Error::Deposed) } else { Ok(()) }
    }

    /// Of its own rows, as they are stored.
    pub fn size_bytes(&self) -> u64 {
        self.layers()
            .sstables
            .iter()
            .flat_map(|sstable| sstable.blocks_ending_in(&self.rows))
            .map(|(_, bytes)| bytes)
            .sum()
    }

    pub fn layers(&self) -> Arc<Layers> {
        self.layers.borrow().clone()
    }

    /// Load this after the layers: a compaction in between could drop what an older value needs.
    /// Load it before any seek, which could otherwise pass the start of a batch that it then covers.
    pub fn visible_through(&self) -> Sequence {
        self.visible_through.load(Ordering::Acquire)
    }

    /// Applies one batch's cells, which are durable. Only one task may call this and `freeze`.
    pub fn apply(&self, cells: &Bytes) -> Result<(), FormatError> {
        let layers = self.layers();
        for cell in cell::split(cells) {
            let cell = cell.ok_or(log::FORMAT.damaged())?;
            if cell.sequence() > layers.flushed_through {
                layers.active.insert(cell.share(cells));
            }
        }
        self.visible_through.fetch_max(layers.active.last_sequence(), Ordering::Release);
        Ok(())
    }

    /// Starts a new memtable, unless this one is empty.
    pub fn freeze(&self) {
        self.change(|layers| {
            if layers.active.first_sequence().is_some() {
                layers.frozen.insert(0, std::mem::take(&mut layers.active));
            }
        });
    }

    pub fn change(&self, edit: impl FnOnce(&mut Layers)) {
        self.layers.send_modify(|layers| edit(Arc::make_mut(layers)));
    }

    pub fn oldest_unflushed(&self) -> Option<Sequence> {
        self.layers().memtables().filter_map(|memtable| memtable.first_sequence()).min()
    }
}
