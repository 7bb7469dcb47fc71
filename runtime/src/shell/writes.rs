//! The commands that change a row.

use gale_services::Result;
use gale_services::tables::{
    AppTables, Modification, Mutation, Operation, Row, RowChange, RowRange, Stamp, TimeRange,
};

use super::arguments::{self, Arguments, ColumnName, Options, refusal};
use super::reads;
use crate::api::{Outcome, Term};

pub async fn put(tables: &AppTables, table: &str, mut arguments: Arguments) -> Result<()> {
    let (key, ColumnName { family, qualifier }) = (arguments.bytes("a row")?.into(), arguments.column()?);
    let (qualifier, value) = (qualifier.unwrap_or_default().into(), arguments.bytes("a value")?.into());
    let timestamp = last_timestamp(arguments)?.map_or(Stamp::ServerTime, Stamp::Exact);
    tables
        .mutate_row(
            table,
            RowChange { key, mutations: vec![Mutation::Set { family, qualifier, timestamp, value }] },
        )
        .await
}

/// Rows by their prefix, a row, a family, a column, or one version, and the older ones if it `takes_older`.
pub async fn delete(
    tables: &AppTables,
    table: &str,
    mut arguments: Arguments,
    takes_older: bool,
) -> Result<()> {
    if let Some(prefix) = read_prefix(arguments.options())? {
        arguments.end()?;
        return tables.delete_rows(table, &RowRange::prefixed(&prefix)).await;
    }
    let key = arguments.bytes("a row")?.into();
    let column = arguments.next().map(|name| arguments::bytes("a column", name)).transpose()?;
    let mutation = match (column.map(|name| ColumnName::of(&name)), last_timestamp(arguments)?) {
        (None, _) => Mutation::DeleteRow,
        (Some(ColumnName { family, qualifier: None }), None) => Mutation::DeleteFamily(family),
        (Some(ColumnName { qualifier: None, .. }), Some(_)) => {
            return Err(refusal("a timestamp goes with a column, as 'family:qualifier'"));
        }
        (Some(ColumnName { family, qualifier: Some(qualifier) }), time) => {
            let times = time.map_or_else(TimeRange::default, reads::only_at);
            let times = if takes_older { TimeRange { start: 0, ..times } } else { times };
            Mutation::DeleteCells { family, qualifier: qualifier.into(), times }
        }
    };
    tables.mutate_row(table, RowChange { key, mutations: vec![mutation] }).await
}

fn read_prefix(mut options: Options) -> Result<Option<Vec<u8>>> {
    options.ignore(&["CACHE"]);
    match options.take(&["ROWPREFIXFILTER"], arguments::bytes)? {
        Some(prefix) if prefix.is_empty() => Err(refusal("the prefix is empty; `truncate` deletes all rows")),
        prefix => options.end().map(|()| prefix),
    }
}

pub async fn add(tables: &AppTables, table: &str, mut arguments: Arguments) -> Result<()> {
    let (key, ColumnName { family, qualifier }) = (arguments.bytes("a row")?.into(), arguments.column()?);
    let number = arguments::number("the number", Term::Text(arguments.bytes("a number")?))?;
    let (qualifier, timestamp) =
        (qualifier.unwrap_or_default().into(), Stamp::Exact(last_timestamp(arguments)?.unwrap_or(0)));
    tables
        .mutate_row(
            table,
            RowChange { key, mutations: vec![Mutation::Add { family, qualifier, timestamp, number }] },
        )
        .await
}

pub async fn append(tables: &AppTables, table: &str, mut arguments: Arguments) -> Result<Outcome> {
    let (key, column, value) = (arguments.bytes("a row")?, arguments.column()?, arguments.bytes("a value")?);
    arguments.end()?;
    let row = modify(tables, table, &key, column, Operation::Append(value.into())).await?;
    Ok(Outcome::Rows(vec![reads::shown(row)], None))
}

pub async fn increment(tables: &AppTables, table: &str, mut arguments: Arguments) -> Result<Outcome> {
    let (key, column) = (arguments.bytes("a row")?, arguments.column()?);
    let amount = arguments.next().map_or(Ok(1), |amount| arguments::number("the amount", amount))?;
    arguments.end()?;
    reads::counter_in(modify(tables, table, &key, column, Operation::Increment(amount)).await.map(Some)?)
}

async fn modify(
    tables: &AppTables,
    table: &str,
    key: &[u8],
    column: ColumnName,
    operation: Operation,
) -> Result<Row> {
    let qualifier = column.qualifier.unwrap_or_default().into();
    tables.modify(table, key, &[Modification { family: column.family, qualifier, operation }]).await
}

fn last_timestamp(mut arguments: Arguments) -> Result<Option<i64>> {
    let time = arguments.next().map(|time| arguments::time("the timestamp", time)).transpose()?;
    arguments.end().map(|()| time)
}
