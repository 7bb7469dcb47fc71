//! Reads all of a query's results, or all of a database's entities, a batch at a time.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use gale_entities::{KEY_PROPERTY, is_reserved};
use gale_wire::proto::key::path_element::IdType;
use gale_wire::proto::query_result_batch::MoreResultsType;
use gale_wire::proto::read_options::ConsistencyType;
use gale_wire::proto::run_query_request::QueryType;
use gale_wire::proto::{self, RunQueryRequest, RunQueryResponse};

use super::endpoint::Endpoint;
use super::portable::Portable;

/// Google's emulators would give a whole database in one answer.
const PAGE_ENTITIES: i32 = 1000;

#[derive(clap::Args)]
pub struct Selection {
    /// Only this namespace, where '' is the default one. May be repeated [default: all]
    #[arg(long = "namespace", value_name = "NAME")]
    namespaces: Vec<String>,
    /// Only this kind. May be repeated [default: all]
    #[arg(long = "kind", value_name = "KIND")]
    kinds: Vec<String>,
}

pub struct Scan<'a> {
    endpoint: &'a Endpoint,
    /// If so, every read is at the time of the first.
    is_snapshot: bool,
    read_options: Option<proto::ReadOptions>,
}

impl<'a> Scan<'a> {
    pub fn new(endpoint: &'a Endpoint, is_snapshot: bool) -> Self {
        Self { endpoint, is_snapshot, read_options: None }
    }

    /// Gives the answer without its query, and the request for the rest if there is any.
    pub async fn batch(
        &mut self,
        mut request: RunQueryRequest,
    ) -> Result<(RunQueryResponse, Option<RunQueryRequest>)> {
        request.read_options.clone_from(&self.read_options);
        let mut response: RunQueryResponse = self.endpoint.call("runQuery", &request).await?;
        let batch = response.batch.get_or_insert_default();
        if self.is_snapshot && self.read_options.is_none() {
            self.read_options =
                Some(proto::ReadOptions { consistency_type: batch.read_time.map(ConsistencyType::ReadTime) });
        }
        let mut query = match (request.query_type.take(), response.query.take()) {
            _ if batch.more_results() != MoreResultsType::NotFinished => return Ok((response, None)),
            (Some(QueryType::Query(query)), _) => query,
            (_, parsed) => parsed.context("the server did not say how the query goes on")?,
        };
        ensure!(query.start_cursor != batch.end_cursor, "the server gives the same batch again");
        query.start_cursor = batch.end_cursor.clone();
        query.offset -= batch.skipped_results;
        query.limit = query.limit.map(|limit| limit - batch.entity_results.len() as i32);
        Ok((response, Some(RunQueryRequest { query_type: Some(QueryType::Query(query)), ..request })))
    }

    /// Leaves out the kinds that are Datastore's own, such as Google's statistics.
    pub async fn entities(
        mut self,
        selection: Selection,
        mut take: impl AsyncFnMut(Portable) -> Result<()>,
    ) -> Result<()> {
        let namespaces =
            if selection.namespaces.is_empty() { self.namespaces().await? } else { selection.namespaces };
        let [namespaces, kinds] = [namespaces, selection.kinds].map(BTreeSet::from_iter);
        let mut kinds: Vec<_> = kinds.into_iter().map(|name| vec![proto::KindExpression { name }]).collect();
        if kinds.is_empty() {
            kinds.push(Vec::new());
        }
        for namespace in namespaces.iter().filter(|namespace| !is_reserved(namespace)) {
            for kind in &kinds {
                let take_own = async |entity: proto::Entity| {
                    let is_own = entity
                        .key
                        .iter()
                        .flat_map(|key| &key.path)
                        .all(|element| !is_reserved(&element.kind));
                    if is_own { take(Portable::new(entity)).await } else { Ok(()) }
                };
                self.all(namespace, proto::Query { kind: kind.clone(), ..Default::default() }, take_own)
                    .await?;
            }
        }
        Ok(())
    }

    async fn namespaces(&mut self) -> Result<Vec<String>> {
        let key =
            proto::Projection { property: Some(proto::PropertyReference { name: KEY_PROPERTY.into() }) };
        let kind = vec![proto::KindExpression { name: "__namespace__".into() }];
        let mut names = Vec::new();
        let take = async |entity: proto::Entity| {
            names.push(match entity.key.and_then(|mut key| key.path.pop()?.id_type) {
                Some(IdType::Name(name)) => name,
                _ => String::new(),
            });
            Ok(())
        };
        let listed =
            self.all("", proto::Query { kind, projection: vec![key], ..Default::default() }, take).await;
        listed.map_err(|error| {
            if super::endpoint::is_refused_as(&error, &[gale_wire::Code::InvalidArgument, gale_wire::Code::Unimplemented]) {
                error.context("the server does not list its namespaces; name each with --namespace, where '' is the default one")
            } else {
                error
            }
        })?;
        Ok(names)
    }

    async fn all(
        &mut self,
        namespace: &str,
        mut query: proto::Query,
        mut take: impl AsyncFnMut(proto::Entity) -> Result<()>,
    ) -> Result<()> {
        query.limit = Some(PAGE_ENTITIES);
        loop {
            let (response, rest) =
                self.batch(self.endpoint.query_request(namespace, QueryType::Query(query.clone()))).await?;
            let batch = response.batch.unwrap_or_default();
            // The emulators never say that there are no more.
            let is_last = rest.is_none()
                && (batch.entity_results.is_empty()
                    || batch.more_results() == MoreResultsType::NoMoreResults);
            for entity in batch.entity_results.into_iter().filter_map(|result| result.entity) {
                take(entity).await?;
            }
            if is_last {
                return Ok(());
            }
            ensure!(
                query.start_cursor != batch.end_cursor && !batch.end_cursor.is_empty(),
                "the server gives no cursor to go on from"
            );
            query.start_cursor = batch.end_cursor;
        }
    }
}
