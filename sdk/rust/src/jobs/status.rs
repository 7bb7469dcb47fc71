//! Jobs that have been started.

use std::collections::BTreeMap;

use crate::error::check_call;
use crate::platform::jobs as host;
use crate::{Result, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// For the job that it comes [`after`](super::Launch::after).
    Waiting,
    Running,
    Done,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Status {
    pub id: String,
    pub name: String,
    pub params: BTreeMap<String, String>,
    pub state: State,
    /// From 0 to 1.
    pub progress: f64,
    /// They are exact once it is done.
    pub counters: BTreeMap<String, i64>,
    /// Why it failed.
    pub error: Option<String>,
    /// The keys of the blobs that it wrote, in order, once it is done. Those stay until they are deleted.
    pub outputs: Vec<String>,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
}

pub fn status(id: &str) -> Result<Option<Status>> {
    check_call(id.len())?;
    Ok(host::describe(id)?.map(Status::of))
}

/// Up to `count` jobs, newest first, and without their `outputs`. For the next page, give the last
/// one's id as `after`.
pub fn list(after: Option<&str>, count: u32) -> Result<Vec<Status>> {
    check_call(after.map_or(0, str::len))?;
    Ok(host::list(after, count)?.into_iter().map(Status::of).collect())
}

/// The job stops soon after, and its files are deleted. Entities that it has changed stay so. Gives
/// false if it is too late.
pub fn cancel(id: &str) -> Result<bool> {
    check_call(id.len())?;
    Ok(host::cancel(id)?)
}

/// Deletes the files of a job that has ended.
pub fn delete_output(id: &str) -> Result<()> {
    check_call(id.len())?;
    Ok(host::delete_output(id)?)
}

impl Status {
    fn of(status: host::Status) -> Self {
        let host::Status { id, name, params, state, progress, counters, error, outputs, started, ended } =
            status;
        let state = match state {
            host::State::Waiting => State::Waiting,
            host::State::Running => State::Running,
            host::State::Done => State::Done,
            host::State::Failed => State::Failed,
            host::State::Cancelled => State::Cancelled,
        };
        let time = |micros| Timestamp::from_micros(micros).unwrap_or_default();
        let (started, ended, counters) = (time(started), ended.map(time), counters.into_iter().collect());
        Self {
            id,
            name,
            params: params.into_iter().collect(),
            state,
            progress,
            counters,
            error,
            outputs,
            started,
            ended,
        }
    }
}
