//! A tablet's cells: the memtable that takes writes, frozen ones awaiting their flush, and SSTables.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use gale_machine::FormatError;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::cell::{self, Sequence};
use crate::memtable::Memtable;
use crate::merge::Source;
use crate::sstable::{BlockCache, RowHash, Sstable};
use crate::{Family, Retention, log};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TabletId(pub u64);

pub struct Tablet {
    pub id: TabletId,
    pub table: String,
    pub families: Vec<Family>,
    pub layers: watch::Sender<Arc<Layers>>,
    /// Readers ignore later cells, which belong to a batch that is only partly applied.
    visible_through: AtomicU64,
    /// Held while the SSTables change, in the catalog and then here.
    pub publishing: tokio::sync::Mutex<()>,
}

/// Each list is newest first.
#[derive(Clone, Default)]
pub struct Layers {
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
        let row = row.map(RowHash::of);
        let stored = self.sstables.iter().filter(|sstable| row.is_none_or(|row| sstable.may_hold(row)));
        let in_memory = self.memtables().filter(|memtable| row.is_none_or(|row| memtable.may_hold(row)));
        let in_memory = in_memory.map(|memtable| Source::Memory(memtable.cursor()));
        in_memory.chain(stored.map(|sstable| Source::Stored(sstable.cursor(Some(cache))))).collect()
    }
}

impl Tablet {
    pub fn new(id: TabletId, table: String, families: Vec<Family>, layers: Layers) -> Self {
        let visible_through = layers.flushed_through.into();
        Self {
            id,
            table,
            families,
            layers: watch::Sender::new(Arc::new(layers)),
            visible_through,
            publishing: ().into(),
        }
    }

    pub fn retention(&self, family: u16) -> Option<Retention> {
        self.families.iter().find(|known| known.id == family).map(|known| known.retention)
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

    pub fn sstable_folder(id: TabletId) -> String {
        format!("/bigtable/sstables/{:016x}/", id.0)
    }

    pub fn sstable_path(id: TabletId, sstable: u64) -> String {
        format!("{}{sstable:016x}", Self::sstable_folder(id))
    }
}
