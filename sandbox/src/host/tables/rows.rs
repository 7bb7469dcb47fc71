//! Filters, changes and rows, between the guest's types and the service's.

use gale_services::Result;
use gale_services::tables::{
    Filter, Modification, Mutation, Operation, Row, RowCell, RowChange, RowRange, Stamp, TimeRange,
};

use super::{postfix, wit};

pub fn read_span(wit::Span { start, end }: wit::Span) -> RowRange {
    RowRange { start, end }
}

fn read_times(wit::Times { start, end }: wit::Times) -> TimeRange {
    TimeRange { start, end }
}

pub fn read_filter(steps: wit::Filter) -> Result<Filter> {
    use wit::FilterStep as Step;
    let arity = |step: &Step| match step {
        Step::Chain(count) | Step::Interleave(count) => *count,
        Step::Condition => 3,
        _ => 0,
    };
    let build = |step, parts: Vec<Filter>| match step {
        Step::PassAll => Filter::PassAll,
        Step::BlockAll => Filter::BlockAll,
        Step::Sink => Filter::Sink,
        Step::Chain(_) => Filter::Chain(parts),
        Step::Interleave(_) => Filter::Interleave(parts),
        Step::Condition => Filter::Condition(parts.try_into().expect("it has three parts")),
        Step::RowSample(chance) => Filter::RowSample(chance),
        Step::KeyPattern(pattern) => Filter::KeyPattern(pattern.into()),
        Step::FamilyPattern(pattern) => Filter::FamilyPattern(pattern),
        Step::QualifierPattern(pattern) => Filter::QualifierPattern(pattern.into()),
        Step::ValuePattern(pattern) => Filter::ValuePattern(pattern.into()),
        Step::Columns((family, qualifiers)) => Filter::Columns { family, qualifiers: read_span(qualifiers) },
        Step::Times(times) => Filter::Times(read_times(times)),
        Step::Values(values) => Filter::Values(read_span(values)),
        Step::Bitmask(mask) => Filter::Bitmask(mask.into()),
        Step::SkipInRow(count) => Filter::SkipInRow(count),
        Step::FirstInRow(count) => Filter::FirstInRow(count),
        Step::NewestInColumn(count) => Filter::NewestInColumn(count),
        Step::StripValue => Filter::StripValue,
        Step::Label(label) => Filter::Label(label),
    };
    postfix::tree("filter", steps, arity, build).map(Option::unwrap_or_default)
}

pub fn read_change(wit::Change { key, mutations }: wit::Change) -> RowChange {
    RowChange { key: key.into(), mutations: mutations.into_iter().map(read_mutation).collect() }
}

pub fn read_mutation(mutation: wit::Mutation) -> Mutation {
    match mutation {
        wit::Mutation::Set((wit::Column { family, qualifier }, time, value)) => {
            let timestamp = time.map_or(Stamp::ServerTime, Stamp::RoundedDown);
            Mutation::Set { family, qualifier: qualifier.into(), timestamp, value: value.into() }
        }
        wit::Mutation::Add((wit::Column { family, qualifier }, time, number)) => {
            Mutation::Add { family, qualifier: qualifier.into(), timestamp: Stamp::RoundedDown(time), number }
        }
        wit::Mutation::DeleteCells((wit::Column { family, qualifier }, times)) => {
            Mutation::DeleteCells { family, qualifier: qualifier.into(), times: read_times(times) }
        }
        wit::Mutation::DeleteCell((wit::Column { family, qualifier }, time)) => {
            Mutation::DeleteCell { family, qualifier: qualifier.into(), timestamp: Stamp::RoundedDown(time) }
        }
        wit::Mutation::DeleteFamily(family) => Mutation::DeleteFamily(family),
        wit::Mutation::DeleteRow => Mutation::DeleteRow,
    }
}

pub fn size_bytes(mutation: &wit::Mutation) -> usize {
    let own = match mutation {
        wit::Mutation::Set((column, _, value)) => column.qualifier.len() + value.len(),
        wit::Mutation::Add((column, ..)) | wit::Mutation::DeleteCells((column, _)) => column.qualifier.len(),
        wit::Mutation::DeleteCell((column, _)) => column.qualifier.len(),
        wit::Mutation::DeleteFamily(_) | wit::Mutation::DeleteRow => 0,
    };
    size_of::<Mutation>() + own
}

pub fn read_modification(modification: wit::Modification) -> Modification {
    let (wit::Column { family, qualifier }, operation) = match modification {
        wit::Modification::Append((column, bytes)) => (column, Operation::Append(bytes.into())),
        wit::Modification::Increment((column, amount)) => (column, Operation::Increment(amount)),
    };
    Modification { family, qualifier: qualifier.into(), operation }
}

pub fn write_row(row: &Row) -> wit::Row {
    let write = |cell: &RowCell| wit::Cell {
        family: cell.family.to_string(),
        qualifier: cell.qualifier.to_vec(),
        timestamp: cell.timestamp,
        value: cell.value.to_vec(),
        label: cell.label.as_deref().map(String::from),
    };
    wit::Row { key: row.key.to_vec(), cells: row.cells.iter().map(write).collect() }
}
