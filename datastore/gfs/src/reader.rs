//! Reads a file's sealed chunks, each from the nearest replica that has the bytes intact.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;

use crate::client::Client;
use crate::protocol::{ChunkService, SealedChunk, Site};
use crate::{Error, Result};

pub struct FileReader {
    client: Arc<Client>,
    path: String,
    /// Each with where it was last known to be.
    chunks: Vec<(SealedChunk, Mutex<Vec<Site>>)>,
}

impl FileReader {
    pub(crate) fn new(client: Arc<Client>, path: &str, chunks: Vec<(SealedChunk, Vec<Site>)>) -> Self {
        let chunks = chunks.into_iter().map(|(chunk, sites)| (chunk, sites.into())).collect();
        Self { client, path: path.into(), chunks }
    }

    pub fn size(&self) -> u64 {
        self.chunks.iter().map(|(chunk, _)| u64::from(chunk.length)).sum()
    }

    /// Gives exactly `length` bytes, whose checksums were verified.
    pub async fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        let end = offset.checked_add(length as u64).filter(|&end| end <= self.size());
        let end =
            end.ok_or_else(|| Error::Damaged(format!("{} has no {length} bytes at {offset}", self.path)))?;
        let mut joined = BytesMut::new();
        let mut chunk_start = 0;
        for (chunk, sites) in &self.chunks {
            let chunk_end = chunk_start + u64::from(chunk.length);
            let (from, to) = (offset.max(chunk_start), end.min(chunk_end));
            if from < to {
                let wanted = (from - chunk_start) as u32..(to - chunk_start) as u32;
                let piece = self.read_chunk(*chunk, sites, wanted).await?;
                if piece.len() == length {
                    return Ok(piece);
                }
                joined.extend_from_slice(&piece);
            }
            chunk_start = chunk_end;
        }
        Ok(joined.freeze())
    }

    async fn read_chunk(
        &self,
        chunk: SealedChunk,
        sites: &Mutex<Vec<Site>>,
        wanted: Range<u32>,
    ) -> Result<Bytes> {
        let local = &self.client.chunkserver;
        // A copy may have come here since the file was opened.
        if local.has_sound_copy(chunk.handle)
            && let Ok(bytes) = local.read(chunk.handle, wanted.start, wanted.end - wanted.start).await
        {
            return Ok(bytes);
        }
        Box::pin(self.read_elsewhere(chunk, sites, wanted)).await
    }

    async fn read_elsewhere(
        &self,
        chunk: SealedChunk,
        sites: &Mutex<Vec<Site>>,
        wanted: Range<u32>,
    ) -> Result<Bytes> {
        let (local, near) = (&self.client.chunkserver, self.client.cluster.node());
        let known = sites.lock().clone();
        if let Ok(bytes) = local.sources().read_at_sites(chunk, &known, wanted.clone()).await {
            return Ok(bytes);
        }
        let found = self.client.ask_master(|master| master.find(chunk, near)).await?;
        sites.lock().clone_from(&found);
        match local.sources().read_at_sites(chunk, &found, wanted.clone()).await {
            Err(failure) => {
                let bytes = local.sources().read_in_bucket(chunk, wanted, failure).await?;
                local.cache_soon(chunk);
                Ok(bytes)
            }
            read => read,
        }
    }
}
