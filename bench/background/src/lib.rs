//! Tasks that only count themselves, and blobs that only pass through.

use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use gale::blobs::{self, Upload};
use gale::memcache::Cache;
use gale::tasks::{self, Task};
use serde::{Deserialize, Serialize};

const COUNTS: Cache<u64> = Cache::new("counts");

#[derive(Serialize, Deserialize)]
struct Work {
    text: String,
}

impl Task for Work {
    const KIND: &str = "work";
    const QUEUE: &str = "work";
}

gale::serve!(
    Router::new()
        .route("/add/{hundreds}", get(add))
        .route("/done", get(async || COUNTS.increment("done", 0).map(|count| count.to_string())))
        .merge(tasks::handler(async |_: Work| COUNTS.increment("done", 1).map(drop)))
        .route("/upload-url", get(async || blobs::upload_url("/uploaded").create()))
        .route("/uploaded", post(async |upload: Upload| upload.files[0].1.key.clone()))
        .route("/blobs/{key}", get(async |Path(key): Path<String>| blobs::serve(key)))
        .route("/delete/{key}", get(async |Path(key): Path<String>| blobs::delete(&key)))
);

async fn add(Path(hundreds): Path<usize>) -> gale::Result<()> {
    let work = Work { text: "x".repeat(100) };
    (0..hundreds).try_for_each(|_| tasks::add_all((0..100).map(|_| tasks::new(&work))).map(drop))
}
