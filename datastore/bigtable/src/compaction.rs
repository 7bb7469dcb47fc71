//! Writing a tablet's layers again: a flush turns a memtable into an SSTable, and a merge turns
//! several SSTables into one. Both drop the cells that no read can need.

use std::ops::Range;
use std::sync::Arc;

use gale_gfs::Urgency;
use gale_machine::{Micros, random_id};

use crate::cell::{CellRef, Position, Sequence};
use crate::merge::{Merge, Source};
use crate::server::Server;
use crate::sstable::{Amount, Census, Sstable, SstableWriter};
use crate::tablet::Tablet;
use crate::{Column, Error, Result, Retention};

/// Merging fewer SSTables at a time writes the data more often; more makes reads slower.
const MERGE_WIDTH_MIN: usize = 4;
/// All SSTables are merged once one part in this many has perished, even with no new writes.
const PERISHED_SHARE: u64 = 4;
const CELLS_BETWEEN_YIELDS: usize = 256;

/// Flushes the oldest frozen memtable, and says whether there was one.
pub async fn flush(server: &Server, tablet: &Tablet) -> Result<bool> {
    let Some(memtable) = tablet.layers().frozen.last().cloned() else { return Ok(false) };
    let sources = vec![Source::Memory(memtable.cursor())];
    let sstable =
        write(server, tablet, sources, Collector::new(server, tablet, false), Urgency::Essential).await?;
    server
        .publish(tablet, |layers| {
            layers.frozen.pop();
            layers.sstables.insert(0, sstable.clone());
            layers.flushed_through = memtable.last_sequence();
        })
        .await?;
    Ok(true)
}

/// Merges one run of SSTables of similar size, or all if much has perished. Says whether it did.
pub async fn merge(server: &Server, tablet: &Tablet) -> Result<bool> {
    let sstables = tablet.layers().sstables.clone();
    let small_bytes = server.settings.memtable_bytes as u64 / 16;
    let sizes: Vec<u64> = sstables.iter().map(|sstable| sstable.size_bytes().max(small_bytes)).collect();
    let all_if_worthwhile =
        || has_much_perished(&sstables, server.session.clock().now()).then_some(0..sstables.len());
    let Some(run) = choose_run(&sizes).or_else(all_if_worthwhile) else { return Ok(false) };
    let collector = Collector::new(server, tablet, run.end == sstables.len());
    let inputs = &sstables[run];
    // Finding out by trying would leave the commit log no room.
    if inputs.iter().map(|sstable| sstable.size_bytes()).sum::<u64>() + server.settings.log_file_bytes
        > server.gfs.room_bytes().await?
    {
        return Err(Error::DiskFull);
    }
    let sources = inputs.iter().map(|sstable| Source::Stored(sstable.cursor(None))).collect();
    let merged = write(server, tablet, sources, collector, Urgency::Ordinary).await?;
    server
        .publish(tablet, |layers| {
            let start = layers.sstables.iter().position(|sstable| sstable.id == inputs[0].id);
            let start = start.expect("only merges remove SSTables, one at a time");
            layers.sstables.splice(start..start + inputs.len(), [merged.clone()]);
        })
        .await?;
    for input in inputs {
        input.evict_from(&server.cache);
        server.gfs.delete(&Tablet::sstable_path(tablet.id, input.id)).await?;
    }
    Ok(true)
}

/// The newest run in which no SSTable is much larger than the newer ones together.
fn choose_run(sizes_newest_first: &[u64]) -> Option<Range<usize>> {
    (0..sizes_newest_first.len()).find_map(|start| {
        let mut total = 0;
        let fitting = sizes_newest_first[start..].iter().take_while(|&&size| {
            let fits = total == 0 || size <= total + total / 4;
            total += size;
            fits
        });
        Some(start..start + fitting.count()).filter(|run| run.len() >= MERGE_WIDTH_MIN)
    })
}

/// Cells count as well as bytes, since a small deletion may hide a large value.
fn has_much_perished(sstables: &[Arc<Sstable>], now: Micros) -> bool {
    let censuses = || sstables.iter().map(|sstable| sstable.census());
    let all = censuses().map(|census| census.all).fold(Amount::default(), Amount::plus);
    let due = censuses().filter(|census| census.perished_at <= now);
    let perished = due.map(|census| census.perishable).fold(Amount::default(), Amount::plus);
    perished.cells * PERISHED_SHARE > all.cells || perished.bytes * PERISHED_SHARE > all.bytes
}

async fn write(
    server: &Server,
    tablet: &Tablet,
    sources: Vec<Source<'_>>,
    mut collector: Collector<'_>,
    urgency: Urgency,
) -> Result<Arc<Sstable>> {
    let id = random_id();
    let path = Tablet::sstable_path(tablet.id, id);
    let written = async {
        let mut writer =
            SstableWriter::new(server.gfs.create(&path, Some(&server.catalog.lock), urgency).await?);
        let mut merge = Merge::starting_at(sources, Position::row_start(b"")).await?;
        for count in 1.. {
            let Some(cell) = merge.current() else { break };
            if collector.keeps(cell) {
                writer.add(cell).await?;
            }
            merge.advance().await?;
            if count % CELLS_BETWEEN_YIELDS == 0 {
                // The commit log and the lease share these threads.
                tokio::task::yield_now().await;
            }
        }
        writer.finish(collector.census).await?;
        Sstable::open(id, server.gfs.open(&path).await?).await
    };
    let written = written.await;
    if written.is_err() {
        // If this fails too, the next recovery finds that no record names the file.
        let _ = server.gfs.delete(&path).await;
    }
    written.map(Arc::new)
}

/// Decides, cell by cell in order, what is still needed.
struct Collector<'a> {
    tablet: &'a Tablet,
    now: Micros,
    /// No older SSTable is left out, so a deletion has nothing more to hide.
    is_major: bool,
    previous: Vec<u8>,
    row_deleted_through: Sequence,
    kept_timestamp: Option<Micros>,
    older_versions_needed: bool,
    /// Of the cells that it kept.
    census: Census,
}

impl<'a> Collector<'a> {
    fn new(server: &Server, tablet: &'a Tablet, is_major: bool) -> Self {
        let now = server.session.clock().now();
        Self {
            tablet,
            now,
            is_major,
            previous: vec![],
            row_deleted_through: 0,
            kept_timestamp: None,
            older_versions_needed: true,
            census: Census::default(),
        }
    }

    fn keeps(&mut self, cell: CellRef) -> bool {
        self.enter_column_of(cell);
        let superseded_at = self.kept_timestamp;
        let is_needed = self.is_needed(cell);
        if is_needed {
            self.count(cell, superseded_at);
        }
        is_needed
    }

    fn count(&mut self, cell: CellRef, superseded_at: Option<Micros>) {
        let after = |time: Micros, span: std::time::Duration| time.saturating_add(span.as_micros() as Micros);
        let perishes_at = match self.tablet.retention(cell.column().family) {
            _ if cell.column() == Column::ROW_DELETION => Some(self.now),
            None | Some(Retention::Newest) => None,
            Some(Retention::MaxAge(age)) => Some(after(cell.timestamp(), age)),
            Some(Retention::Snapshots(window)) => {
                let deleted_at = cell.value().is_empty().then_some(cell.timestamp());
                deleted_at.or(superseded_at).map(|time| after(time, window))
            }
        };
        let amount = Amount { cells: 1, bytes: cell.encoded().len() as u64 };
        self.census.all = self.census.all.plus(amount);
        if let Some(time) = perishes_at {
            self.census.perishable = self.census.perishable.plus(amount);
            self.census.perished_at = self.census.perished_at.max(time);
        }
    }

    fn is_needed(&mut self, cell: CellRef) -> bool {
        if cell.sequence() < self.row_deleted_through {
            return false;
        }
        if cell.column() == Column::ROW_DELETION {
            self.row_deleted_through = cell.sequence();
            return !self.is_major;
        }
        let overwritten = self.kept_timestamp.replace(cell.timestamp()) == Some(cell.timestamp());
        if overwritten || !self.older_versions_needed {
            return false;
        }
        let is_within =
            |age: std::time::Duration| cell.timestamp() > self.now.saturating_sub(age.as_micros() as Micros);
        let (keep, older_versions_needed) = match self.tablet.retention(cell.column().family) {
            None => (false, false),
            Some(Retention::Newest) => (true, false),
            Some(Retention::MaxAge(age)) => (is_within(age), true),
            Some(Retention::Snapshots(window)) if is_within(window) => (true, true),
            Some(Retention::Snapshots(_)) => (!(self.is_major && cell.value().is_empty()), false),
        };
        self.older_versions_needed = older_versions_needed;
        keep
    }

    fn enter_column_of(&mut self, cell: CellRef) {
        let previous_in_row = CellRef::first(&self.previous).filter(|previous| previous.row() == cell.row());
        match previous_in_row {
            Some(previous) if previous.column() == cell.column() => return,
            Some(_) => {}
            None => self.row_deleted_through = 0,
        }
        (self.kept_timestamp, self.older_versions_needed) = (None, true);
        self.previous.clear();
        cell.position().encode(b"", &mut self.previous);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tablet_keeps_few_sstables_and_rewrites_its_data_few_times() {
        let (mut sizes, mut written, mut most) = (Vec::new(), 0, 0);
        for flush in 0..10_000 {
            sizes.insert(0, 90 + flush % 20);
            while let Some(run) = choose_run(&sizes) {
                let merged = sizes[run.clone()].iter().sum();
                sizes.splice(run, [merged]);
                written += merged;
            }
            most = most.max(sizes.len());
        }
        assert!(most <= 20, "{most} SSTables");
        assert!(written / sizes.iter().sum::<u64>() <= 10, "{written} bytes");
    }
}
