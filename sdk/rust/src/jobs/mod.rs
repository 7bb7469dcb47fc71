//! Work over a whole kind, a table or a large file, which the platform spreads over its nodes and sees through
//! failures. A job is a function that [`serve!`](crate::serve) lists:
//!
//! ```
//! use gale::datastore::Entity;
//! use gale::jobs::{self, Job, Output, Params};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize)]
//! struct Post {
//!     title: String,
//!     #[serde(default)]
//!     slug: String,
//! }
//!
//! impl Entity for Post {
//!     const KIND: &str = "Post";
//! }
//!
//! fn add_slugs(_: &Params) -> gale::Result<Job> {
//!     Ok(jobs::update(Post::query(), |_key, post| {
//!         post.slug = post.title.to_lowercase().replace(' ', "-");
//!         Ok(())
//!     }))
//! }
//!
//! fn wordcount(_: &Params) -> gale::Result<Job> {
//!     let words = jobs::map_lines(|line, out: &mut Output<String, u64>| {
//!         line.text()?.split_whitespace().for_each(|word| out.emit(word, 1));
//!         Ok(())
//!     });
//!     Ok(words.reduce_by(|total, count| *total += count))
//! }
//!
//! gale::serve!(axum::Router::new(), jobs: [add_slugs, wordcount]);
//! ```
//!
//! Run one with `gale job run`, or with [`new`]. A map or a reduce may run more than once for a
//! record. What it gives to its [`Output`] and to [`count`] counts once, but nothing else that it does.

mod combiner;
mod counters;
mod launch;
mod line;
mod map;
mod output;
mod params;
mod reduce;
mod runner;
mod sort_key;
mod status;
#[cfg(test)]
mod tests;
mod text;
mod update;

use std::time::Duration;

pub use counters::count;
pub(crate) use counters::is_in_task;
pub use launch::{Launch, new};
pub use line::Line;
pub use map::{Map, map_entities, map_lines, map_rows};
pub use output::Output;
pub use params::Params;
pub use reduce::Values;
pub use sort_key::SortKey;
pub use status::{State, Status, cancel, delete_output, list, status};
pub use update::update;

use crate::__private::job_bindings::exports::gale::platform::job_runner::{Orders, Shape, Source};
use crate::platform::job_task as host;
use crate::{Error, ErrorKind, Result};

/// What a job's function gives. That function runs again for each task, so it should only build this.
#[must_use]
pub struct Job {
    source: Result<Source>,
    shape: Shape,
    timeout: Option<Duration>,
    run: RunTask,
}

type RunTask = Box<dyn FnOnce(&Orders) -> Result<()>>;

impl Job {
    /// How long one record, or one key, may take. The default is 10 seconds, and 60 in an [`update`].
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// The most entities that an [`update`] visits in a second, over all nodes.
    pub fn rate(self, per_second: f64) -> Self {
        match self.shape {
            Shape::Update(_) => Self { shape: Shape::Update(Some(per_second)), ..self },
            _ => Self { source: Err(invalid("only an update has a `rate`")), ..self },
        }
    }
}

/// Lets a map, a reduce or an update wait for a future, such as a [`fetch`](crate::fetch). A handler
/// uses `.await`.
pub fn wait<T>(future: impl IntoFuture<Output = T>) -> T {
    crate::executor::block_on(future.into_future())
}

fn invalid(cause: impl Into<String>) -> Error {
    Error::of(ErrorKind::Invalid, cause)
}
