//! Blobstore. A large blob is a GFS file. A small one is an entity, and so lies packed with others in
//! Bigtable's files. The entities, in the app's services database:
//!
//! ```text
//! Blob(KEY)        its description; the blob exists exactly if this does
//! Packed(KEY)      the contents of a small one
//! Loose(KEY)       contents may be stored that no blob has: not yet, or no longer, or a job's own
//! ImageUrl(TOKEN)  the blob that an image URL shows
//! SpentTicket(ID)  an upload URL has been used
//! ```

mod dump;
mod image_urls;
mod loose;
mod parked;
#[cfg(test)]
mod tests;
mod tickets;
mod writer;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use gale_entities::{KEY_PROPERTY, Key, Mutation, Operator, OwnerId, Query, Reader, Value};
use gale_gfs::{FileReader, Gfs};
use gale_machine::{Format, Micros, random_id};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::background::AppContext;
use crate::error::{quoted, require, to_the_end};
use crate::images::AppImages;
use crate::records::{Records, compare, only_at};
use crate::users::Tokens;
use crate::{Code, Error, Result};
pub use dump::BlobSieve;
pub use image_urls::{IMAGE_PATH, Thumbnail};
pub use tickets::{Ticket, UPLOAD_PATH, UploadRules};
pub use writer::{Description, Staged, WRITER_BYTES, Writer};

pub const UNKNOWN_TYPE: &str = "application/octet-stream";
/// GFS keeps the list of a file's chunks as one small record.
pub const BLOB_BYTES_MAX: u64 = 100 << 30;
pub const READ_BYTES_MAX: usize = 4 << 20;
const KEYS_PER_CALL_MAX: usize = 1000;
const KEY_CHARS: usize = 45;
const FORMAT: Format = Format { name: "blob's record", version: 1 };
const BLOB: &str = "Blob";
const PACKED: &str = "Packed";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlobInfo {
    pub key: String,
    pub description: Description,
    pub size_bytes: u64,
    pub created: Micros,
    pub md5: [u8; 16],
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    info: BlobInfo,
    is_packed: bool,
    image_token: Option<String>,
}

pub struct Blobstore(Arc<Shared>);

struct Shared {
    gfs: Gfs,
    tokens: Arc<Tokens>,
    writers: writer::Room,
    thumbnails: image_urls::Cache,
}

/// It lasts from one deploy to the next.
pub struct AppBlobs {
    shared: Arc<Shared>,
    context: Arc<AppContext>,
    images: Arc<AppImages>,
    writers: Arc<Semaphore>,
    /// Held from reading an image until it is resized.
    resizing: Semaphore,
}

/// An app's blobs, with their database held open.
#[derive(Clone)]
pub struct Blobs {
    app: Arc<AppBlobs>,
    records: Records,
}

/// A large one stays readable for a minute after it is deleted.
pub struct Blob {
    pub info: BlobInfo,
    contents: Contents,
}

enum Contents {
    Packed(Bytes),
    File(FileReader),
}

impl Blobstore {
    pub fn new(gfs: Gfs, tokens: Arc<Tokens>) -> Self {
        Self(Arc::new(Shared {
            gfs,
            tokens,
            writers: Default::default(),
            thumbnails: image_urls::new_cache(),
        }))
    }

    pub fn for_app(&self, context: Arc<AppContext>, images: Arc<AppImages>) -> Arc<AppBlobs> {
        let writers = Semaphore::new(writer::WRITERS_PER_APP_MAX).into();
        let resizing = Semaphore::new(image_urls::RESIZED_AT_ONCE);
        Arc::new(AppBlobs { shared: self.0.clone(), context, images, writers, resizing })
    }

    /// Deletes a deleted app's files. Its entities go with the rest of its data.
    pub async fn erase(&self, owner: OwnerId) -> Result<()> {
        for path in self.0.gfs.list(&file_path(owner, "")).await? {
            self.0.gfs.delete(&path).await?;
        }
        Ok(())
    }
}

impl AppBlobs {
    pub fn open(self: &Arc<Self>) -> Blobs {
        Blobs { app: self.clone(), records: Records { database: self.context.database(), format: FORMAT } }
    }
}

impl Blobs {
    pub async fn infos(&self, keys: &[String]) -> Result<Vec<Option<BlobInfo>>> {
        check_count(keys.len())?;
        let mut infos = Vec::new();
        for key in keys {
            infos.push(self.record(key).await?.map(|(record, _)| record.info));
        }
        Ok(infos)
    }

    /// Oldest first, by when each began to be written.
    pub async fn list(&self, after: Option<&str>, count: u32) -> Result<Vec<BlobInfo>> {
        check_count(count as usize)?;
        require(after.is_none_or(is_key), || {
            format!("{} is not a blob's key", quoted(after.unwrap_or_default()))
        })?;
        let mut infos = Vec::new();
        let query = by_name(BLOB, after, None, count);
        self.records
            .visit(query, |found| self.records.decode(found).map(|Record { info, .. }| infos.push(info)))
            .await?;
        Ok(infos)
    }

    pub async fn open(&self, key: &str) -> Result<Blob> {
        let reader = self.records.database.reader(None).await?;
        let record = self.records.get_through(&reader, blob_key(key)?).await?.ok_or_else(|| absent(key))?;
        self.open_contents(&reader, record).await
    }

    async fn open_contents(&self, reader: &Reader<'_>, record: Record) -> Result<Blob> {
        let Record { info, is_packed, .. } = record;
        let key = &*info.key;
        let contents = if is_packed {
            let packed = self.records.get_through::<Bytes>(reader, Key::root(PACKED, key)).await?;
            Contents::Packed(
                packed.filter(|packed| packed.len() as u64 == info.size_bytes).ok_or(FORMAT.damaged())?,
            )
        } else {
            match self.app.shared.gfs.open(&self.path_of(key)).await {
                Ok(file) => Contents::File(file),
                Err(gale_gfs::Error::NotFound(_)) => return Err(absent(key)),
                Err(error) => return Err(error.into()),
            }
        };
        Ok(Blob { info, contents })
    }

    /// Deleting nothing succeeds.
    pub async fn delete(&self, keys: Vec<String>) -> Result<()> {
        check_count(keys.len())?;
        let blobs = self.clone();
        to_the_end(async move {
            for key in blobs.unlist(keys).await? {
                blobs.discard_or_leave(&key).await;
            }
            Ok(())
        })
        .await
    }

    /// Gives the keys of those that have a file to delete.
    async fn unlist(&self, mut keys: Vec<String>) -> Result<Vec<String>> {
        let mut with_files = Vec::new();
        // A record that gains an image URL meanwhile is read again.
        while !keys.is_empty() {
            let mut mutations = Vec::new();
            for key in &keys {
                let Some((record, version)) = self.record(key).await? else { continue };
                mutations.push(only_at(version, Mutation::delete(Key::root(BLOB, &**key))));
                mutations.extend(record.image_token.map(|token| Mutation::delete(image_urls::key(&token))));
                if record.is_packed {
                    mutations.push(Mutation::delete(Key::root(PACKED, &**key)));
                } else {
                    mutations.push(self.mark_loose(key, None));
                    with_files.push(key.clone());
                }
            }
            match self.records.commit(mutations).await {
                Err(gale_entities::Error::Conflict(_)) => with_files.clear(),
                outcome => outcome.map(|()| keys.clear())?,
            }
        }
        Ok(with_files)
    }

    /// With its version.
    async fn record(&self, key: &str) -> Result<Option<(Record, Micros)>> {
        let Ok(key) = blob_key(key) else { return Ok(None) };
        let found = self.records.database.reader(None).await?.lookup(&[key]).await?.pop().flatten();
        found.map(|found| Ok((self.records.decode(&found)?, found.version))).transpose()
    }

    fn path_of(&self, key: &str) -> String {
        file_path(self.app.context.owner, key)
    }
}

impl BlobInfo {
    pub fn md5_in_hex(&self) -> String {
        hex::encode(self.md5)
    }
}

impl Blob {
    /// A packed one is in memory, whole.
    pub fn packed(&self) -> Option<&Bytes> {
        if let Contents::Packed(contents) = &self.contents { Some(contents) } else { None }
    }

    /// As much of the range as the blob has.
    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let end = range.end.min(self.info.size_bytes);
        let start = range.start.min(end);
        Ok(match &self.contents {
            Contents::Packed(contents) => contents.slice(start as usize..end as usize),
            Contents::File(file) => file.read(start, (end - start) as usize).await?,
        })
    }
}

/// Nobody can guess it, and it sorts by `time`.
fn new_key(time: Micros) -> String {
    format!("{}{:016x}{:016x}", first_key_at(time), random_id(), random_id())
}

fn first_key_at(time: Micros) -> String {
    format!("{time:013x}")
}

fn is_key(text: &str) -> bool {
    text.len() == KEY_CHARS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn blob_key(key: &str) -> Result<Key> {
    if is_key(key) { Ok(Key::root(BLOB, key)) } else { Err(absent(key)) }
}

fn absent(key: &str) -> Error {
    Code::NotFound.because(format!("there is no blob {}", quoted(key)))
}

fn file_path(owner: OwnerId, key: &str) -> String {
    format!("/blobs/{:016x}/{key}", owner.0)
}

fn check_count(count: usize) -> Result<()> {
    require(count <= KEYS_PER_CALL_MAX, || format!("a call may cover at most {KEYS_PER_CALL_MAX} blobs"))
}

fn by_name(kind: &str, after: Option<&str>, before: Option<&str>, count: u32) -> Query {
    let bound = |(operator, name): (_, Option<&str>)| {
        Some(compare(KEY_PROPERTY, operator, Value::Key(Key::root(kind, name?).into())))
    };
    let filters =
        [(Operator::Greater, after), (Operator::Less, before)].into_iter().filter_map(bound).collect();
    Query { kind: Some(kind.into()), filters, limit: Some(count), ..Query::default() }
}
