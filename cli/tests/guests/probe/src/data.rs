//! The routes that use Datastore.

use axum::body::Body;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use gale::datastore::{self, Entity, Key};
use gale::{Error, ErrorKind, Result, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub fn routes() -> Router {
    Router::new()
        .route(
            "/counter",
            get(async || Ok::<_, Error>(Json(datastore::get(&counter())?.unwrap_or_default().value))),
        )
        .route("/increment", get(async || increment().map(Json)))
        .route("/lock-and-spin", get(lock_and_spin))
        .route("/older-struct", get(older_struct))
        .route("/family", get(family))
        .route("/rollback", get(rollback))
        .route("/many", get(many))
        .route("/types", get(types))
}

#[derive(Default, Serialize, Deserialize)]
struct Counter {
    value: i64,
}

impl Entity for Counter {
    const KIND: &str = "Counter";
}

#[derive(Serialize, Deserialize)]
struct NewerCounter {
    value: i64,
    since: Timestamp,
    twin: Key<Counter>,
}

impl Entity for NewerCounter {
    const KIND: &str = "Counter";
}

fn counter() -> Key<Counter> {
    Key::named("counter")
}

fn increment() -> Result<i64> {
    datastore::transaction(|| {
        let value = datastore::get(&counter())?.unwrap_or_default().value + 1;
        datastore::put(&counter(), &Counter { value })?;
        Ok(value)
    })
}

async fn lock_and_spin() -> Body {
    super::after_a_start(|| {
        let locked = datastore::transaction(|| {
            datastore::get(&counter())?;
            log::info!("locked");
            Ok(super::spin())
        });
        locked.unwrap()
    })
}

async fn older_struct() -> Result<Json<Value>> {
    let key = Key::named("counter");
    datastore::put(
        &key,
        &NewerCounter { value: 1, since: "2020-02-03T04:05:06Z".parse()?, twin: Key::with_id(9) },
    )?;
    increment()?;
    let by_time = NewerCounter::query()
        .less_than("since", Timestamp::now())
        .first()?
        .map(|(_, found)| (found.value, found.since));
    let by_key = NewerCounter::query().equal("twin", Key::<Counter>::with_id(9)).keys()?.len();
    datastore::replace(&counter(), &Counter::default())?;
    let after_replace = datastore::get(&key).err().map(|error| error.kind() == ErrorKind::Conversion);
    Ok(Json(json!([by_time, by_key, after_replace])))
}

async fn family() -> Result<Json<Value>> {
    let parent = Key::<Counter>::named("parent");
    let child = datastore::transaction(|| datastore::add_child(&parent, &Counter { value: 1 }))?;
    let sibling = Key::named("sibling").under(&parent);
    datastore::insert(&sibling, &Counter { value: 2 })?;
    let twice = datastore::insert(&sibling, &Counter { value: 3 })
        .err()
        .map(|error| error.kind() == ErrorKind::AlreadyExists);
    datastore::add(&Counter { value: 4 })?;
    let below: Vec<_> =
        Counter::query().ancestor(&parent).fetch()?.entities().map(|found| found.value).collect();
    datastore::delete(&child)?;
    let left: Vec<_> = datastore::get_all([&child, &sibling])?
        .into_iter()
        .map(|found| found.map(|found| found.value))
        .collect();
    Ok(Json(json!([child.parent() == Some(parent), twice, below, left])))
}

async fn rollback() -> Result<Json<Value>> {
    let fail_after_writing = || {
        datastore::transaction(|| {
            datastore::put(&counter(), &Counter { value: 100 })?;
            Err::<(), _>(Error::new(StatusCode::CONFLICT, "no"))
        })
    };
    let alone = fail_after_writing().is_err() && datastore::get(&counter())?.is_none();
    let nested = datastore::transaction(|| {
        increment()?;
        assert!(fail_after_writing().is_err());
        increment()
    })?;
    Ok(Json(json!([alone, nested, datastore::get(&counter())?.map(|found| found.value)])))
}

async fn many() -> Result<Json<Value>> {
    let keys = datastore::add_all(&(0..2500).map(|value| Counter { value }).collect::<Vec<_>>())?;
    let found = datastore::get_all(&keys)?.into_iter().flatten().count();
    let query = Counter::query().at_least("value", 100).order_descending("value").limit(2000);
    let first = query.clone().fetch()?;
    let rest = query.after(first.next).fetch()?;
    datastore::delete_all(&keys)?;
    Ok(Json(json!([
        found,
        first.items.len(),
        rest.items.len(),
        rest.items[0].1.value,
        rest.next,
        Counter::query().keys()?
    ])))
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Sample {
    blob: axum::body::Bytes,
    key: Key<Counter>,
    rest: Value,
}

impl Entity for Sample {
    const KIND: &str = "Sample";
    const UNINDEXED: &[&str] = &["blob"];
}

async fn types() -> Result<Json<Value>> {
    let rest = json!({"list": [null, true, -1, 0.5, "é", {"inner": []}], "empty": {}});
    let sample = Sample { blob: vec![0; 2000].into(), key: Key::with_id(-3).under(&counter()), rest };
    let key = datastore::add(&sample)?;
    let found = Sample::query().equal("rest.list", 0.5).first()?;
    Ok(Json(json!([datastore::get(&key)?.as_ref() == Some(&sample), found == Some((key, sample))])))
}
