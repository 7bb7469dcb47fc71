//! How jobs stand, as any node reads it.

use std::fmt;

use futures_util::{StreamExt, TryStreamExt, stream};
use gale_machine::Micros;

use super::rules::check_id;
use super::store::{Ending, Job, Part};
use super::{Call, Jobs, Options, Origin, Progress};
use crate::error::{quoted, require};
use crate::{Code, Result};

pub const LISTED_MAX: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Waiting,
    Running,
    Done,
    Failed,
    Cancelled,
}

pub struct Status {
    pub call: Call,
    pub origin: Origin,
    pub options: Options,
    pub state: State,
    pub progress: Progress,
    pub error: Option<String>,
    /// Once it is done, and until they are deleted.
    pub outputs: Option<Vec<String>>,
    pub started: Micros,
    pub ended: Option<Micros>,
}

impl Jobs {
    pub async fn status(&self, id: &str) -> Result<Status> {
        let mut status = self.status_of(self.find(id).await?.0).await?;
        if status.state == State::Done {
            status.outputs = self.store.part(id, Part::Outputs).await?;
        }
        Ok(status)
    }

    /// Newest first, from the one after this id, and without their outputs.
    pub async fn list(&self, after: Option<&str>, count: u32) -> Result<Vec<Status>> {
        require(count <= LISTED_MAX, || format!("a call may list at most {LISTED_MAX} jobs"))?;
        let before = match after {
            Some(id) => Some(self.find(id).await?.0.started),
            None => None,
        };
        stream::iter(self.store.newest(before, count).await?)
            .then(|job| self.status_of(job))
            .try_collect()
            .await
    }

    pub(super) async fn find(&self, id: &str) -> Result<(Job, Micros)> {
        let found = if check_id(id).is_ok() { self.store.job(id).await? } else { None };
        found.ok_or_else(|| Code::NotFound.because(format!("there is no job {}", quoted(id))))
    }

    async fn status_of(
        &self,
        Job { call, origin, options, started, ending, ended, .. }: Job,
    ) -> Result<Status> {
        let (ending, progress) = match ending {
            Some((ending, progress)) => (Some(ending), Some(progress)),
            None => (None, self.store.part(&call.id, Part::Progress).await?),
        };
        let (state, error) = match ending.filter(|_| ended.is_some()) {
            Some(Ending::Done) => (State::Done, None),
            Some(Ending::Failed(error)) => (State::Failed, Some(error)),
            Some(Ending::Cancelled) => (State::Cancelled, None),
            None if options.after.is_some() && progress.is_none() => (State::Waiting, None),
            None => (State::Running, None),
        };
        let (progress, outputs) = (progress.unwrap_or_default(), None);
        Ok(Status { call, origin, options, state, progress, error, outputs, started, ended })
    }
}

/// It follows "it".
impl fmt::Display for State {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Waiting => "is waiting",
            Self::Running => "is running",
            Self::Done => "is done",
            Self::Failed => "failed",
            Self::Cancelled => "was cancelled",
        })
    }
}
