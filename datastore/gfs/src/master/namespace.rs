//! The files and their chunks, one Chubby file each under `/gfs/files`.
//!
//! Every change is a compare-and-swap that also needs the master's sequencer.

use std::collections::HashSet;
use std::sync::Arc;

use gale_chubby::{Cell, Change, Condition, NodeId, Revision, Sequencer};
use gale_machine::Format;
use serde::{Deserialize, Serialize};

use crate::protocol::{ChunkHandle, SealedChunk, Witnessed, WriterEpoch};
use crate::{Error, Result};

const FILE: Format = Format { name: "GFS file record", version: 1 };
const ROOT: &str = "/gfs/files";
/// Holds the cause, as text.
const HALTED: &str = "/gfs/collection-halted";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FileRecord {
    pub writer: WriterEpoch,
    pub sealed: Vec<SealedRecord>,
    /// With the disks that its writer appends to, since only they may vote on its length.
    pub open: Option<(ChunkHandle, Vec<NodeId>)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SealedRecord {
    pub chunk: SealedChunk,
    pub is_in_bucket: bool,
}

pub struct Files {
    pub records: Vec<(String, FileRecord)>,
    pub as_of: Witnessed,
}

pub struct Namespace {
    pub cell: Arc<dyn Cell>,
    pub mastership: Sequencer,
}

impl FileRecord {
    pub fn check_writer(&self, path: &str, writer: WriterEpoch) -> Result<()> {
        if self.writer == writer { Ok(()) } else { Err(Error::Fenced(path.into())) }
    }
}

impl Files {
    pub fn named_chunks(&self) -> HashSet<ChunkHandle> {
        let mut named = HashSet::new();
        for (_, record) in &self.records {
            named.extend(record.sealed.iter().map(|sealed| sealed.chunk.handle));
            named.extend(record.open.iter().map(|(handle, _)| *handle));
        }
        named
    }
}

impl Namespace {
    pub async fn get(&self, path: &str) -> Result<FileRecord> {
        Ok(self.get_with_revision(path).await?.0)
    }

    pub async fn create(&self, path: &str, writer: WriterEpoch, fence: Option<Sequencer>) -> Result<()> {
        let fence = fence.as_ref().map(Sequencer::condition);
        let conditions = [Condition::Absent(in_chubby(path))].into_iter().chain(fence.clone()).collect();
        match self.commit(conditions, write(path, &FileRecord { writer, sealed: vec![], open: None })).await {
            // The first answer may have been lost.
            Err(gale_chubby::Error::Conflict(on)) if on == in_chubby(path) => {
                self.get(path).await?.check_writer(path, writer).map_err(|_| Error::Exists(path.into()))
            }
            Err(gale_chubby::Error::Conflict(on)) if fence.is_some_and(|fence| fence.path() == on) => {
                Err(Error::Fenced(path.into()))
            }
            written => Ok(written?),
        }
    }

    /// Gives the record as it is afterwards.
    pub async fn update(
        &self,
        path: &str,
        edit: impl Fn(&mut FileRecord) -> Result<()>,
    ) -> Result<FileRecord> {
        loop {
            let (found, revision) = self.get_with_revision(path).await?;
            let mut edited = found.clone();
            edit(&mut edited)?;
            if edited == found {
                return Ok(found);
            }
            match self
                .commit(vec![Condition::Unchanged(in_chubby(path), revision)], write(path, &edited))
                .await
            {
                Err(gale_chubby::Error::Conflict(on)) if on == in_chubby(path) => {}
                written => return Ok(written.map(|()| edited)?),
            }
        }
    }

    pub async fn set_in_bucket(&self, path: &str, handle: ChunkHandle, is_in_bucket: bool) -> Result<()> {
        let mark = |record: &mut FileRecord| {
            let named = record.sealed.iter_mut().filter(|sealed| sealed.chunk.handle == handle);
            named.for_each(|sealed| sealed.is_in_bucket = is_in_bucket);
            Ok(())
        };
        self.update(path, mark).await.map(drop)
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        Ok(self.commit(vec![], Change::Delete(in_chubby(path))).await?)
    }

    pub async fn files(&self, prefix: &str) -> Result<Files> {
        let listing = self.cell.list(&in_chubby(prefix)).await?;
        let decode =
            |file: &gale_chubby::File| Ok((file.path[ROOT.len()..].into(), FILE.decode(&file.contents)?));
        let records = listing.files.iter().map(decode).collect::<Result<_>>()?;
        Ok(Files { records, as_of: Witnessed { cell: listing.cell, revision: listing.revision } })
    }

    pub async fn halt(&self) -> Result<Option<String>> {
        Ok(self.cell.read(HALTED).await?.map(|file| String::from_utf8_lossy(&file.contents).into()))
    }

    pub async fn set_halt(&self, cause: Option<String>) -> Result<()> {
        let change =
            cause.map_or(Change::Delete(HALTED.into()), |cause| Change::Write(HALTED.into(), cause.into()));
        Ok(self.commit(vec![], change).await?)
    }

    async fn get_with_revision(&self, path: &str) -> Result<(FileRecord, Revision)> {
        let file = self.cell.read(&in_chubby(path)).await?.ok_or_else(|| Error::NotFound(path.into()))?;
        Ok((FILE.decode(&file.contents)?, file.revision))
    }

    async fn commit(&self, mut conditions: Vec<Condition>, change: Change) -> gale_chubby::Result<()> {
        conditions.push(self.mastership.condition());
        self.cell.commit(conditions, vec![change]).await.map(drop)
    }
}

fn write(path: &str, record: &FileRecord) -> Change {
    Change::Write(in_chubby(path), FILE.encode(record).into())
}

fn in_chubby(path: &str) -> String {
    format!("{ROOT}{path}")
}
