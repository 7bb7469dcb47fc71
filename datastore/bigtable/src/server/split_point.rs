//! Where to split a tablet, judged by the indexes of its SSTables.

use crate::tablet::Tablet;
use crate::{RowRange, Splitting};

/// A split point becomes a row of METADATA, so a longer one is cut short.
const SPLIT_POINT_BYTES_MAX: usize = 4 << 10;

/// The first row of the second half. `None` if one row has nearly all the bytes.
pub fn of(tablet: &Tablet) -> Option<Vec<u8>> {
    let layers = tablet.layers();
    let mut blocks: Vec<_> =
        layers.sstables.iter().flat_map(|sstable| sstable.blocks_ending_in(&tablet.rows)).collect();
    blocks.sort_unstable();
    let (total, mut passed) = (blocks.iter().map(|(_, bytes)| bytes).sum::<u64>(), 0);
    let (median, _) = *blocks.iter().find(|(_, bytes)| {
        passed += bytes;
        2 * passed > total
    })?;
    // Each with the least share, as one part in this many, that it must leave on both sides.
    let candidates = match tablet.schema.splitting {
        Splitting::Never => vec![],
        Splitting::JustAfterRows => vec![(Some([median, &[0]].concat()), 8)],
        Splitting::BetweenGroups(_) => {
            let group = RowRange::prefixed(tablet.schema.group_of(median));
            let row = median[..median.len().min(SPLIT_POINT_BYTES_MAX)].into();
            vec![(Some(group.start), 4), (group.end, 4), (Some(row), 8)]
        }
    };
    candidates.into_iter().find_map(|(row, parts)| {
        let row = row?;
        let before: u64 = blocks.iter().filter(|(last, _)| *last < &row[..]).map(|(_, bytes)| bytes).sum();
        (before.min(total - before) * parts >= total).then_some(row)
    })
}
