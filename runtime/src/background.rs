//! An app's queues, cron jobs and blobs, and how they follow its deploys.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gale_machine::Micros;
use gale_manifest::{CronFile, QueueFile};
use gale_services::background::AppContext;
use gale_services::blobs::AppBlobs;
use gale_services::cron::{AppCron, Job};
use gale_services::images::AppImages;
use gale_services::tasks::{AppQueues, QueueTable};

use crate::api::FileDeclaration;
use crate::catalog::{AppFile, AppRecord, VersionRecord};
use crate::changes::Changing;
use crate::deploy::{catch_up_later, no_such_app, publish_locked};
use crate::error::{Error, Result};
use crate::platform::Platform;

const CRON_FILE: &str = "cron.yaml";
const QUEUE_FILE: &str = "queue.yaml";

/// Dropping it ends the app's work.
pub struct AppWork {
    context: Arc<AppContext>,
    pub queues: Arc<AppQueues>,
    pub cron: Arc<AppCron>,
    pub blobs: Arc<AppBlobs>,
    pub images: Arc<AppImages>,
    has_started: AtomicBool,
}

impl AppWork {
    pub fn new(platform: &Platform, app: &AppRecord) -> Self {
        let (context, images) =
            (platform.background.for_app(&app.id, app.owner), Arc::new(platform.images.for_app()));
        Self {
            queues: AppQueues::new(context.clone(), platform.config.app_instances()),
            cron: AppCron::new(context.clone()),
            blobs: platform.blobstore.for_app(context.clone(), images.clone()),
            has_started: false.into(),
            images,
            context,
        }
    }

    /// The new code must find its queues, and the new jobs their code, so `move_traffic` is called
    /// between the two.
    pub fn follow(&self, app: &AppRecord, move_traffic: impl FnOnce()) {
        let unreadable =
            |error: &Error| tracing::error!("cannot start the background work of {}: {error}", app.id);
        let table = parse_queues(app.queues.as_ref().map_or("", |file| &file.text));
        let has_changed = table.inspect_err(unreadable).is_ok_and(|table| self.queues.configure(table));
        move_traffic();
        if !self.has_started.swap(true, Relaxed) || has_changed {
            self.queues.resume();
        }
        let (text, deployed) = app.cron.as_ref().map_or(("", 0), |file| (&file.text, file.deployed));
        if let Ok(jobs) = parse_cron(text).inspect_err(unreadable) {
            self.cron.configure(jobs, deployed);
        }
    }

    pub async fn sweep(&self, began_before: Micros) -> Result<()> {
        let (blobs, queues) = (self.blobs.open(), self.queues.open());
        Ok(blobs.sweep(began_before).await.and(queues.free_old_names().await)?)
    }

    pub fn close(&self) {
        self.context.close();
    }
}

impl Drop for AppWork {
    fn drop(&mut self) {
        self.close();
    }
}

pub fn parse_cron(text: &str) -> Result<Vec<Job>> {
    CronFile::parse(text)
        .map(|file| file.jobs)
        .map_err(|problem| Error::Invalid(problem.in_file_named(CRON_FILE)))
}

pub fn parse_queues(text: &str) -> Result<QueueTable> {
    QueueFile::parse(text)
        .map(|file| file.table)
        .map_err(|problem| Error::Invalid(problem.in_file_named(QUEUE_FILE)))
}

/// Takes the files that came with a version. One that is missing is withdrawn only if this service
/// brought it. Gives the names of those.
pub fn adopt(
    app: &mut AppRecord,
    version: &VersionRecord,
    cron: Option<String>,
    queues: Option<String>,
) -> Vec<String> {
    let mut withdrawn = Vec::new();
    for (name, known, text) in [(CRON_FILE, &mut app.cron, cron), (QUEUE_FILE, &mut app.queues, queues)] {
        match text {
            Some(text) => {
                *known = Some(AppFile { text, service: version.service.clone(), deployed: version.deployed })
            }
            None => {
                withdrawn.extend(known.take_if(|file| file.service == version.service).map(|_| name.into()))
            }
        }
    }
    withdrawn
}

/// Replaces one of the two files. Run it as a task, as a deploy is.
pub async fn declare(
    platform: Arc<Platform>,
    id: String,
    FileDeclaration { file, service }: FileDeclaration,
    place: fn(&mut AppRecord) -> &mut Option<AppFile>,
) -> Result<()> {
    let changing = Changing::begin(&platform).await?;
    let mut app = platform.catalog.app(&id).await?.ok_or_else(|| no_such_app(&id))?;
    let service = if app.serving.contains_key(&service) { service } else { String::new() };
    *place(&mut app) = Some(AppFile { text: file, service, deployed: platform.now() });
    let stored = async { platform.catalog.update_app(&app).await.and(publish_locked(&platform, &id).await) };
    stored.await.inspect_err(|_| catch_up_later(&platform, &id))?;
    changing.announce(&id).await;
    Ok(())
}
