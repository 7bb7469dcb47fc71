//! What a node tells the scheduler. Each report replaces the one before.

use std::time::Duration;

use gale_network::Address;
use serde::{Deserialize, Serialize};

use crate::VersionId;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub capacity: Capacity,
    /// The fraction of its cores that has been at work lately.
    pub busy: f32,
    pub is_stopping: bool,
    pub loads: Vec<(VersionId, Load)>,
    /// The shares that it has let go of, each with the serial of its grant.
    pub released_shares: Vec<(u16, u64)>,
    /// Those in which a task or a cron job is running.
    pub busy_shares: Vec<u16>,
}

/// From the node's `gale.toml`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Capacity {
    pub memory_bytes: u64,
    pub app_memory_bytes: u64,
    pub app_sandboxes: u32,
}

/// Of one version on one node, since the last report.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Load {
    /// Those that take requests.
    pub instances: u32,
    /// The average number of requests that had a seat.
    pub running: f32,
    pub waiting: u32,
    pub longest_wait: Duration,
    /// The fraction of the node's cores that it took.
    pub cpu: f32,
    pub memory_bytes: u64,
    pub idle_for: Duration,
    /// The node that has the app's database, if the app has just used it.
    pub data_at: Option<Address>,
    /// The node started it for a request, without waiting for the scheduler.
    pub is_unplaced: bool,
    pub setback: Option<Setback>,
}

/// Why an instance did not start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setback {
    pub cause: String,
    /// As with a full disk. Another node may do better.
    pub is_of_node: bool,
}

impl Capacity {
    /// How many instances of this size one version may have here. Each keeps a sandbox warm.
    pub fn instances_max(&self, memory_bytes: u64) -> u32 {
        let by_memory = self.app_memory_bytes.min(self.memory_bytes) / memory_bytes.max(1);
        by_memory.min(self.app_sandboxes.into()) as u32
    }
}
