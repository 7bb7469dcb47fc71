//! A file's one writer. It orders the appends and sends each to all replicas at once. When one
//! fails, it has the chunk sealed, and goes on in a new chunk from the sealed length.

use bytes::Bytes;
use futures_util::future::join_all;

use crate::protocol::{CHUNK_BYTES_MAX, Located, WriterEpoch};
use crate::{Error, Gfs, Result, Urgency};

/// How many chunks in a row may fail under one append.
const FAILED_CHUNKS_MAX: u32 = 3;

pub struct FileWriter {
    gfs: Gfs,
    path: String,
    epoch: WriterEpoch,
    urgency: Urgency,
    /// Known to be durable.
    size: u64,
    tail: Tail,
}

enum Tail {
    Sealed,
    Open(Located),
    /// The master or some replica may be ahead of what this writer knows.
    InDoubt,
}

impl FileWriter {
    pub(crate) fn new(gfs: Gfs, path: &str, epoch: WriterEpoch, urgency: Urgency) -> Self {
        Self { gfs, path: path.into(), epoch, urgency, size: 0, tail: Tail::Sealed }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Returns once `data` is durable. After an error, or if this is dropped midway, any prefix of
    /// `data` may be in the file: `settle` says how much.
    pub async fn append(&mut self, data: Bytes) -> Result<()> {
        let start = self.settle().await?;
        let mut failed_chunks = 0;
        loop {
            let rest = data.slice((self.size - start) as usize..);
            if rest.is_empty() {
                return Ok(());
            }
            if let Err(error) = self.append_some(rest).await {
                failed_chunks += 1;
                if error == Error::DiskFull || failed_chunks == FAILED_CHUNKS_MAX {
                    return Err(error);
                }
                tracing::warn!("sealing a chunk of {} early: {error}", self.path);
                self.settle().await?;
            }
        }
    }

    /// Resolves any doubt that a failed append left, and gives the size of the file.
    pub async fn settle(&mut self) -> Result<u64> {
        if matches!(self.tail, Tail::InDoubt) {
            self.seal().await?;
        }
        Ok(self.size)
    }

    /// Makes all that was appended readable.
    pub async fn finish(mut self) -> Result<()> {
        self.seal().await
    }

    async fn seal(&mut self) -> Result<()> {
        self.tail = Tail::InDoubt;
        let size = self.gfs.master.seal(&self.path, self.epoch).await?;
        if size < self.size {
            return Err(Error::Damaged(format!(
                "{} was sealed at {size} of its {} bytes",
                self.path, self.size
            )));
        }
        (self.size, self.tail) = (size, Tail::Sealed);
        Ok(())
    }

    async fn append_some(&mut self, data: Bytes) -> Result<()> {
        let mut open = self.take_chunk_with_room().await?;
        let piece = data.slice(..data.len().min((CHUNK_BYTES_MAX - open.length) as usize));
        let append = async |disk| {
            self.gfs.peers.get(disk)?.append(open.chunk, open.length, piece.clone(), self.urgency).await
        };
        let outcomes = join_all(open.disks.iter().copied().map(append)).await;
        if outcomes.iter().all(|outcome| *outcome == Err(Error::DiskFull)) {
            self.tail = Tail::Open(open);
            return Err(Error::DiskFull);
        }
        outcomes.into_iter().collect::<Result<()>>()?;
        open.length += piece.len() as u32;
        self.size += piece.len() as u64;
        self.tail = Tail::Open(open);
        Ok(())
    }

    /// Leaves the tail in doubt, until the caller has heard from every replica.
    async fn take_chunk_with_room(&mut self) -> Result<Located> {
        match std::mem::replace(&mut self.tail, Tail::InDoubt) {
            Tail::Open(open) if open.length < CHUNK_BYTES_MAX => return Ok(open),
            Tail::Open(_) | Tail::InDoubt => self.seal().await?,
            Tail::Sealed => {}
        }
        self.tail = Tail::InDoubt;
        let added = self.gfs.master.add_chunk(&self.path, self.epoch, self.urgency).await;
        if matches!(added, Err(Error::DiskFull)) {
            self.tail = Tail::Sealed;
        }
        added
    }
}
