//! The commands that read rows. As in HBase, they show a column's newest version unless told otherwise.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};

use gale_machine::Micros;
use gale_services::tables::{AppTables, Filter, Query, Row, RowCell, RowRange, TimeRange};
use gale_services::{Code, Result};

use super::arguments::{self, Arguments, ColumnName, Options, refusal};
use super::{families, filter_text};
use crate::api::{Outcome, Resume, ShellCell, ShellRow, Term};

/// So that one answer to `count` is not too long in coming.
const PORTIONS_PER_COUNT: usize = 20;
const TUNING: [&str; 5] = ["CACHE", "CACHE_BLOCKS", "INTERVAL", "CONSISTENCY", "BATCH"];

pub async fn get(tables: &AppTables, table: &str, mut arguments: Arguments) -> Result<Outcome> {
    let (key, mut options, mut columns) = (arguments.bytes("a row")?, arguments.options(), Vec::new());
    while let Some(term) = arguments.next() {
        columns.extend(column_names("a column", term)?);
    }
    let filter = read_filter(tables, table, &mut options, columns).await?;
    options.end()?;
    Ok(Outcome::Rows(read_row(tables, table, &key, filter).await?.map(shown).into_iter().collect(), None))
}

pub async fn get_counter(tables: &AppTables, table: &str, mut arguments: Arguments) -> Result<Outcome> {
    let (key, ColumnName { family, qualifier }) = (arguments.bytes("a row")?, arguments.column()?);
    arguments.end()?;
    let column = Filter::Columns { family, qualifiers: RowRange::only(&qualifier.unwrap_or_default()) };
    counter_in(read_row(tables, table, &key, Filter::Chain(vec![column, Filter::FirstInRow(1)])).await?)
}

pub async fn scan(
    tables: &AppTables,
    table: &str,
    arguments: Arguments,
    resume: Option<Resume>,
) -> Result<Outcome> {
    let (query, before) = read_query(tables, table, arguments, &resume).await?;
    let mut reading = tables.read_from(table, query, place_in(&resume)).await?;
    let rows = reading.next().await?.unwrap_or_default();
    let resume =
        reading.place().map(|place| Resume { place, rows_so_far: before.saturating_add(rows.len() as u64) });
    Ok(Outcome::Rows(rows.into_iter().map(shown).collect(), resume))
}

pub async fn count(
    tables: &AppTables,
    table: &str,
    arguments: Arguments,
    resume: Option<Resume>,
) -> Result<Outcome> {
    let (query, mut rows_so_far) = read_query(tables, table, arguments, &resume).await?;
    let filter = Filter::Chain(vec![query.filter, Filter::keys_only()]);
    let mut reading = tables.read_from(table, Query { filter, ..query }, place_in(&resume)).await?;
    for _ in 0..PORTIONS_PER_COUNT {
        rows_so_far = rows_so_far.saturating_add(reading.next().await?.map_or(0, |rows| rows.len() as u64));
    }
    Ok(Outcome::Count(rows_so_far, reading.place().map(|place| Resume { place, rows_so_far })))
}

pub fn counter_in(row: Option<Row>) -> Result<Outcome> {
    let cell = row
        .and_then(|mut row| row.cells.pop())
        .ok_or_else(|| Code::NotFound.because("there is no such cell"))?;
    let is_no_counter = |_| refusal(format!("a counter has 8 bytes, and the cell has {}", cell.value.len()));
    Ok(Outcome::Counter(i64::from_be_bytes(cell.value[..].try_into().map_err(is_no_counter)?)))
}

pub fn only_at(time: Micros) -> TimeRange {
    TimeRange { start: time, end: time.checked_add(1) }
}

pub fn shown(Row { key, cells }: Row) -> ShellRow {
    let show = |cell: RowCell| ShellCell {
        family: cell.family.to_string(),
        qualifier: cell.qualifier.into(),
        timestamp_micros: cell.timestamp,
        value: cell.value.into(),
    };
    let mut cells: Vec<_> = cells.into_iter().map(show).collect();
    // A cell that both sides of an OR pass comes twice.
    cells.dedup();
    cells.sort_by(|left, right| left.family.cmp(&right.family));
    ShellRow { key: key.into(), cells }
}

async fn read_row(tables: &AppTables, table: &str, key: &[u8], filter: Filter) -> Result<Option<Row>> {
    let mut reading = tables.read(table, Query { filter, ..Query::of(vec![RowRange::only(key)]) }).await?;
    Ok(reading.next().await?.and_then(|mut rows| rows.pop()))
}

fn place_in(resume: &Option<Resume>) -> Option<&[u8]> {
    resume.as_ref().map(|resume| &resume.place[..])
}

/// With the number of rows that earlier answers gave.
async fn read_query(
    tables: &AppTables,
    table: &str,
    mut arguments: Arguments,
    resume: &Option<Resume>,
) -> Result<(Query, u64)> {
    let mut options = arguments.options();
    arguments.end()?;
    let mut row = |names| options.take(names, arguments::bytes).map(|row| row.filter(|row| !row.is_empty()));
    let (start, stop) = (row(&["STARTROW"])?, row(&["STOPROW", "ENDROW"])?);
    let prefix = RowRange::prefixed(&row(&["ROWPREFIXFILTER"])?.unwrap_or_default());
    let is_reversed = options.take(&["REVERSED"], arguments::flag)?.unwrap_or(false);
    let limit = options.take(&["LIMIT"], arguments::number)?.unwrap_or(u64::MAX);
    let filter = read_filter(tables, table, &mut options, vec![]).await?;
    options.end()?;

    // A reversed scan starts at the higher key.
    let (first, last) =
        (start.as_deref().map_or(Unbounded, Included), stop.as_deref().map_or(Unbounded, Excluded));
    let range = if is_reversed { RowRange::between(last, first) } else { RowRange::between(first, last) };
    let before = resume.as_ref().map_or(0, |resume| resume.rows_so_far);
    let rows_max = limit.saturating_sub(before);
    let query =
        Query { filter, is_reversed, rows_max, ..Query::of(range.overlap(&prefix).into_iter().collect()) };
    Ok((query, before))
}

async fn read_filter(
    tables: &AppTables,
    table: &str,
    options: &mut Options,
    mut columns: Vec<ColumnName>,
) -> Result<Filter> {
    options.ignore(&TUNING);
    columns.extend(options.take(&["COLUMNS", "COLUMN"], column_names)?.unwrap_or_default());
    let schema = tables.describe(table).await?;
    if let Some(ColumnName { family, .. }) =
        columns.iter().find(|column| schema.family(&column.family).is_none())
    {
        return Err(Code::NotFound.because(format!("the table {table:?} has no column family {family:?}")));
    }
    let mut chain = Vec::from_iter((!columns.is_empty()).then(|| any_of(columns)));
    chain.extend(options.take(&["TIMESTAMP"], arguments::time)?.map(|time| Filter::Times(only_at(time))));
    match options.take(&["TIMERANGE"], |what, term| arguments::list(what, term, arguments::time))?.as_deref()
    {
        Some(&[start, end]) => chain.push(Filter::Times(TimeRange { start, end: Some(end) })),
        Some(_) => return Err(refusal("TIMERANGE must be [first, end]")),
        None => {}
    }
    let versions = options.take(&["VERSIONS"], families::read_versions)?.unwrap_or(Some(1));
    chain.extend(versions.map(Filter::NewestInColumn));
    let own = options.take(&["FILTER"], |what, term| filter_text::parse(&arguments::bytes(what, term)?))?;
    Ok(Filter::Chain(chain.into_iter().chain(own).collect()))
}

fn column_names(what: &str, term: Term) -> Result<Vec<ColumnName>> {
    arguments::list(what, term, |what, name| Ok(ColumnName::of(&arguments::bytes(what, name)?)))
}

/// Each cell once, however the columns overlap.
fn any_of(columns: Vec<ColumnName>) -> Filter {
    let mut columns =
        Vec::from_iter(BTreeSet::from_iter(columns.into_iter().map(|it| (it.family, it.qualifier))));
    columns.dedup_by(|next, kept| kept.0 == next.0 && kept.1.is_none());
    let filter = |(family, qualifier): (_, Option<Vec<u8>>)| Filter::Columns {
        family,
        qualifiers: qualifier.map(|qualifier| RowRange::only(&qualifier)).unwrap_or_default(),
    };
    Filter::Interleave(columns.into_iter().map(filter).collect())
}
