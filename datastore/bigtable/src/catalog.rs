//! Reads and writes tablets' records, wherever their level keeps them.

use std::time::Duration;

use gale_chubby::{Change, Condition, Revision};
use gale_machine::Micros;

use crate::record::{Expected, FORMAT, Level, ROOT, TabletRecord};
use crate::router::{Router, patiently};
use crate::{Error, Result, RowRange, Scan};

const ROOT_PATH: &str = "/bigtable/root";
/// Enough for a stale location or a split. The masters and servers have their own way to try again
/// after that, and must be free to give METADATA a server.
pub const BRIEFLY: Duration = Duration::from_millis(300);

impl Router {
    /// That of the tablet which has the row. `None` if there is no such table.
    pub async fn record_of(&self, table: &str, row: &[u8]) -> Result<Option<TabletRecord>> {
        let found = self.records_in(Level::of(table), TabletRecord::rows_after(table, row), 1).await?.pop();
        match found {
            // It was split between two pages of the scan.
            Some(record) if !record.rows.contains(row) && !record.is_dropped => Err(Error::elsewhere(table)),
            found => Ok(found),
        }
    }

    /// In order. Those of one table cover it without a gap, though they are not of one moment, but
    /// for its first ones while it is being dropped.
    pub async fn records_of(&self, level: Level) -> Result<Vec<TabletRecord>> {
        let mut records =
            patiently(BRIEFLY, || self.records_in(level, RowRange::default(), usize::MAX)).await?;
        let mut start = Some(&[][..]);
        for record in &records {
            if start.unwrap_or_default() != record.rows.start && !record.is_dropped {
                return Err(Error::elsewhere(&record.schema.name));
            }
            start = record.rows.end.as_deref();
        }
        records.retain(|record| !record.is_dropped);
        Ok(records)
    }

    /// Replaces the last of `records`, and adds the others. Fails with `Deposed` unless the one
    /// that it replaces is as expected.
    pub async fn swap(&self, expected: Expected, records: &[TabletRecord]) -> Result<()> {
        let replacement = records.last().expect("a swap has a record");
        let Some(table) = Level::of(&replacement.schema.name).listed_in() else {
            return self.swap_root(expected, replacement).await;
        };
        let row = replacement.row();
        let attempt =
            || self.call(table, &row, |server| server.swap(table.into(), expected.clone(), records.into()));
        patiently(BRIEFLY, attempt).await
    }

    async fn records_in(
        &self,
        level: Level,
        mut rows: RowRange,
        count_max: usize,
    ) -> Result<Vec<TabletRecord>> {
        let Some(table) = level.listed_in() else {
            return Ok(self.root().await?.into_iter().map(|(record, _)| record).collect());
        };
        let mut records = Vec::new();
        loop {
            let page = self.scan(table, Scan { rows: &rows, at: Micros::MAX, rows_max: count_max }).await?;
            for cell in &page.cells {
                records.push(FORMAT.decode(cell.value())?);
            }
            match page.resume_at {
                Some(next) if records.len() < count_max => rows.start = next,
                _ => return Ok(records),
            }
        }
    }

    async fn root(&self) -> Result<Option<(TabletRecord, Revision)>> {
        let file =
            self.cluster.cell().read(ROOT_PATH).await.map_err(|error| Error::Elsewhere(error.to_string()))?;
        file.map(|file| Ok((FORMAT.decode(&file.contents)?, file.revision))).transpose()
    }

    async fn swap_root(&self, expected: Expected, record: &TabletRecord) -> Result<()> {
        let found = self.root().await?;
        if !expected.is_met_by(found.as_ref().map(|(record, _)| record)) {
            return Err(Error::Deposed);
        }
        let unchanged = match found {
            Some((_, revision)) => Condition::Unchanged(ROOT_PATH.into(), revision),
            None => Condition::Absent(ROOT_PATH.into()),
        };
        let write = Change::Write(ROOT_PATH.into(), FORMAT.encode(record).into());
        match self.cluster.cell().commit(vec![unchanged], vec![write]).await {
            Ok(_) => Ok(()),
            Err(gale_chubby::Error::Conflict(_)) => Err(Error::elsewhere(ROOT)),
            Err(error) => Err(Error::OutcomeUnknown(error.to_string())),
        }
    }
}
