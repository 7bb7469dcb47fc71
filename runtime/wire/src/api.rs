//! Decodes a call, finds its database, and hands it to the function that answers it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use gale_entities::Database;
use gale_services::tables::AppTables;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::decoding::{LARGE_BYTES, decode};
use crate::status::invalid;
use crate::transactions::Transactions;
use crate::values::Partition;
use crate::{Result, Status, proto, status_of};

pub(crate) const METHODS: [&str; 8] = [
    "Lookup",
    "RunQuery",
    "RunAggregationQuery",
    "BeginTransaction",
    "Commit",
    "Rollback",
    "AllocateIds",
    "ReserveIds",
];
pub(crate) const MESSAGE_BYTES_MAX: usize = 10 << 20;
/// Decoded, a request is many times its size, so large ones take turns.
const LARGE_BYTES_AT_ONCE: usize = 3 * MESSAGE_BYTES_MAX;
const ARRIVING_BYTES_MAX: usize = 512 << 20;
const WAIT_FOR_ROOM_MAX: Duration = Duration::from_secs(30);
pub(crate) const PROJECT_BYTES_MAX: usize = 200;
const SWEEP_EVERY: Duration = Duration::from_secs(20);
const WARM_DATABASES_MAX: usize = 10_000;

pub trait Projects: Send + Sync + 'static {
    fn default_database<'a>(&'a self, project: &'a str) -> BoxFuture<'a, Result<Database>>;

    fn tables<'a>(&'a self, project: &'a str, instance: &'a str) -> BoxFuture<'a, Result<AppTables>>;
}

pub struct DatastoreApi {
    transactions: Transactions,
    /// For bodies as they are, and `room` for those that are decoded, which take far more.
    pub(crate) arriving: Semaphore,
    room: Semaphore,
    /// Used since the last sweep, and before it. A database that nobody holds must start again.
    warm: Mutex<[HashSet<Database>; 2]>,
}

pub(crate) struct Call<'a> {
    pub projects: &'a dyn Projects,
    pub method: &'static str,
    /// From the path, which gRPC's lacks.
    pub project: String,
}

/// What a call works on.
pub(crate) struct Target<'a> {
    pub database: Database,
    pub partition: Partition,
    pub transactions: &'a Transactions,
}

impl Default for DatastoreApi {
    fn default() -> Self {
        Self {
            transactions: Transactions::default(),
            arriving: Semaphore::new(ARRIVING_BYTES_MAX),
            room: Semaphore::new(LARGE_BYTES_AT_ONCE),
            warm: Mutex::default(),
        }
    }
}

impl DatastoreApi {
    /// Lets go of expired transactions and idle databases. It never returns.
    pub async fn keep_sweeping(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            self.transactions.sweep();
            let mut warm = self.warm.lock();
            warm[1] = std::mem::take(&mut warm[0]);
        }
    }

    pub(crate) async fn room_for(&self, size_bytes: usize) -> Result<Option<SemaphorePermit<'_>>> {
        if size_bytes < LARGE_BYTES {
            return Ok(None);
        }
        match tokio::time::timeout(WAIT_FOR_ROOM_MAX, self.room.acquire_many(size_bytes as u32)).await {
            Ok(Ok(room)) => Ok(Some(room)),
            _ => Err(Status::unavailable("too many large requests are waiting")),
        }
    }

    pub(crate) async fn call(&self, call: &Call<'_>, message: Bytes) -> Result<Bytes> {
        macro_rules! answer {
            ($request:ident, $function:ident) => {{
                let mut request: proto::$request = decode(stringify!($request), message)?;
                let (project, database) =
                    (std::mem::take(&mut request.project_id), std::mem::take(&mut request.database_id));
                let target = self.target(call, project, database).await?;
                Ok(Box::pin(target.$function(request)).await?.encode_to_vec().into())
            }};
        }
        match call.method {
            "Lookup" => answer!(LookupRequest, lookup),
            "RunQuery" => answer!(RunQueryRequest, run_query),
            "RunAggregationQuery" => answer!(RunAggregationQueryRequest, run_aggregation_query),
            "BeginTransaction" => answer!(BeginTransactionRequest, begin_transaction),
            "Commit" => answer!(CommitRequest, commit),
            "Rollback" => answer!(RollbackRequest, rollback),
            "AllocateIds" => answer!(AllocateIdsRequest, allocate_ids),
            "ReserveIds" => answer!(ReserveIdsRequest, reserve_ids),
            other => unreachable!("{other} is not among the methods"),
        }
    }

    async fn target(&self, call: &Call<'_>, stated: String, database: String) -> Result<Target<'_>> {
        let project = if stated.is_empty() { call.project.clone() } else { stated };
        if !(1..=PROJECT_BYTES_MAX).contains(&project.len()) {
            return Err(invalid(format!("a request needs a project id of 1 to {PROJECT_BYTES_MAX} bytes")));
        }
        if !call.project.is_empty() && call.project != project {
            return Err(invalid(format!(
                "the path names the project {}, and the body {project}",
                call.project
            )));
        }
        let default = call.projects.default_database(&project).await?;
        let found =
            if database.is_empty() { default } else { default.sibling(&database).map_err(status_of)? };
        let mut warm = self.warm.lock();
        if warm[0].len() < WARM_DATABASES_MAX && !warm[0].contains(&found) {
            warm[0].insert(found.clone());
        }
        Ok(Target {
            database: found,
            partition: Partition { project, database },
            transactions: &self.transactions,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_large_request_waits_30_seconds_for_room_and_a_small_one_needs_none() {
        let (api, began) = (DatastoreApi::default(), tokio::time::Instant::now());
        let taken = api.room_for(30 << 20).await.unwrap();
        api.room_for(100).await.unwrap();
        assert!(api.room_for(LARGE_BYTES).await.unwrap_err().message().contains("too many large requests"));
        assert_eq!(began.elapsed().as_secs(), 30);
        drop(taken);
        api.room_for(LARGE_BYTES).await.unwrap();
    }
}
