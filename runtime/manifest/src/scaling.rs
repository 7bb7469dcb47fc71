//! `instance_class`, which sets an instance's memory, and the keys that Gale checks as App Engine
//! does but does not act on: the scaling blocks.

use crate::duration;
use crate::field::{Field, Section};
use crate::problem::{Findings, Problem};

pub(crate) const BLOCKS: &[&str] = &["automatic_scaling", "basic_scaling", "manual_scaling"];

#[derive(Clone, Copy)]
struct Class {
    is_automatic: bool,
    memory_mib: u64,
}

const fn class(name: &'static str, memory_mib: u64) -> (&'static str, Class) {
    let is_automatic = name.as_bytes()[0] == b'F';
    (name, Class { is_automatic, memory_mib })
}

const F1: (&str, Class) = class("F1", 384);
const B2: (&str, Class) = class("B2", 768);
const CLASSES: &[(&str, Class)] = &[
    F1,
    class("F2", 768),
    class("F4", 1536),
    class("F4_1G", 3072),
    class("B1", 384),
    B2,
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

/// Checks the scaling block and that the class fits it, and gives the class's memory in bytes.
pub(crate) fn read_memory_bytes(top: &Section, findings: &mut Findings) -> Result<u64, Problem> {
    let block = top.at_most_one_of(BLOCKS)?;
    if let Some(block) = block {
        match block.key {
            "basic_scaling" => check_basic(block, findings)?,
            "manual_scaling" => check_manual(block, findings)?,
            _ => check_automatic(block, findings)?,
        }
        findings.warnings.push(block.ignored());
    }
    let is_automatic = block.is_none_or(|block| block.key == "automatic_scaling");
    let (_, mut class) = if is_automatic { F1 } else { B2 };
    if let Some(field) = top.get("instance_class") {
        class = field.choice(CLASSES)?;
        if class.is_automatic != is_automatic {
            return Err(field.expected(if is_automatic {
                "an F class, unless you add `basic_scaling` or `manual_scaling`"
            } else {
                "a B class beside `basic_scaling` or `manual_scaling`"
            }));
        }
    }
    Ok(class.memory_mib << 20)
}

fn check_automatic(block: Field, findings: &mut Findings) -> Result<(), Problem> {
    let block = block.section(&[AUTOMATIC_KEYS, FLEXIBLE_KEYS].concat(), &[], findings)?;
    let count = |field: Field| field.number(0_u32.., "a whole number");
    for key in ["target_cpu_utilization", "target_throughput_utilization"] {
        block.read(key, |field| field.number(0.5..=0.95, "from 0.5 to 0.95"))?;
    }
    block.read("max_concurrent_requests", |field| field.number(1..=1000, "a whole number from 1 to 1000"))?;
    for key in ["min_idle_instances", "max_idle_instances"] {
        unless_automatic(&block, key).map(count).transpose()?;
    }
    for key in ["min_pending_latency", "max_pending_latency"] {
        unless_automatic(&block, key).map(duration::read).transpose()?;
    }
    // Zero means no cap.
    let cap = block.read("max_instances", count)?.filter(|cap| *cap > 0);
    if let Some(field) = block.get("min_instances") {
        let floor = field.number(0..=1000, "a whole number from 0 to 1000")?;
        if cap.is_some_and(|cap| floor > cap) {
            return Err(field.expected("at most `max_instances`"));
        }
    }
    Ok(())
}

fn unless_automatic<'a>(block: &Section<'a>, key: &str) -> Option<Field<'a>> {
    block.get(key).filter(|field| field.text() != Ok("automatic"))
}

fn check_basic(block: Field, findings: &mut Findings) -> Result<(), Problem> {
    let block = block.section(&["max_instances", "idle_timeout"], &[], findings)?;
    block.read("idle_timeout", duration::read)?;
    check_instances(block.require("max_instances", "5")?)
}

fn check_manual(block: Field, findings: &mut Findings) -> Result<(), Problem> {
    let block = block.section(&["instances"], &[], findings)?;
    check_instances(block.require("instances", "1")?)
}

fn check_instances(field: Field) -> Result<(), Problem> {
    field.number(1_u32.., "a whole number, at least 1").map(drop)
}
