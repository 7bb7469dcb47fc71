//! An app as it was written against format 1. It must build and run, unchanged, with every later SDK.

use std::time::Duration;

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use gale::datastore::{self, Entity, GeoPoint, Key};
use gale::jobs::{self, Job, Output, Params};
use gale::mail::Message;
use gale::memcache::Cache;
use gale::tables::{Aggregate, Change, Family, Rule, Schema, Table};
use gale::tasks::{self, Queue, Task};
use gale::{Result, Timestamp, blobs};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const READINGS: Table = Table::new("readings");

gale::serve!(
    Router::new()
        .route("/start", post(start))
        .route("/add/{year}", post(add))
        .route("/report", get(report))
        .route("/votes", post(votes))
        .merge(tasks::handler(lend)),
    jobs: [years],
);

#[derive(Serialize, Deserialize)]
struct Book {
    shelf: String,
    year: i64,
    price: f64,
    is_lent: bool,
    bought: Timestamp,
    place: GeoPoint,
    tags: Vec<String>,
    blurb: Option<String>,
}

impl Entity for Book {
    const KIND: &str = "Book";
    const UNINDEXED: &[&str] = &["blurb"];
}

#[derive(Serialize, Deserialize)]
struct Lend(String);

impl Task for Lend {
    const KIND: &str = "lend";
}

async fn start() -> Result<()> {
    let air = Family::new("air").rule(Rule::max_versions(2));
    READINGS.create(Schema::new().family(air).family(Family::new("sum").aggregate(Aggregate::Sum)))?;
    Message::new("Grüße").to("zoe@a.example").text("The library is open.").send()?;
    log::warn!("the library is open");
    blobs::put("text/plain", "small")?;
    blobs::put("text/csv", "large,".repeat(100_000)).map(drop)
}

async fn add(Path(year): Path<i64>) -> Result<()> {
    let (name, bought) = (format!("Zoë {year}"), Timestamp::default() + Duration::from_secs(year as u64));
    let book = Book {
        shelf: "x".into(),
        year,
        price: 9.5,
        is_lent: false,
        bought,
        place: GeoPoint { latitude: 48.1, longitude: 11.6 },
        tags: vec!["a".into(), "b".into()],
        blurb: (year % 2 == 0).then(|| "long ".repeat(400)),
    };
    datastore::transaction(|| {
        datastore::put(&Key::named(&name), &book)?;
        tasks::new(&Lend(name.clone())).add()
    })?;
    Queue::new("votes").pull_task().body(year.to_string()).tag("a").add()?;
    let first = Timestamp::default();
    READINGS.write("roof", Change::new().set_at("air", "c", bought, name).add("sum", "n", first, year))
}

async fn lend(Lend(name): Lend) -> Result<()> {
    let key = Key::<Book>::named(name);
    datastore::get(&key)?.map_or(Ok(()), |book| datastore::put(&key, &Book { is_lent: true, ..book }))
}

async fn report() -> Result<Json<Value>> {
    let books = Book::query().equal("shelf", "x").order_descending("year").fetch()?;
    let cells = READINGS.get("roof")?.map(|row| row.cells).unwrap_or_default();
    let blob = |info: &blobs::Info| Ok(json!([info.content_type, info.md5, blobs::get(&info.key)?.len()]));
    let mut blobs = blobs::list(None, 10)?.iter().map(blob).collect::<Result<Vec<_>>>()?;
    blobs.sort_by_key(Value::to_string);
    Ok(Json(json!({
        "books": Vec::from_iter(books.entities()),
        "cells": Vec::from_iter(cells.iter().map(|cell| json!([cell.timestamp_micros, cell.value.to_vec()]))),
        "blobs": blobs,
        "secret": gale::env("KEY"),
        "cache works": Cache::<u64>::new("").increment("n", 1)? > 0,
    })))
}

async fn votes() -> Result<Json<Vec<String>>> {
    let leased = Queue::new("votes").lease_tagged("a", 10, Duration::from_secs(60))?;
    Ok(Json(leased.iter().map(|task| String::from_utf8_lossy(&task.body).into()).collect()))
}

fn years(_: &Params) -> Result<Job> {
    let books = jobs::map_entities(Book::query(), |_, book, out: &mut Output<String, i64>| {
        out.emit(&book.shelf, book.year);
        Ok(())
    });
    Ok(books.reduce(|shelf, years, out: &mut Output<String, i64>| {
        out.emit(&shelf, years.sum());
        Ok(())
    }))
}
