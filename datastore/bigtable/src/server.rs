//! What a tablet server's tasks share: its tablets, its log files and its standing in Chubby.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use gale_chubby::{Sequencer, Session};
use gale_gfs::Gfs;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use crate::Result;
use crate::catalog::{Catalog, TabletRecord};
use crate::cell::Sequence;
use crate::sstable::{BlockCache, block_cache};
use crate::tablet::{Layers, Tablet};

const PUBLISH_ATTEMPTS: u32 = 3;
const PUBLISH_RETRY_AFTER: Duration = Duration::from_millis(20);

#[derive(Clone, Debug)]
pub struct Settings {
    pub memtable_bytes: usize,
    pub block_cache_bytes: u64,
    pub log_file_bytes: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { memtable_bytes: 16 << 20, block_cache_bytes: 128 << 20, log_file_bytes: 32 << 20 }
    }
}

pub(crate) struct Server {
    pub settings: Settings,
    pub session: Arc<Session>,
    pub gfs: Gfs,
    pub catalog: Catalog,
    pub cache: BlockCache,
    /// By table. A table is one tablet.
    pub tablets: RwLock<HashMap<String, Arc<Tablet>>>,
    /// Oldest first, each with the last sequence in it.
    pub closed_logs: Mutex<VecDeque<(String, Sequence)>>,
    pub flush_wanted: Notify,
    pub merge_wanted: Notify,
}

impl Server {
    pub fn new(session: Arc<Session>, lock: Sequencer, gfs: Gfs, settings: Settings) -> Self {
        Self {
            catalog: Catalog { cell: session.cell().clone(), lock },
            cache: block_cache(settings.block_cache_bytes),
            settings,
            session,
            gfs,
            tablets: RwLock::default(),
            closed_logs: Mutex::default(),
            flush_wanted: Notify::new(),
            merge_wanted: Notify::new(),
        }
    }

    pub fn tablets(&self) -> Vec<Arc<Tablet>> {
        self.tablets.read().values().cloned().collect()
    }

    /// Makes a change of SSTables durable, and then shows it to readers. After an error the record
    /// may name either set, so the caller must delete neither.
    pub async fn publish(&self, tablet: &Tablet, edit: impl Fn(&mut Layers)) -> Result<()> {
        let _publishing = tablet.publishing.lock().await;
        let mut edited = Layers::clone(&tablet.layers());
        edit(&mut edited);
        let record = TabletRecord {
            id: tablet.id,
            table: tablet.table.clone(),
            families: tablet.families.clone(),
            owner: self.catalog.lock.epoch(),
            sstables: edited.sstables.iter().map(|sstable| sstable.id).collect(),
            flushed_through: edited.flushed_through,
        };
        for attempt in 1.. {
            match self.catalog.write(&record).await {
                Ok(()) => break,
                Err(gale_chubby::Error::Unavailable(_)) if attempt < PUBLISH_ATTEMPTS => {
                    tokio::time::sleep(PUBLISH_RETRY_AFTER).await
                }
                Err(error) => return Err(error.into()),
            }
        }
        // Edited again, since a memtable may have been frozen meanwhile.
        tablet.change(edit);
        Ok(())
    }
}
