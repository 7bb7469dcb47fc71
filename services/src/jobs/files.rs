//! A job's uploads and output, and the sweeping of what old jobs have left.

use std::collections::HashSet;

use gale_entities::Mutation;
use gale_machine::Micros;

use super::rules::check_id;
use super::store::Part;
use super::{Jobs, State, Status};
use crate::blobs::{self, Writer};
use crate::error::require;
use crate::{Code, Result};

const BLOBS_PER_CALL: usize = 1000;
const DAY: Micros = 86_400_000_000;
const KEPT_FOR: Micros = 30 * DAY;

/// An input for a job that is yet to start. It is deleted when that ends, or after a day if it never starts.
pub struct Upload {
    jobs: Jobs,
    job: String,
    pub writer: Writer,
}

impl Jobs {
    pub fn upload(&self, job: &str, filename: String) -> Result<Upload> {
        check_id(job)?;
        let description = blobs::Description {
            content_type: "text/plain".into(),
            filename: Some(filename),
            is_uploaded: false,
        };
        Ok(Upload {
            jobs: self.clone(),
            job: job.into(),
            writer: self.blobs.create_for(Some(job), description)?,
        })
    }

    /// Deletes what was uploaded for a job that never started.
    pub async fn discard_uploads(&self, id: &str) -> Result<()> {
        check_id(id)?;
        require(!self.store.active().await?.iter().any(|active| active == id), || {
            format!("the job {id} has started")
        })?;
        self.discard_files_of(id).await
    }

    /// Fails unless all of its files are there.
    pub async fn outputs(&self, id: &str) -> Result<Vec<String>> {
        let Status { state, outputs, .. } = self.status(id).await?;
        require(state == State::Done, || format!("the job {id} has no output, since it {state}"))?;
        let deleted = || Code::NotFound.because(format!("the output of the job {id} has been deleted"));
        let outputs = outputs.ok_or_else(deleted)?;
        if self.count_blobs(&outputs).await? < outputs.len() { Err(deleted()) } else { Ok(outputs) }
    }

    pub async fn delete_output(&self, id: &str) -> Result<()> {
        let Status { ended, outputs, .. } = self.status(id).await?;
        require(ended.is_some(), || format!("the job {id} has not ended; cancel it, or wait"))?;
        for keys in outputs.unwrap_or_default().chunks(BLOBS_PER_CALL) {
            self.blobs.delete(keys.into()).await?;
        }
        Ok(self.store.0.commit(vec![Mutation::delete(Part::Outputs.of(id))]).await?)
    }

    /// Forgets old jobs that have no files, and deletes what no job that is under way has.
    pub async fn sweep(&self) -> Result<()> {
        let (now, database) = (self.app.context.now(), &self.store.0.database);
        // Before the jobs are listed, so that one that starts meanwhile keeps its own.
        let pins =
            if self.store.newest(None, 1).await?.is_empty() { Vec::new() } else { database.pins().await? };
        let active: HashSet<_> = self.store.active().await?.into_iter().collect();
        for pin in pins.iter().filter(|pin| pin.strip_prefix("job-").is_some_and(|id| !active.contains(id))) {
            database.unpin(pin).await?;
        }
        self.blobs.discard_all(now - DAY, |job| job.is_some_and(|job| !active.contains(job))).await?;
        for id in self.store.started_before(now - KEPT_FOR).await? {
            let Status { ended, outputs, .. } = self.status(&id).await?;
            if ended.is_some_and(|ended| ended < now - KEPT_FOR)
                && self.count_blobs(&outputs.unwrap_or_default()).await? == 0
            {
                self.store.delete_job(&id).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn discard_files_of(&self, id: &str) -> Result<()> {
        // Another node's clock may be ahead.
        self.blobs.discard_all(self.app.context.now() + DAY, |job| job == Some(id)).await
    }

    async fn count_blobs(&self, keys: &[String]) -> Result<usize> {
        let mut count = 0;
        for keys in keys.chunks(BLOBS_PER_CALL) {
            count += self.blobs.infos(keys).await?.iter().flatten().count();
        }
        Ok(count)
    }
}

impl Upload {
    /// Gives its key.
    pub async fn finish(self) -> Result<String> {
        self.jobs.blobs.park(self.writer.close().await?, &self.job).await
    }
}
