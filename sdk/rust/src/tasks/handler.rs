//! The receiving side of a push task.

use std::pin::pin;

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::post;
use bytes::Bytes;

use super::{PATH, Task};
use crate::{Error, ErrorKind, Result, Timestamp, datastore};

/// One try at a task. As an extractor it answers 403 to any request that is not from a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    pub queue: String,
    pub name: String,
    /// Zero the first time.
    pub retries: u32,
    /// The earlier tries that reached the app.
    pub executions: u32,
    pub due: Timestamp,
    pub previous_status: Option<u16>,
    /// The Datastore namespace in which it was added.
    pub namespace: String,
}

/// Merge it into the app's router. If `handle` fails or panics, the task is tried again.
pub fn handler<T, F, S>(handle: impl Fn(T) -> F + Clone + Send + Sync + 'static) -> Router<S>
where
    T: Task + Send,
    F: Future<Output = Result<()>> + Send,
    S: Clone + Send + Sync + 'static,
{
    handler_with_attempt(move |task, _| handle(task))
}

pub fn handler_with_attempt<T, F, S>(
    handle: impl Fn(T, Attempt) -> F + Clone + Send + Sync + 'static,
) -> Router<S>
where
    T: Task + Send,
    F: Future<Output = Result<()>> + Send,
    S: Clone + Send + Sync + 'static,
{
    let run = move |attempt: Attempt, payload: Bytes| async move {
        let (name, namespace) = (attempt.name.clone(), attempt.namespace.clone());
        let mut work = pin!(async move {
            let task = serde_json::from_slice(&payload).map_err(|error| {
                Error::of(ErrorKind::Conversion, format!("it does not fit its type: {error}"))
            })?;
            handle(task, attempt).await
        });
        let poll = |context: &mut std::task::Context| {
            datastore::in_namespace(&namespace, || work.as_mut().poll(context))
        };
        // Nobody reads the response, so even a 4xx error goes to the log.
        std::future::poll_fn(poll).await.map_err(|error| {
            log::error!("the {} task {name} failed: {error}", T::KIND);
            error.status()
        })
    };
    Router::new().route(&format!("{PATH}{}", T::KIND), post(run))
}

impl<S: Sync> FromRequestParts<S> for Attempt {
    type Rejection = Error;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self> {
        let header = |name: &str| head.headers.get(format!("x-appengine-{name}"))?.to_str().ok();
        let read = || {
            Some(Self {
                queue: header("queuename")?.into(),
                name: header("taskname")?.into(),
                retries: header("taskretrycount")?.parse().ok()?,
                executions: header("taskexecutioncount")?.parse().ok()?,
                due: Timestamp::from_micros((header("tasketa")?.parse::<f64>().ok()? * 1e6).round() as i64)?,
                previous_status: header("taskpreviousresponse").and_then(|status| status.parse().ok()),
                namespace: header("current-namespace").unwrap_or_default().into(),
            })
        };
        read().ok_or_else(|| Error::new(StatusCode::FORBIDDEN, "Only a task queue calls this address."))
    }
}
