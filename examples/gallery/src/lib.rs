use std::time::Duration;

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use axum::routing::{get, post};
use gale::blobs::{self, Serve, Upload};
use gale::datastore::{self, Cursor, Entity, Key};
use gale::tasks::{self, Task};
use gale::{Error, ErrorKind, Result, Timestamp};
use serde::{Deserialize, Serialize};

const PHOTO_BYTES_MAX: u64 = 32 << 20;
const UPLOAD_BYTES_MAX: u64 = 512 << 20;
const CAPTION_CHARS_MAX: usize = 200;
const PHOTOS_PER_PAGE: usize = 24;
/// People leave the page open.
const FORM_LIFETIME: Duration = Duration::from_secs(24 * 3600);

gale::serve!(
    Router::new()
        .route("/", get(show))
        .route("/uploaded", post(uploaded))
        .route("/photos/{id}/original", get(original))
        .route("/photos/{id}/remove", post(remove))
        .merge(tasks::handler(async |Forget(blob)| blobs::delete(&blob)))
);

/// Its key's name is its blob's key.
#[derive(Serialize, Deserialize)]
struct Photo {
    blob: String,
    url: String,
    filename: String,
    caption: String,
    added: Timestamp,
}

impl Entity for Photo {
    const KIND: &str = "Photo";
    const UNINDEXED: &[&str] = &["blob", "url", "filename", "caption"];
}

#[derive(Serialize, Deserialize)]
struct Forget(String);

impl Task for Forget {
    const KIND: &str = "forget";
}

#[derive(Deserialize)]
struct Choice {
    after: Option<Cursor<Photo>>,
    refused: Option<usize>,
}

#[derive(Template)]
#[template(path = "gallery.html")]
struct Page {
    upload_url: String,
    photos: Vec<Photo>,
    next: Option<Cursor<Photo>>,
    refused: Option<usize>,
}

async fn show(Query(Choice { after, refused }): Query<Choice>) -> Result<Html<String>> {
    let upload_url = blobs::upload_url("/uploaded")
        .max_bytes_per_blob(PHOTO_BYTES_MAX)
        .max_bytes_total(UPLOAD_BYTES_MAX)
        .expiring(FORM_LIFETIME)
        .create()?;
    let page = Photo::query().order_descending("added").after(after).limit(PHOTOS_PER_PAGE).fetch()?;
    let photos = page.items.into_iter().map(|(_, photo)| photo).collect();
    Ok(Html(Page { upload_url, photos, next: page.next, refused }.render()?))
}

async fn uploaded(upload: Upload) -> Result<Redirect> {
    let caption = upload.field("caption").unwrap_or_default().trim();
    let caption: String = caption.chars().take(CAPTION_CHARS_MAX).collect();
    let mut refused = 0;
    for (_, blob) in upload.files {
        let url = match blobs::image_url(&blob.key) {
            Err(error) if matches!(error.kind(), ErrorKind::BadImage | ErrorKind::TooLarge) => {
                blobs::delete(&blob.key)?;
                refused += 1;
                continue;
            }
            url => url?,
        };
        let (filename, caption) = (blob.filename.unwrap_or_else(|| "photo".into()), caption.clone());
        let photo = Photo { blob: blob.key, url, filename, caption, added: blob.created };
        datastore::put(&Key::named(&photo.blob), &photo)?;
    }
    Ok(if refused == 0 { Redirect::to("/") } else { Redirect::to(&format!("/?refused={refused}")) })
}

async fn original(Path(id): Path<String>) -> Result<Serve> {
    let photo = datastore::get(&Key::<Photo>::named(&id))?;
    let photo = photo.ok_or_else(|| Error::new(StatusCode::NOT_FOUND, "There is no such photo."))?;
    Ok(blobs::serve(photo.blob).save_as(&photo.filename))
}

async fn remove(Path(id): Path<String>) -> Result<Redirect> {
    let key = Key::<Photo>::named(&id);
    datastore::transaction(|| {
        let Some(photo) = datastore::get(&key)? else { return Ok(()) };
        tasks::add(&Forget(photo.blob))?;
        datastore::delete(&key)
    })?;
    Ok(Redirect::to("/"))
}
