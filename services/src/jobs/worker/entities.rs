//! Reads a query's results as they were at one time.

use std::sync::Arc;
use std::time::Duration;

use gale_entities::{Database, More, Query, Results};
use gale_machine::Micros;

use super::Batch;
use super::feed::{Chute, Item};
use crate::jobs::protocol::Setback;

/// Few enough that running a batch again, after a bad record, costs little.
const ENTITIES_PER_BATCH: usize = 200;

pub struct Pages {
    database: Database,
    time: Micros,
    /// For what is left.
    query: Option<Query>,
}

impl Pages {
    pub fn new(database: Database, time: Micros, query: Query) -> Self {
        Self { database, time, query: (query.limit != Some(0)).then_some(query) }
    }

    pub async fn next(&mut self) -> gale_entities::Result<Option<Arc<Results>>> {
        let Some(query) = &mut self.query else { return Ok(None) };
        let results = self.database.reader(Some(self.time)).await?.query_afresh(query).await?;
        query.after = Some(results.cursor.clone());
        query.offset -= results.skipped;
        query.limit = query.limit.map(|limit| limit - results.rows.len() as u32);
        self.query.take_if(|query| results.more != More::NotFinished || query.limit == Some(0));
        tokio::task::yield_now().await;
        Ok(Some(results))
    }
}

/// `visited` of the split's `count` were read by earlier attempts.
pub async fn read(
    (mut pages, database): (Pages, String),
    (mut visited, count): (u32, u32),
    is_one_by_one: bool,
    chute: Chute,
) -> Result<(), Setback> {
    let step = if is_one_by_one { 1 } else { ENTITIES_PER_BATCH };
    while let Some(results) = pages.next().await? {
        for first in (0..results.rows.len()).step_by(step) {
            let rows = first..results.rows.len().min(first + step);
            visited += rows.len() as u32;
            let batch = Batch::Entities { database: database.clone(), results: results.clone(), rows };
            chute.send(Item { batch: Ok(batch), fraction: f64::from(visited) / f64::from(count) }).await;
        }
    }
    Ok(())
}

/// Holds an update to its rate. Time that was lost is not made up in a burst.
pub struct Pacer(tokio::time::Interval);

impl Pacer {
    pub fn new(pause: Duration) -> Self {
        let pause = pause.max(Duration::from_micros(1));
        let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + pause, pause);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        Self(ticks)
    }

    pub async fn wait(&mut self) {
        self.0.tick().await;
    }
}
