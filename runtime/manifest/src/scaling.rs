//! The scaling blocks, and `instance_class`, which sets a sandbox's memory.

use std::time::Duration;

use gale_scheduler::{Kind, Scaling};

use crate::duration;
use crate::field::{Field, Section};
use crate::problem::{Findings, Problem};

pub(crate) const BLOCKS: &[&str] = &["automatic_scaling", "basic_scaling", "manual_scaling"];

const FLOOR_MAX: u32 = 1000;
/// Half of what a request may wait, so that the instance that it calls for can still take it.
const PENDING_MAX: Duration = Duration::from_secs(5);
const BASIC_IDLE_TIMEOUT_DEFAULT: Duration = Duration::from_mins(5);

#[derive(Clone, Copy)]
struct Class {
    is_automatic: bool,
    memory_mib: u64,
}

const fn class(name: &'static str, memory_mib: u64) -> (&'static str, Class) {
    let is_automatic = name.as_bytes()[0] == b'F';
    (name, Class { is_automatic, memory_mib })
}

const CLASSES: &[(&str, Class)] = &[
    class("F1", 384),
    class("F2", 768),
    class("F4", 1536),
    class("F4_1G", 3072),
    class("B1", 384),
    class("B2", 768),
    class("B4", 1536),
    class("B4_1G", 3072),
    class("B8", 3072),
];

const AUTOMATIC_KEYS: &[&str] = &[
    "target_cpu_utilization",
    "target_throughput_utilization",
    "max_concurrent_requests",
    "min_instances",
    "max_instances",
    "min_idle_instances",
    "max_idle_instances",
    "min_pending_latency",
    "max_pending_latency",
];

/// What the flexible environment adds to `automatic_scaling`.
const FLEXIBLE_KEYS: &[&str] = &[
    "cool_down_period_sec",
    "cpu_utilization",
    "custom_metrics",
    "max_num_instances",
    "min_num_instances",
    "target_concurrent_requests",
    "target_disk_read_bytes_per_sec",
    "target_disk_read_ops_per_sec",
    "target_disk_write_bytes_per_sec",
    "target_disk_write_ops_per_sec",
    "target_network_received_bytes_per_sec",
    "target_network_received_packets_per_sec",
    "target_network_sent_bytes_per_sec",
    "target_network_sent_packets_per_sec",
    "target_request_count_per_sec",
];

pub(crate) fn read(top: &Section, findings: &mut Findings) -> Result<Scaling, Problem> {
    let mut scaling = match top.at_most_one_of(BLOCKS)? {
        None => Scaling::AUTOMATIC,
        Some(block) if block.key == "basic_scaling" => read_basic(block, findings)?,
        Some(block) if block.key == "manual_scaling" => read_manual(block, findings)?,
        Some(block) => read_automatic(block, findings)?,
    };
    if let Some(field) = top.get("instance_class") {
        let (class, is_automatic) = (field.choice(CLASSES)?, scaling.kind == Kind::Automatic);
        if class.is_automatic != is_automatic {
            return Err(field.expected(if is_automatic {
                "an F class, unless you add `basic_scaling` or `manual_scaling`"
            } else {
                "a B class beside `basic_scaling` or `manual_scaling`"
            }));
        }
        scaling.memory_bytes = class.memory_mib << 20;
    }
    Ok(scaling)
}

fn read_automatic(block: Field, findings: &mut Findings) -> Result<Scaling, Problem> {
    let (block, usual) = (block.section(AUTOMATIC_KEYS, FLEXIBLE_KEYS, findings)?, Scaling::AUTOMATIC);
    let given = |key| block.get(key).filter(|field| field.text() != Ok("automatic"));
    let target = |key| block.read(key, |field| field.number(0.5..=0.95, "from 0.5 to 0.95"));
    let count = |key| given(key).map(|field| field.number(0_u32.., "a whole number")).transpose();
    let floor = |key| {
        given(key).map(|field| field.number(0..=FLOOR_MAX, "a whole number from 0 to 1000")).transpose()
    };
    let time = |key| given(key).map(duration::read).transpose();
    let in_order = |holds: bool, lower, upper| match given(lower) {
        Some(field) if !holds => Err(field.expected(format_args!("at most `{upper}`"))),
        _ => Ok(()),
    };
    let (instances_min, idle_min) =
        (floor("min_instances")?.unwrap_or(0), floor("min_idle_instances")?.unwrap_or(0));
    let instances_max = match count("max_instances")? {
        None => usual.instances_max.max(instances_min).max(idle_min),
        Some(0) => u32::MAX,
        Some(cap) => cap,
    };
    let idle_max = count("max_idle_instances")?;
    let (pending_min, pending_max) =
        (time("min_pending_latency")?.unwrap_or_default(), time("max_pending_latency")?);
    in_order(instances_min <= instances_max, "min_instances", "max_instances")?;
    in_order(idle_min <= instances_max, "min_idle_instances", "max_instances")?;
    in_order(idle_max.is_none_or(|max| idle_min <= max), "min_idle_instances", "max_idle_instances")?;
    in_order(pending_max.is_none_or(|max| pending_min <= max), "min_pending_latency", "max_pending_latency")?;
    let mut capped = |key, time: Duration| {
        let field = given(key).filter(|_| time > PENDING_MAX);
        let warn = |field: Field| {
            field.problem(format_args!("counts as {PENDING_MAX:?}, half of what a request may wait"))
        };
        findings.warnings.extend(field.map(warn));
        time.min(PENDING_MAX)
    };
    let seats = block
        .read("max_concurrent_requests", |field| field.number(1..=1000, "a whole number from 1 to 1000"))?;
    Ok(Scaling {
        seats: seats.unwrap_or(usual.seats),
        instances_min,
        instances_max,
        idle_min,
        idle_max,
        cpu_target: target("target_cpu_utilization")?.unwrap_or(usual.cpu_target),
        throughput_target: target("target_throughput_utilization")?.unwrap_or(usual.throughput_target),
        pending_min: capped("min_pending_latency", pending_min),
        pending_max: capped("max_pending_latency", pending_max.unwrap_or_default()),
        ..usual
    })
}

fn read_basic(block: Field, findings: &mut Findings) -> Result<Scaling, Problem> {
    let block = block.section(&["max_instances", "idle_timeout"], &[], findings)?;
    let read_timeout = |field: Field| match duration::read(field)? {
        timeout if timeout < Duration::from_secs(1) => Err(field.expected("at least `1s`")),
        timeout => Ok(timeout),
    };
    let idle_timeout = block.read("idle_timeout", read_timeout)?.unwrap_or(BASIC_IDLE_TIMEOUT_DEFAULT);
    let instances_max = block.require("max_instances", "5")?.number(1_u32.., "a whole number, at least 1")?;
    Ok(Scaling::basic(instances_max, idle_timeout))
}

fn read_manual(block: Field, findings: &mut Findings) -> Result<Scaling, Problem> {
    let instances = block.section(&["instances"], &[], findings)?.require("instances", "1")?;
    instances.number(1..=FLOOR_MAX, "a whole number, at least 1 and at most 1000").map(Scaling::manual)
}
