//! When a tablet's layers are written again: a flush turns a memtable into an SSTable for each
//! locality group, and a merge turns several SSTables of a group into one.

use std::ops::Range;
use std::sync::Arc;

use gale_machine::Micros;

use super::Server;
use super::rewrite::{self, earliest_pin};
use crate::sstable::{Amount, Sstable};
use crate::tablet::{Layers, Tablet};
use crate::{Error, Group, Result, Schema};

/// Merging fewer SSTables at a time writes the data more often; more makes reads slower.
const MERGE_WIDTH_MIN: usize = 4;
/// All SSTables are merged once one part in this many has perished, even with no new writes.
const PERISHED_SHARE: u64 = 4;

pub struct Merger<'a> {
    pub schema: &'a Schema,
    /// Newest first.
    pub inputs: &'a [Arc<Sstable>],
    pub groups: &'a [Group],
    /// No older SSTable of the groups is left out, so a deletion has nothing more to hide.
    pub is_major: bool,
}

/// Flushes the oldest frozen memtable, and says whether there was one.
pub async fn flush(server: &Server, tablet: &Tablet) -> Result<bool> {
    let _flushing = tablet.flushing.lock().await;
    let oldest = |layers: Arc<Layers>| Some((layers.frozen.last()?.clone(), layers.schema.clone()));
    let Some((memtable, schema)) = oldest(tablet.layers()) else { return Ok(false) };
    let written = rewrite::memtable(server, tablet, &schema, &memtable).await?;
    let replace = |layers: &mut Layers| {
        layers.frozen.pop();
        layers.sstables.splice(..0, written.sstables.iter().cloned());
        layers.flushed_through = memtable.last_sequence();
    };
    server.publish(tablet, written.unpublished, replace).await?;
    Ok(true)
}

/// Merges one run of a group's SSTables of similar size, or all of them if much has perished, or
/// all of every group after a split or an alteration. Says whether it did.
pub async fn merge_if_due(server: &Server, tablet: &Tablet) -> Result<bool> {
    let Ok(_merging) = tablet.merging.try_lock() else { return Ok(false) };
    let has_shared = !tablet.published.lock().await.record.shared.is_empty();
    let layers = stored_layers(tablet);
    if has_shared || layers.sstables.iter().any(|sstable| layers.locality_of(sstable).is_none()) {
        return merge(server, tablet, Merger::of_all(&layers)).await.map(|()| true);
    }
    let small_bytes = server.settings.memtable_bytes as u64 / 16;
    for group in &layers.schema.groups {
        let own = layers.sstables.iter().filter(|sstable| layers.locality_of(sstable) == Some(group));
        let own: Vec<_> = own.cloned().collect();
        let sizes: Vec<u64> = own.iter().map(|sstable| sstable.size_bytes().max(small_bytes)).collect();
        let run = match choose_run(&sizes) {
            Some(run) => run,
            // What a pin keeps would be merged again and again.
            None if has_much_perished(&own, server.now())
                && has_much_perished(&own, server.now().min(earliest_pin(server, tablet).await)) =>
            {
                0..own.len()
            }
            None => continue,
        };
        let (is_major, groups) = (run.end == own.len(), std::slice::from_ref(group));
        let merger = Merger { schema: &layers.schema, inputs: &own[run], groups, is_major };
        return merge(server, tablet, merger).await.map(|()| true);
    }
    Ok(false)
}

pub async fn merge_all(server: &Server, tablet: &Tablet) -> Result<()> {
    let _merging = tablet.merging.lock().await;
    merge(server, tablet, Merger::of_all(&stored_layers(tablet))).await
}

/// Without the memtables, which a long merge must not keep in memory.
fn stored_layers(tablet: &Tablet) -> Layers {
    Layers { active: Arc::default(), frozen: vec![], ..Layers::clone(&tablet.layers()) }
}

impl<'a> Merger<'a> {
    fn of_all(layers: &'a Layers) -> Self {
        Self {
            schema: &layers.schema,
            inputs: &layers.sstables,
            groups: &layers.schema.groups,
            is_major: true,
        }
    }
}

async fn merge(server: &Server, tablet: &Tablet, merger: Merger<'_>) -> Result<()> {
    let inputs = merger.inputs;
    let Some(newest) = inputs.first() else { return Ok(()) };
    // Finding out by trying would leave the commit log no room.
    if inputs.iter().map(|sstable| sstable.size_bytes()).sum::<u64>() + server.settings.log_file_bytes
        > server.gfs.room_bytes().await?
    {
        return Err(Error::DiskFull);
    }
    let shared = tablet.published.lock().await.record.shared.clone();
    let written = rewrite::sstables(server, tablet, merger).await?;
    let replace = |layers: &mut Layers| {
        let start = layers.sstables.iter().position(|sstable| sstable.id == newest.id);
        let start = start.expect("only merges remove SSTables, one at a time");
        layers.sstables.retain(|sstable| inputs.iter().all(|input| input.id != sstable.id));
        layers.sstables.splice(start..start, written.sstables.iter().cloned());
    };
    server.publish(tablet, written.unpublished, replace).await?;
    inputs.iter().for_each(|input| server.evict(input));
    // The master deletes the others, once no tablet names them and no still reads them.
    let needed = [shared, tablet.inherited.clone(), server.captures.sstables()].concat();
    for input in inputs.iter().filter(|input| !needed.contains(&input.id)) {
        server.gfs.delete(&Sstable::path_of(input.id)).await?;
    }
    Ok(())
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
