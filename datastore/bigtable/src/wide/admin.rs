//! What is done to a table as a whole. Each goes from tablet to tablet, so after an error it may be
//! half done, and is finished by doing it again.

use gale_chubby::Patience;

use super::WideTable;
use super::limits::INITIAL_SPLITS_MAX;
use super::mutation::check_key;
use super::require;
use crate::protocol::{Order, Place, Survey};
use crate::record::{METADATA, TabletRecord};
use crate::router::patiently;
use crate::{Error, Result, RowRange, Schema};

/// A place at which to divide a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    /// `None` is the end of the table.
    pub key: Option<Vec<u8>>,
    /// About what the rows before it take on disk.
    pub offset_bytes: u64,
    pub ends_tablet: bool,
}

impl WideTable {
    pub fn check_splits(splits: &[Vec<u8>]) -> Result<()> {
        require(splits.len() <= INITIAL_SPLITS_MAX, || {
            format!("a table may begin with at most {INITIAL_SPLITS_MAX} splits")
        })?;
        splits.iter().try_for_each(|split| check_key(split))
    }

    /// Does nothing if it exists. A dropped table's name must not be used again.
    pub async fn create(&self, schema: &Schema, mut splits: Vec<Vec<u8>>) -> Result<()> {
        Self::check_splits(&splits)?;
        splits.sort_unstable();
        splits.dedup();
        let starts = [vec![]].into_iter().chain(splits.clone());
        let tablet = |(start, end)| TabletRecord {
            rows: RowRange { start, end },
            ..TabletRecord::of_new_table(self.named(schema))
        };
        let tablets: Vec<_> = starts.zip(splits.into_iter().map(Some).chain([None])).map(tablet).collect();
        self.bigtable.open_or_create(&tablets).await.map(drop)
    }

    /// A tablet that has a later version keeps that.
    pub async fn alter(&self, schema: &Schema) -> Result<()> {
        self.order_all(Order::Alter(self.named(schema))).await
    }

    pub async fn flush(&self) -> Result<()> {
        self.order_all(Order::Flush).await
    }

    /// Afterwards no deleted or expired cell from before is stored.
    pub async fn compact(&self) -> Result<()> {
        self.order_all(Order::Compact).await
    }

    /// At that row, or else each tablet that has enough in its middle.
    pub async fn split(&self, at: Option<&[u8]>) -> Result<()> {
        let Some(row) = at else { return self.order_all(Order::Split(None)).await };
        check_key(row)?;
        self.order(row, &Order::Split(Some(row.into()))).await.map(drop)
    }

    /// Succeeds too if there is no such table.
    pub async fn discard(&self) -> Result<()> {
        // All are marked before any record goes, so that the master never finds a gap in a live table.
        let mut next = Some(vec![]);
        while let Some(row) = next {
            next = match self.order(&row, &Order::Drop).await {
                Err(Error::NoTable) => self.record_from(&row).await?.and_then(|record| record.rows.end),
                end => end?,
            };
        }
        while let Some(record) = self.record_from(b"").await? {
            let (row, router) = (record.row(), self.router());
            let forget = || async {
                let place = Place { table: METADATA.into(), row: row.clone() };
                router
                    .call(METADATA, &row, |server| server.forget(place))
                    .await
                    .map_err(Error::into_repeatable)
            };
            // It was created just now, by a call that had been given up for lost.
            require(record.is_dropped, || "the table was created while it was being dropped".into())?;
            patiently(Patience::FAILOVER, forget).await?;
        }
        self.router().forget_table(self.name());
        Ok(())
    }

    /// In order, with the end of each tablet among them.
    pub async fn samples(&self) -> Result<Vec<Sample>> {
        let (mut samples, mut offset_bytes, mut next) = (Vec::new(), 0, Some(vec![]));
        while let Some(row) = next {
            let ask = || async {
                let survey = self.router().call(self.name(), &row, |server| server.survey(self.place(&row)));
                survey.await.map_err(Error::into_repeatable)
            };
            let Survey { marks, last_part_bytes, end } = patiently(Patience::FAILOVER, ask).await?;
            let parts = marks.into_iter().map(|(key, bytes)| (Some(key), bytes, false));
            for (key, bytes, ends_tablet) in parts.chain([(end.clone(), last_part_bytes, true)]) {
                offset_bytes += bytes;
                samples.push(Sample { key, offset_bytes, ends_tablet });
            }
            next = end;
        }
        Ok(samples)
    }

    fn named(&self, schema: &Schema) -> Schema {
        Schema { name: self.name().into(), ..schema.clone() }
    }

    async fn record_from(&self, row: &[u8]) -> Result<Option<TabletRecord>> {
        patiently(Patience::FAILOVER, || self.router().record_of(self.name(), row)).await
    }

    async fn order_all(&self, order: Order) -> Result<()> {
        let mut next = Some(vec![]);
        while let Some(row) = next {
            next = self.order(&row, &order).await?;
        }
        Ok(())
    }

    /// Gives the end of the tablet.
    async fn order(&self, row: &[u8], order: &Order) -> Result<Option<Vec<u8>>> {
        let attempt = || async {
            let end = self
                .router()
                .call(self.name(), row, |server| server.carry_out(self.place(row), order.clone()));
            end.await.map_err(|error| match error {
                Error::Deposed => Error::elsewhere(self.name()),
                error => error.into_repeatable(),
            })
        };
        patiently(Patience::FAILOVER, attempt).await
    }
}
