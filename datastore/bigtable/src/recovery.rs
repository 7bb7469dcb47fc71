//! Taking over the tablets of servers that are gone. A crash at any step leaves it to be done again.

use std::sync::Arc;

use crate::catalog::TabletRecord;
use crate::server::Server;
use crate::sstable::Sstable;
use crate::tablet::{Layers, Tablet};
use crate::{Result, compaction, log};

pub async fn recover(server: &Server) -> Result<()> {
    let mut tablets = Vec::new();
    for record in server.catalog.records().await? {
        tablets.push((log::folder_of(record.owner), load(server, record).await?));
    }
    // A start that failed on a full disk must not leave less room for the next.
    server.gfs.collect_garbage_now().await?;
    let logs = server.gfs.list(log::FOLDER).await?;
    for path in &logs {
        // Sealed first, so that its server can acknowledge nothing that this replay misses.
        let file = server.gfs.take_over(path).await?;
        log::replay(&file, |id, cells| {
            let owned =
                tablets.iter().find(|(owners_log, tablet)| tablet.id == id && path.starts_with(owners_log));
            owned.map_or(Ok(()), |(_, tablet)| Ok(tablet.apply(&cells)?))
        })
        .await?;
    }
    for (_, tablet) in tablets {
        // Either way the record gets its new owner, in the same write as any new SSTable.
        tablet.freeze();
        if !compaction::flush(server, &tablet).await? {
            server.publish(&tablet, |_| ()).await?;
        }
        server.tablets.write().insert(tablet.table.clone(), Arc::new(tablet));
    }
    for path in &logs {
        server.gfs.delete(path).await?;
    }
    Ok(())
}

async fn load(server: &Server, record: TabletRecord) -> Result<Tablet> {
    let mut unnamed = server.gfs.list(&Tablet::sstable_folder(record.id)).await?;
    let mut layers = Layers { flushed_through: record.flushed_through, ..Layers::default() };
    for id in record.sstables {
        let path = Tablet::sstable_path(record.id, id);
        layers.sstables.push(Arc::new(Sstable::open(id, server.gfs.open(&path).await?).await?));
        unnamed.retain(|other| *other != path);
    }
    for path in unnamed {
        server.gfs.delete(&path).await?;
    }
    Ok(Tablet::new(record.id, record.table, record.families, layers))
}
