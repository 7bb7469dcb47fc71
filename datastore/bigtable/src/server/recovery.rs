//! Taking over tablets that have no live server. A crash at any step leaves it to be done again.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};
use gale_chubby::TenureId;

use super::{Server, rewrite};
use crate::Result;
use crate::catalog::BRIEFLY;
use crate::log::{self, Kind};
use crate::protocol::Place;
use crate::record::TabletRecord;
use crate::router::patiently;
use crate::sstable::Sstable;
use crate::tablet::Tablet;

/// It takes all that it can, and gives the last failure.
pub async fn load(server: &Server, places: Vec<Place>) -> Result<()> {
    let _loading = server.loading.lock().await;
    let mut records = Vec::new();
    for Place { table, row } in places.iter().filter(|place| server.tablet(&place.table, &place.row).is_err())
    {
        records.extend(patiently(BRIEFLY, || server.router.record_of(table, row)).await?);
    }
    // Read after the records, so an owner that it lacks is dead, and not new.
    let roster = server.router.cluster.current_roster().await?;
    let mut by_log = HashMap::<(Option<TenureId>, Kind), Vec<TabletRecord>>::new();
    for record in records.into_iter().filter(|record| !record.is_dropped) {
        // What this server once let go was flushed.
        let owner = record.owner.filter(|owner| *owner != server.tenure.id);
        if owner.is_none_or(|owner| roster.tenure(owner).is_none()) {
            by_log.entry((owner, Kind::of(&record.schema.name))).or_default().push(record);
        }
    }
    let mut outcome = Ok(());
    for ((dead, kind), records) in by_log {
        let mut tablets = Vec::new();
        for opened in join_all(records.into_iter().map(|record| open(server, record))).await {
            match opened {
                Ok(tablet) => tablets.push(tablet),
                Err(error) => outcome = Err(error),
            }
        }
        if let Some(dead) = dead {
            replay(server, &kind.folder(dead), &tablets).await?;
        }
        let claims = join_all(tablets.iter().map(|tablet| claim(server, tablet))).await;
        outcome = claims.into_iter().fold(outcome, Result::and);
    }
    outcome
}

async fn open(server: &Server, record: TabletRecord) -> Result<Tablet> {
    let sstables = try_join_all(record.sstables.iter().map(|id| Sstable::open(&server.gfs, *id))).await?;
    Ok(Tablet::new(record, sstables.into_iter().map(Arc::new).collect()))
}

async fn replay(server: &Server, folder: &str, tablets: &[Tablet]) -> Result<()> {
    let tablets: HashMap<_, _> = tablets.iter().map(|tablet| (tablet.id, tablet)).collect();
    for path in server.gfs.list(folder).await? {
        // Sealed first, so that its server can acknowledge nothing that this replay misses.
        let file = server.gfs.take_over(&path).await?;
        log::replay(&file, |id, cells| tablets.get(&id).map_or(Ok(()), |tablet| Ok(tablet.apply(&cells)?)))
            .await?;
    }
    Ok(())
}

/// The record gets its new owner in the same write as the SSTables of what was replayed.
async fn claim(server: &Server, recovered: &Tablet) -> Result<()> {
    let mut layers = (*recovered.layers()).clone();
    let mut _unpublished = vec![];
    if layers.active.first_sequence().is_some() {
        let written = rewrite::memtable(server, recovered, &layers.schema, &layers.active).await?;
        layers.sstables.splice(..0, written.sstables);
        (layers.flushed_through, _unpublished) = (layers.active.last_sequence(), written.unpublished);
    }
    let found = recovered.published.lock().await.record.clone();
    let (expected, owner) = (found.as_it_is(), Some(server.tenure.id));
    let mut record =
        TabletRecord { owner, generation: found.generation + 1, version: found.version + 1, ..found };
    record.set_layers(&layers);
    server.router.swap(expected, std::slice::from_ref(&record)).await?;
    server.serve([Tablet::new(record, layers.sstables)]);
    Ok(())
}
