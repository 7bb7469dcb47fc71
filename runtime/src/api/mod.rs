//! The admin API's messages and limits, which the node and the CLI share.
//!
//! Every request denies unknown fields, so that a misspelt or a newer precaution is never passed over.

mod background;
mod cluster;
mod instances;
mod jobs;
mod mail;
mod releases;
mod settings;
mod shell;
mod stores;
mod telemetry;
mod tokens;

use std::collections::BTreeMap;

use gale_machine::Micros;
use gale_services::background::Pauses;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Digest;
pub use background::*;
pub use cluster::*;
pub use instances::*;
pub use jobs::*;
pub use mail::*;
pub use releases::*;
pub use settings::*;
pub use shell::*;
pub use stores::*;
pub use telemetry::*;
pub use tokens::*;

pub const FILES_MAX: usize = 20_000;
pub const FILE_BYTES_MAX: u64 = 256 << 20;
pub const VERSION_BYTES_MAX: u64 = 2 << 30;
pub const ERROR_PAGE_BYTES_MAX: u64 = 10 << 10;

#[derive(Serialize, Deserialize)]
pub struct Refusal {
    pub error: String,
}

#[derive(Serialize, Deserialize)]
pub struct AppSummary {
    pub id: String,
    pub created: Timestamp,
    /// The caller's.
    pub role: Role,
    pub services: Vec<ServiceSummary>,
    pub domains: Vec<String>,
    pub paused: Pauses,
}

#[derive(Serialize, Deserialize)]
pub struct ServiceSummary {
    pub name: String,
    pub url: String,
    /// The version that has the most traffic.
    pub version: String,
    pub deployed: Timestamp,
    /// By version.
    pub shares: BTreeMap<String, f64>,
    pub split_by: SplitBy,
}

/// Every file that it names must have been uploaded.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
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
#[serde(deny_unknown_fields)]
pub struct IndexDeclaration {
    /// The text of `index.yaml`.
    pub file: String,
    /// The service whose `index.yaml` this is from now on, or empty for one that belongs to none.
    pub record_for: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IndexPruning {
    /// The text of an `index.yaml` whose indexes stay. By default those of the deployed ones do.
    pub file: Option<String>,
    #[serde(default)]
    pub is_dry_run: bool,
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
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum AccountChange {
    Add { email: String, password: String, is_admin: bool },
    SetPassword { email: String, password: String },
    SetAdmin { email: String, is_admin: bool },
    Delete { email: String },
}

pub(crate) fn timestamp(micros: Micros) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or_default()
}
