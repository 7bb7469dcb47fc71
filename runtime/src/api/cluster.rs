//! Messages about the nodes, GFS and Chubby.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct ClusterStatus {
    pub leader: Option<String>,
    /// The leader, once its scheduler is at work.
    pub scheduler: Option<String>,
    pub nodes: Vec<NodeStatus>,
    /// Unknown while no master answers, like `chunks`.
    pub under_replicated_chunks: Option<u64>,
    pub chunks: Option<u64>,
    pub chunks_in_bucket: Option<u64>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct NodeStatus {
    pub address: String,
    pub id: String,
    pub rack: Option<String>,
    pub release: String,
    pub state: NodeState,
    /// What follows is unknown of a node that does not answer.
    pub tablets: Option<usize>,
    pub chunks: Option<u64>,
    pub used_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Serving,
    Draining,
    /// It can be stopped for good.
    Drained,
    Silent,
}

#[derive(Serialize, Deserialize)]
pub struct TabletSummary {
    pub table: String,
    /// `None` for a table of the platform's.
    pub app: Option<String>,
    pub node: String,
    pub size_bytes: u64,
    pub calls_per_second: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Drain {
    /// Its address or its id.
    pub node: String,
    pub is_draining: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PathQuery {
    pub path: String,
}

#[derive(Serialize, Deserialize)]
pub struct GfsFile {
    pub path: String,
    /// Of its sealed chunks.
    pub bytes: u64,
    pub chunks: Vec<GfsChunk>,
}

#[derive(Serialize, Deserialize)]
pub struct GfsChunk {
    pub handle: String,
    /// Unknown until it is sealed.
    pub bytes: Option<u32>,
    pub replicas: Vec<String>,
    pub is_in_bucket: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GfsCheck {
    pub resume_collection: bool,
}

#[derive(Serialize, Deserialize)]
pub struct GfsChecked {
    pub files: u64,
    pub chunks: u64,
    pub bad_replicas_found: u64,
    /// This and the rest are after the repairs.
    pub bad_replicas: u64,
    pub under_replicated_chunks: u64,
    pub unreadable_files: Vec<String>,
    pub collection_halted: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ChubbyFile {
    pub path: String,
    pub bytes: usize,
    pub revision: u64,
}

#[derive(Serialize, Deserialize)]
pub struct ChubbyContents {
    pub hex: String,
    /// If it is text, or a record that has a form for people.
    pub text: Option<String>,
}
