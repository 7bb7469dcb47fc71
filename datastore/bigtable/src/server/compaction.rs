//! Writing a tablet's layers again: a flush turns a memtable into an SSTable, and a merge turns
//! several SSTables into one. Both drop the cells that no read can need.

use std::ops::Range;
use std::sync::Arc;

use gale_gfs::Urgency;
use gale_machine::Micros;

use super::{Server, Unpublished};
use crate::cell::Position;
use crate::collector::Collector;
use crate::merge::{Merge, Source};
use crate::sstable::{Amount, Sstable, SstableWriter};
use crate::tablet::{Layers, Tablet};
use crate::{Error, Result, pins};

/// Merging fewer SSTables at a time writes the data more often; more makes reads slower.
const MERGE_WIDTH_MIN: usize = 4;
/// All SSTables are merged once one part in this many has perished, even with no new writes.
const PERISHED_SHARE: u64 = 4;
const CELLS_BETWEEN_YIELDS: usize = 256;

/// Flushes the oldest frozen memtable, and says whether there was one.
pub async fn flush(server: &Server, tablet: &Tablet) -> Result<bool> {
    let _flushing = tablet.flushing.lock().await;
    let Some(memtable) = tablet.layers().frozen.last().cloned() else { return Ok(false) };
    let (sstable, unpublished) =
        write(server, tablet, vec![Source::Memory(memtable.cursor())], false, Urgency::Essential).await?;
    let replace = |layers: &mut Layers| {
        layers.frozen.pop();
        layers.sstables.insert(0, sstable.clone());
        layers.flushed_through = memtable.last_sequence();
    };
    server.publish(tablet, Some(unpublished), replace).await?;
    Ok(true)
}

/// Merges one run of SSTables of similar size, or all if much has perished or the tablet has been
/// split. Says whether it did.
pub async fn merge(server: &Server, tablet: &Tablet) -> Result<bool> {
    let (sstables, shared) =
        (tablet.layers().sstables.clone(), tablet.published.lock().await.record.shared.clone());
    let small_bytes = server.settings.memtable_bytes as u64 / 16;
    let sizes: Vec<u64> = sstables.iter().map(|sstable| sstable.size_bytes().max(small_bytes)).collect();
    let run = match choose_run(&sizes) {
        Some(run) => run,
        None if !shared.is_empty() => 0..sstables.len(),
        // What a pin keeps would be merged again and again.
        None if has_much_perished(&sstables, server.now())
            && has_much_perished(&sstables, server.now().min(earliest_pin(server, tablet).await)) =>
        {
            0..sstables.len()
        }
        None => return Ok(false),
    };
    let (is_major, inputs) = (run.end == sstables.len(), &sstables[run]);
    // Finding out by trying would leave the commit log no room.
    if inputs.iter().map(|sstable| sstable.size_bytes()).sum::<u64>() + server.settings.log_file_bytes
        > server.gfs.room_bytes().await?
    {
        return Err(Error::DiskFull);
    }
    let sources = inputs.iter().map(|sstable| Source::Stored(sstable.cursor(None))).collect();
    let (merged, unpublished) = write(server, tablet, sources, is_major, Urgency::Ordinary).await?;
    let replace = |layers: &mut Layers| {
        let start = layers.sstables.iter().position(|sstable| sstable.id == inputs[0].id);
        let start = start.expect("only merges remove SSTables, one at a time");
        layers.sstables.splice(start..start + inputs.len(), [merged.clone()]);
    };
    server.publish(tablet, Some(unpublished), replace).await?;
    // The master deletes the others, once no tablet names them.
    for input in inputs.iter().filter(|input| !shared.contains(&input.id)) {
        input.evict_from(&server.cache);
        server.gfs.delete(&Sstable::path_of(input.id)).await?;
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

/// If Chubby does not answer, any time may be pinned.
async fn earliest_pin(server: &Server, tablet: &Tablet) -> Micros {
    let earliest = pins::earliest(&**server.gfs.cluster().cell(), &tablet.schema, &tablet.rows);
    earliest.await.unwrap_or(Micros::MIN)
}

pub async fn write(
    server: &Server,
    tablet: &Tablet,
    sources: Vec<Source<'_>>,
    is_major: bool,
    urgency: Urgency,
) -> Result<(Arc<Sstable>, Unpublished)> {
    let unpublished = server.begin_sstable();
    let path = Sstable::path_of(unpublished.id);
    // In this order, so that a pin that comes too late to be seen is within the window.
    let (now, pinned) = (server.now(), earliest_pin(server, tablet).await);
    let mut collector = Collector::new(&tablet.schema, now, pinned, is_major);
    let written = async {
        let mut writer =
            SstableWriter::new(server.gfs.create(&path, Some(&server.tenure.sequencer), urgency).await?);
        let mut merge = Merge::starting_at(sources, Position::row_start(&tablet.rows.start)).await?;
        for count in 1.. {
            let Some(cell) = merge.current().filter(|cell| tablet.rows.contains(cell.row())) else { break };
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
        Sstable::open(&server.gfs, unpublished.id).await
    };
    let written = written.await;
    if written.is_err() {
        // If this fails too, the master finds that no record names the file.
        let _ = server.gfs.delete(&path).await;
    }
    Ok((Arc::new(written?), unpublished))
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
