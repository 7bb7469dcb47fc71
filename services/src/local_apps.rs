//! How a service calls an app, through this node's front end.

use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use gale_entities::OwnerId;
use http::{HeaderMap, Request, Response, StatusCode, Uri};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use serde::{Deserialize, Serialize};

use crate::cron::AppCron;
use crate::jobs::{AppJobs, JobCode, Origin};
use crate::tasks::AppQueues;
use crate::{Code, Error, Result};

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub type Stream = UnsyncBoxBody<Bytes, BoxError>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AppName(pub String, pub OwnerId);

#[derive(Clone)]
pub enum Caller {
    /// Inbound mail, or a bounce.
    Mail,
    Cron,
    /// With the headers that describe the task.
    Task(HeaderMap),
    /// `id` is given if the app asked to be known. `depth` counts the calls between apps that led here.
    App {
        id: Option<String>,
        depth: u8,
    },
}

/// Marks a response that the node gave because it could not run the app.
#[derive(Clone)]
pub struct NotRun;

/// The runtime implements this.
pub trait LocalApps: Send + Sync {
    fn serves(&self, url: &Uri) -> bool;

    /// Where the app's default service, or the `target` of a task or job, answers. `None` if the app
    /// is deleted or not yet deployed.
    fn url_of(&self, app: &str, owner: OwnerId, target: Option<&str>) -> Option<String>;

    /// The most requests that the instances of that target can run at once.
    fn seats_of(&self, app: &str, target: Option<&str>) -> Option<u32>;

    fn is_mail_paused(&self, app: &str) -> bool;

    fn work_of(&self, app: &str, owner: OwnerId) -> Option<(Arc<AppQueues>, Arc<AppCron>)>;

    fn jobs_of(&self, app: &str, owner: OwnerId) -> Option<Arc<AppJobs>>;

    /// Fails with `NotFound` only if that version is gone for good.
    fn job_code<'a>(&'a self, app: &'a str, of: &'a Origin) -> BoxFuture<'a, Result<Box<dyn JobCode>>>;

    /// The id and the owner of the app that takes this domain's mail.
    fn mail_receiver<'a>(&'a self, domain: &'a str) -> BoxFuture<'a, Result<(String, OwnerId)>>;

    fn call(&self, request: Request<Stream>, caller: Caller) -> BoxFuture<'_, Response<Stream>>;
}

pub(crate) fn stream_of(whole: Bytes) -> Stream {
    Full::new(whole).map_err(|never| match never {}).boxed_unsync()
}

/// `None` if the answer was cut off. Leaving early would stop an app that answers first and works
/// afterwards.
pub async fn status_at_end(response: Response<Stream>) -> Option<StatusCode> {
    let (status, mut body) = (response.status(), response.into_body());
    while let Some(frame) = body.frame().await {
        frame.ok()?;
    }
    Some(status)
}

/// The front end is built on the services, so it is linked to them afterwards.
#[derive(Clone, Default)]
pub struct Link(Arc<OnceLock<Weak<dyn LocalApps>>>);

impl Link {
    pub fn set(&self, apps: Weak<dyn LocalApps>) {
        assert!(self.0.set(apps).is_ok(), "it is linked once");
    }

    /// `None` while the node starts or stops.
    pub fn get(&self) -> Option<Arc<dyn LocalApps>> {
        self.0.get()?.upgrade()
    }

    pub(crate) fn jobs_of(&self, AppName(app, owner): &AppName) -> Result<Arc<AppJobs>> {
        self.get().and_then(|apps| apps.jobs_of(app, *owner)).ok_or_else(not_served)
    }

    pub(crate) async fn job_code(&self, AppName(app, _): &AppName, of: &Origin) -> Result<Box<dyn JobCode>> {
        self.get().ok_or_else(not_served)?.job_code(app, of).await
    }
}

fn not_served() -> Error {
    Code::Unavailable.because("the node does not serve the app just now")
}
