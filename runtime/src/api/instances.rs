//! Messages about an app's instances.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const DECISIONS_LISTED_MAX: usize = 200;

#[derive(Serialize, Deserialize)]
pub struct InstanceSummary {
    pub node: String,
    pub service: String,
    pub version: String,
    /// The requests that it has under way.
    pub running: u32,
    /// Since it started.
    pub requests: u64,
}

#[derive(Serialize, Deserialize)]
pub struct ScalingDecision {
    pub at: Timestamp,
    pub service: String,
    pub version: String,
    /// What was decided and why, for people to read.
    pub reason: String,
}
