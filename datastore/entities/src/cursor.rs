//! A place in an index. Users hold cursors, so one can only ever narrow its query's range.

use gale_machine::Format;
use xxhash_rust::xxh3::xxh3_64;

use crate::plan::Plan;
use crate::rows::Layout;
use crate::{Error, Result};

const FORMAT: Format = Format { name: "cursor", version: 1 };
/// Longer than any value and path together.
const PLACE_BYTES_MAX: usize = 32 << 10;

/// `row` is the first that has not been seen.
pub fn encode(layout: &Layout, plan: &Plan, row: &[u8]) -> Vec<u8> {
    let place = row.strip_prefix(&plan.index[..]).unwrap_or_default();
    FORMAT.encode(&(checksum(layout, plan, place), place))
}

/// The row at which the query goes on.
pub fn decode(layout: &Layout, plan: &Plan, cursor: &[u8]) -> Result<Vec<u8>> {
    match FORMAT.decode::<([u8; 4], &[u8])>(cursor) {
        Ok((stated, place)) if place.len() <= PLACE_BYTES_MAX && stated == checksum(layout, plan, place) => {
            Ok([&plan.index[..], place].concat().max(plan.rows.start.clone()))
        }
        _ => Err(Error::InvalidCursor),
    }
}

fn checksum(layout: &Layout, plan: &Plan, place: &[u8]) -> [u8; 4] {
    ((xxh3_64(layout.within_database(&plan.index)) ^ xxh3_64(place)) as u32).to_le_bytes()
}
