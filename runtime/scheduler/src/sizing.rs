//! How many instances a version should have, and why.

use std::time::Duration;

use crate::history::History;
use crate::{Kind, Load, Version};

/// How long instances past `max_idle_instances` stay, so that a pause between requests ends none.
const OVER_IDLE_MAX_FOR: Duration = Duration::from_secs(2);
/// Averages are not exact, and must not tip a full instance over into two.
const TOLERANCE: f32 = 0.01;

/// A version's loads on all nodes together.
#[derive(Default)]
pub struct Demand {
    pub running: f32,
    pub waiting: u32,
    pub longest_wait: Duration,
    /// In nodes.
    pub cpu: f32,
    pub idle_for: Option<Duration>,
}

pub struct Sizing<'a> {
    pub version: &'a Version,
    pub demand: Demand,
    pub now: Duration,
    /// How long an instance outlasts the need for it.
    pub linger: Duration,
    pub open_nodes: u32,
    /// How many requests of one app the open nodes run at once.
    pub sandboxes: u32,
}

/// What the load calls for at this moment.
struct Need {
    for_requests: u32,
    for_cpu: u32,
}

impl Demand {
    pub fn of<'a>(loads: impl Iterator<Item = &'a Load>) -> Self {
        loads.fold(Self::default(), |sum, load| Self {
            running: sum.running + load.running,
            waiting: sum.waiting + load.waiting,
            longest_wait: sum.longest_wait.max(load.longest_wait),
            cpu: sum.cpu + load.cpu,
            idle_for: Some(sum.idle_for.map_or(load.idle_for, |idle| idle.min(load.idle_for))),
        })
    }
}

impl Sizing<'_> {
    /// How many instances the load could use now, with no regard to the past.
    pub fn needed(&self) -> u32 {
        let need = self.need();
        need.for_requests.max(need.for_cpu)
    }

    /// Gives a new number and the reason for it, or `None` to leave it at `current`.
    pub fn resize(&self, current: u32, history: &mut History) -> Option<(u32, String)> {
        let (Version { scaling, has_traffic, .. }, now, linger) = (self.version, self.now, self.linger);
        if let Some(idle_for) = self.demand.idle_for {
            history.last_request = now.saturating_sub(idle_for);
        }
        if history.had_traffic && !has_traffic && self.demand.waiting == 0 {
            history.had_traffic = false;
            return (current > 0).then(|| (0, "another version has the traffic".into()));
        }
        history.had_traffic |= has_traffic;

        let (floor, spare) = if *has_traffic { (scaling.floor(), scaling.idle_min) } else { (0, 0) };
        let needed = self.needed();
        let may_grow = self.demand.longest_wait >= scaling.pending_min;
        let for_load = if may_grow { needed + spare } else { (needed + spare).min(current.max(1)) };
        let wanted = for_load.clamp(floor, scaling.instances_max);
        let peak = history.note_wanted(wanted, now, linger);
        let idle_ceiling =
            scaling.idle_max.map_or(u32::MAX, |idle_max| needed.saturating_add(idle_max).max(floor));
        if current <= idle_ceiling {
            history.within_idle_max = now;
        }

        if wanted > current {
            Some((
                wanted,
                if wanted == floor {
                    format!("`{}` is {floor}", scaling.floor_key())
                } else {
                    self.growth_reason(for_load)
                },
            ))
        } else if wanted == current {
            None
        } else if current > scaling.instances_max {
            Some((scaling.instances_max, format!("it may have at most {}", scaling.instances_max)))
        } else if now - history.last_request >= linger {
            Some((wanted, format!("it has had no request for {linger:?}")))
        } else if now - history.within_idle_max >= OVER_IDLE_MAX_FOR {
            Some((
                idle_ceiling,
                format!("the load needs {needed}, and `max_idle_instances` is {}", scaling.idle_max?),
            ))
        } else {
            let peak = peak.map(|peak| peak.max(1)).filter(|&peak| peak < current)?;
            Some((peak + (current - peak) / 2, format!("the last {linger:?} needed at most {peak}")))
        }
    }

    fn need(&self) -> Need {
        let (scaling, demand) = (&self.version.scaling, &self.demand);
        let waiting =
            if demand.longest_wait >= scaling.pending_max { demand.waiting } else { demand.waiting.min(1) };
        let requests = demand.running + waiting as f32;
        let rounded_up = |count: f32| (count - TOLERANCE).ceil() as u32;
        let for_requests = rounded_up(requests / (scaling.seats as f32 * scaling.throughput_target));
        // The CPU's average lags behind the last request.
        let counts_cpu = scaling.kind == Kind::Automatic && demand.idle_for < Some(self.linger);
        let for_cpu = if counts_cpu { rounded_up(demand.cpu / scaling.cpu_target) } else { 0 };
        Need {
            // Past this, more instances would only share the same sandboxes.
            for_requests: for_requests
                .min(self.sandboxes.div_ceil(scaling.seats))
                .max(u32::from(requests > 0.0)),
            for_cpu: for_cpu.min(self.open_nodes),
        }
    }

    fn growth_reason(&self, for_load: u32) -> String {
        let (scaling, Demand { running, waiting, cpu, .. }) = (&self.version.scaling, &self.demand);
        let need = self.need();
        let mut reason = if need.for_cpu > need.for_requests {
            format!(
                "it uses the CPU of {cpu:.1} nodes, and aims at {:.0}% of each",
                scaling.cpu_target * 100.0
            )
        } else {
            let aim = scaling.seats as f32 * scaling.throughput_target;
            format!("{running:.1} requests run and {waiting} wait, and it aims at {aim:.1} for each instance")
        };
        if scaling.idle_min > 0 {
            reason += &format!("; `min_idle_instances` adds {}", scaling.idle_min);
        }
        if for_load > scaling.instances_max {
            reason += &format!("; it may have at most {}", scaling.instances_max);
        }
        reason
    }
}
