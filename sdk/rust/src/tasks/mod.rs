//! Work that runs later, outside the request, and is tried again until it succeeds. A task is a serde
//! value and a function that handles it:
//!
//! ```
//! use gale::tasks::{self, Task};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize)]
//! struct Welcome {
//!     email: String,
//! }
//!
//! impl Task for Welcome {
//!     const KIND: &str = "welcome";
//! }
//!
//! async fn welcome(task: Welcome) -> gale::Result<()> {
//!     gale::mail::Message::new("Welcome").to(task.email).text("Hello!").send()?;
//!     Ok(())
//! }
//!
//! async fn sign_up(email: String) -> gale::Result<()> {
//!     tasks::add(&Welcome { email })?;
//!     Ok(())
//! }
//!
//! gale::serve!(axum::Router::new().route("/", axum::routing::post(sign_up)).merge(tasks::handler(welcome)));
//! ```
//!
//! A task may run more than once, so a second run must do no harm. One that is added inside
//! [`transaction`](crate::datastore::transaction) exists exactly if that commits.

mod draft;
mod handler;
mod queue;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::platform::tasks as host;
pub use draft::{Draft, add_all, new, request};
pub use handler::{Attempt, handler, handler_with_attempt};
pub use queue::{Leased, Queue, Stats};

const PATH: &str = "/_ah/task/";
const DEFAULT_QUEUE: &str = "default";

/// It is stored as JSON, so a field that you add later needs a default while older tasks wait.
pub trait Task: Serialize + DeserializeOwned {
    /// Leads stored tasks to their handler, so it must not change. Letters, digits, `-` and `_`.
    const KIND: &str;
    /// Any but `default` must be in `queue.yaml`.
    const QUEUE: &str = DEFAULT_QUEUE;
}

/// Adds it to run as soon as its queue allows, and gives its name. [`new`] has more choices.
pub fn add<T: Task>(task: &T) -> Result<String> {
    new(task).add()
}
