//! Sealed chunks in an object store, at `INSTALLATION/HANDLE`. An object is a chunk file that was
//! written in one append, so its length gives the place of every frame.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use gale_chubby::{Cell, Change};
use gale_network::root_cause;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload};

use crate::frame::{HEADER_BYTES, Header, Layout};
use crate::protocol::{ChunkHandle, SealedChunk};
use crate::{Error, Result};

/// In Chubby from when a bucket is first used.
const IN_USE: &str = "/gfs/has-bucket";
/// In the bucket from then, so that another is not taken for it.
const MARKER: &str = "marker";

#[derive(Clone)]
pub struct Bucket {
    pub store: Arc<dyn ObjectStore>,
    /// How much of what is in the bucket a node also keeps on its disk.
    pub cache_bytes: u64,
}

pub(crate) struct BucketFolder {
    store: Arc<dyn ObjectStore>,
    folder: Path,
    pub cache_bytes: u64,
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        match error {
            object_store::Error::NotFound { path, .. } => Self::Damaged(format!("the bucket has no {path}")),
            _ => Self::Unavailable(format!("the bucket failed: {}", root_cause(&error))),
        }
    }
}

impl BucketFolder {
    pub async fn open(bucket: Option<Bucket>, cell: &dyn Cell, installation: u64) -> Result<Option<Self>> {
        let is_in_use = cell.read(IN_USE).await?.is_some();
        let Some(Bucket { store, cache_bytes }) = bucket else {
            let problem =
                "some of the data is in a bucket, and this node has none; give it the same [bucket]";
            return if is_in_use { Err(Error::Refused(problem.into())) } else { Ok(None) };
        };
        let bucket = Self { store, folder: format!("{installation:016x}").into(), cache_bytes };
        let marker = bucket.path_of(MARKER);
        if !is_in_use {
            bucket.store.put(&marker, PutPayload::from_static(b"Gale")).await.map_err(|error| {
                Error::Refused(format!("cannot write to the bucket: {}; check [bucket]", root_cause(&error)))
            })?;
            cell.commit(vec![], vec![Change::Write(IN_USE.into(), Bytes::new())]).await?;
        } else if let Err(error) = bucket.store.head(&marker).await {
            if matches!(error, object_store::Error::NotFound { .. }) {
                let problem = format!("the bucket is not the one that has the data: it lacks {marker}");
                return Err(Error::Refused(format!("{problem}; check [bucket]")));
            }
            tracing::warn!("{}. What is only there cannot be read until it is back", Error::from(error));
        }
        Ok(Some(bucket))
    }

    pub async fn put(&self, handle: ChunkHandle, data: Bytes) -> Result<()> {
        let header = header_of(handle);
        let frames = gale_machine::blocking(move || header.frame(HEADER_BYTES as u32, &data)).await;
        let object = [header.encode(), frames].into_iter().map(Bytes::from).collect();
        self.store.put(&self.path_of(handle), object).await?;
        Ok(())
    }

    pub async fn read(&self, chunk: SealedChunk, wanted: Range<u32>) -> Result<Bytes> {
        let damaged = || Error::Damaged(format!("chunk {} in the bucket fails its checksum", chunk.handle));
        let mut layout = Layout::default();
        layout.add_append(chunk.length as usize);
        let (first, last) = layout.around(wanted.clone()).ok_or_else(damaged)?;
        let positions = first.position.into()..last.position.into();
        let framed = self.store.get_range(&self.path_of(chunk.handle), positions).await?;
        header_of(chunk.handle).unframe((first, last), framed.into(), wanted).ok_or_else(damaged)
    }

    pub async fn list(&self) -> Result<HashSet<ChunkHandle>> {
        let objects = self.store.list(Some(&self.folder));
        let handles = objects
            .try_filter_map(async |object| Ok(object.location.filename().and_then(ChunkHandle::parse)));
        Ok(handles.try_collect().await?)
    }

    pub async fn delete(&self, handle: ChunkHandle) -> Result<()> {
        Ok(self.store.delete(&self.path_of(handle)).await?)
    }

    fn path_of(&self, name: impl std::fmt::Display) -> Path {
        format!("{}/{name}", self.folder).into()
    }
}

/// With this salt, no other chunk's frames pass for its own.
fn header_of(handle: ChunkHandle) -> Header {
    Header { handle, salt: handle.0 as u32 }
}
