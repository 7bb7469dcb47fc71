//! etcd's plain put, as the peer of a commit on a cluster.

use anyhow::Result;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::Channel;
use tonic_prost::ProstCodec;

#[derive(prost::Message)]
struct Put {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

pub async fn put(channel: Channel, rank: u64) -> Result<()> {
    let put = Put { key: format!("/bench/{rank}"), value: (0..100).map(|_| fastrand::lowercase()).collect() };
    let (mut etcd, path) = (Grpc::new(channel), PathAndQuery::from_static("/etcdserverpb.KV/Put"));
    etcd.ready().await?;
    etcd.unary(tonic::Request::new(put), path, ProstCodec::<Put, ()>::default()).await?;
    Ok(())
}
