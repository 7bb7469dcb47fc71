//! The calls that read a database.

use std::collections::HashSet;
use std::time::Instant;

use bytes::Bytes;
use gale_entities::{
    KEYS_PER_LOOKUP_MAX, Key, Mask, More, Query, Reader, Results, Select, Statement, Transaction, Versioned,
};
use prost::Message;
use tokio::sync::OwnedMutexGuard;

use crate::api::Target;
use crate::explain::{self, Execution};
use crate::mutations::read_mask;
use crate::proto::entity_result::ResultType;
use crate::proto::query_result_batch::MoreResultsType;
use crate::proto::read_options::ConsistencyType;
use crate::proto::{run_aggregation_query_request, run_query_request};
use crate::status::{invalid, required};
use crate::transactions::Open;
use crate::values::{read_time, time};
use crate::{Result, proto, status_of};

/// gRPC clients take 4 MiB, and the keys that are deferred need room too.
const FOUND_BYTES_MAX: usize = 3 << 20;

/// What a call reads through.
enum View {
    At(Option<i64>),
    Open(OwnedMutexGuard<Open>),
    New(Transaction),
}

impl Target<'_> {
    pub async fn lookup(self, request: proto::LookupRequest) -> Result<proto::LookupResponse> {
        let (mut keys, mask) = (self.read_keys(request.keys)?, read_mask(request.property_mask)?);
        // Too many are left as they are, to be refused.
        if (2..=KEYS_PER_LOOKUP_MAX).contains(&keys.len()) {
            let mut seen = HashSet::new();
            keys.retain(|key| seen.insert(key.clone()));
        }
        let mut view = self.view(request.read_options).await?;
        let reader = self.reader(&mut view).await?;
        let (mut response, mut size_bytes, mut unread) = (proto::LookupResponse::default(), 0, &keys[..]);
        'full: while !unread.is_empty() {
            for (key, found) in unread.iter().zip(reader.lookup(unread).await.map_err(status_of)?) {
                let (list, result) = match found {
                    Some(found) => (&mut response.found, self.whole(&found, mask.as_ref())),
                    None => (&mut response.missing, self.missing(key, reader.time())),
                };
                size_bytes += result.encoded_len();
                if size_bytes > FOUND_BYTES_MAX && unread.len() < keys.len() {
                    break 'full;
                }
                list.push(result);
                unread = &unread[1..];
            }
        }
        response.deferred = unread.iter().map(|key| self.partition.key(key)).collect();
        response.read_time = Some(time(reader.time()));
        Ok(proto::LookupResponse { transaction: self.close(view)?, ..response })
    }

    pub async fn run_query(self, request: proto::RunQueryRequest) -> Result<proto::RunQueryResponse> {
        let namespace = self.partition.read_own(request.partition_id)?;
        let (query, echo) = match required(request.query_type, "the request has no query")? {
            run_query_request::QueryType::Query(query) => {
                (self.partition.read_query(namespace, query)?, None)
            }
            run_query_request::QueryType::GqlQuery(gql) => {
                let Statement { query, aggregations } = self.partition.read_gql(&namespace, gql)?;
                if !aggregations.is_empty() {
                    return Err(invalid("this GQL aggregates, so it must go to runAggregationQuery"));
                }
                let echo = self.partition.query(&query);
                (query, Some(echo))
            }
        };
        let mask = read_mask(request.property_mask)?;
        if mask.is_some() && query.select != Select::Entities {
            return Err(invalid("a projection cannot have a property mask"));
        }
        let mut view = self.view(request.read_options).await?;
        let (reader, began) = (self.reader(&mut view).await?, Instant::now());
        let results = match request.explain_options {
            Some(options) if !options.analyze => None,
            Some(_) => Some(Box::pin(reader.query_afresh(&query)).await.map_err(status_of)?),
            None => Some(reader.query(&query).await.map_err(status_of)?),
        };
        let mut explain_metrics = None;
        if request.explain_options.is_some() {
            let execution = (results.as_ref()).map(|results| Execution {
                results: results.rows.len(),
                duration: began.elapsed(),
                cost: results.cost,
            });
            explain_metrics =
                Some(explain::metrics(&reader.explain(&query, None).await.map_err(status_of)?, execution));
        }
        let unread = || proto::QueryResultBatch {
            more_results: MoreResultsType::NoMoreResults.into(),
            ..Default::default()
        };
        let batch =
            results.map_or_else(unread, |results| self.batch(&query, &results, mask.as_ref(), reader.time()));
        Ok(proto::RunQueryResponse {
            batch: Some(batch),
            query: echo,
            transaction: self.close(view)?,
            explain_metrics,
        })
    }

    pub async fn run_aggregation_query(
        self,
        request: proto::RunAggregationQueryRequest,
    ) -> Result<proto::RunAggregationQueryResponse> {
        use run_aggregation_query_request::QueryType;
        let namespace = self.partition.read_own(request.partition_id)?;
        let (Statement { query, aggregations }, echo) =
            match required(request.query_type, "the request has no query")? {
                QueryType::AggregationQuery(query) => {
                    (self.partition.read_aggregation_query(namespace, query)?, None)
                }
                QueryType::GqlQuery(gql) => {
                    let statement = self.partition.read_gql(&namespace, gql)?;
                    let echo = self.partition.aggregation_query(&statement);
                    (statement, Some(echo))
                }
            };
        let mut view = self.view(request.read_options).await?;
        let (reader, began) = (self.reader(&mut view).await?, Instant::now());
        let aggregates = match request.explain_options {
            Some(options) if !options.analyze => None,
            _ => Some(reader.aggregate(&query, &aggregations).await.map_err(status_of)?),
        };
        let mut explain_metrics = None;
        if request.explain_options.is_some() {
            let execution = aggregates.as_ref().map(|found| Execution {
                results: 1,
                duration: began.elapsed(),
                cost: found.cost,
            });
            let indexes = reader.explain(&query, Some(&aggregations)).await.map_err(status_of)?;
            explain_metrics = Some(explain::metrics(&indexes, execution));
        }
        let result = aggregates.map(|found| proto::AggregationResult {
            aggregate_properties: found
                .values
                .into_iter()
                .map(|(alias, value)| (alias, self.partition.value(&value)))
                .collect(),
        });
        let batch = proto::AggregationResultBatch {
            aggregation_results: result.into_iter().collect(),
            more_results: MoreResultsType::NoMoreResults.into(),
            read_time: Some(time(reader.time())),
        };
        Ok(proto::RunAggregationQueryResponse {
            batch: Some(batch),
            query: echo,
            transaction: self.close(view)?,
            explain_metrics,
        })
    }

    async fn view(&self, options: Option<proto::ReadOptions>) -> Result<View> {
        Ok(match options.and_then(|options| options.consistency_type) {
            // A strong read is also a right answer to an eventual one.
            None | Some(ConsistencyType::ReadConsistency(_)) => View::At(None),
            Some(ConsistencyType::ReadTime(time)) => View::At(Some(read_time("read_time", time)?)),
            Some(ConsistencyType::Transaction(id)) => View::Open(self.resume(&id).await?),
            Some(ConsistencyType::NewTransaction(options)) => View::New(self.begin(options).await?),
        })
    }

    async fn reader<'a>(&'a self, view: &'a mut View) -> Result<Reader<'a>> {
        match view {
            View::At(time) => self.database.reader(*time).await,
            View::Open(open) => open.transaction.reader(),
            View::New(transaction) => transaction.reader(),
        }
        .map_err(status_of)
    }

    /// Gives the id of a transaction that the call began.
    fn close(&self, view: View) -> Result<Bytes> {
        if let View::New(transaction) = view { self.keep(transaction) } else { Ok(Bytes::new()) }
    }

    fn batch(
        &self,
        query: &Query,
        results: &Results,
        mask: Option<&Mask>,
        read_time: i64,
    ) -> proto::QueryResultBatch {
        let result = |row: &gale_entities::Row| {
            let result = match query.select {
                Select::Entities => self.whole(&row.found, mask),
                _ => proto::EntityResult {
                    entity: Some(self.partition.projection(&row.found.entity)),
                    ..Default::default()
                },
            };
            proto::EntityResult { cursor: row.cursor.clone().into(), ..result }
        };
        let result_type = match query.select {
            Select::Entities => ResultType::Full,
            Select::Keys => ResultType::KeyOnly,
            Select::Properties(_) => ResultType::Projection,
        };
        let more = match results.more {
            More::NotFinished => MoreResultsType::NotFinished,
            More::AfterLimit => MoreResultsType::MoreResultsAfterLimit,
            More::AfterCursor => MoreResultsType::MoreResultsAfterCursor,
            More::None => MoreResultsType::NoMoreResults,
        };
        proto::QueryResultBatch {
            skipped_results: results.skipped as i32,
            skipped_cursor: results.skipped_cursor.clone().unwrap_or_default().into(),
            entity_result_type: result_type.into(),
            entity_results: results.rows.iter().map(result).collect(),
            end_cursor: results.cursor.clone().into(),
            more_results: more.into(),
            snapshot_version: read_time,
            read_time: Some(time(read_time)),
        }
    }

    fn whole(
        &self,
        Versioned { entity, version, created }: &Versioned,
        mask: Option<&Mask>,
    ) -> proto::EntityResult {
        let masked = mask.map(|mask| {
            let mut properties = entity.properties.clone();
            mask.keep(&mut properties);
            properties
        });
        proto::EntityResult {
            entity: Some(
                self.partition.entity(Some(&entity.key), masked.as_ref().unwrap_or(&entity.properties)),
            ),
            version: *version,
            create_time: Some(time(*created)),
            update_time: Some(time(*version)),
            cursor: Bytes::new(),
        }
    }

    fn missing(&self, key: &Key, version: i64) -> proto::EntityResult {
        proto::EntityResult {
            entity: Some(self.partition.entity(Some(key), &Vec::new())),
            version,
            ..Default::default()
        }
    }
}
