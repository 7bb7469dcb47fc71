//! The admin API's routes for an app's task queues.

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use gale_services::tasks::{QueueStatus, Selection, Task, Work};

use super::audit::Act;
use super::{Node, app_named, checked};
use crate::api::{
    FileDeclaration, PAYLOAD_SHOWN_BYTES_MAX, QueueChange, QueueChanged, QueueSummary, TASKS_LISTED_MAX,
    TaskQuery, TaskSummary, timestamp,
};
use crate::app_files;
use crate::error::{Error, Result};
use crate::platform::Platform;

pub async fn declare(
    State(platform): Node,
    Path(app): Path<String>,
    Json(declaration): Json<FileDeclaration>,
) -> Result<Json<()>> {
    app_files::parse_queues(&declaration.file)?;
    tokio::spawn(app_files::declare(platform, checked(app)?, declaration, |app| &mut app.queues))
        .await?
        .map(Json)
}

pub async fn list(State(platform): Node, Path(app): Path<String>) -> Result<Json<Vec<QueueSummary>>> {
    let are_all_paused = are_all_paused(&platform, &app);
    let summarise = |QueueStatus { name, settings, is_paused, waiting, failed }| QueueSummary {
        name,
        mode: settings.as_ref().map(|queue| if queue.is_pull { "pull" } else { "push" }.into()),
        is_paused: is_paused || (are_all_paused && settings.as_ref().is_some_and(|queue| !queue.is_pull)),
        rate_per_second: settings.filter(|queue| !queue.is_pull).map(|queue| queue.rate_per_second),
        waiting: waiting.count,
        failed: failed.count,
        first_due: waiting.first.map(timestamp),
    };
    Ok(Json(
        app_named(&platform, &app)?.work.queues.open().statuses().await?.into_iter().map(summarise).collect(),
    ))
}

pub async fn list_tasks(
    State(platform): Node,
    Path((app, queue)): Path<(String, String)>,
    Query(TaskQuery { only_failed, limit }): Query<TaskQuery>,
) -> Result<Json<Vec<TaskSummary>>> {
    let queues = app_named(&platform, &app)?.work.queues.open();
    let limit = limit.unwrap_or(TASKS_LISTED_MAX).min(TASKS_LISTED_MAX);
    let tasks = queues.list(&queue, select(only_failed), limit, summarise_task).await;
    Ok(Json(tasks.map_err(refusal(&platform, &app, &queue)?)?))
}

pub async fn change(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path((app, queue)): Path<(String, String)>,
    Json(change): Json<QueueChange>,
) -> Result<Json<QueueChanged>> {
    let queues = app_named(&platform, &app)?.work.queues.open();
    act.describe(match &change {
        QueueChange::Pause {} => format!("pause the queue {queue}"),
        QueueChange::Resume {} => format!("resume the queue {queue}"),
        QueueChange::Purge { only_failed: true } => format!("purge the failed tasks of the queue {queue}"),
        QueueChange::Purge { only_failed: false } => format!("purge the queue {queue}"),
        QueueChange::Delete { tasks } => format!("delete from the queue {queue}: {}", tasks.join(", ")),
        QueueChange::Retry { task } => {
            format!("retry in the queue {queue}: {}", task.as_deref().unwrap_or("all that failed"))
        }
    });
    if matches!(change, QueueChange::Resume {}) && are_all_paused(&platform, &app) {
        return Err(Error::Invalid(
            "all of the app's queues are paused; `gale resume queues` ends that".into(),
        ));
    }
    let refusal = refusal(&platform, &app, &queue)?;
    let apply = async move {
        match change {
            QueueChange::Pause {} => queues.set_paused(&queue, true).await.map(|()| 0),
            QueueChange::Resume {} => queues.set_paused(&queue, false).await.map(|()| 0),
            QueueChange::Purge { only_failed } => queues.purge(&queue, select(only_failed)).await,
            QueueChange::Delete { tasks } => {
                Ok(queues.delete(&queue, &tasks).await?.into_iter().map(u64::from).sum())
            }
            QueueChange::Retry { task } => queues.retry(&queue, task.as_deref()).await,
        }
    };
    Ok(Json(QueueChanged { tasks: tokio::spawn(apply).await?.map_err(refusal)? }))
}

/// To an app an unknown queue is a mistake in its code, and here it is a path that leads nowhere.
fn refusal(
    platform: &Platform,
    app: &str,
    queue: &str,
) -> Result<impl FnOnce(gale_services::Error) -> Error + use<>> {
    let is_declared = app_named(platform, app)?.work.queues.has(queue);
    Ok(move |error: gale_services::Error| match error.into() {
        Error::Invalid(cause) if !is_declared => Error::NotFound(cause),
        other => other,
    })
}

fn are_all_paused(platform: &Platform, app: &str) -> bool {
    platform.app_named(app).is_some_and(|routes| routes.record.pauses.queues)
}

fn select(only_failed: bool) -> Selection {
    if only_failed { Selection::Failed } else { Selection::All }
}

fn summarise_task(task: Task) -> TaskSummary {
    let (method, path, tag) = match task.work {
        Work::Push { method, path, .. } => (Some(method), Some(path), None),
        Work::Pull { tag } => (None, None, tag),
    };
    let shown = &task.payload[..task.payload.len().min(PAYLOAD_SHOWN_BYTES_MAX)];
    TaskSummary {
        name: task.name,
        state: if task.has_failed { "failed" } else { "waiting" }.into(),
        created: timestamp(task.created),
        at: timestamp(task.place.0),
        attempts: task.attempts,
        last_answer: task.last_answer.map(|answer| answer.to_string()),
        method,
        path,
        tag,
        payload: String::from_utf8_lossy(shown).into(),
        is_payload_cut: shown.len() < task.payload.len(),
    }
}
