//! Jobs that misbehave or wait when their input says so, and routes that start and watch them.

use std::hint::black_box;
use std::time::Duration;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use gale::datastore::{self, Entity, Key};
use gale::jobs::{self, Job, Output, Params};
use gale::tasks::{self, Task};
use gale::{Error, ErrorKind, Result, blobs};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Serialize, Deserialize)]
struct Item {
    score: i64,
    #[serde(default)]
    visits: i64,
}

impl Entity for Item {
    const KIND: &str = "Item";
}

#[derive(Serialize, Deserialize)]
struct Sum {
    total: i64,
    label: String,
}

impl Entity for Sum {
    const KIND: &str = "Sum";
}

/// It is open once it exists.
#[derive(Serialize, Deserialize)]
struct Gate {}

impl Entity for Gate {
    const KIND: &str = "Gate";
}

/// As a task it stores itself, with the state that the job then has.
#[derive(Serialize, Deserialize)]
struct Ended {
    job: String,
    state: Option<String>,
}

impl Entity for Ended {
    const KIND: &str = "Ended";
}

impl Task for Ended {
    const KIND: &str = "ended";
}

#[derive(Deserialize)]
struct Wanted {
    name: String,
    id: Option<String>,
    text: Option<String>,
    after: Option<String>,
}

pub fn routes() -> Router {
    let ended = async || {
        Result::<_>::Ok(Json(Ended::query().fetch()?.items.into_iter().map(|it| it.1).collect::<Vec<_>>()))
    };
    Router::new()
        .route("/jobs", get(list).post(start))
        .route("/jobs/{id}", get(status))
        .route("/jobs/{id}/cancel", get(async |Path(id): Path<String>| jobs::cancel(&id).map(Json)))
        .route("/jobs/{id}/delete", get(async |Path(id): Path<String>| jobs::delete_output(&id)))
        .route("/jobs-ended", get(ended))
        .route(
            "/gates/{name}",
            post(async |Path(name): Path<String>| datastore::put(&Key::named(name), &Gate {})),
        )
        .merge(tasks::handler(note_end))
}

/// Counts words. Some are orders, which it obeys after it has counted them.
pub fn obey(params: &Params) -> Result<Job> {
    let timeout = Duration::from_millis(params.optional("timeout_ms")?.unwrap_or(600_000));
    let words = jobs::map_lines(|line, out: &mut Output<String, u64>| {
        line.text()?.split_whitespace().try_for_each(|word| {
            out.emit(word, 1);
            jobs::count("words", 1);
            carry_out(word.strip_prefix("map:"))
        })
    });
    let totals = words.combine(|total, count| *total += count).reduce(
        |word, counts, out: &mut Output<String, u64>| {
            out.emit(&word, counts.sum());
            carry_out(word.strip_prefix("reduce:"))
        },
    );
    Ok(totals.timeout(timeout))
}

/// From counted words: the most frequent first.
pub fn rank(_: &Params) -> Result<Job> {
    let counts = jobs::map_lines(|line, out: &mut Output<(i64, String), ()>| {
        let (word, count): (String, i64) = line.pair()?;
        out.emit(&(-count, word), ());
        Ok(())
    });
    Ok(counts.reduce(|(count, word), _, out: &mut Output<i64, String>| {
        out.emit(&-count, word);
        Ok(())
    }))
}

/// Each number with the offsets of its lines, in files by its remainder.
pub fn remainders(params: &Params) -> Result<Job> {
    let numbers = jobs::map_lines(|line, out: &mut Output<u32, u64>| {
        out.emit(&line.text()?.parse()?, line.offset());
        Ok(())
    });
    let parted = numbers.partition(params.get("partitions")?, |number| number % 3);
    Ok(parted.reduce(|number, offsets, out: &mut Output<u32, Vec<u64>>| {
        out.emit(&number, offsets.collect());
        Ok(())
    }))
}

/// Gives one key a mebibyte for each line.
pub fn flood(_: &Params) -> Result<Job> {
    let large = jobs::map_lines(|_, out: &mut Output<bool, String>| {
        out.emit(&true, "x".repeat(1 << 20));
        Ok(())
    });
    Ok(large.reduce(|_, values, out: &mut Output<String, usize>| {
        out.emit("MiB", values.map(|value| value.len() >> 20).sum());
        Ok(())
    }))
}

/// Adds up the items' scores by their last digit. It carries out `order` at the score 0.
pub fn sums(params: &Params) -> Result<Job> {
    let (order, label_bytes) =
        (params.optional::<String>("order")?, params.optional("label_bytes")?.unwrap_or(1));
    let query = match params.optional::<String>("gql")? {
        Some(text) => Item::gql(&text),
        None => Item::query(),
    };
    let scores = jobs::map_entities(query, move |_, item, out: &mut Output<i64, i64>| {
        out.emit(&(item.score % 10), item.score);
        carry_out(order.as_deref().filter(|_| item.score == 0))
    });
    Ok(scores.reduce(move |digit, scores, out: &mut Output<i64, i64>| {
        let total = scores.sum();
        out.emit(&digit, total);
        out.store(&Key::with_id(digit + 1), &Sum { total, label: "x".repeat(label_bytes) });
        Ok(())
    }))
}

/// Adds `by` to each item's visits, and deletes one whose score is negative. It carries out `order` at
/// the score 0.
pub fn visit(params: &Params) -> Result<Job> {
    let (order, by) = (params.optional::<String>("order")?, params.optional("by")?.unwrap_or(1));
    Ok(jobs::update(Item::query(), move |key, item| {
        item.visits += by;
        jobs::count("visits", by);
        if item.score < 0 {
            datastore::delete(key)?;
        }
        carry_out(order.as_deref().filter(|_| item.score == 0))
    }))
}

fn carry_out(order: Option<&str>) -> Result<()> {
    match order {
        None => (),
        Some("panic") => panic!("it was told to"),
        Some("fail") => return Err(Error::new(StatusCode::BAD_REQUEST, "it was told to fail")),
        Some("loop") => while black_box(true) {},
        Some("start") => drop(jobs::new("visit").start()?),
        // Only the first attempt that gets here.
        Some("stall") => match datastore::insert(&Key::named("stall"), &Gate {}) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => (),
            first => first.map(|()| wait_for("never"))??,
        },
        Some(gate) => wait_for(gate)?,
    }
    Ok(())
}

fn wait_for(gate: &str) -> Result<()> {
    while datastore::get(&Key::<Gate>::named(gate))?.is_none() {
        jobs::wait(gale::sleep(Duration::from_millis(20)));
    }
    Ok(())
}

async fn start(Json(Wanted { name, id, text, after }): Json<Wanted>) -> Result<Json<String>> {
    let mut launch = jobs::new(name).on_end(|id| tasks::new(&Ended { job: id.into(), state: None }));
    if let Some(text) = text {
        launch = launch.input(blobs::put("text/plain", text)?.key);
    }
    launch = id.into_iter().fold(launch, jobs::Launch::id);
    Ok(Json(after.into_iter().fold(launch, jobs::Launch::after).start()?))
}

/// Every job's id, two at a time.
async fn list() -> Result<Json<Vec<String>>> {
    let mut ids = Vec::<String>::new();
    while let page @ [_, ..] = &jobs::list(ids.last().map(String::as_str), 2)?[..] {
        ids.extend(page.iter().map(|job| job.id.clone()));
    }
    Ok(Json(ids))
}

async fn status(Path(id): Path<String>) -> Result<Json<Value>> {
    let Some(job) = jobs::status(&id)? else { return Ok(Json(Value::Null)) };
    let files = job.outputs.iter().map(|key| Ok(String::from_utf8(blobs::get(key)?)?));
    let (state, files) = (format!("{:?}", job.state), files.collect::<Result<Vec<_>>>()?);
    Ok(Json(
        json!({"state": state, "progress": job.progress, "counters": job.counters, "error": job.error, "files": files}),
    ))
}

async fn note_end(Ended { job, .. }: Ended) -> Result<()> {
    let state = jobs::status(&job)?.map(|status| format!("{:?}", status.state));
    datastore::put(&Key::named(&job), &Ended { job, state })
}
