//! Messages about an app's secrets, quotas and pauses, and about backups.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const SECRET_BYTES_MAX: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
pub struct SecretSummary {
    pub name: String,
    pub changed: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretValue {
    pub value: String,
}

/// The order of its variants is a stored format.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    /// In bytes.
    Storage,
    /// In milliseconds a day.
    Cpu,
    /// In bytes, on each node.
    Memory,
    /// In recipients a day.
    Mail,
    /// In bytes a day.
    Logs,
}

#[derive(Serialize, Deserialize)]
pub struct QuotaUse {
    pub resource: Resource,
    /// `None` while it is being counted for the first time.
    pub used: Option<u64>,
    pub limit: Option<u64>,
}

pub type QuotaChange = BTreeMap<Resource, Limit>;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", expecting = "a quota is a whole number, \"none\" or \"default\"")]
pub enum Limit {
    Default,
    None,
    #[serde(untagged)]
    Of(u64),
}

/// What is left out stays as it is.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PauseChange {
    pub queues: Option<bool>,
    pub cron: Option<bool>,
    pub mail: Option<bool>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RestoreQuery {
    /// The id to restore under, or which app to take from an installation's backup.
    pub app: Option<String>,
    pub all: bool,
    pub overwrite: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Restored {
    pub apps: Vec<RestoredApp>,
    pub accounts: u64,
    pub tokens: u64,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RestoredApp {
    pub id: String,
    pub url: String,
    pub as_of: Timestamp,
    pub versions: usize,
    pub entities: u64,
    /// Of its tables.
    pub rows: u64,
}

impl fmt::Display for Resource {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

impl Resource {
    /// An amount of it, for people to read.
    pub fn spell(self, amount: u64) -> String {
        match self {
            Self::Storage | Self::Memory | Self::Logs => bytesize::ByteSize(amount).to_string(),
            Self::Cpu => humantime::format_duration(std::time::Duration::from_millis(amount)).to_string(),
            Self::Mail => amount.to_string(),
        }
    }
}
