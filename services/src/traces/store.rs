//! Spans in Bigtable. Numbers in row keys are big-endian, and a cell is a list of [`StoredSpan`].
//!
//! ```text
//! owner:u64 't' trace:u128 span:u64   those of one trace that one node gathered together
//! owner:u64 'r' !began:u64 span:u64   one request's span again, so that a scan meets the newest first
//! ```

use std::time::Duration;

use gale_bigtable::{Batch, Bigtable, Column, Family, Retention, RowRange, Splitting, Table};
use gale_entities::OwnerId;
use gale_machine::{Format, Micros};
use gale_trace::{Kind, SpanRecord, TraceId};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::rows::visit;

const FORMAT: Format = Format { name: "row of spans", version: 1 };
const COLUMN: Column = Column::unqualified(1);
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const BATCH_BYTES: usize = 4 << 20;
const SPANS_READ_MAX: usize = 10_000;
const REQUESTS_SEARCHED_MAX: usize = 100_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredSpan {
    pub node: String,
    pub record: SpanRecord,
}

pub struct Listing {
    pub count: usize,
    pub slower_than_micros: u64,
    pub only_failed: bool,
}

pub struct Traces(Table);

impl Traces {
    pub async fn open(bigtable: &Bigtable) -> Result<Self> {
        let family = Family::new(COLUMN.family, "spans", Retention::MaxAge(KEPT_FOR));
        Ok(Self(bigtable.table("traces", &[family], Splitting::BetweenGroups(8)).await?))
    }

    /// Those of one trace must be next to one another.
    pub async fn store(&self, spans: &[(OwnerId, StoredSpan)]) -> Result<()> {
        let (table, mut batch) = (&self.0, Batch::default());
        let now = table.bigtable().clock().now();
        for group in
            spans.chunk_by(|left, right| (left.0, left.1.record.trace) == (right.0, right.1.record.trace))
        {
            let (owner, first) = (group[0].0, &group[0].1.record);
            let all: Vec<_> = group.iter().map(|(_, span)| span).collect();
            let row = [rows_of(owner, first.trace), first.id.0.to_be_bytes().into()].concat();
            batch.set(table, &row, COLUMN, now, &FORMAT.encode(&all))?;
            for span in all.into_iter().filter(|span| span.record.kind == Kind::Request) {
                let place = [!(span.record.began as u64), span.record.id.0].map(u64::to_be_bytes).concat();
                batch.set(
                    table,
                    &[prefix(owner, b'r'), place].concat(),
                    COLUMN,
                    now,
                    &FORMAT.encode(&[span][..]),
                )?;
            }
            if batch.size_bytes() >= BATCH_BYTES {
                table.bigtable().write_in_parts(std::mem::take(&mut batch)).await?;
            }
        }
        Ok(table.bigtable().write_in_parts(batch).await?)
    }

    /// The spans of requests, newest first.
    pub async fn requests(&self, owner: OwnerId, listing: Listing) -> Result<Vec<StoredSpan>> {
        let (mut found, mut searched) = (Vec::new(), 0);
        let is_wanted = |StoredSpan { record, .. }: &StoredSpan| {
            record.duration_micros >= listing.slower_than_micros
                && (record.failure.is_some() || !listing.only_failed)
        };
        self.visit(prefix(owner, b'r'), |spans| {
            found.extend(spans.into_iter().filter(is_wanted));
            searched += 1;
            found.len() < listing.count && searched < REQUESTS_SEARCHED_MAX
        })
        .await?;
        found.truncate(listing.count);
        Ok(found)
    }

    /// In the order in which they began.
    pub async fn spans(&self, owner: OwnerId, trace: TraceId) -> Result<Vec<StoredSpan>> {
        let mut found = Vec::new();
        self.visit(rows_of(owner, trace), |spans| {
            found.extend(spans);
            found.len() < SPANS_READ_MAX
        })
        .await?;
        found.sort_by_key(|span| span.record.began);
        Ok(found)
    }

    pub async fn erase(&self, owner: OwnerId) -> Result<()> {
        Ok(self.0.delete_rows(RowRange::prefixed(&owner.0.to_be_bytes())).await?)
    }

    async fn visit(&self, prefix: Vec<u8>, mut each: impl FnMut(Vec<StoredSpan>) -> bool) -> Result<()> {
        let kept_from = self.0.bigtable().clock().now() - KEPT_FOR.as_micros() as Micros;
        visit(&self.0, RowRange::prefixed(&prefix), |cell| {
            Ok(cell.timestamp() < kept_from || each(FORMAT.decode(cell.value())?))
        })
        .await
    }
}

fn prefix(owner: OwnerId, tag: u8) -> Vec<u8> {
    [&owner.0.to_be_bytes()[..], &[tag]].concat()
}

fn rows_of(owner: OwnerId, trace: TraceId) -> Vec<u8> {
    [prefix(owner, b't'), trace.0.to_be_bytes().into()].concat()
}
