//! The admin API's routes for an app's task queues.

use axum::Json;
use axum::extract::{Path, Query, State};
use gale_services::tasks::{QueueStatus, Selection, Task, Work};

use super::handlers::{Node, app_named, checked, timestamp};
use crate::api::{
    FileDeclaration, PAYLOAD_SHOWN_BYTES_MAX, QueueChange, QueueChanged, QueueSummary, TASKS_LISTED_MAX,
    TaskQuery, TaskSummary,
};
use crate::app_files;
use crate::error::Result;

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
    let summarise = |QueueStatus { name, settings, is_paused, waiting, failed }| QueueSummary {
        name,
        mode: settings.as_ref().map(|queue| if queue.is_pull { "pull" } else { "push" }.into()),
        rate_per_second: settings.filter(|queue| !queue.is_pull).map(|queue| queue.rate_per_second),
        is_paused,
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
    Ok(Json(queues.list(&queue, select(only_failed), limit.min(TASKS_LISTED_MAX), summarise_task).await?))
}

pub async fn change(
    State(platform): Node,
    Path((app, queue)): Path<(String, String)>,
    Json(change): Json<QueueChange>,
) -> Result<Json<QueueChanged>> {
    let queues = app_named(&platform, &app)?.work.queues.open();
    let apply = async move {
        match change {
            QueueChange::Pause => queues.set_paused(&queue, true).await.map(|()| 0),
            QueueChange::Resume => queues.set_paused(&queue, false).await.map(|()| 0),
            QueueChange::Purge { only_failed } => queues.purge(&queue, select(only_failed)).await,
            QueueChange::Delete { tasks } => {
                Ok(queues.delete(&queue, &tasks).await?.into_iter().map(u64::from).sum())
            }
            QueueChange::Retry { task } => queues.retry(&queue, task.as_deref()).await,
        }
    };
    Ok(Json(QueueChanged { tasks: tokio::spawn(apply).await?? }))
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
        status: if task.has_failed { "failed" } else { "waiting" }.into(),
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
