//! The messages about cron and queues.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const TASKS_LISTED_MAX: usize = 1000;
pub const PAYLOAD_SHOWN_BYTES_MAX: usize = 4096;

/// A `cron.yaml`, `queue.yaml` or `dispatch.yaml` that is deployed alone.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileDeclaration {
    pub file: String,
    /// The service whose next deploy replaces or removes it, or empty for none.
    #[serde(default)]
    pub service: String,
}

#[derive(Serialize, Deserialize)]
pub struct CronSummary {
    /// It stays the same while the URL, schedule, zone and target do.
    pub id: String,
    pub url: String,
    pub schedule: String,
    pub timezone: String,
    pub description: String,
    pub target: Option<String>,
    pub is_running: bool,
    /// With all of the app's cron.
    pub is_paused: bool,
    pub last_run: Option<RunSummary>,
    /// `None` while it runs, since that may depend on when it ends.
    pub next_run: Option<Timestamp>,
    /// Above zero if the next run is a retry.
    pub failures: u32,
}

#[derive(Serialize, Deserialize)]
pub struct RunSummary {
    pub began: Timestamp,
    pub ended: Timestamp,
    pub status: u16,
    /// The status in words, or why there was none.
    pub answer: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CronChoice {
    pub id: String,
}

#[derive(Serialize, Deserialize)]
pub struct QueueSummary {
    pub name: String,
    /// `push` or `pull`. `None` if `queue.yaml` no longer has it.
    pub mode: Option<String>,
    pub rate_per_second: Option<f64>,
    pub is_paused: bool,
    /// With those that are running or leased.
    pub waiting: u64,
    pub failed: u64,
    pub first_due: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskQuery {
    #[serde(default)]
    pub only_failed: bool,
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct TaskSummary {
    pub name: String,
    /// `waiting` or `failed`.
    pub state: String,
    pub created: Timestamp,
    /// When it is due, or when it failed for good.
    pub at: Timestamp,
    pub attempts: u32,
    pub last_answer: Option<String>,
    /// A pull task has neither.
    pub method: Option<String>,
    pub path: Option<String>,
    pub tag: Option<String>,
    /// Its start, as text.
    pub payload: String,
    pub is_payload_cut: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum QueueChange {
    // Serde lets unknown fields pass in a variant without braces.
    Pause {},
    Resume {},
    Purge {
        only_failed: bool,
    },
    Delete {
        tasks: Vec<String>,
    },
    /// With no task named, all that have failed.
    Retry {
        task: Option<String>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct QueueChanged {
    pub tasks: u64,
}
