//! The fields of etcd's v3 API that the cell uses, by their numbers in its `rpc.proto` and
//! `kv.proto`. One member of a `oneof` has the same encoding as an optional field.

use bytes::Bytes;
use prost::Message;

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Header {
    #[prost(uint64, tag = 1)]
    pub cluster_id: u64,
    #[prost(uint64, tag = 3)]
    pub revision: u64,
    #[prost(uint64, tag = 4)]
    pub raft_term: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct KeyValue {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(uint64, tag = 3)]
    pub mod_revision: u64,
    #[prost(bytes = "bytes", tag = 5)]
    pub value: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct Range {
    #[prost(bytes = "vec", tag = 1)]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    pub range_end: Vec<u8>,
    #[prost(uint64, tag = 3)]
    pub limit: u64,
    #[prost(uint64, tag = 4)]
    pub revision: u64,
    #[prost(bool, tag = 8)]
    pub keys_only: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct RangeResponse {
    #[prost(message, required, tag = 1)]
    pub header: Header,
    #[prost(message, repeated, tag = 2)]
    pub kvs: Vec<KeyValue>,
    #[prost(bool, tag = 3)]
    pub more: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Put {
    #[prost(bytes = "vec", tag = 1)]
    pub key: Vec<u8>,
    #[prost(bytes = "bytes", tag = 2)]
    pub value: Bytes,
    #[prost(uint64, tag = 3)]
    pub lease: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct DeleteRange {
    #[prost(bytes = "vec", tag = 1)]
    pub key: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Operation {
    #[prost(message, optional, tag = 1)]
    pub range: Option<Range>,
    #[prost(message, optional, tag = 2)]
    pub put: Option<Put>,
    #[prost(message, optional, tag = 3)]
    pub delete_range: Option<DeleteRange>,
}

#[derive(Clone, PartialEq, Message)]
pub struct OperationResponse {
    #[prost(message, optional, tag = 1)]
    pub range: Option<RangeResponse>,
}

pub const TARGET_MOD_REVISION: i32 = 2;

/// Tests for equality. An absent key has revision zero.
#[derive(Clone, PartialEq, Message)]
pub struct Compare {
    #[prost(int32, tag = 2)]
    pub target: i32,
    #[prost(bytes = "vec", tag = 3)]
    pub key: Vec<u8>,
    #[prost(uint64, optional, tag = 6)]
    pub mod_revision: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Txn {
    #[prost(message, repeated, tag = 1)]
    pub compare: Vec<Compare>,
    #[prost(message, repeated, tag = 2)]
    pub success: Vec<Operation>,
    #[prost(message, repeated, tag = 3)]
    pub failure: Vec<Operation>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TxnResponse {
    #[prost(message, required, tag = 1)]
    pub header: Header,
    #[prost(bool, tag = 2)]
    pub succeeded: bool,
    #[prost(message, repeated, tag = 3)]
    pub responses: Vec<OperationResponse>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Watch {
    #[prost(message, required, tag = 1)]
    pub create: WatchCreate,
}

#[derive(Clone, PartialEq, Message)]
pub struct WatchCreate {
    #[prost(bytes = "vec", tag = 1)]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    pub range_end: Vec<u8>,
    #[prost(uint64, tag = 3)]
    pub start_revision: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct WatchResponse {
    #[prost(bool, tag = 3)]
    pub created: bool,
    #[prost(bool, tag = 4)]
    pub canceled: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct LeaseGrant {
    #[prost(uint64, tag = 1)]
    pub seconds: u64,
}

/// Renews a lease, or revokes it.
#[derive(Clone, PartialEq, Message)]
pub struct Lease {
    #[prost(uint64, tag = 1)]
    pub id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct LeaseResponse {
    #[prost(message, required, tag = 1)]
    pub header: Header,
    #[prost(uint64, tag = 2)]
    pub id: u64,
    #[prost(int64, tag = 3)]
    pub seconds: i64,
}
