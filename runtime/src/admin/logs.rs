//! The admin API's route for an app's log.

use axum::Json;
use axum::extract::{Path, Query, State};
use gale_services::logs::{Entry, Event, Level, RequestId, Search};

use super::{Node, app_named};
use crate::api::{LOG_ENTRIES_MAX, LogEntry, LogLevel, LogPage, LogQuery, timestamp};
use crate::error::{Error, Result};

const LISTED_BY_DEFAULT: usize = 200;

pub async fn search(
    State(platform): Node,
    Path(app): Path<String>,
    Query(query): Query<LogQuery>,
) -> Result<Json<LogPage>> {
    let no_id =
        |_| Error::Invalid("a request's id is 16 hexadecimal digits, as its log entries show it".into());
    let request = query.request_id.map(|id| u64::from_str_radix(id.trim(), 16).map(RequestId).map_err(no_id));
    let search = Search {
        after: query.after,
        through: query.through,
        count: query.limit.unwrap_or(LISTED_BY_DEFAULT).min(LOG_ENTRIES_MAX),
        since: query.since.map(|time| time.as_microsecond()),
        until: query.until.map(|time| time.as_microsecond()),
        level: query.level.map(|level| match level {
            LogLevel::Debug | LogLevel::Request => Level::Debug,
            LogLevel::Info => Level::Info,
            LogLevel::Warning => Level::Warning,
            LogLevel::Error => Level::Error,
        }),
        only_requests: matches!(query.level, Some(LogLevel::Request)),
        service: query.service,
        version: query.version,
        request: request.transpose()?,
        text: query.text,
    };
    let tail = platform.logs.search(app_named(&platform, &app)?.owner, &search).await?;
    let entries = tail.entries.into_iter().map(describe).collect();
    Ok(Json(LogPage { entries, position: tail.position, unsearched: tail.unsearched }))
}

fn describe(entry: Entry) -> LogEntry {
    let (level, message, status, trace) = match entry.event {
        Event::Message { level, text } => {
            let level = match level {
                Level::Debug => "debug",
                Level::Info => "info",
                Level::Warning => "warning",
                Level::Error => "error",
            };
            (level, text.into(), None, None)
        }
        Event::Answered { method, path, status, latency_micros, trace } => {
            let message = format!("{method} {path} {status} {:.1} ms", latency_micros as f64 / 1000.0);
            ("request", message, Some(status), trace)
        }
    };
    LogEntry {
        at: timestamp(entry.at),
        level: level.into(),
        service: entry.source.service.into(),
        version: entry.source.version.into(),
        request_id: (entry.request != RequestId::default()).then(|| entry.request.to_string()),
        message,
        status,
        trace_id: trace.map(|trace| trace.to_string()),
    }
}
