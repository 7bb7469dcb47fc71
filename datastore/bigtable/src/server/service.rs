//! What a tablet server answers.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use async_trait::async_trait;
use gale_machine::{Micros, uninterrupted};

use super::committer::Submission;
use super::{Server, compaction, handover, recovery, split_point};
use crate::cell::Position;
use crate::protocol::{Order, Place, ServerStatus, Survey, TabletService, TabletStatus, Writes};
use crate::record::{COLUMN, Expected, FORMAT, TabletRecord};
use crate::tablet::{Layers, Tablet};
use crate::wide::{
    self, Bookmark, Captured, Conditional, Modification, Part, Portion, PortionRead, Row, RowChange,
};
use crate::{Cell, Column, Error, Page, Result, RowRange, Scan};

impl Server {
    fn shared(&self) -> Arc<Self> {
        self.itself.upgrade().expect("the caller has it")
    }

    async fn swap_in_turn(&self, table: &str, expected: Expected, records: Vec<TabletRecord>) -> Result<()> {
        let row = records.last().map(TabletRecord::row).unwrap_or_default();
        let _swapping = self.swapping.lock().await;
        let (tablet, mut cells) = (self.tablet(table, &row)?, Vec::new());
        for record in &records {
            if !tablet.rows.contains(&record.row()) {
                return Err(Error::Scattered);
            }
            Position::before(&record.row(), COLUMN, 0).encode(&FORMAT.encode(record), &mut cells);
        }
        // The read must not miss an earlier swap that is still in doubt.
        self.metadata_log.submit(Submission::default()).await.map_err(Error::into_repeatable)?;
        let found = self.get_from(&tablet, &row, COLUMN, Micros::MAX).await?;
        if !expected.is_met_by(found.map(|cell| FORMAT.decode(cell.value())).transpose()?.as_ref()) {
            return Err(Error::Deposed);
        }
        self.metadata_log
            .submit(Submission { parts: vec![(tablet, cells.into())], ..Submission::default() })
            .await
    }

    async fn obey(&self, tablet: &Arc<Tablet>, order: Order) -> Result<()> {
        match order {
            Order::Alter(schema) => {
                let schema = Arc::new(schema);
                let alter = |layers: &mut Layers| {
                    if layers.schema.version < schema.version {
                        layers.schema = schema.clone();
                    }
                };
                self.publish(tablet, vec![], alter).await?;
            }
            Order::Flush => handover::flush_all(self, tablet).await?,
            Order::Compact => {
                handover::flush_all(self, tablet).await?;
                compaction::merge_all(self, tablet).await?;
            }
            Order::Split(row) => {
                handover::flush_all(self, tablet).await?;
                let middle = row.or_else(|| split_point::of(tablet));
                if let Some(middle) =
                    middle.filter(|row| *row != tablet.rows.start && tablet.rows.contains(row))
                {
                    handover::split(self, tablet, middle).await?;
                }
            }
            Order::Drop => handover::discard(self, tablet).await?,
        }
        self.merge_wanted.notify_one();
        // The log may be waiting for what was flushed.
        self.flush_wanted.notify_one();
        Ok(())
    }

    async fn raise_fence(&self, tablet: &Tablet, epoch: u64) -> Result<()> {
        if tablet.fence.fetch_max(epoch, SeqCst) > epoch {
            return Err(Error::Deposed);
        }
        // A batch that was admitted before may still be on its way.
        self.data_log.submit(Submission::default()).await?;
        if tablet.published.lock().await.record.fence < epoch {
            self.publish(tablet, vec![], |_| ())
                .await
                .map_err(|error| Error::Elsewhere(error.to_string()))?;
        }
        Ok(())
    }
}

#[async_trait]
impl TabletService for Server {
    async fn get(&self, place: Place, family: u16, qualifier: Vec<u8>, at: Micros) -> Result<Option<Cell>> {
        let tablet = self.tablet(&place.table, &place.row)?;
        self.get_from(&tablet, &place.row, Column { family, qualifier: &qualifier }, at).await
    }

    async fn scan(&self, table: String, rows: RowRange, at: Micros, rows_max: usize) -> Result<Page> {
        self.scan_in(&*self.tablet(&table, &rows.start)?, Scan { rows: &rows, at, rows_max }).await
    }

    async fn write(&self, writes: Writes) -> Result<()> {
        self.write_to(self.tablets_for(&writes)?, writes.authority).await
    }

    async fn read(&self, place: Place, portion: Portion) -> Result<PortionRead> {
        wide::read_portion(self, &*self.tablet(&place.table, &place.row)?, &portion).await
    }

    async fn mutate(&self, table: String, changes: Vec<RowChange>) -> Result<Vec<Result<()>>> {
        let Some(first) = changes.first() else { return Ok(vec![]) };
        wide::mutate(self, &self.tablet(&table, &first.key)?, &Vec::from_iter(&changes)).await
    }

    async fn check_and_mutate(&self, place: Place, conditional: Conditional) -> Result<bool> {
        wide::check_and_mutate(self, &self.tablet(&place.table, &place.row)?, &place.row, conditional).await
    }

    async fn modify(&self, place: Place, modifications: Vec<Modification>) -> Result<Row> {
        wide::modify(self, &self.tablet(&place.table, &place.row)?, &place.row, &modifications).await
    }

    async fn capture(&self, place: Place, still: u64) -> Result<Captured> {
        self.captures.add(self, self.tablet(&place.table, &place.row)?, still).await
    }

    async fn let_writes_go(&self, still: u64) -> Result<()> {
        self.confirm().await.and(self.captures.let_writes_go(still))
    }

    async fn read_capture(&self, still: u64, number: usize, rows: RowRange, start: Bookmark) -> Result<Part> {
        self.captures.read(self, still, number, rows, start).await
    }

    async fn measure(&self, place: Place, start: Bookmark) -> Result<(u64, Option<Bookmark>)> {
        wide::measure_part(self, &*self.tablet(&place.table, &place.row)?, start).await
    }

    async fn keep_captures(&self, still: u64, is_wanted: bool) -> Result<()> {
        self.captures.renew_or_free(still, is_wanted);
        Ok(())
    }

    async fn survey(&self, place: Place) -> Result<Survey> {
        Ok(split_point::survey(&*self.tablet(&place.table, &place.row)?))
    }

    async fn carry_out(&self, place: Place, order: Order) -> Result<Option<Vec<u8>>> {
        let (server, tablet) = (self.shared(), self.tablet(&place.table, &place.row)?);
        uninterrupted(async move { server.obey(&tablet, order).await.map(|()| tablet.rows.end.clone()) })
            .await
    }

    async fn forget(&self, place: Place) -> Result<()> {
        let (tablet, mut deletion) = (self.tablet(&place.table, &place.row)?, Vec::new());
        Position::row_start(&place.row).encode(b"", &mut deletion);
        self.metadata_log
            .submit(Submission { parts: vec![(tablet, deletion.into())], ..Submission::default() })
            .await
    }

    async fn swap(&self, table: String, expected: Expected, records: Vec<TabletRecord>) -> Result<()> {
        self.swap_in_turn(&table, expected, records).await
    }

    async fn fence(&self, place: Place, epoch: u64) -> Result<Option<Vec<u8>>> {
        let tablet = self.tablet(&place.table, &place.row)?;
        self.raise_fence(&tablet, epoch).await?;
        Ok(tablet.rows.end.clone())
    }

    async fn load(&self, places: Vec<Place>) -> Result<()> {
        let server = self.shared();
        uninterrupted(async move { recovery::load(&server, places).await }).await
    }

    async fn unload(&self, place: Place) -> Result<()> {
        let (server, tablet) = (self.shared(), self.tablet(&place.table, &place.row)?);
        uninterrupted(async move { handover::unload(&server, &tablet).await }).await
    }

    async fn status(&self) -> Result<ServerStatus> {
        let status = |tablet: &Arc<Tablet>| TabletStatus {
            table: tablet.table.clone(),
            rows: tablet.rows.clone(),
            size_bytes: tablet.size_bytes(),
            calls_per_second: tablet.traffic.calls_per_second(),
        };
        let unpublished = self.unpublished.lock().iter().copied().chain(self.captures.sstables()).collect();
        Ok(ServerStatus {
            tenure: self.tenure.id,
            tablets: self.all_tablets().iter().map(status).collect(),
            unpublished,
        })
    }
}
