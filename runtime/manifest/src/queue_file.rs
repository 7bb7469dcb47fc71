//! `queue.yaml`: an app's task queues.

use gale_services::RetryPolicy;
use gale_services::tasks::{QueueSettings, QueueTable, check_queue_name, check_target};

use crate::field::{Field, Section};
use crate::problem::{Findings, Problem};
use crate::retry::{self, Dialect};
use crate::yaml;

const QUEUES_MAX: usize = 1000;
const CONCURRENCY_MAX: u32 = 5000;
const PUSH_KEYS: [&str; 4] = ["rate", "bucket_size", "max_concurrent_requests", "target"];

#[derive(Debug, Default)]
pub struct QueueFile {
    pub table: QueueTable,
    pub warnings: Vec<Problem>,
}

impl QueueFile {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let Some(root) = yaml::load(text)? else { return Ok(Self::default()) };
        let (mut queues, mut findings) = (Vec::<QueueSettings>::new(), Findings::default());
        let ignored = ["application", "resume_paused_queues"];
        let top = Field::new("queue.yaml", &root).section(
            &["queue", "total_storage_limit"],
            &ignored,
            &mut findings,
        )?;
        for item in top.read("queue", |list| list.items(QUEUES_MAX))?.unwrap_or_default() {
            let queue = read_queue(item, &mut findings)?;
            if queues.iter().any(|earlier| earlier.name == queue.name) {
                return Err(Problem::at(
                    item.line,
                    format!("the queue {} is listed twice; keep one", queue.name),
                ));
            }
            queues.push(queue);
        }
        let storage_bytes_max = top.read("total_storage_limit", read_size)?;
        Ok(Self { table: QueueTable { storage_bytes_max, queues }, warnings: findings.warnings })
    }
}

pub(crate) fn read_target(field: Field) -> Result<String, Problem> {
    field.parsed(|target| check_target(target).map(|()| target.into()))
}

fn read_queue(item: Field, findings: &mut Findings) -> Result<QueueSettings, Problem> {
    let section =
        item.section(&[&["name", "mode", "retry_parameters"][..], &PUSH_KEYS].concat(), &["acl"], findings)?;
    let name = section.require("name", "mail")?;
    let mut queue = name.parsed(|name| check_queue_name(name).map(|()| QueueSettings::named(name)))?;
    let dialect = Dialect {
        limit_key: "task_retry_limit",
        age_key: "task_age_limit",
        limit_max: i32::MAX as u32,
        defaults: RetryPolicy::default(),
    };
    queue.retry =
        section.read("retry_parameters", |field| retry::read(field, &dialect, findings))?.unwrap_or_default();
    queue.is_pull =
        section.read("mode", |field| field.choice(&[("push", false), ("pull", true)]))?.unwrap_or(false);
    if queue.is_pull {
        let idle = PUSH_KEYS.iter().filter_map(|key| section.get(key));
        findings.warnings.extend(idle.map(|field| field.problem("has no effect on a pull queue")));
        return Ok(queue);
    }
    if section.get("rate").is_none() {
        findings.warnings.push(Problem::at(
            item.line,
            format!("the queue {} has no `rate`, so it gets `5/s`", queue.name),
        ));
    }
    read_push_keys(&section, queue)
}

fn read_push_keys(section: &Section, defaults: QueueSettings) -> Result<QueueSettings, Problem> {
    let bucket_size = section.read("bucket_size", |field| field.number(1.., "a whole number above 0"))?;
    let concurrency_max = section.read("max_concurrent_requests", |field| {
        field.number(1..=CONCURRENCY_MAX, &format!("a whole number from 1 to {CONCURRENCY_MAX}"))
    })?;
    Ok(QueueSettings {
        rate_per_second: section.read("rate", read_rate)?.unwrap_or(defaults.rate_per_second),
        bucket_size: bucket_size.unwrap_or(defaults.bucket_size),
        concurrency_max: concurrency_max.unwrap_or(defaults.concurrency_max),
        target: section.read("target", read_target)?,
        ..defaults
    })
}

fn read_rate(field: Field) -> Result<f64, Problem> {
    let text = field.text()?.to_ascii_lowercase();
    let (count, unit) = text.split_once('/').unwrap_or((&text, ""));
    let rate = amount(count).and_then(|count| match unit.trim() {
        "s" | "sec" | "second" => Some(count),
        "m" | "min" | "minute" => Some(count / 60.0),
        "h" | "hr" | "hour" => Some(count / 3600.0),
        "d" | "day" => Some(count / 86_400.0),
        "" if count == 0.0 => Some(0.0),
        _ => None,
    });
    rate.ok_or_else(|| field.expected("a number and a unit, such as `5/s`, `10/m`, `1.5/h` or `2000/d`"))
}

fn read_size(field: Field) -> Result<u64, Problem> {
    let text = field.text()?.to_ascii_uppercase();
    let (count, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let unit = unit.trim_end().trim_end_matches('B').trim_end_matches('I');
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == unit);
    let size = amount(count).zip(power).map(|(count, power)| (count * 1024_f64.powi(power as i32)) as u64);
    size.ok_or_else(|| field.expected("a size such as `500M` or `1.5G`"))
}

fn amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
}
