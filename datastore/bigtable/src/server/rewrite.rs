//! Writes layers out as SSTables, one for each locality group, without the cells that no read can need.

use std::sync::Arc;

use gale_gfs::Urgency;
use gale_machine::Micros;

use super::compaction::Merger;
use super::{Server, Unpublished};
use crate::cell::{CellRef, Position};
use crate::collector::Collector;
use crate::memtable::Memtable;
use crate::merge::{Merge, Source};
use crate::sstable::{Scope, Sstable, SstableWriter};
use crate::tablet::Tablet;
use crate::{Group, Result, Schema, pins};

const CELLS_BETWEEN_YIELDS: usize = 256;

/// A group with nothing to keep gets no file.
pub struct Written {
    pub sstables: Vec<Arc<Sstable>>,
    pub unpublished: Vec<Unpublished>,
}

pub async fn memtable(
    server: &Server,
    tablet: &Tablet,
    schema: &Schema,
    memtable: &Memtable,
) -> Result<Written> {
    let outputs = Outputs::new(server, schema, &schema.groups, Urgency::Essential);
    outputs.write(tablet, vec![Source::Memory(memtable.cursor())], false).await
}

pub async fn sstables(server: &Server, tablet: &Tablet, merger: Merger<'_>) -> Result<Written> {
    let sources = merger.inputs.iter().map(|sstable| Source::Stored(sstable.cursor(None))).collect();
    Outputs::new(server, merger.schema, merger.groups, Urgency::Ordinary)
        .write(tablet, sources, merger.is_major)
        .await
}

/// If Chubby does not answer, any time may be pinned.
pub async fn earliest_pin(server: &Server, tablet: &Tablet) -> Micros {
    let schema = tablet.layers().schema.clone();
    pins::earliest(&**server.gfs.cluster().cell(), &schema, &tablet.rows).await.unwrap_or(Micros::MIN)
}

struct Outputs<'a> {
    server: &'a Server,
    schema: &'a Schema,
    urgency: Urgency,
    groups: Vec<Output<'a>>,
    unpublished: Vec<Unpublished>,
}

struct Output<'a> {
    group: &'a Group,
    families: Vec<u16>,
    writer: Option<SstableWriter>,
}

impl<'a> Outputs<'a> {
    fn new(server: &'a Server, schema: &'a Schema, groups: &'a [Group], urgency: Urgency) -> Self {
        let groups =
            groups.iter().map(|group| Output { group, families: schema.families_in(group), writer: None });
        Self { server, schema, urgency, groups: groups.collect(), unpublished: vec![] }
    }

    async fn write(mut self, tablet: &Tablet, sources: Vec<Source<'_>>, is_major: bool) -> Result<Written> {
        let written = self.try_to_write(tablet, sources, is_major).await;
        if written.is_err() {
            for unpublished in &self.unpublished {
                // If this fails too, the master finds that no record names the file.
                let _ = self.server.gfs.delete(&Sstable::path_of(unpublished.id)).await;
            }
        }
        Ok(Written { sstables: written?, unpublished: self.unpublished })
    }

    async fn try_to_write(
        &mut self,
        tablet: &Tablet,
        sources: Vec<Source<'_>>,
        is_major: bool,
    ) -> Result<Vec<Arc<Sstable>>> {
        // In this order, so that a pin that comes too late to be seen is within the window.
        let (now, pinned) = (self.server.now(), earliest_pin(self.server, tablet).await);
        let mut collector = Collector::new(self.schema, now, pinned, is_major);
        let mut merge = Merge::starting_at(sources, Position::row_start(&tablet.rows.start)).await?;
        for count in 1.. {
            let Some(cell) = merge.current().filter(|cell| tablet.rows.contains(cell.row())) else { break };
            if let Some((kept, perishes_at)) = collector.keep(cell) {
                self.add(kept, perishes_at).await?;
            }
            merge.advance().await?;
            if count % CELLS_BETWEEN_YIELDS == 0 {
                // The commit log and the lease share these threads.
                tokio::task::yield_now().await;
            }
        }
        for writer in self.groups.iter_mut().filter_map(|output| output.writer.take()) {
            writer.finish().await?;
        }
        let mut sstables = Vec::new();
        for unpublished in &self.unpublished {
            sstables.push(Sstable::open(&self.server.gfs, unpublished.id).await?.into());
        }
        Ok(sstables)
    }

    /// A row's deletion goes to every group, since each is read and merged without the others.
    async fn add(&mut self, cell: CellRef<'_>, perishes_at: Micros) -> Result<()> {
        let family = cell.concerns();
        for Output { group, families, writer } in &mut self.groups {
            if family.is_some_and(|family| !families.contains(&family)) {
                continue;
            }
            let writer = match writer {
                Some(writer) => writer,
                None => {
                    let unpublished = self.server.begin_sstable();
                    let path = Sstable::path_of(unpublished.id);
                    self.unpublished.push(unpublished);
                    let sequencer = Some(&self.server.tenure.sequencer);
                    let file = self.server.gfs.create(&path, sequencer, self.urgency).await?;
                    let (layout, compression) = (self.schema.layout, group.compression);
                    let scope = Scope { families: families.clone(), layout, compression };
                    writer.insert(SstableWriter::new(file, scope, group.block_bytes as usize))
                }
            };
            writer.add(cell, perishes_at).await?;
        }
        Ok(())
    }
}
