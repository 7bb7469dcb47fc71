//! Tasks and cron. Each call that reaches a handler is kept as an entity, for the tests to read.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::{Path, Query};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use gale::datastore::{self, Entity, Key};
use gale::tasks::{self, Attempt, Draft, Queue, Task};
use gale::{Error, Result, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Serialize, Deserialize)]
struct Call {
    at: Timestamp,
    json: String,
}

impl Entity for Call {
    const KIND: &str = "Call";
    const UNINDEXED: &[&str] = &["json"];
}

/// As a task it stores itself, in the namespace that it runs in.
#[derive(Serialize, Deserialize)]
struct Mark {
    id: String,
}

impl Entity for Mark {
    const KIND: &str = "Mark";
}

impl Task for Mark {
    const KIND: &str = "mark";
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wanted {
    queue: Option<String>,
    path: Option<String>,
    method: Option<String>,
    name: Option<String>,
    tag: Option<String>,
    target: Option<String>,
    is_pull: bool,
    delay_ms: u64,
    body: String,
    size: Option<usize>,
    headers: Vec<(String, String)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Plan {
    /// The statuses of a task's tries, with commas between. The last one repeats.
    answers: String,
    /// It waits until there is a mark with this id.
    until: Option<String>,
}

pub fn routes() -> Router {
    Router::new()
        .route("/work", any(work))
        .route("/_ah/queue/{queue}", any(work))
        .route("/only-tasks", any(async |_: Attempt| "ok"))
        .route("/only-cron", any(async |_: gale::cron::Cron| "ok"))
        .route("/calls", get(calls))
        .route("/marks", get(marks))
        .route("/marks/{id}", any(async |Path(id)| mark(Mark { id }).await))
        .route(
            "/tasks/add",
            post(async |Json(all): Json<Vec<Wanted>>| answer(tasks::add_all(all.into_iter().map(draft)))),
        )
        .route(
            "/tasks/transaction/{id}/{way}",
            get(async |Path((id, way)): Path<(String, String)>| answer(transact(&id, &way))),
        )
        .route(
            "/tasks/pull/{queue}",
            get(async |Path(queue): Path<String>| answer(pull(&Queue::named(queue)))),
        )
        .merge(tasks::handler(mark))
}

pub fn answer(outcome: Result<impl Serialize>) -> Json<Value> {
    Json(outcome.map_or_else(|error| json!({ "error": format!("{error:?}") }), |value| json!(value)))
}

fn draft(wanted: Wanted) -> Draft {
    let method = wanted.method.map_or(Method::POST, |method| method.parse().unwrap());
    let queue = wanted.queue.unwrap_or("default".into());
    let mut draft = match wanted.is_pull {
        true => Queue::named(queue).pull_task(),
        false => tasks::request(method, wanted.path.unwrap_or_default()).queue(queue),
    };
    draft = wanted.name.into_iter().fold(draft, Draft::name);
    draft = wanted.tag.into_iter().fold(draft, Draft::tag);
    draft = wanted.target.into_iter().fold(draft, Draft::target);
    draft = wanted.headers.into_iter().fold(draft, |draft, (name, value)| draft.header(name, value));
    draft
        .delay(Duration::from_millis(wanted.delay_ms))
        .body(wanted.size.map_or(wanted.body, |size| "x".repeat(size)))
}

async fn work(
    method: Method,
    uri: Uri,
    Query(plan): Query<Plan>,
    headers: HeaderMap,
    body: String,
) -> Result<StatusCode> {
    let headers: BTreeMap<_, _> =
        headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
    let at = Timestamp::now();
    let call = json!({
        "at": at.as_micros(),
        "request": format!("{method} {}", uri.path_and_query().unwrap()),
        "version": gale::env("GAE_VERSION"),
        "headers": headers,
        "body": body,
    });
    datastore::add(&Call { at, json: call.to_string() })?;
    while let Some(id) = &plan.until
        && datastore::get(&Key::<Mark>::named(id))?.is_none()
    {
        gale::sleep(Duration::from_millis(50)).await;
    }
    let retries = headers.get("x-appengine-taskretrycount").map_or(0, |count| count.parse().unwrap());
    let status = plan.answers.split(',').take(retries + 1).last().and_then(|status| status.parse().ok());
    Ok(status.unwrap_or(StatusCode::OK))
}

async fn calls() -> Result<Json<Vec<Value>>> {
    let calls =
        Call::query().order_ascending("at").iter().map(|found| Ok(serde_json::from_str(&found?.1.json)?));
    calls.collect::<Result<_>>().map(Json)
}

async fn mark(mark: Mark) -> Result<()> {
    datastore::put(&Key::named(&mark.id), &mark)
}

async fn marks(Query(query): Query<BTreeMap<String, String>>) -> Result<Json<Vec<String>>> {
    let marks = datastore::in_namespace(query.get("namespace").map_or("", |name| name), Mark::query);
    marks.iter().map(|found| Ok(found?.1.id)).collect::<Result<_>>().map(Json)
}

/// Adds tasks that make the marks `ID-0` and so on.
fn transact(id: &str, way: &str) -> Result<()> {
    let add = |numbers: std::ops::Range<u32>| {
        numbers
            .into_iter()
            .try_for_each(|number| tasks::add(&Mark { id: format!("{id}-{number}") }).map(drop))
    };
    let refusal = || Error::new(StatusCode::CONFLICT, "it changed its mind");
    let write = || datastore::put(&Key::named(id), &Mark { id: id.into() });
    match way {
        "commit" => datastore::transaction(|| write().and(add(0..5))),
        "abort" => datastore::transaction(|| write().and(add(0..5)).and(Err(refusal()))),
        "panic" => datastore::transaction(|| add(0..5).map(|()| panic!("it gives up"))),
        "refused" => datastore::transaction(|| {
            add(0..1).and(datastore::update(&Key::named("absent"), &Mark { id: id.into() }))
        }),
        "alone" => datastore::transaction(|| add(0..1)),
        "elsewhere" => datastore::in_database("other", || datastore::transaction(|| write().and(add(0..1)))),
        "namespace" => datastore::in_namespace("tenant", || add(0..1)),
        "nested" => datastore::transaction(|| {
            add(0..1)?;
            datastore::transaction(|| add(1..5).and(Err::<(), _>(refusal()))).unwrap_err();
            add(5..6)
        }),
        "contended" => datastore::transaction(|| {
            let key = Key::<Mark>::named("count");
            let count = datastore::get(&key)?.map_or(0, |mark| mark.id.parse().unwrap());
            add(count..count + 1)?;
            datastore::put(&key, &Mark { id: (count + 1).to_string() })
        }),
        "six" => datastore::transaction(|| add(0..6)),
        "named" => datastore::transaction(|| tasks::new(&Mark { id: id.into() }).name(id).add().map(drop)),
        _ => datastore::snapshot(|| add(0..1)),
    }
}

fn pull(queue: &Queue) -> Result<Value> {
    let hour = Duration::from_secs(3600);
    for (number, tag) in [(1, "odd"), (2, "even"), (3, "odd")] {
        queue.pull_task().json(&number).tag(tag).add()?;
    }
    let numbers = |leased: &[tasks::Leased]| {
        leased.iter().map(|task| Ok((task.json::<u32>()?, task.retries))).collect::<Result<Vec<_>>>()
    };
    let mut even = queue.lease_tagged("even", 10, hour)?;
    let rest = queue.lease(10, hour)?;
    let mut stale = even[0].clone();
    queue.extend_lease(&mut even[0], Duration::ZERO)?;
    let lost = queue.extend_lease(&mut stale, hour).unwrap_err().kind();
    let again = queue.lease(10, hour)?;
    let deleted = queue.delete_all([&rest[0].name, "absent"])?;
    let waiting = queue.stats()?.waiting;
    Ok(json!([
        numbers(&even)?,
        numbers(&rest)?,
        format!("{lost:?}"),
        numbers(&again)?,
        deleted,
        waiting,
        queue.purge()?
    ]))
}
