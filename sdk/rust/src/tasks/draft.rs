//! A task that is yet to be added.

use std::time::Duration;

use axum::http::Method;
use serde::Serialize;

use super::{DEFAULT_QUEUE, PATH, Task, host};
use crate::error::check_call;
use crate::{Error, ErrorKind, Result, Timestamp, datastore, micros};

/// It keeps the Datastore namespace in which it was made, and its handler runs in that.
#[must_use = "nothing is added until `add` is called"]
pub struct Draft {
    task: host::Task,
    fault: Option<Error>,
}

pub fn new<T: Task>(task: &T) -> Draft {
    let draft = request(Method::POST, format!("{PATH}{}", T::KIND)).queue(T::QUEUE).json(task);
    let is_plain = T::KIND.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    match is_plain && !T::KIND.is_empty() {
        true => draft,
        false => draft.faulty(format!("the task kind {:?} must be letters, digits, `-` and `_`", T::KIND)),
    }
}

/// A task that is a plain request to a path of the app, as on App Engine. Anyone could send the same
/// request, so its handler should take an [`Attempt`](super::Attempt).
pub fn request(method: Method, path: impl Into<String>) -> Draft {
    let request =
        host::Request { method: method.to_string(), path: path.into(), headers: Vec::new(), target: None };
    Draft::of(DEFAULT_QUEUE, host::Work::Push(request))
}

/// Adds up to 100 in one commit. Gives each one's name, or `None` where the name was taken, and that
/// task alone was left out.
pub fn add_all(drafts: impl IntoIterator<Item = Draft>) -> Result<Vec<Option<String>>> {
    let tasks = drafts.into_iter().map(Draft::checked).collect::<Result<Vec<_>>>()?;
    check_call(tasks.iter().map(|task| task.payload.len()).sum())?;
    datastore::with_tasks(|within| Ok(host::add(&tasks, within)?))
}

impl Draft {
    pub(super) fn of(queue: &str, work: host::Work) -> Self {
        let (due, namespace) = (host::Due::After(0), datastore::current_namespace());
        let task = host::Task { queue: queue.into(), name: None, due, work, payload: Vec::new(), namespace };
        Self { task, fault: None }
    }

    pub(crate) fn checked(self) -> Result<host::Task> {
        self.fault.map_or(Ok(self.task), Err)
    }

    pub fn queue(mut self, name: impl Into<String>) -> Self {
        self.task.queue = name.into();
        self
    }

    /// No other task in the queue can have this name, until nine days after this one has ended.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.task.name = Some(name.into());
        self
    }

    /// Of up to 30 days.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.task.due = host::Due::After(micros(delay));
        self
    }

    pub fn at(mut self, time: Timestamp) -> Self {
        self.task.due = host::Due::At(time.as_micros());
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.task.payload = body.into();
        self
    }

    pub fn json(mut self, value: &impl Serialize) -> Self {
        match serde_json::to_vec(value) {
            Ok(json) => self.task.payload = json,
            Err(error) => {
                self.fault = Some(Error::of(ErrorKind::Conversion, format!("cannot store the task: {error}")))
            }
        }
        if let host::Work::Push(request) = &mut self.task.work {
            request.headers.retain(|(name, _)| !name.eq_ignore_ascii_case("content-type"));
            request.headers.push(("content-type".into(), "application/json".into()));
        }
        self
    }

    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.edit_request("header", |request| request.headers.push((name.into(), value.into())))
    }

    /// A service, a version, or `VERSION.SERVICE`. The queue's own `target` outranks it.
    pub fn target(self, target: impl Into<String>) -> Self {
        self.edit_request("target", |request| request.target = Some(target.into()))
    }

    /// For a pull task, so that [`Queue::lease_tagged`](super::Queue::lease_tagged) finds it.
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        let host::Work::Pull(known) = &mut self.task.work else {
            return self.faulty("only a pull task has a tag".into());
        };
        *known = Some(tag.into());
        self
    }

    /// Gives its name. Fails with [`ErrorKind::AlreadyExists`] if that is taken.
    pub fn add(self) -> Result<String> {
        let (queue, name) = (self.task.queue.clone(), self.task.name.clone().unwrap_or_default());
        let taken = || {
            Error::of(
                ErrorKind::AlreadyExists,
                format!("the queue {queue} has, or lately had, a task {name}"),
            )
        };
        add_all([self])?.pop().flatten().ok_or_else(taken)
    }

    fn edit_request(mut self, what: &str, edit: impl FnOnce(&mut host::Request)) -> Self {
        let host::Work::Push(request) = &mut self.task.work else {
            return self.faulty(format!("a pull task has no {what}"));
        };
        edit(request);
        self
    }

    fn faulty(self, cause: String) -> Self {
        Self { fault: self.fault.or(Some(Error::of(ErrorKind::Invalid, cause))), ..self }
    }
}
