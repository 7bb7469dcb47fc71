//! The messages about MapReduce jobs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobLaunch {
    pub name: String,
    /// Its serving version runs the job.
    pub service: Option<String>,
    pub params: BTreeMap<String, String>,
    /// The keys of blobs, or of this job's uploads. A check only counts them.
    pub inputs: Vec<String>,
    pub after: Option<String>,
    pub skips_bad_records: bool,
    pub is_dry_run: bool,
    pub rate: Option<f64>,
    pub forbids_backups: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobInput {
    pub name: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobQuery {
    /// The id of the last job of the page before.
    pub after: Option<String>,
    pub limit: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobOutputQuery {
    #[serde(default)]
    pub offset: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Waiting,
    Running,
    Done,
    Failed,
    Cancelled,
}

#[derive(Serialize, Deserialize)]
pub struct JobSummary {
    pub id: String,
    pub name: String,
    pub service: String,
    pub version: String,
    pub params: BTreeMap<String, String>,
    pub after: Option<String>,
    pub is_dry_run: bool,
    pub state: JobState,
    /// From 0 to 1.
    pub progress: f64,
    pub stage: Option<JobStage>,
    pub counters: BTreeMap<String, i64>,
    pub error: Option<String>,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub master: Option<String>,
    pub nodes: Vec<JobNode>,
    /// Attempts that were made because an earlier one was slow, and because one failed or was lost.
    pub backups: u32,
    pub reruns: u32,
    pub last_setback: Option<String>,
    /// The keys of its blobs. `None` in a list, before it is done, and once they are deleted.
    pub outputs: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct JobStage {
    /// `map`, `reduce` or `store`.
    pub name: String,
    pub tasks_done: u32,
    pub tasks: u32,
}

#[derive(Serialize, Deserialize)]
pub struct JobNode {
    pub address: String,
    pub tasks_running: u32,
    pub tasks_done: u32,
}
