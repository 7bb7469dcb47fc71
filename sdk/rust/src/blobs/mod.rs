//! Large files. Browsers upload them and download them without their passing through the app.
//!
//! ```
//! use axum::extract::Path;
//! use axum::response::{Html, Redirect};
//! use gale::blobs::{self, Serve, Upload};
//!
//! async fn form() -> gale::Result<Html<String>> {
//!     let action = blobs::upload_url("/uploaded").max_bytes_per_blob(100 << 20).create()?;
//!     Ok(Html(format!(
//!         r#"<form action="{action}" method="post" enctype="multipart/form-data">
//!            <input type="file" name="film"> <button>Upload</button></form>"#
//!     )))
//! }
//!
//! async fn uploaded(upload: Upload) -> Redirect {
//!     upload.file("film").map_or(Redirect::to("/"), |film| Redirect::to(&format!("/films/{}", film.key)))
//! }
//!
//! async fn film(Path(key): Path<String>) -> Serve {
//!     blobs::serve(key).content_type("video/mp4")
//! }
//! ```
//!
//! A blob never changes, and writing or deleting one is no part of any transaction.

mod io;
mod serve;
mod upload;

use std::io::Read;

use crate::error::check_call;
use crate::platform::blobs as host;
use crate::{Result, Timestamp};
pub use io::{Reader, Writer};
pub use serve::{Serve, serve};
pub use upload::{Upload, UploadUrl, upload_url};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// Nobody can guess it, and it is safe in a URL.
    pub key: String,
    pub content_type: String,
    pub filename: Option<String>,
    /// If so, `content_type` and `filename` are a visitor's word. Do not serve it as that type unchecked.
    pub is_uploaded: bool,
    /// In bytes.
    pub size: u64,
    pub created: Timestamp,
    /// In hexadecimal.
    pub md5: String,
}

/// Stores a whole blob. A [`Writer`] takes one in pieces.
pub fn put(content_type: &str, contents: impl AsRef<[u8]>) -> Result<Info> {
    let mut writer = Writer::new(content_type)?;
    writer.append(contents.as_ref())?;
    writer.finish()
}

/// Reads a whole blob into memory. A [`Reader`] takes it in pieces.
pub fn get(key: &str) -> Result<Vec<u8>> {
    let mut reader = Reader::open(key)?;
    let mut contents = Vec::new();
    contents.try_reserve_exact(reader.info().size.try_into()?)?;
    reader.read_to_end(&mut contents)?;
    Ok(contents)
}

pub fn info(key: &str) -> Result<Option<Info>> {
    Ok(info_all([key])?.pop().flatten())
}

pub fn info_all(keys: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Option<Info>>> {
    Ok(host::describe(&checked(keys)?)?.into_iter().map(|info| info.map(Info::of)).collect())
}

/// Up to `count` blobs, oldest first. For the next page, give the last one's key as `after`.
pub fn list(after: Option<&str>, count: u32) -> Result<Vec<Info>> {
    check_call(after.map_or(0, str::len))?;
    Ok(host::list(after, count)?.into_iter().map(Info::of).collect())
}

/// Deleting nothing succeeds.
pub fn delete(key: &str) -> Result<()> {
    delete_all([key])
}

pub fn delete_all(keys: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    Ok(host::delete(&checked(keys)?)?)
}

/// A path at which anyone can see the blob as an image, 512 pixels on its longer side. Add `=s200` for
/// another size, or `=s200-c` for a square. Fails with [`BadImage`](crate::ErrorKind::BadImage) if it is none.
pub fn image_url(key: &str) -> Result<String> {
    check_call(key.len())?;
    Ok(host::image_url(key)?)
}

/// Deleting the blob does this too. Browsers and proxies may keep the image for a day.
pub fn revoke_image_url(key: &str) -> Result<()> {
    check_call(key.len())?;
    Ok(host::revoke_image_url(key)?)
}

impl Info {
    fn of(host::Info { key, content_type, filename, is_uploaded, size, created, md5 }: host::Info) -> Self {
        let created = Timestamp::from_micros(created).unwrap_or_default();
        Self { key, content_type, filename, is_uploaded, size, created, md5 }
    }
}

fn checked(keys: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<String>> {
    let keys: Vec<String> = keys.into_iter().map(|key| key.as_ref().into()).collect();
    check_call(keys.iter().map(String::len).sum()).map(|()| keys)
}
