//! Writes a blob. A task of its own stores one piece while the caller gathers the next, and cleans
//! up if the caller leaves.

use std::sync::Arc;

use bytes::Bytes;
use gale_entities::{Key, Mutation};
use gale_gfs::{FileWriter, Urgency};
use gale_machine::{Micros, blocking};
use http::HeaderValue;
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinHandle;

use super::loose::{Parking, Unclaimed, marker};
use super::{BLOB, BLOB_BYTES_MAX, BlobInfo, Blobs, PACKED, Record, Ticket, new_key, tickets};
use crate::error::{quoted, require};
use crate::records::only_at;
use crate::{Code, Error, Result};

const PACKED_BYTES_MAX: usize = 512 << 10;
/// The most that a writer without a turn for large pieces holds: one piece that it gathers, one that
/// waits, and two copies of one that is being stored.
pub const WRITER_BYTES: usize = 4 * PACKED_BYTES_MAX;
/// Each append is a sync, so large pieces are faster.
const LARGE_PIECE_BYTES: usize = 4 << 20;
const WRITERS_OF_LARGE_PIECES: usize = 4;
const WRITERS_MAX: usize = 512;
pub const WRITERS_PER_APP_MAX: usize = WRITERS_MAX / 4;
const FILENAME_BYTES_MAX: usize = 1024;
const TYPE_BYTES_MAX: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub content_type: String,
    pub filename: Option<String>,
    /// If so the other two are a visitor's word, and not the app's.
    pub is_uploaded: bool,
}

pub struct Room {
    writers: Arc<Semaphore>,
    large_pieces: Arc<Semaphore>,
}

/// Dropping it deletes what was written.
pub struct Writer {
    gathered: Vec<u8>,
    pub(super) size_bytes: u64,
    pieces: mpsc::Sender<Piece>,
    storing: Option<JoinHandle<Result<Staged>>>,
    large_pieces: Arc<Semaphore>,
    turn_for_large_pieces: Option<OwnedSemaphorePermit>,
}

struct Piece {
    contents: Bytes,
    is_last: bool,
}

/// Contents that are durable, and not yet a blob. Dropping it deletes them.
pub struct Staged {
    pub(super) record: Record,
    pub(super) unclaimed: Unclaimed,
}

impl Default for Room {
    fn default() -> Self {
        let [writers, large_pieces] =
            [WRITERS_MAX, WRITERS_OF_LARGE_PIECES].map(|count| Semaphore::new(count).into());
        Self { writers, large_pieces }
    }
}

impl Description {
    pub fn is_media_type(text: &str) -> bool {
        text.len() <= TYPE_BYTES_MAX
            && text.is_ascii()
            && text.contains('/')
            && HeaderValue::from_str(text).is_ok()
    }
}

impl Blobs {
    pub fn create(&self, description: Description) -> Result<Writer> {
        self.create_for(None, description)
    }

    pub(crate) fn create_for(&self, job: Option<&str>, description: Description) -> Result<Writer> {
        require(Description::is_media_type(&description.content_type), || {
            format!(
                "{} is not a media type, such as image/png, of up to {TYPE_BYTES_MAX} bytes",
                quoted(&description.content_type)
            )
        })?;
        require(description.filename.as_ref().is_none_or(|name| name.len() <= FILENAME_BYTES_MAX), || {
            format!("a file's name may have at most {FILENAME_BYTES_MAX} bytes")
        })?;
        self.records.database.gate().pass(false)?;
        let room = &self.app.shared.writers;
        // Slow visitors must leave some for apps' own writes.
        let take = |(pool, size): (&Arc<Semaphore>, usize)| {
            let is_open = !description.is_uploaded || pool.available_permits() > size / 4;
            pool.clone().try_acquire_owned().ok().filter(|_| is_open)
        };
        let [Some(of_app), Some(of_node)] =
            [(&self.app.writers, WRITERS_PER_APP_MAX), (&room.writers, WRITERS_MAX)].map(take)
        else {
            return Err(Code::Unavailable.because(format!("too many blobs are being written at once: {WRITERS_PER_APP_MAX} for an app, or {WRITERS_MAX} for the node")));
        };
        let (blobs, (pieces, received)) = (self.clone(), mpsc::channel(1));
        let parking = job.map(|job| Parking { job: job.into(), record: None });
        let storing = tokio::spawn(gale_trace::follow(async move {
            (blobs.store(description, parking, received).await, of_app, of_node).0
        }));
        Ok(Writer {
            gathered: Vec::new(),
            size_bytes: 0,
            pieces,
            storing: Some(storing),
            large_pieces: room.large_pieces.clone(),
            turn_for_large_pieces: None,
        })
    }

    /// Makes all of them blobs, or none. With a ticket, only if that has not been used.
    pub async fn commit(&self, mut staged: Vec<Staged>, ticket: Option<&Ticket>) -> Result<Vec<BlobInfo>> {
        let spending = ticket.map(|ticket| ticket.spending(&self.records));
        let claims = staged.iter().flat_map(|staged| self.claim(staged.unclaimed.version, &staged.record));
        let mutations = spending.into_iter().chain(claims).collect();
        self.records.commit(mutations).await.map_err(|error| match error {
            gale_entities::Error::AlreadyExists(_) => tickets::stale(),
            gale_entities::Error::Conflict(_) => Code::TimedOut.because("the blob took too long to write"),
            other => other.into(),
        })?;
        staged.iter_mut().for_each(|staged| staged.unclaimed.is_claimed = true);
        Ok(staged.into_iter().map(|staged| staged.record.info).collect())
    }

    /// `version` is the marker's.
    pub(super) fn claim(&self, version: Micros, record: &Record) -> [Mutation; 2] {
        let key = &*record.info.key;
        [only_at(version, Mutation::delete(marker(key))), self.records.put(Key::root(BLOB, key), record)]
    }

    async fn store(
        &self,
        description: Description,
        parking: Option<Parking>,
        mut pieces: mpsc::Receiver<Piece>,
    ) -> Result<Staged> {
        let key = new_key(self.app.context.now());
        let abandoned = || Code::Invalid.because("the blob was abandoned");
        let mut piece = pieces.recv().await.ok_or_else(abandoned)?;
        let is_packed = piece.is_last && piece.contents.len() <= PACKED_BYTES_MAX;
        let mut unclaimed =
            Unclaimed { blobs: self.clone(), key: key.clone(), version: 0, is_claimed: false };
        let mut mutations = vec![self.mark_loose(&key, parking)];
        mutations.extend(is_packed.then(|| self.records.put(Key::root(PACKED, &*key), &piece.contents)));
        unclaimed.version =
            self.records.database.commit(mutations).await.map_err(not_stored)?.outcomes[0].version;

        let mut file = None;
        if !is_packed {
            file = Some(
                self.app
                    .shared
                    .gfs
                    .create(&self.path_of(&key), None, Urgency::Ordinary)
                    .await
                    .map_err(not_stored)?,
            );
        }
        let (mut md5, mut size_bytes) = (Md5::new(), 0);
        loop {
            size_bytes += piece.contents.len() as u64;
            md5 = append(file.as_mut(), md5, piece.contents).await?;
            if piece.is_last {
                break;
            }
            piece = pieces.recv().await.ok_or_else(abandoned)?;
        }
        if let Some(file) = file {
            file.finish().await.map_err(not_stored)?;
        }
        let info = BlobInfo {
            key,
            description,
            size_bytes,
            created: self.app.context.now(),
            md5: md5.finalize().into(),
        };
        Ok(Staged { record: Record { info, is_packed, image_token: None }, unclaimed })
    }
}

async fn append(file: Option<&mut FileWriter>, md5: Md5, contents: Bytes) -> Result<Md5> {
    let hashed = contents.clone();
    let append = async {
        match file {
            Some(file) => file.append(contents).await,
            None => Ok(()),
        }
    };
    let (md5, appended) = tokio::join!(blocking(move || md5.chain_update(hashed)), append);
    appended.map(|()| md5).map_err(not_stored)
}

/// Whatever became of that write, there is no blob.
fn not_stored(error: impl Into<Error>) -> Error {
    match error.into() {
        Error { code: Code::OutcomeUnknown, message } => Code::Unavailable.because(message),
        other => other,
    }
}

impl Writer {
    pub fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    /// After an error, `close` fails too.
    pub async fn write(&mut self, mut contents: &[u8]) -> Result<()> {
        self.size_bytes += contents.len() as u64;
        self.check_size()?;
        while !contents.is_empty() {
            let piece_bytes =
                if self.turn_for_large_pieces.is_some() { LARGE_PIECE_BYTES } else { PACKED_BYTES_MAX };
            if self.gathered.len() < piece_bytes {
                let (now, later) = contents.split_at(contents.len().min(piece_bytes - self.gathered.len()));
                self.gathered.extend_from_slice(now);
                contents = later;
                continue;
            }
            self.send(false).await?;
            if self.turn_for_large_pieces.is_none() {
                self.turn_for_large_pieces = self.large_pieces.clone().try_acquire_owned().ok();
            }
            self.gathered.reserve_exact(piece_bytes);
        }
        Ok(())
    }

    pub async fn close(mut self) -> Result<Staged> {
        self.check_size()?;
        self.send(true).await?;
        self.outcome().await
    }

    fn check_size(&self) -> Result<()> {
        if self.size_bytes > BLOB_BYTES_MAX {
            return Err(
                Code::TooLarge.because(format!("a blob may have at most {} GiB", BLOB_BYTES_MAX >> 30))
            );
        }
        Ok(())
    }

    async fn send(&mut self, is_last: bool) -> Result<()> {
        let piece = Piece { contents: std::mem::take(&mut self.gathered).into(), is_last };
        if self.pieces.send(piece).await.is_err() {
            self.outcome().await?;
        }
        Ok(())
    }

    async fn outcome(&mut self) -> Result<Staged> {
        let storing = self
            .storing
            .take()
            .ok_or_else(|| Code::Invalid.because("an earlier write to the blob failed"))?;
        storing.await.map_err(|error| Code::Unavailable.because(error.to_string()))?
    }
}

impl Staged {
    pub fn info(&self) -> &BlobInfo {
        &self.record.info
    }
}
