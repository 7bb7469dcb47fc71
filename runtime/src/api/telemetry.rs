//! Messages about an app's logs, traces and charts.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const LOG_ENTRIES_MAX: usize = 10_000;
pub const TRACES_LISTED_MAX: usize = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogQuery {
    /// The `position` of an earlier answer, or zero.
    pub after: i64,
    /// The `unsearched` of an earlier answer.
    pub through: Option<i64>,
    pub limit: Option<usize>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub level: Option<LogLevel>,
    pub service: Option<String>,
    pub version: Option<String>,
    pub request_id: Option<String>,
    pub text: Option<String>,
}

/// Each of the first four takes in those after it, and the requests that are as grave.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    Debug,
    Info,
    #[serde(alias = "warn")]
    Warning,
    Error,
    Request,
}

#[derive(Serialize, Deserialize)]
pub struct LogPage {
    pub entries: Vec<LogEntry>,
    pub position: i64,
    /// There are older entries that were not looked at. Ask again with this as `through`.
    pub unsearched: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct LogEntry {
    pub at: Timestamp,
    /// `debug`, `info`, `warning`, `error`, or `request` for the line that each request gets.
    pub level: String,
    pub service: String,
    pub version: String,
    pub request_id: Option<String>,
    pub message: String,
    /// Of a request, like `trace_id`, which it has if it was sampled.
    pub status: Option<u16>,
    pub trace_id: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TraceQuery {
    pub limit: Option<usize>,
    pub slower_than_micros: u64,
    pub only_failed: bool,
}

#[derive(Serialize, Deserialize)]
pub struct SpanSummary {
    pub trace_id: String,
    pub id: String,
    pub parent_id: Option<String>,
    pub name: String,
    pub node: String,
    pub began: Timestamp,
    pub duration_micros: u64,
    pub notes: BTreeMap<String, String>,
    pub failure: Option<String>,
}

/// One of a trace's, which are listed with each span's children after it.
#[derive(Serialize, Deserialize)]
pub struct PlacedSpan {
    pub depth: usize,
    /// From the start of the trace.
    pub offset_micros: u64,
    #[serde(flatten)]
    pub span: SpanSummary,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChartQuery {
    pub minutes: Option<u32>,
}

#[derive(Serialize)]
pub struct Chart {
    pub step_seconds: i64,
    pub points: Vec<ChartPoint>,
    pub total: RequestFigures,
    pub versions: Vec<VersionFigures>,
}

#[derive(Serialize)]
pub struct ChartPoint {
    /// The end of its step.
    pub at: Timestamp,
    #[serde(flatten)]
    pub figures: RequestFigures,
}

#[derive(Serialize)]
pub struct VersionFigures {
    pub service: String,
    pub version: String,
    #[serde(flatten)]
    pub figures: RequestFigures,
}

#[derive(Serialize)]
pub struct RequestFigures {
    pub requests: u64,
    pub client_errors: u64,
    pub server_errors: u64,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}
