//! `cron.yaml`: the requests that an app gets on a schedule.

use gale_services::RetryPolicy;
use gale_services::background::check_path;
use gale_services::cron::{Job, Schedule, time_zone};

use crate::field::Field;
use crate::problem::{Findings, Problem};
use crate::queue_file::read_target;
use crate::retry::{self, Dialect};
use crate::yaml;

const JOBS_MAX: usize = 250;
const RETRIES_MAX: u32 = 5;

#[derive(Debug, Default)]
pub struct CronFile {
    /// Each once.
    pub jobs: Vec<Job>,
    pub warnings: Vec<Problem>,
}

impl CronFile {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let Some(root) = yaml::load(text)? else { return Ok(Self::default()) };
        let (mut jobs, mut findings) = (Vec::<Job>::new(), Findings::default());
        let top = Field::new("cron.yaml", &root).section(&["cron"], &["application"], &mut findings)?;
        for item in top.read("cron", |list| list.items(JOBS_MAX))?.unwrap_or_default() {
            let job = read_job(item, &mut findings)?;
            if jobs.iter().any(|earlier| earlier.is_same_as(&job)) {
                findings
                    .warnings
                    .push(Problem::at(item.line, "this job repeats an earlier one, and is left out"));
            } else {
                jobs.push(job);
            }
        }
        Ok(Self { jobs, warnings: findings.warnings })
    }
}

fn read_job(item: Field, findings: &mut Findings) -> Result<Job, Problem> {
    let keys = ["url", "schedule", "description", "timezone", "target", "retry_parameters"];
    let job = item.section(&keys, &[], findings)?;
    let defaults = RetryPolicy { retries_max: Some(0), ..RetryPolicy::default() };
    let dialect =
        Dialect { limit_key: "job_retry_limit", age_key: "job_age_limit", limit_max: RETRIES_MAX, defaults };
    let schedule = job.require("schedule", "every day 09:00")?;
    let zone = job.read("timezone", |field| field.parsed(time_zone))?;
    Ok(Job {
        url: job.require("url", "/tasks/summary")?.parsed(check_path)?,
        schedule: schedule.parsed(Schedule::parse)?,
        schedule_text: schedule.text()?.split_whitespace().collect::<Vec<_>>().join(" "),
        zone: zone.unwrap_or(Job::DEFAULT_ZONE),
        description: job.read("description", Field::text)?.unwrap_or_default().trim().into(),
        target: job.read("target", read_target)?,
        retry: job
            .read("retry_parameters", |field| retry::read(field, &dialect, findings))?
            .unwrap_or(defaults),
    })
}
