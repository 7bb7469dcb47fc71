//! A queue as a whole, and the leases of pull queues.

use std::borrow::Cow;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::{Draft, host};
use crate::error::check_call;
use crate::{Error, ErrorKind, Result, Timestamp, micros};

/// A queue of `queue.yaml`. One with `mode: pull` calls no handler: workers lease its tasks.
///
/// ```no_run
/// # use std::time::Duration;
/// const VOTES: gale::tasks::Queue = gale::tasks::Queue::new("votes");
///
/// VOTES.pull_task().json(&"yes").add()?;
/// for task in VOTES.lease(100, Duration::from_secs(60))? {
///     let vote: String = task.json()?;
///     VOTES.delete(&task.name)?;
/// }
/// # Ok::<(), gale::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Queue(Cow<'static, str>);

/// No other worker gets it until its lease ends. Delete it when its work is done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leased {
    pub name: String,
    pub body: Vec<u8>,
    pub tag: Option<String>,
    /// How many leases it had before this one.
    pub retries: u32,
    pub lease_ends: Timestamp,
    /// The Datastore namespace in which it was added.
    pub namespace: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// With those that are running or leased.
    pub waiting: u64,
    /// Those that have used up their retries.
    pub failed: u64,
    pub first_due: Option<Timestamp>,
}

impl Queue {
    pub const fn new(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    /// For a name that is not a constant.
    pub fn named(name: impl Into<String>) -> Self {
        Self(Cow::Owned(name.into()))
    }

    pub fn pull_task(&self) -> Draft {
        Draft::of(&self.0, host::Work::Pull(None))
    }

    /// Up to `count` of the oldest tasks that are due. It does not wait for any.
    pub fn lease(&self, count: u32, duration: Duration) -> Result<Vec<Leased>> {
        self.lease_some(count, duration, None)
    }

    pub fn lease_tagged(&self, tag: &str, count: u32, duration: Duration) -> Result<Vec<Leased>> {
        self.lease_some(count, duration, Some(tag))
    }

    /// The lease then ends `duration` from now, so zero gives the task back. Fails with
    /// [`ErrorKind::NotFound`] if it has ended already.
    pub fn extend_lease(&self, task: &mut Leased, duration: Duration) -> Result<()> {
        check_call(0)?;
        task.lease_ends =
            time(host::extend_lease(&self.0, &task.name, task.lease_ends.as_micros(), micros(duration))?);
        Ok(())
    }

    /// Gives false if there was no such task. It is no part of any transaction.
    pub fn delete(&self, name: &str) -> Result<bool> {
        Ok(self.delete_all([name])?.contains(&true))
    }

    pub fn delete_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<bool>> {
        let names: Vec<String> = names.into_iter().map(|name| name.as_ref().into()).collect();
        check_call(names.iter().map(String::len).sum())?;
        Ok(host::delete(&self.0, &names)?)
    }

    /// Deletes all its tasks, and gives their number.
    pub fn purge(&self) -> Result<u64> {
        check_call(0)?;
        Ok(host::purge(&self.0)?)
    }

    /// It counts the tasks, so it takes longer the more there are.
    pub fn stats(&self) -> Result<Stats> {
        check_call(0)?;
        let host::Statistics { waiting, failed, first_due } = host::stats(&self.0)?;
        Ok(Stats { waiting, failed, first_due: first_due.map(time) })
    }

    fn lease_some(&self, count: u32, duration: Duration, tag: Option<&str>) -> Result<Vec<Leased>> {
        check_call(tag.map_or(0, str::len))?;
        let read = |host::Leased { name, payload, tag, namespace, retries, lease_ends }| Leased {
            name,
            body: payload,
            tag,
            retries,
            lease_ends: time(lease_ends),
            namespace,
        };
        Ok(host::lease(&self.0, count, micros(duration), tag)?.into_iter().map(read).collect())
    }
}

impl Leased {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| {
            Error::of(ErrorKind::Conversion, format!("the task {} does not fit its type: {error}", self.name))
        })
    }
}

fn time(micros: i64) -> Timestamp {
    Timestamp::from_micros(micros).unwrap_or_default()
}
