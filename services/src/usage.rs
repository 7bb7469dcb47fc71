//! What apps have used, as each node reports it. Numbers in row keys are big-endian, and a *reporter*
//! is one run of one node, so that no two write the same row.
//!
//! ```text
//! owner:u64 's' time:u64 reporter:u64   the requests that it answered in the seconds before
//! owner:u64 'd' day:u64 reporter:u64    what the app has spent there on that day
//! owner:u64 'c'                         the last count of the app's stored bytes
//! ```

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use gale_bigtable::{Batch, Bigtable, Column, Family, Retention, RowRange, Splitting, Table};
use gale_entities::OwnerId;
use gale_machine::{Format, Micros, random_id};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::rows::visit;

const FORMAT: Format = Format { name: "record of an app's use", version: 1 };
const RECENT: Column = Column::unqualified(1);
const COUNT: Column = Column::unqualified(2);
const KEPT_FOR: Duration = Duration::from_secs(2 * 24 * 3600);
const DAY_MICROS: Micros = 24 * 3600 * 1_000_000;
/// Each ends at twice the one before, and the last has no end.
pub const LATENCY_BUCKETS: usize = 21;
const FIRST_BUCKET_MICROS: u64 = 125;

/// Of some requests.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally<T = u64> {
    /// From 1xx to 5xx.
    pub by_status: [T; 5],
    pub by_latency: [T; LATENCY_BUCKETS],
    pub latency_micros: T,
}

#[derive(Serialize, Deserialize)]
pub struct VersionTally {
    pub service: String,
    pub version: String,
    pub tally: Tally,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    pub cpu_nanos: u64,
    pub log_bytes: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct StorageCount {
    pub size_bytes: u64,
    pub began: Micros,
    pub ended: Micros,
}

pub struct Report {
    pub owner: OwnerId,
    pub requests: Vec<VersionTally>,
    pub today: Spent,
}

pub struct Usage {
    table: Table,
    reporter: u64,
}

/// Since 1970, in UTC.
pub fn day_of(time: Micros) -> i64 {
    time / DAY_MICROS
}

pub fn bucket_end_micros(bucket: usize) -> u64 {
    FIRST_BUCKET_MICROS << bucket
}

impl Tally<AtomicU64> {
    pub fn count(&self, status: u16, latency_micros: u64) {
        let bucket = latency_micros.div_ceil(FIRST_BUCKET_MICROS).next_power_of_two().ilog2() as usize;
        self.by_status[usize::from(status / 100).clamp(1, 5) - 1].fetch_add(1, Relaxed);
        self.by_latency[bucket.min(LATENCY_BUCKETS - 1)].fetch_add(1, Relaxed);
        self.latency_micros.fetch_add(latency_micros, Relaxed);
    }

    pub fn read(&self) -> Tally {
        let read = |count: &AtomicU64| count.load(Relaxed);
        Tally {
            by_status: self.by_status.each_ref().map(read),
            by_latency: self.by_latency.each_ref().map(read),
            latency_micros: read(&self.latency_micros),
        }
    }
}

impl Tally {
    pub fn combine(&self, other: &Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            by_status: std::array::from_fn(|at| by(self.by_status[at], other.by_status[at])),
            by_latency: std::array::from_fn(|at| by(self.by_latency[at], other.by_latency[at])),
            latency_micros: by(self.latency_micros, other.latency_micros),
        }
    }

    /// The latency that this fraction of the requests stayed under, as if each bucket were filled evenly.
    pub fn quantile_micros(&self, fraction: f64) -> Option<f64> {
        let mut left = self.by_latency.iter().sum::<u64>() as f64 * fraction;
        for (bucket, count) in self.by_latency.map(|count| count as f64).into_iter().enumerate() {
            if count > 0.0 && left <= count {
                let end = bucket_end_micros(bucket) as f64;
                let start = if bucket == 0 { 0.0 } else { end / 2.0 };
                return Some(start + (end - start) * left / count);
            }
            left -= count;
        }
        None
    }
}

impl Usage {
    pub async fn open(bigtable: &Bigtable) -> Result<Self> {
        let families = [
            Family::new(RECENT.family, "recent", Retention::MaxAge(KEPT_FOR)),
            Family::new(COUNT.family, "count", Retention::Newest),
        ];
        Ok(Self {
            table: bigtable.table("usage", &families, Splitting::BetweenGroups(8)).await?,
            reporter: random_id(),
        })
    }

    pub async fn report(&self, now: Micros, reports: &[Report]) -> Result<()> {
        let (table, mut batch, day) = (&self.table, Batch::default(), day_of(now));
        let own_row =
            |owner, tag, number| [rows_at(owner, tag, number), self.reporter.to_be_bytes().into()].concat();
        for Report { owner, requests, today } in reports {
            if !requests.is_empty() {
                batch.set(table, &own_row(*owner, b's', now), RECENT, now, &FORMAT.encode(requests))?;
            }
            // Under one timestamp all day, so that each replaces the last.
            batch.set(table, &own_row(*owner, b'd', day), RECENT, day * DAY_MICROS, &FORMAT.encode(today))?;
        }
        Ok(table.bigtable().write_in_parts(batch).await?)
    }

    /// What all reporters but this one have reported.
    pub async fn spent_elsewhere(&self, owner: OwnerId, day: i64) -> Result<Spent> {
        let mut total = Spent::default();
        visit(&self.table, RowRange::prefixed(&rows_at(owner, b'd', day)), |cell| {
            if !cell.row().ends_with(&self.reporter.to_be_bytes()) {
                let Spent { cpu_nanos, log_bytes } = FORMAT.decode(cell.value())?;
                total =
                    Spent { cpu_nanos: total.cpu_nanos + cpu_nanos, log_bytes: total.log_bytes + log_bytes };
            }
            Ok(true)
        })
        .await?;
        Ok(total)
    }

    /// Gives each tally with the time of its report.
    pub async fn requests(
        &self,
        owner: OwnerId,
        during: std::ops::Range<Micros>,
        mut each: impl FnMut(Micros, VersionTally),
    ) -> Result<()> {
        let rows = RowRange {
            start: rows_at(owner, b's', during.start),
            end: Some(rows_at(owner, b's', during.end)),
        };
        visit(&self.table, rows, |cell| {
            FORMAT
                .decode::<Vec<_>>(cell.value())?
                .into_iter()
                .for_each(|tally| each(cell.timestamp(), tally));
            Ok(true)
        })
        .await
    }

    pub async fn storage(&self, owner: OwnerId) -> Result<Option<StorageCount>> {
        let cell = self.table.get(&prefix(owner, b'c'), COUNT, Micros::MAX).await?;
        Ok(cell.map(|cell| FORMAT.decode(cell.value())).transpose()?)
    }

    pub async fn set_storage(&self, owner: OwnerId, count: StorageCount) -> Result<()> {
        Ok(self.table.set(&prefix(owner, b'c'), COUNT, count.began, &FORMAT.encode(&count)).await?)
    }

    pub async fn erase(&self, owner: OwnerId) -> Result<()> {
        Ok(self.table.delete_rows(RowRange::prefixed(&owner.0.to_be_bytes())).await?)
    }
}

fn prefix(owner: OwnerId, tag: u8) -> Vec<u8> {
    [&owner.0.to_be_bytes()[..], &[tag]].concat()
}

fn rows_at(owner: OwnerId, tag: u8, number: i64) -> Vec<u8> {
    [prefix(owner, tag), number.to_be_bytes().into()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_falls_in_the_first_bucket_that_holds_its_latency() {
        let live = Tally::<AtomicU64>::default();
        [0, 125, 126, 1000, 1001, 3_600_000_000].into_iter().for_each(|micros| live.count(200, micros));
        live.count(999, 1500);
        let tally = live.read();
        assert_eq!((&tally.by_latency[..5], tally.by_latency[20]), (&[2, 1, 0, 1, 2][..], 1));
        assert_eq!(tally.by_status, [0, 6, 0, 0, 1]);
        assert_eq!((tally.quantile_micros(0.5), Tally::default().quantile_micros(0.5)), (Some(750.0), None));
    }
}
