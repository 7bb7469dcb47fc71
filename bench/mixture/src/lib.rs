//! A little of each service, over a fixed set of keys, so that what it needs stored does not grow.

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use gale::datastore::{self, Entity, Key};
use gale::jobs::{self, Job, Output, Params};
use gale::memcache::Cache;
use gale::tables::{Change, Family, Rule, Schema, Table};
use gale::tasks::{self, Task};
use gale::{Result, blobs, fetch};
use serde::{Deserialize, Serialize};

const KEYS: u64 = 200;
const PAGES: Table = Table::new("pages");
const COUNTS: Cache<u64> = Cache::new("counts");

#[derive(Default, Serialize, Deserialize)]
struct Counter {
    n: i64,
}

impl Entity for Counter {
    const KIND: &str = "Counter";
}

#[derive(Serialize, Deserialize)]
struct Note(String);

impl Task for Note {
    const KIND: &str = "note";
}

gale::serve!(
    Router::new()
        .route("/", get(async || "here"))
        .route("/start", get(start))
        .route("/work/{number}", get(work))
        .merge(tasks::handler(async |Note(key)| COUNTS.increment(&key, 1).map(drop))),
    jobs: [total],
);

async fn start() -> Result<()> {
    PAGES.create(Schema::new().family(Family::new("text").rule(Rule::max_versions(1))))
}

async fn work(Path(number): Path<u64>, headers: axum::http::HeaderMap) -> Result<()> {
    let key = (number / 10 % KEYS).to_string();
    match number % 10 {
        0 => count(&key),
        1 | 2 => Counter::query().order_descending("n").limit(10).fetch().map(drop),
        3 | 4 => PAGES.write(&key, Change::new().set("text", "body", noise(20_000))),
        5 | 6 => PAGES.get(&key).map(drop),
        7 => fetch::get(format!("http://{}/", headers["host"].to_str()?)).await?.error_for_status().map(drop),
        8 if number % 500 == 8 => blobs::delete(&blobs::put("text/plain", noise(600_000))?.key),
        9 if number % 5000 == 9 => jobs::new("total").start().map(drop),
        _ => COUNTS.get(&key).map(|count| log::info!("{key} has {count:?}")),
    }
}

fn count(name: &str) -> Result<()> {
    let key = Key::<Counter>::named(name);
    datastore::transaction(|| {
        datastore::put(&key, &Counter { n: datastore::get(&key)?.unwrap_or_default().n + 1 })?;
        tasks::new(&Note(name.into())).add().map(drop)
    })
}

fn total(_: &Params) -> Result<Job> {
    let counts = jobs::map_entities(Counter::query(), |_, counter, out: &mut Output<String, i64>| {
        out.emit("all", counter.n);
        Ok(())
    });
    Ok(counts.reduce_by(|total, more| *total += more))
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    gale::fill_random(&mut bytes);
    bytes
}
