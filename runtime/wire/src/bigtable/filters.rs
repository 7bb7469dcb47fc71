//! Google's filters and ranges, as the service's.

use std::ops::Bound::{Excluded, Included, Unbounded};

use gale_services::tables::limits::{FILTER_BYTES_MAX, RANGES_MAX};
use gale_services::tables::{Filter, RowRange, TimeRange};
use prost::Message;

use super::proto::row_filter::Filter as Kind;
use super::proto::{self, column_range, row_range, value_range};
use crate::Result;
use crate::status::invalid;

pub fn read_row_set(rows: Option<proto::RowSet>) -> Result<Vec<RowRange>> {
    let proto::RowSet { row_keys, row_ranges } = rows.unwrap_or_default();
    match row_keys.len() + row_ranges.len() {
        0 => Ok(vec![RowRange::default()]),
        1..=RANGES_MAX => row_keys
            .iter()
            .map(|key| Ok(RowRange::only(key)))
            .chain(row_ranges.iter().map(read_row_range))
            .collect(),
        _ => Err(invalid(format!("a read may name at most {RANGES_MAX} keys and ranges"))),
    }
}

pub fn read_row_range(range: &proto::RowRange) -> Result<RowRange> {
    let start = match &range.start_key {
        Some(row_range::StartKey::StartKeyClosed(key)) => Included(&key[..]),
        Some(row_range::StartKey::StartKeyOpen(key)) => Excluded(&key[..]),
        None => Unbounded,
    };
    // No row has the empty key, so it stands for the end of the table.
    let end = match &range.end_key {
        Some(row_range::EndKey::EndKeyClosed(key)) if !key.is_empty() => Included(&key[..]),
        Some(row_range::EndKey::EndKeyOpen(key)) if !key.is_empty() => Excluded(&key[..]),
        _ => Unbounded,
    };
    match (start, end) {
        (Included(start) | Excluded(start), Included(end) | Excluded(end)) if start > end => {
            Err(invalid("a range of rows ends before it starts"))
        }
        _ => Ok(RowRange::between(start, end)),
    }
}

pub fn read_times(range: proto::TimestampRange) -> TimeRange {
    TimeRange {
        start: range.start_timestamp_micros,
        end: Some(range.end_timestamp_micros).filter(|end| *end != 0),
    }
}

pub fn read_filter(filter: Option<proto::RowFilter>) -> Result<Filter> {
    let filter = filter.unwrap_or_default();
    if filter.encoded_len() > FILTER_BYTES_MAX {
        return Err(invalid(format!("a filter may have at most {FILTER_BYTES_MAX} bytes")));
    }
    read(filter)
}

fn read(filter: proto::RowFilter) -> Result<Filter> {
    let each = |filters: Vec<_>| filters.into_iter().map(read).collect::<Result<_>>();
    let count = |count: i32| {
        u32::try_from(count).map_err(|_| invalid(format!("a filter cannot count {count} cells")))
    };
    let Some(kind) = filter.filter else { return Ok(Filter::PassAll) };
    Ok(match kind {
        Kind::Chain(chain) => Filter::Chain(each(chain.filters)?),
        Kind::Interleave(interleave) => Filter::Interleave(each(interleave.filters)?),
        Kind::Condition(condition) => {
            let or = |filter: Option<Box<proto::RowFilter>>, absent| {
                filter.map_or(Ok(absent), |filter| read(*filter))
            };
            Filter::Condition(Box::new([
                or(condition.predicate_filter, Filter::PassAll)?,
                or(condition.true_filter, Filter::BlockAll)?,
                or(condition.false_filter, Filter::BlockAll)?,
            ]))
        }
        Kind::Sink(false) | Kind::PassAllFilter(false) | Kind::BlockAllFilter(false) => {
            return Err(invalid(
                "`sink`, `pass_all_filter` and `block_all_filter` must be true where they are set",
            ));
        }
        Kind::Sink(true) => Filter::Sink,
        Kind::PassAllFilter(true) | Kind::StripValueTransformer(false) => Filter::PassAll,
        Kind::BlockAllFilter(true) => Filter::BlockAll,
        Kind::RowSampleFilter(chance) => Filter::RowSample(chance),
        Kind::RowKeyRegexFilter(pattern) => Filter::KeyPattern(pattern),
        Kind::FamilyNameRegexFilter(pattern) => Filter::FamilyPattern(pattern),
        Kind::ColumnQualifierRegexFilter(pattern) => Filter::QualifierPattern(pattern),
        Kind::ValueRegexFilter(pattern) => Filter::ValuePattern(pattern),
        Kind::ColumnRangeFilter(range) => {
            Filter::Columns { qualifiers: read_qualifiers(&range), family: range.family_name }
        }
        Kind::TimestampRangeFilter(range) => Filter::Times(read_times(range)),
        Kind::ValueRangeFilter(range) => Filter::Values(read_values(&range)),
        Kind::ValueBitmaskFilter(bitmask) => Filter::Bitmask(bitmask.mask),
        Kind::CellsPerRowOffsetFilter(cells) => Filter::SkipInRow(count(cells)?),
        Kind::CellsPerRowLimitFilter(cells) => Filter::FirstInRow(count(cells)?),
        Kind::CellsPerColumnLimitFilter(cells) => Filter::NewestInColumn(count(cells)?),
        Kind::StripValueTransformer(true) => Filter::StripValue,
        Kind::ApplyLabelTransformer(label) => Filter::Label(label),
    })
}

fn read_qualifiers(range: &proto::ColumnRange) -> RowRange {
    let start = range.start_qualifier.as_ref().map_or(Unbounded, |start| match start {
        column_range::StartQualifier::StartQualifierClosed(qualifier) => Included(&qualifier[..]),
        column_range::StartQualifier::StartQualifierOpen(qualifier) => Excluded(&qualifier[..]),
    });
    let end = range.end_qualifier.as_ref().map_or(Unbounded, |end| match end {
        column_range::EndQualifier::EndQualifierClosed(qualifier) => Included(&qualifier[..]),
        column_range::EndQualifier::EndQualifierOpen(qualifier) => Excluded(&qualifier[..]),
    });
    RowRange::between(start, end)
}

fn read_values(range: &proto::ValueRange) -> RowRange {
    let start = range.start_value.as_ref().map_or(Unbounded, |start| match start {
        value_range::StartValue::StartValueClosed(value) => Included(&value[..]),
        value_range::StartValue::StartValueOpen(value) => Excluded(&value[..]),
    });
    let end = range.end_value.as_ref().map_or(Unbounded, |end| match end {
        value_range::EndValue::EndValueClosed(value) => Included(&value[..]),
        value_range::EndValue::EndValueOpen(value) => Excluded(&value[..]),
    });
    RowRange::between(start, end)
}
