//! Cloud Bigtable's v2 data API and its table-admin API, over gRPC.

mod admin;
mod chunks;
mod data;
mod filters;
mod framing;
mod mutations;
mod names;
mod schemas;

use std::error::Error;

use bytes::Bytes;
use framing::Reply;
use http::{Request, Response};
use tokio::sync::Semaphore;

use crate::decoding::decode;
use crate::{Body, Projects, Result, Status, refusal};
pub use names::instance_of;

/// Room for the largest change to a row.
const WRITE_BYTES_MAX: usize = 128 << 20;
const OTHER_BYTES_MAX: usize = 8 << 20;
/// Of the large requests that are being read or answered.
const LARGE_BYTES_AT_ONCE: usize = 4 * WRITE_BYTES_MAX;

#[allow(clippy::enum_variant_names, reason = "the names are Google's")]
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/google.bigtable.v2.rs"));

    pub mod admin {
        include!(concat!(env!("OUT_DIR"), "/google.bigtable.admin.v2.rs"));
    }
}

pub struct BigtableApi {
    room: Semaphore,
}

impl Default for BigtableApi {
    fn default() -> Self {
        Self { room: Semaphore::new(LARGE_BYTES_AT_ONCE) }
    }
}

impl BigtableApi {
    pub fn serves(path: &str) -> bool {
        path.starts_with("/google.bigtable.")
    }

    pub async fn answer<B>(&self, projects: &dyn Projects, request: Request<B>) -> Response<Body>
    where
        B: http_body::Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>,
    {
        let (head, body) = request.into_parts();
        let answer = async {
            let path = head.uri.path();
            let size_bytes_max = if path.contains("Mutate") || path.contains("Write") {
                WRITE_BYTES_MAX
            } else {
                OTHER_BYTES_MAX
            };
            let (message, _room) = framing::read(body, size_bytes_max, &self.room).await?;
            call(projects, path, message).await
        };
        Box::pin(answer).await.map_or_else(|status| refusal(&head.headers, &status), Reply::into_response)
    }
}

async fn call(projects: &dyn Projects, path: &str, message: Bytes) -> Result<Reply> {
    macro_rules! route {
        ($service:literal, $package:literal, $($method:literal => $function:path),+) => {
            match path.strip_prefix(concat!("/", $package, ".", $service, "/")) {
                $(Some($method) => {
                    let request = decode(concat!($package, ".", $method, "Request"), message)?;
                    return Box::pin($function(projects, request)).await;
                })+
                _ => {}
            }
        };
    }
    route!("Bigtable", "google.bigtable.v2",
        "ReadRows" => data::read_rows,
        "SampleRowKeys" => data::sample_row_keys,
        "MutateRow" => data::mutate_row,
        "MutateRows" => data::mutate_rows,
        "CheckAndMutateRow" => data::check_and_mutate_row,
        "ReadModifyWriteRow" => data::read_modify_write_row,
        "PingAndWarm" => data::ping_and_warm
    );
    route!("BigtableTableAdmin", "google.bigtable.admin.v2",
        "CreateTable" => admin::create_table,
        "GetTable" => admin::get_table,
        "ListTables" => admin::list_tables,
        "DeleteTable" => admin::delete_table,
        "ModifyColumnFamilies" => admin::modify_column_families,
        "DropRowRange" => admin::drop_row_range,
        "GenerateConsistencyToken" => admin::generate_consistency_token,
        "CheckConsistency" => admin::check_consistency
    );
    Err(Status::unimplemented(format!("there is no method {path}")))
}
