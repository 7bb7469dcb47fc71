//! Stores what `examples/guestbook` does, many at a time.

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use gale::Timestamp;
use gale::datastore::{self, Entity};
use serde::{Deserialize, Serialize};

const GREETINGS_PER_COMMIT: usize = 500;

#[derive(Serialize, Deserialize)]
struct Greeting {
    author: String,
    text: String,
    at: Timestamp,
}

impl Entity for Greeting {
    const KIND: &str = "Greeting";
    const UNINDEXED: &[&str] = &["author", "text"];
}

gale::serve!(Router::new().route("/add/{count}", get(add)));

async fn add(Path(count): Path<usize>) -> gale::Result<()> {
    let greeting = |_| Greeting { author: "Anonymous".into(), text: "x".repeat(100), at: Timestamp::now() };
    (0..count / GREETINGS_PER_COMMIT).try_for_each(|_| {
        datastore::add_all(&Vec::from_iter((0..GREETINGS_PER_COMMIT).map(greeting))).map(drop)
    })
}
