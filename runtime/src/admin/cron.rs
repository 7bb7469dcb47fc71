//! The admin API's routes for an app's cron jobs.

use axum::extract::{Path, State};
use axum::{Extension, Json};
use gale_machine::Micros;
use gale_services::cron::{JobStatus, Run};

use super::audit::Act;
use super::{Node, app_named, checked};
use crate::api::{CronChoice, CronSummary, FileDeclaration, RunSummary, timestamp};
use crate::app_files;
use crate::error::Result;

pub async fn declare(
    State(platform): Node,
    Path(app): Path<String>,
    Json(declaration): Json<FileDeclaration>,
) -> Result<Json<()>> {
    app_files::parse_cron(&declaration.file)?;
    tokio::spawn(app_files::declare(platform, checked(app)?, declaration, |app| &mut app.cron))
        .await?
        .map(Json)
}

pub async fn list(State(platform): Node, Path(app): Path<String>) -> Result<Json<Vec<CronSummary>>> {
    let is_paused = platform.app_named(&app).is_some_and(|routes| routes.record.pauses.cron);
    let summarise = |JobStatus { job, state, is_running }| CronSummary {
        id: job.id(),
        timezone: job.zone.iana_name().unwrap_or_default().into(),
        url: job.url,
        schedule: job.schedule_text,
        description: job.description,
        target: job.target,
        is_running,
        is_paused,
        last_run: state.last.map(summarise_run),
        next_run: (state.due != Micros::MAX && !(is_running && state.due <= platform.now()))
            .then(|| timestamp(state.due)),
        failures: state.failures.map_or(0, |(count, _)| count),
    };
    Ok(Json(app_named(&platform, &app)?.work.cron.statuses().await?.into_iter().map(summarise).collect()))
}

pub async fn run(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path(app): Path<String>,
    Json(CronChoice { id }): Json<CronChoice>,
) -> Result<Json<RunSummary>> {
    act.describe(format_args!("run the cron job {id}"));
    Ok(Json(summarise_run(app_named(&platform, &app)?.work.cron.run_now(&id).await?)))
}

fn summarise_run(Run { began, ended, answer }: Run) -> RunSummary {
    RunSummary {
        began: timestamp(began),
        ended: timestamp(ended),
        status: answer.status(),
        answer: answer.to_string(),
    }
}
