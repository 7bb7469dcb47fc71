//! Automatic ids: a durable counter with its bits reversed, so that new rows spread over a table.

use std::ops::Range;

use gale_bigtable::{Batch, Table};
use tokio::sync::Mutex;

use crate::Result;
use crate::rows::{Layout, Mark};

/// JavaScript's numbers hold every id exactly.
const ID_BITS: u32 = 53;
const IDS_PER_RESERVATION: i64 = 8192;

#[derive(Default)]
pub struct Ids {
    reserved: Mutex<Range<i64>>,
}

impl Ids {
    /// Never gives a number twice, across restarts too.
    pub async fn next(&self, table: &Table, layout: &Layout) -> Result<i64> {
        let mut reserved = self.reserved.lock().await;
        if reserved.is_empty() {
            let start = layout.read_mark(table, Mark::ReservedIds).await?.max(1);
            let mut batch = Batch::default();
            layout.raise_mark(&mut batch, table, Mark::ReservedIds, start + IDS_PER_RESERVATION)?;
            table.bigtable().write(batch).await.map_err(|error| match error {
                // Whatever became of the reservation, the caller's own write has not begun.
                gale_bigtable::Error::OutcomeUnknown(cause) => gale_bigtable::Error::Unavailable(cause),
                other => other,
            })?;
            *reserved = start..start + IDS_PER_RESERVATION;
        }
        let count = reserved.start as u64;
        reserved.start += 1;
        Ok((count.reverse_bits() >> (u64::BITS - ID_BITS)) as i64)
    }
}
