//! Divides a job's input among its maps, and finds the nodes that hold each part.

use std::ops::Range;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use gale_bigtable::wide;
use gale_entities::{Database, Query, Select};
use gale_machine::Micros;
use gale_network::Address;
use serde::{Deserialize, Serialize};

use super::Master;
use super::row_plan::{self, Part};
use crate::jobs::control::OPENED_AT_ONCE;
use crate::jobs::protocol::{Setback, Split};
use crate::jobs::worker::Pages;
use crate::jobs::{INPUTS_MAX, Source};

/// Enough to keep a few nodes evenly busy.
const TASKS_WANTED: u64 = 16;
const TASK_BYTES: Range<u64> = 256 << 10..64 << 20;
pub const MAPS_MAX: u64 = 10_000;
const TASK_ENTITIES: Range<u32> = 32..65_536;
const QUERY_SPLITS_MAX: usize = 1024;
/// A plan is one entity.
pub const CURSORS_BYTES_MAX: usize = 512 << 10;
const INDEX_TRIES: u32 = 10;
const INDEX_PAUSE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub enum Plan {
    /// The files' keys and sizes. They are split as if they were one.
    Lines(Vec<(String, u64)>),
    /// Each split's count of results, and the cursor at its end.
    Entities {
        time: Micros,
        splits: Vec<(u32, Vec<u8>)>,
    },
    Rows(Vec<Part>),
}

/// How much of `total_bytes` each of at most `tasks_max` tasks gets.
pub fn task_bytes(total_bytes: u64, tasks_max: u64) -> u64 {
    total_bytes
        .div_ceil(TASKS_WANTED)
        .clamp(TASK_BYTES.start, TASK_BYTES.end)
        .max(total_bytes.div_ceil(tasks_max))
}

impl Plan {
    pub async fn make(master: &Master<'_>) -> Result<Self, Setback> {
        match &master.setup.description.source {
            Source::Lines => Self::of_files(master).await,
            Source::Entities { database, query } => Self::of_entities(master, database, query).await,
            Source::Rows { table, ranges, .. } => {
                Ok(Self::Rows(row_plan::parts(master.jobs.app.tables.samples(table).await?, ranges)))
            }
        }
    }

    async fn of_files(Master { jobs, job, setup, .. }: &Master<'_>) -> Result<Self, Setback> {
        let mut keys = setup.inputs.clone();
        if let Some(earlier) = &job.options.after {
            keys.extend(jobs.outputs(earlier).await?);
        }
        if keys.len() > INPUTS_MAX {
            return Err(Setback::Fatal(format!("a job may read at most {INPUTS_MAX} files")));
        }
        let sizes = stream::iter(keys).map(|key| async move {
            jobs.blobs.open_for(job.id(), &key).await.map(|blob| (key, blob.info.size_bytes))
        });
        Ok(Self::Lines(sizes.buffered(OPENED_AT_ONCE).try_collect().await?))
    }

    async fn of_entities(master: &Master<'_>, database: &str, query: &Query) -> Result<Self, Setback> {
        let Master { jobs, job, .. } = master;
        let database = jobs.store.0.database.sibling(database)?;
        let mut tries_left = INDEX_TRIES;
        loop {
            match Self::of_query(&database, &job.pin(), query).await {
                // An index that is new may serve a later snapshot.
                Err(error @ gale_entities::Error::IndexNotReady(..)) => {
                    tries_left =
                        tries_left.checked_sub(1).ok_or_else(|| Setback::Fatal(error.to_string()))?;
                    database.unpin(&job.pin()).await?;
                    tokio::time::sleep(INDEX_PAUSE).await;
                }
                plan => return Ok(plan?),
            }
        }
    }

    async fn of_query(database: &Database, pin: &str, query: &Query) -> gale_entities::Result<Self> {
        let time = database.pin(pin).await?;
        let select = if query.select == Select::Entities { Select::Keys } else { query.select.clone() };
        let mut pages =
            Pages::new(database.clone(), time, Query { select, wants_row_cursors: true, ..query.clone() });
        let mut splitter = Splitter::default();
        while let Some(results) = pages.next().await? {
            results.rows.iter().for_each(|row| splitter.add(&row.cursor));
        }
        Ok(Self::Entities { time, splits: splitter.splits })
    }

    pub fn splits(&self, source: &Source) -> Vec<Split> {
        match (self, source) {
            (Self::Entities { time, splits }, Source::Entities { database, query }) => {
                let mut start = (query.after.clone(), query.offset);
                let split = |(count, end): &(u32, Vec<u8>)| {
                    let (after, offset) = std::mem::replace(&mut start, (Some(end.clone()), 0));
                    let query = Query { after, offset, limit: Some(*count), ..*query.clone() }.into();
                    Split::Entities { database: database.clone(), time: *time, query }
                };
                splits.iter().map(split).collect()
            }
            (Self::Rows(parts), Source::Rows { table, ranges, filter }) => {
                let split = |(ranges, size_bytes)| {
                    let query = wide::Query { filter: filter.clone(), ..wide::Query::of(ranges) };
                    Split::Rows { table: table.clone(), query, size_bytes }
                };
                row_plan::divide(parts, ranges).map(split).collect()
            }
            (Self::Lines(files), _) => split_files(files).into_iter().map(Split::Lines).collect(),
            _ => Vec::new(),
        }
    }
}

pub fn split_files(files: &[(String, u64)]) -> Vec<Vec<(String, Range<u64>)>> {
    let split_bytes = task_bytes(files.iter().map(|(_, size)| size).sum(), MAPS_MAX);
    let (mut splits, mut room) = (Vec::<Vec<_>>::new(), 0);
    for (key, size) in files {
        let mut start = 0;
        while start < *size {
            if room == 0 {
                splits.push(Vec::new());
                room = split_bytes;
            }
            let taken = room.min(size - start);
            splits.last_mut().into_iter().for_each(|split| split.push((key.clone(), start..start + taken)));
            (start, room) = (start + taken, room - taken);
        }
    }
    splits
}

/// Splits results evenly in one pass, without knowing their number: when there are too many splits,
/// neighbours are joined.
pub struct Splitter {
    pub splits: Vec<(u32, Vec<u8>)>,
    size: u32,
    cursors_bytes: usize,
}

impl Default for Splitter {
    fn default() -> Self {
        Self { splits: Vec::new(), size: TASK_ENTITIES.start, cursors_bytes: 0 }
    }
}

impl Splitter {
    pub fn add(&mut self, cursor: &[u8]) {
        if self.splits.last().is_none_or(|(count, _)| *count >= self.size) {
            let splits_max =
                if self.size < TASK_ENTITIES.end { 2 * TASKS_WANTED as usize } else { QUERY_SPLITS_MAX };
            self.cursors_bytes += self.splits.last().map_or(0, |(_, end)| end.len());
            if self.splits.len() >= splits_max || self.cursors_bytes > CURSORS_BYTES_MAX {
                let join = |pair: &[(u32, Vec<u8>)]| {
                    (pair.iter().map(|(count, _)| count).sum(), pair[pair.len() - 1].1.clone())
                };
                self.splits = self.splits.chunks(2).map(join).collect();
                self.size *= 2;
                self.cursors_bytes = self.splits.iter().map(|(_, end)| end.len()).sum();
            }
            self.splits.push(Default::default());
        }
        if let Some((count, end)) = self.splits.last_mut() {
            *count += 1;
            cursor.clone_into(end);
        }
    }
}

/// For each split, the nodes that hold its data. That is only a hint, so a failure gives none.
pub async fn homes(master: &Master<'_>, splits: &[Split]) -> Vec<Vec<Address>> {
    let Master { jobs, job, .. } = master;
    if jobs.app.context.is_alone() {
        return vec![Vec::new(); splits.len()];
    }
    let (mut homes, mut known_key, mut chunks, mut coordinator) = (Vec::new(), "", Vec::new(), None);
    for split in splits {
        match split {
            Split::Lines(parts) => {
                let Some((key, part)) = parts.iter().max_by_key(|(_, part)| part.end - part.start) else {
                    continue;
                };
                if std::mem::replace(&mut known_key, key) != key {
                    let find =
                        async { jobs.blobs.chunks_of(&jobs.blobs.open_for(job.id(), key).await?).await };
                    chunks = find.await.unwrap_or_default();
                }
                let mut end = 0;
                let middle = chunks.iter().find(|chunk| {
                    end += u64::from(chunk.bytes.unwrap_or(u32::MAX));
                    end > part.start.midpoint(part.end)
                });
                homes.push(middle.map(|chunk| chunk.replicas.clone()).unwrap_or_default());
            }
            Split::Entities { database, time, query } => {
                if homes.is_empty()
                    && let Ok(database) = jobs.store.0.database.sibling(database)
                {
                    let _ = Pages::new(database.clone(), *time, Query { limit: Some(1), ..*query.clone() })
                        .next()
                        .await;
                    coordinator = database.take_last_place();
                }
                homes.push(coordinator.into_iter().collect());
            }
            Split::Rows { table, query, .. } => {
                let first = query.ranges.iter().map(|range| &range.start[..]).min().unwrap_or_default();
                homes.push(jobs.app.tables.address_of(table, first).await.into_iter().collect());
            }
        }
    }
    homes
}
