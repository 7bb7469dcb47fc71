//! The files and their chunks, one Chubby file each under `/gfs/files`.
//!
//! Every change is a compare-and-swap that also needs the master's lock.

use std::collections::HashSet;
use std::sync::Arc;

use gale_chubby::{Cell, Change, Condition, Revision, Sequencer};
use gale_machine::{Format, random_id};
use serde::{Deserialize, Serialize};

use crate::protocol::{Chunk, ChunkHandle, DiskId, WriterEpoch};
use crate::{Error, Result};

const FILE: Format = Format { name: "GFS file record", version: 1 };
const INSTALLATION: Format = Format { name: "GFS installation record", version: 1 };
const ROOT: &str = "/gfs/files";
const INSTALLATION_PATH: &str = "/gfs/installation";

#[derive(Serialize, Deserialize)]
pub struct FileRecord {
    pub writer: WriterEpoch,
    /// Each with its length.
    pub sealed: Vec<(Chunk, u32)>,
    /// With the disks that its writer appends to, since only they may vote on its length.
    pub open: Option<(Chunk, Vec<DiskId>)>,
}

pub struct Namespace {
    pub cell: Arc<dyn Cell>,
    pub mastership: Sequencer,
}

impl Namespace {
    /// A random number that ties disks to this cell.
    pub async fn installation(&self) -> Result<u64> {
        if let Some(file) = self.cell.read(INSTALLATION_PATH).await? {
            return Ok(INSTALLATION.decode(&file.contents)?);
        }
        let id = random_id();
        let write = Change::Write(INSTALLATION_PATH.into(), INSTALLATION.encode(&id).into());
        self.cell.commit(vec![self.mastership.condition()], vec![write]).await?;
        Ok(id)
    }

    pub async fn get(&self, path: &str) -> Result<(FileRecord, Revision)> {
        let file = self.cell.read(&in_chubby(path)).await?.ok_or_else(|| Error::NotFound(path.into()))?;
        Ok((FILE.decode(&file.contents)?, file.revision))
    }

    pub async fn create(&self, path: &str, record: &FileRecord, fence: Option<&Sequencer>) -> Result<()> {
        let conditions = [Some(Condition::Absent(in_chubby(path))), fence.map(Sequencer::condition)];
        match self.write(path, record, conditions.into_iter().flatten().collect()).await {
            Err(gale_chubby::Error::Conflict(on)) if on == in_chubby(path) => Err(Error::Exists(path.into())),
            Err(gale_chubby::Error::Conflict(_)) => Err(Error::Fenced(path.into())),
            written => Ok(written.map(drop)?),
        }
    }

    pub async fn replace(&self, path: &str, record: &FileRecord, seen: Revision) -> Result<Revision> {
        Ok(self.write(path, record, vec![Condition::Unchanged(in_chubby(path), seen)]).await?)
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.cell.commit(vec![self.mastership.condition()], vec![Change::Delete(in_chubby(path))]).await?;
        Ok(())
    }

    pub async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let listing = self.cell.list(&in_chubby(prefix)).await?;
        Ok(listing.files.iter().map(|file| file.path[ROOT.len()..].to_owned()).collect())
    }

    pub async fn named_chunks(&self) -> Result<HashSet<ChunkHandle>> {
        let mut named = HashSet::new();
        for file in self.cell.list(ROOT).await?.files {
            let record: FileRecord = FILE.decode(&file.contents)?;
            named.extend(record.sealed.iter().map(|(chunk, _)| chunk.handle));
            named.extend(record.open.map(|(chunk, _)| chunk.handle));
        }
        Ok(named)
    }

    async fn write(
        &self,
        path: &str,
        record: &FileRecord,
        mut conditions: Vec<Condition>,
    ) -> gale_chubby::Result<Revision> {
        conditions.push(self.mastership.condition());
        self.cell.commit(conditions, vec![Change::Write(in_chubby(path), FILE.encode(record).into())]).await
    }
}

fn in_chubby(path: &str) -> String {
    format!("{ROOT}{path}")
}
