//! Loads a server of the Datastore API over gRPC, and prints the calls that it answered each second.
//! It fails at the first answer that is an error or has the wrong entities.

mod etcd;

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use googleapis_tonic_google_datastore_v1::google::datastore::v1 as proto;
use proto::key::path_element::IdType;
use proto::value::ValueType;
use tokio::task::JoinSet;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};

const PROJECT: &str = "bench";
const KIND: &str = "Item";
const RESULTS: u64 = 10;
const FILL_BATCH: u64 = 500;

type Client = proto::datastore_client::DatastoreClient<InterceptedService<Channel, Token>>;

#[derive(Clone)]
struct Token(Option<tonic::metadata::AsciiMetadataValue>);

impl Interceptor for Token {
    fn call(&mut self, mut request: tonic::Request<()>) -> tonic::Result<tonic::Request<()>> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}

#[derive(Clone, Parser)]
struct Arguments {
    address: String,
    work: Work,
    /// How many entities there are, or `fill` makes
    #[arg(long)]
    entities: u64,
    #[arg(long, default_value_t = 5)]
    seconds: u64,
    /// Calls under way at once
    #[arg(long, default_value_t = 32)]
    callers: u64,
    /// The admin token, for a node
    #[arg(long)]
    token: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Work {
    Fill,
    Get,
    Put,
    Query,
    /// For a server that is etcd
    EtcdPut,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let channel = Endpoint::new(format!("http://{}", arguments.address))?.connect().await?;
    let token = arguments.token.as_ref().map(|token| format!("Bearer {token}").parse()).transpose()?;
    let mut client = Client::new(InterceptedService::new(channel.clone(), Token(token)));
    if let Work::Fill = arguments.work {
        for first in (0..arguments.entities).step_by(FILL_BATCH as usize) {
            put(&mut client, first..arguments.entities.min(first + FILL_BATCH)).await?;
        }
        return Ok(());
    }
    let began = Instant::now();
    let callers: JoinSet<_> = (0..arguments.callers)
        .map(|caller| keep_calling(client.clone(), channel.clone(), arguments.clone(), caller))
        .collect();
    let calls = callers.join_all().await.into_iter().sum::<Result<u64>>()?;
    println!("{}", calls as f64 / began.elapsed().as_secs_f64());
    Ok(())
}

async fn keep_calling(
    mut client: Client,
    channel: Channel,
    arguments: Arguments,
    caller: u64,
) -> Result<u64> {
    let Arguments { work, entities, seconds, callers, .. } = arguments;
    let (end, mut calls) = (Instant::now() + Duration::from_secs(seconds), 0);
    while Instant::now() < end {
        // Each caller has entities of its own, so that no write waits for another's lock.
        let rank = fastrand::u64(..(entities - RESULTS) / callers) * callers + caller;
        match work {
            Work::Get => get(&mut client, rank).await?,
            Work::Put | Work::Fill => put(&mut client, rank..rank + 1).await?,
            Work::Query => query(&mut client, rank).await?,
            Work::EtcdPut => etcd::put(channel.clone(), rank).await?,
        }
        calls += 1;
    }
    Ok(calls)
}

/// Ids are scattered, as allocated ones are, so entities of adjacent ranks lie far apart.
fn key(rank: u64) -> proto::Key {
    let id = (rank + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) % (1 << 52);
    proto::Key {
        partition_id: Some(proto::PartitionId { project_id: PROJECT.into(), ..Default::default() }),
        path: vec![proto::key::PathElement { kind: KIND.into(), id_type: Some(IdType::Id(id as i64)) }],
    }
}

fn value(value: ValueType) -> proto::Value {
    proto::Value { value_type: Some(value), ..Default::default() }
}

async fn put(client: &mut Client, ranks: Range<u64>) -> Result<()> {
    let upsert = |rank| {
        let text = value(ValueType::StringValue((0..100).map(|_| fastrand::lowercase()).collect()));
        let properties = [
            ("rank".into(), value(ValueType::IntegerValue(rank as i64))),
            ("score".into(), value(ValueType::IntegerValue(fastrand::i64(..)))),
            ("text".into(), proto::Value { exclude_from_indexes: true, ..text }),
        ];
        let entity = proto::Entity { key: Some(key(rank)), properties: properties.into() };
        proto::Mutation { operation: Some(proto::mutation::Operation::Upsert(entity)), ..Default::default() }
    };
    let request = proto::CommitRequest {
        project_id: PROJECT.into(),
        mode: proto::commit_request::Mode::NonTransactional.into(),
        mutations: ranks.map(upsert).collect(),
        ..Default::default()
    };
    client.commit(request).await?;
    Ok(())
}

async fn get(client: &mut Client, rank: u64) -> Result<()> {
    let request =
        proto::LookupRequest { project_id: PROJECT.into(), keys: vec![key(rank)], ..Default::default() };
    check(&client.lookup(request).await?.into_inner().found, rank..rank + 1)
}

/// The ten entities from this rank on.
async fn query(client: &mut Client, rank: u64) -> Result<()> {
    let property = Some(proto::PropertyReference { name: "rank".into() });
    let from_rank = proto::PropertyFilter {
        property: property.clone(),
        op: proto::property_filter::Operator::GreaterThanOrEqual.into(),
        value: Some(value(ValueType::IntegerValue(rank as i64))),
    };
    let query = proto::Query {
        kind: vec![proto::KindExpression { name: KIND.into() }],
        filter: Some(proto::Filter {
            filter_type: Some(proto::filter::FilterType::PropertyFilter(from_rank)),
        }),
        order: vec![proto::PropertyOrder {
            property,
            direction: proto::property_order::Direction::Ascending.into(),
        }],
        limit: Some(RESULTS as i32),
        ..Default::default()
    };
    let query_type = Some(proto::run_query_request::QueryType::Query(query));
    let request = proto::RunQueryRequest { project_id: PROJECT.into(), query_type, ..Default::default() };
    let batch = client.run_query(request).await?.into_inner().batch.unwrap_or_default();
    check(&batch.entity_results, rank..rank + RESULTS)
}

fn check(results: &[proto::EntityResult], ranks: Range<u64>) -> Result<()> {
    let found = results
        .iter()
        .filter_map(|result| result.entity.as_ref()?.properties.get("rank")?.value_type.clone());
    ensure!(
        found.eq(ranks.clone().map(|rank| ValueType::IntegerValue(rank as i64))),
        "the answer for {ranks:?} is wrong"
    );
    Ok(())
}
