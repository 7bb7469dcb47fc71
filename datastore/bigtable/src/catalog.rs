//! Each tablet's record, in Chubby under `/bigtable/tablets`.
//!
//! The owner, the SSTables and the log position are one record, so they change together.

use std::sync::Arc;

use gale_chubby::{Cell, Change, Sequencer};
use gale_machine::Format;
use serde::{Deserialize, Serialize};

use crate::cell::Sequence;
use crate::tablet::TabletId;
use crate::{Family, Result};

const FORMAT: Format = Format { name: "tablet record", version: 1 };
const FOLDER: &str = "/bigtable/tablets/";

#[derive(Serialize, Deserialize)]
pub struct TabletRecord {
    pub id: TabletId,
    pub table: String,
    pub families: Vec<Family>,
    /// The epoch of the server whose log holds what is not yet flushed.
    pub owner: u64,
    /// Newest first.
    pub sstables: Vec<u64>,
    pub flushed_through: Sequence,
}

pub struct Catalog {
    pub cell: Arc<dyn Cell>,
    pub lock: Sequencer,
}

impl Catalog {
    pub async fn records(&self) -> Result<Vec<TabletRecord>> {
        self.cell.list(FOLDER).await?.files.iter().map(|file| Ok(FORMAT.decode(&file.contents)?)).collect()
    }

    /// Lands only while this server holds its lock, without which it owns no tablet.
    pub async fn write(&self, record: &TabletRecord) -> gale_chubby::Result<()> {
        let write = Change::Write(format!("{FOLDER}{}", record.table), FORMAT.encode(record).into());
        self.cell.commit(vec![self.lock.condition()], vec![write]).await.map(drop)
    }
}
