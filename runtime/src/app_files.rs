//! The files of which an app has one for all its services: `cron.yaml`, `queue.yaml` and `dispatch.yaml`.

use std::sync::Arc;

use gale_machine::Micros;
use gale_manifest::{CronFile, DispatchFile, Problem, QueueFile, Rule};
use gale_services::cron::Job;
use gale_services::tasks::QueueTable;

use crate::api::{Deployment, FileDeclaration};
use crate::catalog::{AppFile, AppRecord, VersionRecord};
use crate::changes::edit_app;
use crate::error::{Error, Result};
use crate::platform::Platform;

const CRON_FILE: &str = "cron.yaml";
const QUEUE_FILE: &str = "queue.yaml";
const DISPATCH_FILE: &str = "dispatch.yaml";

pub fn parse_cron(text: &str) -> Result<Vec<Job>> {
    CronFile::parse(text).map(|file| file.jobs).map_err(invalid(CRON_FILE))
}

pub fn parse_queues(text: &str) -> Result<QueueTable> {
    QueueFile::parse(text).map(|file| file.table).map_err(invalid(QUEUE_FILE))
}

pub fn parse_dispatch(text: &str) -> Result<Vec<Rule>> {
    DispatchFile::parse(text).map(|file| file.rules).map_err(invalid(DISPATCH_FILE))
}

/// Checks those that come with a version.
pub fn check(deployment: &Deployment) -> Result<()> {
    deployment.cron.as_deref().map(parse_cron).transpose()?;
    deployment.queues.as_deref().map(parse_queues).transpose()?;
    deployment.dispatch.as_deref().map(parse_dispatch).transpose().map(drop)
}

/// Describes each.
pub fn rules_without_service(dispatch: &str, app: &AppRecord) -> Result<Vec<String>> {
    let rules = parse_dispatch(dispatch)?.into_iter().filter(|rule| !app.serving.contains_key(&rule.service));
    let describe =
        |rule: Rule| format!("{DISPATCH_FILE}:{}: {} has no service `{}`", rule.line, app.id, rule.service);
    Ok(rules.map(describe).collect())
}

/// Takes the files that came with a version. One that is missing is withdrawn only if this service
/// brought it. Gives the names of those.
pub fn adopt(app: &mut AppRecord, version: &VersionRecord, now: Micros) -> Vec<String> {
    let files = [
        (CRON_FILE, &mut app.cron, &version.cron),
        (QUEUE_FILE, &mut app.queues, &version.queues),
        (DISPATCH_FILE, &mut app.dispatch, &version.dispatch),
    ];
    let mut withdrawn = Vec::new();
    for (name, known, text) in files {
        match text.clone() {
            Some(text) => *known = Some(AppFile { text, service: version.service.clone(), deployed: now }),
            None => {
                withdrawn.extend(known.take_if(|file| file.service == version.service).map(|_| name.into()))
            }
        }
    }
    withdrawn
}

fn invalid(file: &str) -> impl FnOnce(Problem) -> Error {
    move |problem| Error::Invalid(problem.in_file_named(file))
}

/// Replaces one of them.
pub async fn declare(
    platform: Arc<Platform>,
    id: String,
    FileDeclaration { file, service }: FileDeclaration,
    place: fn(&mut AppRecord) -> &mut Option<AppFile>,
) -> Result<()> {
    let deployed = platform.now();
    edit_app(platform, id, move |app| {
        let service = if app.serving.contains_key(&service) { service } else { String::new() };
        *place(app) = Some(AppFile { text: file, service, deployed });
        Ok(())
    })
    .await
}
