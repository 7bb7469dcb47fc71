//! Divides the rows that a job reads among its maps, by samples of the table's keys.

use gale_bigtable::RowRange;
use gale_bigtable::wide::Sample;
use serde::{Deserialize, Serialize};

use super::plan::{CURSORS_BYTES_MAX, MAPS_MAX, task_bytes};

/// It starts where the one before it ends. The last has no end.
#[derive(Serialize, Deserialize)]
pub struct Part {
    end: Option<Vec<u8>>,
    size_bytes: u64,
}

pub fn parts(samples: Vec<Sample>, ranges: &[RowRange]) -> Vec<Part> {
    let (mut pieces, mut rows, mut offset_bytes) = (Vec::new(), RowRange::default(), 0);
    for sample in samples {
        rows = RowRange { start: rows.end.unwrap_or_default(), end: sample.key };
        let size_bytes = sample.offset_bytes - std::mem::replace(&mut offset_bytes, sample.offset_bytes);
        if ranges.iter().any(|range| range.overlap(&rows).is_some()) {
            pieces.push(Part { end: rows.end.clone(), size_bytes });
        }
    }
    let key_bytes = pieces.iter().flat_map(|piece| &piece.end).map(Vec::len).max().unwrap_or(0);
    let parts_max = MAPS_MAX.min((CURSORS_BYTES_MAX / (key_bytes + size_of::<Part>())) as u64);
    let part_bytes = task_bytes(pieces.iter().map(|piece| piece.size_bytes).sum(), parts_max);
    pieces.dedup_by(|next, kept| {
        let is_joined = kept.size_bytes < part_bytes;
        if is_joined {
            *kept = Part { end: next.end.take(), size_bytes: kept.size_bytes + next.size_bytes };
        }
        is_joined
    });
    pieces.last_mut().into_iter().for_each(|last| last.end = None);
    pieces
}

/// Each part's share of the ranges, with its size.
pub fn divide(parts: &[Part], ranges: &[RowRange]) -> impl Iterator<Item = (Vec<RowRange>, u64)> {
    parts.iter().scan(Vec::new(), |start, part| {
        let start = std::mem::replace(start, part.end.clone().unwrap_or_default());
        let rows = RowRange { start, end: part.end.clone() };
        Some((ranges.iter().filter_map(|range| range.overlap(&rows)).collect(), part.size_bytes))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_of_the_ranges_is_in_one_part_and_the_rest_of_the_table_makes_no_tasks() {
        let sample = |byte: u8| Sample {
            key: (byte < 200).then(|| vec![byte]),
            offset_bytes: u64::from(byte) << 20,
            ends_tablet: false,
        };
        let ranges = [RowRange { start: vec![10, 5], end: Some(vec![14]) }, RowRange::prefixed(&[255])];
        let parts = parts((1..=200).map(sample).collect(), &ranges);
        assert_eq!(parts.len(), 5);
        for row in (0..=255).flat_map(|byte| [vec![byte], vec![byte, 9]]) {
            let holders = divide(&parts, &ranges).flat_map(|(own, _)| own).filter(|own| own.contains(&row));
            assert_eq!(
                holders.count(),
                ranges.iter().filter(|range| range.contains(&row)).count(),
                "{row:?}"
            );
        }
    }
}
