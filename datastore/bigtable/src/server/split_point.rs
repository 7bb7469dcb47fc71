//! Where a tablet can be divided, judged by the indexes of its SSTables.

use crate::cell::Position;
use crate::memtable::Sorted;
use crate::protocol::Survey;
use crate::tablet::Tablet;
use crate::{RowRange, Splitting};

/// A split point becomes a row of METADATA, so a longer one is cut short.
const SPLIT_POINT_BYTES_MAX: usize = 4 << 10;
const SURVEY_PARTS_MAX: u64 = 16;
const SURVEY_PART_BYTES_MIN: u64 = 16 << 10;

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
    let candidates = match layers.schema.splitting {
        Splitting::Never => vec![],
        Splitting::JustAfterRows => vec![(Some([median, &[0]].concat()), 8)],
        Splitting::Anywhere => vec![(Some(median.into()), 8), (Some([median, &[0]].concat()), 8)],
        Splitting::BetweenGroups(_) => {
            let group = RowRange::prefixed(layers.schema.group_of(median));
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

/// Divides the tablet, with its memtables, into parts of about one size.
pub fn survey(tablet: &Tablet) -> Survey {
    let (layers, mut recent) = (tablet.layers(), Vec::new());
    for memtable in layers.memtables() {
        let (mut cursor, mut bytes) = (memtable.cursor(), 0);
        cursor.seek(&Sorted::new(Position::row_start(b"").to_cell()));
        while let Some(cell) = cursor.current().cloned() {
            bytes += cell.view().encoded().len() as u64;
            cursor.advance();
            if bytes >= SURVEY_PART_BYTES_MIN || cursor.current().is_none() {
                recent.push((cell, std::mem::take(&mut bytes)));
            }
        }
    }
    let stored = layers.sstables.iter().flat_map(|sstable| sstable.blocks_ending_in(&tablet.rows));
    let mut blocks: Vec<_> = stored.chain(recent.iter().map(|(cell, bytes)| (cell.row(), *bytes))).collect();
    blocks.sort_unstable();
    let total: u64 = blocks.iter().map(|(_, bytes)| bytes).sum();
    let part_bytes = total.div_ceil(SURVEY_PARTS_MAX).max(SURVEY_PART_BYTES_MIN);
    let mut survey = Survey { marks: vec![], last_part_bytes: 0, end: tablet.rows.end.clone() };
    for of_one_row in blocks.chunk_by(|left, right| left.0 == right.0) {
        if survey.last_part_bytes >= part_bytes {
            survey.marks.push((of_one_row[0].0.into(), std::mem::take(&mut survey.last_part_bytes)));
        }
        survey.last_part_bytes += of_one_row.iter().map(|(_, bytes)| bytes).sum::<u64>();
    }
    survey
}
