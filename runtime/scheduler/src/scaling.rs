//! What `app.yaml` asks of the scheduler. It is stored with each version, so the order of fields and
//! variants is a format.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A class's memory is a ceiling for each sandbox, and few come near it.
const ASSUMED_MEMORY_FRACTION: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Automatic,
    Basic,
    Manual,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scaling {
    pub kind: Kind,
    /// What one sandbox may use.
    pub memory_bytes: u64,
    /// The requests that an instance runs at once, each in a sandbox of its own.
    pub seats: u32,
    pub instances_min: u32,
    pub instances_max: u32,
    pub idle_min: u32,
    pub idle_max: Option<u32>,
    /// Of a node's cores.
    pub cpu_target: f32,
    /// Of an instance's seats.
    pub throughput_target: f32,
    /// Load adds no instance until a request has waited this long.
    pub pending_min: Duration,
    /// Requests that wait get instances of their own once one has waited this long.
    pub pending_max: Duration,
    /// In place of the node's `scale_down_after`.
    pub idle_timeout: Option<Duration>,
}

impl Scaling {
    /// App Engine's defaults.
    pub const AUTOMATIC: Self = Self {
        kind: Kind::Automatic,
        memory_bytes: 384 << 20,
        seats: 10,
        instances_min: 0,
        instances_max: 20,
        idle_min: 0,
        idle_max: None,
        cpu_target: 0.6,
        throughput_target: 0.6,
        pending_min: Duration::ZERO,
        pending_max: Duration::ZERO,
        idle_timeout: None,
    };

    pub fn basic(instances_max: u32, idle_timeout: Duration) -> Self {
        Self {
            kind: Kind::Basic,
            instances_min: 0,
            idle_timeout: Some(idle_timeout),
            ..Self::manual(instances_max)
        }
    }

    pub fn manual(instances: u32) -> Self {
        Self {
            kind: Kind::Manual,
            memory_bytes: 768 << 20,
            instances_min: instances,
            instances_max: instances,
            throughput_target: 1.0,
            ..Self::AUTOMATIC
        }
    }

    /// How many instances run with no load, while the version has its service's traffic.
    pub fn floor(&self) -> u32 {
        self.instances_min.max(self.idle_min).min(self.instances_max)
    }

    /// The key of `app.yaml` that sets the floor.
    pub fn floor_key(&self) -> &'static str {
        match self.kind {
            Kind::Manual => "instances",
            _ if self.instances_min >= self.idle_min => "min_instances",
            _ => "min_idle_instances",
        }
    }

    /// What an instance counts as, unless it is seen to use more.
    pub fn assumed_memory_bytes(&self) -> u64 {
        self.memory_bytes / ASSUMED_MEMORY_FRACTION
    }
}
