use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom, Write};
use std::time::Duration;

use axum::extract::{Path, Query};
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use gale::blobs::{self, Upload};
use gale::images::{self, Anchor, Canvas, Image, Layer};
use gale::mail::{self, Attachment, Message};
use gale::memcache::{self, Cache, Swap};
use gale::tables::{self, Aggregate, Change, Family, Filter, Rule, Scan, Schema, Table};
use gale::{ErrorKind, Result, Timestamp, fetch};
use serde_json::{Value, json};

use crate::Answer;
use crate::entities::failure;

pub const READINGS: Table = Table::new("readings");

pub fn routes() -> Router {
    let upload_url =
        async || blobs::upload_url("/uploaded").max_bytes_per_blob(1 << 20).create().map(|url| Json([url]));
    Router::new()
        .route("/memcache", get(cache))
        .route("/tables", get(table))
        .route("/mail", post(send_mail))
        .route("/fetch", get(fetch_all))
        .route("/images", post(image))
        .route("/blobs", get(blob))
        .route("/upload-url", get(upload_url))
        .route("/uploaded", post(uploaded))
        .route("/serve/{key}", get(async |Path(key): Path<String>| blobs::serve(key).save_as("ä (1).png")))
}

async fn cache() -> Answer {
    let (any, counters) = (Cache::<Value>::new(""), Cache::<u64>::new(""));
    let mut seen = json!({
        "missing": any.get("a")?,
        "add": [any.add("a", &json!({"n": [1]}))?, any.add("a", &json!(2))?, any.get("a")?],
        "replace": [any.replace("b", &json!(1))?, any.replace("a", &json!(3))?, any.get("a")?],
        "count": [counters.increment("n", 5)?, counters.decrement("n", 9)?, counters.get("n")?],
        "other namespace": Cache::<Value>::new("other").get("a")?,
    });
    let (_, version) = any.get_versioned("a")?.ok_or_else(failure)?;
    let swap = |value: i32| {
        any.compare_and_swap("a", &json!(value), version).map(|swap| matches!(swap, Swap::Stored))
    };
    seen["swap"] = json!([swap(4)?, swap(5)?, any.get("a")?]);
    seen["delete"] = json!([any.delete_and_hold("a", Duration::from_secs(60))?, any.add("a", &json!(6))?]);
    memcache::flush()?;
    seen["flushed"] = json!(memcache::stats()?.items);
    Ok(Json(seen))
}

async fn table() -> Answer {
    let keys =
        |scan: Scan| scan.into_iter().map(|row| Ok(row?.key_text()?.to_owned())).collect::<Result<Vec<_>>>();
    let row = |key| READINGS.get(key)?.ok_or_else(failure);
    let air = Family::new("air").rule(Rule::max_versions(3));
    READINGS.create(Schema::new().family(air).family(Family::new("sum").aggregate(Aggregate::Sum)))?;
    let [early, late] = [1, 2].map(|seconds| Timestamp::default() + Duration::from_secs(seconds));
    READINGS
        .write("roof#1", Change::new().set_at("air", "c", early, "old").set_at("air", "c", late, "new"))?;
    READINGS
        .write_all(["roof#2", "yard#1", "yard#2"].map(|key| (key, Change::new().set("air", "c", key))))?;
    READINGS.write("roof#2", Change::new().add("sum", "n", early, 2).add("sum", "n", early, 3))?;
    let filter = Filter::interleave([
        Filter::family("air").then(Filter::value_matches("yard.*1")),
        Filter::family("sum"),
    ]);
    Table::new("scrap").create(Schema::new())?;
    Table::new("scrap").delete_table()?;
    let unknown = READINGS.write("x", Change::new().set("sea", "c", ""));
    let mut seen = json!({
        "versions": row("roof#1")?.cells.iter().map(|cell| (cell.text().ok(), cell.timestamp_micros)).collect::<Vec<_>>(),
        "prefix": keys(READINGS.scan().prefix("roof#"))?,
        "reversed": keys(READINGS.scan().reversed().limit(2).after("yard#2"))?,
        "filtered": keys(READINGS.scan().filter(filter))?,
        "sum": row("roof#2")?.cell("sum", "n").ok_or_else(failure)?.integer()?,
        "counter": READINGS.increment("yard#1", "air", "n", -7)?,
        "if": READINGS.write_if("roof#1", Filter::value("old"), Change::new().delete_row(), Change::new())?,
        "unknown family": unknown.is_err_and(|error| error.kind() == ErrorKind::NotFound).then_some("not found"),
        "names": tables::list()?.iter().map(Table::name).collect::<Vec<_>>(),
        "families": READINGS.schema()?.families().iter().map(Family::name).collect::<Vec<_>>(),
    });
    READINGS.delete_prefix("yard#2")?;
    seen["left"] = json!(keys(READINGS.scan())?);
    Ok(Json(seen))
}

async fn send_mail(Query(query): Query<HashMap<String, String>>) -> Answer {
    let message = Message::new("Rechnung für Mai")
        .to(("Grün, Zoë", &query["to"]))
        .bcc("Books <books@a.example>")
        .text("It is attached.")
        .html("<p>It is attached.</p>")
        .attach(Attachment::new("invoice.pdf", "%PDF"));
    match message.send() {
        Err(error) if error.kind() == ErrorKind::BadAddress => Ok(Json(json!(["bad address"]))),
        sent => sent.map(|_| Json(json!([mail::domain()]))),
    }
}

async fn fetch_all(Query(query): Query<HashMap<String, String>>) -> Json<Value> {
    let requests: Vec<_> =
        query["url"].split(' ').map(|url| fetch::post(url).header("x-a", "1").body("ping")).collect();
    let describe = |got: fetch::Response| {
        json!([
            got.status.as_u16(),
            got.headers.get("x-b").and_then(|value| value.to_str().ok()),
            got.text(),
            got.url
        ])
    };
    let all: Result<Value> = fetch::all(requests).await.into_iter().map(|got| got.map(describe)).collect();
    Json(all.unwrap_or_else(|error| {
        json!([if error.kind() == ErrorKind::NotAllowed { "not allowed" } else { "failed" }])
    }))
}

async fn image(file: Bytes) -> Answer {
    let turned = match Image::new(file.clone()).rotate(90).resize(0, 32).to_webp(85) {
        Err(error) if error.kind() == ErrorKind::BadImage => return Ok(Json(json!(["bad image"]))),
        turned => images::describe(&turned?)?,
    };
    let canvas = Canvas::new(100, 50)
        .background(0x00ff00ff)
        .layer(Layer::new(Image::new(file)).anchor(Anchor::BottomRight));
    let counts = Image::new(canvas.to_png()?).histogram()?;
    Ok(Json(json!([
        turned.width,
        turned.height,
        turned.media_type,
        [counts.red[255], counts.green[255], counts.blue[255]]
    ])))
}

async fn blob() -> Answer {
    let mut writer = blobs::Writer::with_filename("text/csv", "large.csv")?;
    (0..300).try_for_each(|_| writer.write_all("0123456789".repeat(1000).as_bytes()))?;
    let (large, small) = (writer.finish()?, blobs::put("text/plain", "hello")?);
    let (mut reader, mut part) = (blobs::Reader::open(&large.key)?, String::new());
    reader.seek(SeekFrom::Start(2_000_003))?;
    reader.take(3).read_to_string(&mut part)?;
    let mut seen = json!({
        "large": [large.size, large.filename, large.content_type, blobs::get(&large.key)?.len()],
        "part": part,
        "md5": small.md5,
        "listed": blobs::list(None, 10)?.iter().map(|info| info.size).collect::<Vec<_>>(),
    });
    blobs::delete_all([&large.key, &small.key])?;
    seen["deleted"] = json!(blobs::info(&small.key)?.is_none());
    Ok(Json(seen))
}

async fn uploaded(upload: Upload) -> Answer {
    let photo = upload.file("photo").ok_or_else(failure)?;
    Ok(Json(json!([
        upload.field("caption"),
        photo.filename,
        photo.key,
        blobs::image_url(&photo.key)? + "=s16-c"
    ])))
}
