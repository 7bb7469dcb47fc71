use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom, Write};
use std::time::Duration;

use axum::extract::{Path, Query};
use axum::routing::{get, post};
use axum::{Json, Router};
use gale::Result;
use gale::blobs::{self, Info, Reader, Serve, Upload, Writer};
use serde_json::{Value, json};

use crate::tasks::answer;

type Options = Query<BTreeMap<String, String>>;

pub fn routes() -> Router {
    Router::new()
        .route("/url", get(upload_url))
        .route("/uploaded", post(uploaded))
        .route("/list", get(list))
        .route(
            "/write/{size}",
            get(async |Path(size), Query(options): Options| {
                answer(write(size, options.contains_key("panic")))
            }),
        )
        .route("/read/{key}/{from_end}", get(read))
        .route("/serve/{key}", get(serve))
        .route("/image/{key}", get(async |Path(key): Path<String>| answer(blobs::image_url(&key))))
        .route("/revoke/{key}", get(async |Path(key): Path<String>| blobs::revoke_image_url(&key)))
        .route("/delete/{key}", get(async |Path(key): Path<String>| blobs::delete(&key)))
}

fn describe(info: &Info) -> Value {
    json!({ "key": info.key, "type": info.content_type, "filename": info.filename, "size": info.size, "md5": info.md5 })
}

async fn upload_url(Query(options): Options) -> Result<String> {
    let number = |name: &str| options.get(name).map(|text| text.parse::<u64>().unwrap());
    let mut url = blobs::upload_url(options.get("path").map_or("/blobs/uploaded", |path| path));
    url = number("each").into_iter().fold(url, blobs::UploadUrl::max_bytes_per_blob);
    url = number("total").into_iter().fold(url, blobs::UploadUrl::max_bytes_total);
    number("seconds")
        .into_iter()
        .fold(url, |url, seconds| url.expiring(Duration::from_secs(seconds)))
        .create()
}

async fn uploaded(upload: Upload) -> Json<Value> {
    let files: Vec<_> = upload.files.iter().map(|(name, info)| (name, describe(info))).collect();
    Json(json!({ "files": files, "fields": upload.fields }))
}

async fn list() -> Result<Json<Vec<Value>>> {
    let mut all = Vec::<Info>::new();
    loop {
        match blobs::list(all.last().map(|last| &*last.key), 2)? {
            page if page.is_empty() => return Ok(Json(all.iter().map(describe).collect())),
            page => all.extend(page),
        }
    }
}

/// Byte `n` is `n % 251`.
fn write(size: usize, panics: bool) -> Result<Value> {
    let period: Vec<u8> = (0..251 * 400).map(|n| (n % 251) as u8).collect();
    let mut writer = Writer::with_filename("text/csv", "made.csv")?;
    for start in (0..size).step_by(period.len()) {
        writer.write_all(&period[..period.len().min(size - start)])?;
    }
    assert!(!panics, "it gives up");
    Ok(describe(&writer.finish()?))
}

async fn read(Path((key, from_end)): Path<(String, i64)>) -> Result<Vec<u8>> {
    let (mut reader, mut contents) = (Reader::open(&key)?, Vec::new());
    reader.seek(SeekFrom::End(-from_end))?;
    reader.read_to_end(&mut contents)?;
    Ok(contents)
}

async fn serve(Path(key): Path<String>, Query(options): Options) -> Serve {
    options.iter().fold(blobs::serve(key), |serve, (name, value)| match &**name {
        "type" => serve.content_type(value),
        "save_as" => serve.save_as(value),
        _ => serve.range(..value.parse::<u64>().unwrap()),
    })
}
