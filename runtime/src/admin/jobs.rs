//! The admin API's routes for an app's MapReduce jobs.

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use futures_util::{StreamExt, TryStreamExt, stream};
use gale_machine::uninterrupted;
use gale_services::blobs::Blob;
use gale_services::jobs::{self, Call, Jobs, Launch, NodeProgress, Options, Status};

use super::audit::Act;
use super::bodies::{contents_of, ignore_rest, pieces_of};
use super::{Node, app_named};
use crate::api::{
    JobInput, JobLaunch, JobNode, JobOutputQuery, JobQuery, JobStage, JobState, JobSummary, timestamp,
};
use crate::apps::DEFAULT_SERVICE;
use crate::error::{Error, Result};
use crate::platform::Platform;
use crate::scaling::name_of;
use crate::version::origin_of;

const LISTED_BY_DEFAULT: u32 = 100;

/// The app's id, and the job's.
type Named = Path<(String, String)>;

pub async fn list(
    State(platform): Node,
    Path(app): Path<String>,
    Query(query): Query<JobQuery>,
) -> Result<Json<Vec<JobSummary>>> {
    Ok(Json(
        jobs_of(&platform, &app)?
            .list(query.after.as_deref(), query.limit.unwrap_or(LISTED_BY_DEFAULT))
            .await?
            .into_iter()
            .map(|status| summarise(&platform, status))
            .collect(),
    ))
}

pub async fn status(State(platform): Node, Path((app, id)): Named) -> Result<Json<JobSummary>> {
    Ok(Json(summarise(&platform, jobs_of(&platform, &app)?.status(&id).await?)))
}

pub async fn check(
    State(platform): Node,
    Path((app, id)): Named,
    Json(launch): Json<JobLaunch>,
) -> Result<Json<()>> {
    jobs_of(&platform, &app)?.check(&read_launch(&platform, &app, id, launch)?).await?;
    Ok(Json(()))
}

/// Gives false if there is a job with that id.
pub async fn start(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path((app, id)): Named,
    Json(launch): Json<JobLaunch>,
) -> Result<Json<bool>> {
    act.describe(format_args!("start the job {} as {id}", launch.name));
    Ok(Json(jobs_of(&platform, &app)?.start(read_launch(&platform, &app, id, launch)?).await?))
}

/// Gives the key for `inputs`.
pub async fn upload(
    State(platform): Node,
    Path((app, id)): Named,
    Query(input): Query<JobInput>,
    body: Body,
) -> Result<Json<String>> {
    let mut pieces = pieces_of(body);
    let store = async {
        let mut upload = jobs_of(&platform, &app)?.upload(&id, input.name)?;
        while let Some(piece) = pieces.try_next().await? {
            upload.writer.write(&piece).await?;
        }
        Ok(upload.finish().await?)
    };
    let outcome = store.await;
    ignore_rest(pieces).await;
    outcome.map(Json)
}

pub async fn discard_uploads(State(platform): Node, Path((app, id)): Named) -> Result<Json<()>> {
    let jobs = jobs_of(&platform, &app)?;
    Ok(Json(uninterrupted(async move { jobs.discard_uploads(&id).await }).await?))
}

pub async fn cancel(State(platform): Node, Path((app, id)): Named) -> Result<Json<bool>> {
    Ok(Json(jobs_of(&platform, &app)?.cancel(&id).await?))
}

/// All of its files, one after another.
pub async fn output(
    State(platform): Node,
    Path((app, id)): Named,
    Query(query): Query<JobOutputQuery>,
) -> Result<Body> {
    let (jobs, mut skipped_bytes) = (jobs_of(&platform, &app)?, query.offset);
    let (keys, blobs) = (jobs.outputs(&id).await?, app_named(&platform, &app)?.work.blobs.open());
    let opened = stream::iter(keys).then(move |key| {
        let blobs = blobs.clone();
        async move { blobs.open(&key).await }
    });
    let pieces = opened.map_ok(move |blob: Blob| {
        let start = skipped_bytes.min(blob.info.size_bytes);
        skipped_bytes -= start;
        contents_of(blob, start)
    });
    Ok(Body::from_stream(pieces.try_flatten()))
}

pub async fn delete_output(State(platform): Node, Path((app, id)): Named) -> Result<Json<()>> {
    let jobs = jobs_of(&platform, &app)?;
    Ok(Json(uninterrupted(async move { jobs.delete_output(&id).await }).await?))
}

fn jobs_of(platform: &Platform, app: &str) -> Result<Jobs> {
    Ok(app_named(platform, app)?.work.jobs.open())
}

fn read_launch(platform: &Platform, app: &str, id: String, launch: JobLaunch) -> Result<Launch> {
    let JobLaunch {
        name,
        service,
        params,
        inputs,
        after,
        skips_bad_records,
        is_dry_run,
        rate,
        forbids_backups,
    } = launch;
    let routes = platform.existing_app(app)?;
    let only = routes.serving().next().filter(|_| service.is_none() && routes.serving().count() == 1);
    let service = service.as_deref().unwrap_or(DEFAULT_SERVICE);
    let version = routes.serving_of(service).or(only).ok_or_else(|| {
        let known: Vec<_> = routes.serving().map(|version| &*version.record.service).collect();
        Error::NotFound(format!("the app has no service {service}; it has: {}", known.join(", ")))
    })?;
    let options = Options { after, skips_bad_records, is_dry_run, rate, forbids_backups };
    Ok(Launch {
        call: Call { id, name, params: params.into_iter().collect() },
        origin: origin_of(&version.record),
        options,
        inputs,
        on_end: None,
    })
}

fn summarise(
    platform: &Platform,
    Status { call, origin, options, state, progress, error, outputs, started, ended }: Status,
) -> JobSummary {
    let node = |NodeProgress { address, running, done }| JobNode {
        address: name_of(platform.cluster(), address),
        tasks_running: if ended.is_some() { 0 } else { running },
        tasks_done: done,
    };
    JobSummary {
        id: call.id,
        name: call.name,
        service: origin.service,
        version: origin.version,
        params: call.params.into_iter().collect(),
        after: options.after,
        is_dry_run: options.is_dry_run,
        state: match state {
            jobs::State::Waiting => JobState::Waiting,
            jobs::State::Running => JobState::Running,
            jobs::State::Done => JobState::Done,
            jobs::State::Failed => JobState::Failed,
            jobs::State::Cancelled => JobState::Cancelled,
        },
        progress: progress.fraction,
        stage: progress.stage.map(|(stage, tasks_done, tasks)| JobStage {
            name: stage.to_string(),
            tasks_done,
            tasks,
        }),
        counters: progress.counters.0,
        error,
        started: timestamp(started),
        ended: ended.map(timestamp),
        master: progress.master.map(|address| name_of(platform.cluster(), address)),
        nodes: progress.nodes.into_iter().map(node).collect(),
        backups: progress.backups,
        reruns: progress.reruns,
        last_setback: progress.setback,
        outputs,
    }
}
