//! What a job needs of the app's code.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gale_bigtable::RowRange;
use gale_bigtable::wide::Filter;
use gale_entities::Query;
use serde::{Deserialize, Serialize};

use super::Port;
use crate::Result;

/// One version's. The sandbox implements this.
#[async_trait]
pub trait JobCode: Send + Sync {
    async fn describe(&self, call: &Call) -> Result<Description>;

    /// Runs in a new sandbox, and calls [`Port::begin`] once it may have one. The future lets its
    /// caller run every few milliseconds, whatever the app does.
    async fn run(&self, call: &Call, orders: Orders, port: Arc<Port>) -> Result<(), Halt>;
}

/// The version whose code a job runs, from start to end.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub service: String,
    pub version: String,
    /// Of its code and settings. It stays the same if only other files are deployed under its name.
    pub fingerprint: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub params: Vec<(String, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    pub source: Source,
    pub shape: Shape,
    /// For one record.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Source {
    Lines,
    Entities { database: String, query: Box<Query> },
    Rows { table: String, ranges: Vec<RowRange>, filter: Filter },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    MapOnly,
    MapReduce { partitions: Option<u32> },
    Update { rate: Option<f64> },
}

#[derive(Clone, Copy)]
pub struct Orders {
    pub is_reduce: bool,
    pub flushes_each_batch: bool,
    pub is_dry_run: bool,
}

/// Why the app's code did not run to the end.
pub enum Halt {
    /// By its own fault.
    Failed(String),
    Passing(String),
}

impl Shape {
    pub(super) fn is_update(self) -> bool {
        matches!(self, Self::Update { .. })
    }

    pub(super) fn has_reduce(self) -> bool {
        matches!(self, Self::MapReduce { .. })
    }
}
