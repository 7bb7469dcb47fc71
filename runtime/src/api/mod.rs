//! The admin API's messages and limits, which the node and the CLI share.

mod background;
mod cluster;
mod instances;
mod jobs;
mod shell;
mod tokens;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Digest;
pub use background::*;
pub use cluster::*;
pub use instances::*;
pub use jobs::*;
pub use shell::*;
pub use tokens::*;

pub const FILES_MAX: usize = 20_000;
pub const FILE_BYTES_MAX: u64 = 256 << 20;
pub const VERSION_BYTES_MAX: u64 = 2 << 30;
pub const ERROR_PAGE_BYTES_MAX: u64 = 10 << 10;
pub const LOG_ENTRIES_MAX: usize = 10_000;
pub const MAIL_LISTED_MAX: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Refusal {
    pub error: String,
}

#[derive(Serialize, Deserialize)]
pub struct AppSummary {
    pub id: String,
    pub created: Timestamp,
    pub services: Vec<ServiceSummary>,
}

#[derive(Serialize, Deserialize)]
pub struct ServiceSummary {
    pub name: String,
    pub url: String,
    /// The version that has the traffic.
    pub version: String,
    pub deployed: Timestamp,
}

/// Every file that it names must have been uploaded.
#[derive(Serialize, Deserialize)]
pub struct Deployment {
    /// The text of `app.yaml`.
    pub manifest: String,
    /// The text of `index.yaml`. The version gets no request until these are ready.
    #[serde(default)]
    pub indexes: String,
    /// The text of `cron.yaml`, which takes effect only with `promote`.
    pub cron: Option<String>,
    /// The same, for `queue.yaml`.
    pub queues: Option<String>,
    /// The same, for `dispatch.yaml`.
    pub dispatch: Option<String>,
    pub version: Option<String>,
    pub promote: bool,
    /// A site of static files alone needs none.
    pub component: Option<Digest>,
    /// By path, with `/` between its parts.
    pub files: BTreeMap<String, Digest>,
}

#[derive(Serialize, Deserialize)]
pub struct Deployed {
    pub service: String,
    pub version: String,
    pub has_traffic: bool,
    pub url: String,
    /// Files such as `cron.yaml` that the service's last deploy had and this one does not.
    pub withdrawn: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct IndexDeclaration {
    /// The text of `index.yaml`.
    pub file: String,
    /// The service whose `index.yaml` this is from now on, or empty for one that belongs to none.
    pub record_for: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct IndexPruning {
    /// The text of an `index.yaml` whose indexes stay. By default those of the deployed ones do.
    pub file: Option<String>,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize)]
pub struct LogQuery {
    /// The `position` of an earlier answer, or zero.
    pub after: i64,
    pub limit: usize,
}

#[derive(Serialize, Deserialize)]
pub struct LogPage {
    pub entries: Vec<LogEntry>,
    pub position: i64,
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
}

#[derive(Serialize, Deserialize)]
pub struct AccountSummary {
    pub id: String,
    pub email: String,
    /// Of every app.
    pub is_admin: bool,
    /// `None` for an account with a password.
    pub issuer: Option<String>,
    pub created: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum AccountChange {
    Add { email: String, password: String, is_admin: bool },
    SetPassword { email: String, password: String },
    SetAdmin { email: String, is_admin: bool },
    Remove { email: String },
}

#[derive(Serialize, Deserialize)]
pub struct MailQuery {
    pub limit: usize,
}

#[derive(Serialize, Deserialize)]
pub struct MailSummary {
    pub id: String,
    /// `outbound`, `inbound` or `bounce`.
    pub kind: String,
    pub created: Timestamp,
    pub from: String,
    pub recipients: Vec<MailRecipient>,
    pub subject: String,
    pub size_bytes: u32,
    pub attempts: u32,
}

#[derive(Serialize, Deserialize)]
pub struct MailRecipient {
    pub address: String,
    /// `kept`, `waiting`, `sent` or `failed`.
    pub status: String,
    /// Of the last failure.
    pub cause: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct MailMessage {
    #[serde(flatten)]
    pub summary: MailSummary,
    /// In base64. A message that was delivered to all is no longer stored.
    pub raw: Option<String>,
}
