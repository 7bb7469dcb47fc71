//! A commit whose rows lie on several servers is first stored whole, in one row. From then on it
//! has happened, and its coordinator or a successor writes the rows.

use gale_bigtable::{RowRange, Scan, Sealed};
use gale_machine::{Micros, random_id};

use crate::Result;
use crate::owner::Owner;
use crate::rows::{Layout, REDO};

pub struct Record {
    row: Vec<u8>,
    timestamp: Micros,
}

impl Record {
    pub fn new(owner: &Owner, timestamp: Micros) -> Self {
        Self { row: [Layout::redo_records(owner.id), random_id().to_be_bytes().into()].concat(), timestamp }
    }

    pub fn storing(&self, owner: &Owner, commit: &Sealed) -> Result<Sealed> {
        self.version(owner, self.timestamp, &commit.save())
    }

    /// The commit keeps its locks until this is durable, so a replay never meets a later version.
    pub fn deleting(&self, owner: &Owner) -> Result<Sealed> {
        self.version(owner, self.timestamp + 1, &[])
    }

    fn version(&self, owner: &Owner, timestamp: Micros, value: &[u8]) -> Result<Sealed> {
        let mut batch = owner.home.batch();
        batch.set(&owner.table, &self.row, REDO, timestamp, value)?;
        Ok(batch.into())
    }
}

pub async fn replay(owner: &Owner) -> Result<()> {
    let mut rows = RowRange::prefixed(&Layout::redo_records(owner.id));
    loop {
        let page = owner.table.scan(Scan { rows: &rows, at: Micros::MAX, rows_max: usize::MAX }).await?;
        for cell in page.cells.iter().filter(|cell| !cell.value().is_empty()) {
            owner.write_in_parts(owner.home.restore(cell.value())?).await?;
            let record = Record { row: cell.row().into(), timestamp: cell.timestamp() };
            owner.write_in_parts(record.deleting(owner)?).await?;
        }
        let Some(next) = page.resume_at else { return Ok(()) };
        rows.start = next;
    }
}
