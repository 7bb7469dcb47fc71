//! The calls of the data API.

use futures_util::stream;
use gale_services::tables::limits::MUTATIONS_MAX;
use gale_services::tables::{Conditional, Query, Row, RowCell, RowChange};

use super::chunks::Chunker;
use super::filters::{read_filter, read_row_range, read_row_set};
use super::framing::Reply;
use super::mutations::{read_mutations, read_rule};
use super::names::{instance_of, table_of};
use super::proto::{self, mutate_rows_response};
use crate::status::{invalid, of_service};
use crate::{Projects, Result};

/// So that a response stays under the 4 MiB that gRPC clients take by default.
const ENTRIES_PER_RESPONSE: usize = 5000;

pub async fn read_rows(projects: &dyn Projects, request: proto::ReadRowsRequest) -> Result<Reply> {
    let (tables, table) = table_of(projects, &request.table_name).await?;
    let rows_max = match request.rows_limit {
        0 => u64::MAX,
        limit => {
            limit.try_into().map_err(|_| invalid(format!("a read cannot be limited to {limit} rows")))?
        }
    };
    let (filter, is_reversed) = (read_filter(request.filter)?, request.reversed);
    let query = Query { filter, is_reversed, rows_max, ..Query::of(read_row_set(request.rows)?) };
    let chunker = Chunker::new(tables.read(table, query).await.map_err(of_service)?);
    let next = async |mut chunker: Chunker| Ok(chunker.next().await?.map(|response| (response, chunker)));
    Ok(Reply::many(stream::try_unfold(chunker, next)))
}

pub async fn sample_row_keys(projects: &dyn Projects, request: proto::SampleRowKeysRequest) -> Result<Reply> {
    let (tables, table) = table_of(projects, &request.table_name).await?;
    let range = read_row_range(&request.row_range.unwrap_or_default())?;
    let (mut responses, mut bytes_before) = (Vec::new(), 0);
    for sample in tables.samples(table).await.map_err(of_service)? {
        if sample.key.as_ref().is_some_and(|key| *key <= range.start) {
            bytes_before = sample.offset_bytes;
            continue;
        }
        let inner = sample.key.filter(|key| range.contains(key));
        let (is_last, row_key) =
            (inner.is_none(), inner.or_else(|| range.end.clone()).unwrap_or_default().into());
        responses.push(Ok(proto::SampleRowKeysResponse {
            row_key,
            offset_bytes: (sample.offset_bytes - bytes_before) as i64,
        }));
        if is_last {
            break;
        }
    }
    Ok(Reply::many(stream::iter(responses)))
}

pub async fn mutate_row(projects: &dyn Projects, request: proto::MutateRowRequest) -> Result<Reply> {
    let (tables, table) = table_of(projects, &request.table_name).await?;
    let change = RowChange { key: request.row_key, mutations: read_mutations(request.mutations)? };
    tables.mutate_row(table, change).await.map(Reply::one).map_err(of_service)
}

pub async fn mutate_rows(projects: &dyn Projects, request: proto::MutateRowsRequest) -> Result<Reply> {
    let (tables, table) = table_of(projects, &request.table_name).await?;
    match request.entries.iter().map(|entry| entry.mutations.len()).sum() {
        0 => return Err(invalid("No mutations provided")),
        1..=MUTATIONS_MAX => {}
        _ => return Err(invalid(format!("a call may have at most {MUTATIONS_MAX} mutations"))),
    }
    let mut changes = Vec::with_capacity(request.entries.len());
    let read = |entry: proto::mutate_rows_request::Entry| {
        read_mutations(entry.mutations)
            .map(|mutations| changes.push(RowChange { key: entry.row_key, mutations }))
            .err()
    };
    let refusals: Vec<_> = request.entries.into_iter().map(read).collect();
    let mut outcomes = tables.mutate(table, &changes).await.map_err(of_service)?.into_iter();
    let entry = |(index, refusal): (i64, Option<_>)| {
        let failure = refusal.or_else(|| outcomes.next()?.err().map(of_service));
        let status = failure.map(|it| proto::Status { code: it.code().into(), message: it.message().into() });
        mutate_rows_response::Entry { index, status: Some(status.unwrap_or_default()) }
    };
    let entries: Vec<_> = (0..).zip(refusals).map(entry).collect();
    let responses = entries
        .chunks(ENTRIES_PER_RESPONSE)
        .map(|some| Ok(proto::MutateRowsResponse { entries: some.into() }));
    Ok(Reply::many(stream::iter(responses.collect::<Vec<_>>())))
}

pub async fn check_and_mutate_row(
    projects: &dyn Projects,
    request: proto::CheckAndMutateRowRequest,
) -> Result<Reply> {
    let (tables, table) = table_of(projects, &request.table_name).await?;
    let conditional = Conditional {
        predicate: read_filter(request.predicate_filter)?,
        families: None,
        then: read_mutations(request.true_mutations)?,
        otherwise: read_mutations(request.false_mutations)?,
    };
    let predicate_matched =
        tables.check_and_mutate(table, &request.row_key, conditional).await.map_err(of_service)?;
    Ok(Reply::one(proto::CheckAndMutateRowResponse { predicate_matched }))
}

pub async fn read_modify_write_row(
    projects: &dyn Projects,
    request: proto::ReadModifyWriteRowRequest,
) -> Result<Reply> {
    let (tables, table) = table_of(projects, &request.table_name).await?;
    let modifications = request.rules.into_iter().map(read_rule).collect::<Result<Vec<_>>>()?;
    let Row { key, cells } =
        tables.modify(table, &request.row_key, &modifications).await.map_err(of_service)?;
    let column = |cell: &RowCell| proto::Column {
        qualifier: cell.qualifier.clone(),
        cells: vec![proto::Cell { timestamp_micros: cell.timestamp, value: cell.value.clone() }],
    };
    let family = |cells: &[RowCell]| proto::Family {
        name: cells[0].family.to_string(),
        columns: cells.iter().map(column).collect(),
    };
    let families = cells.chunk_by(|left, right| left.family == right.family).map(family).collect();
    Ok(Reply::one(proto::ReadModifyWriteRowResponse { row: Some(proto::Row { key, families }) }))
}

pub async fn ping_and_warm(projects: &dyn Projects, request: proto::PingAndWarmRequest) -> Result<Reply> {
    instance_of(projects, &request.name).await.map(|_| Reply::one(()))
}
