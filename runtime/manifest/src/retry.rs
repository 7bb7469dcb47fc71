//! `retry_parameters`, of a queue or of a cron job.

use std::time::Duration;

use gale_services::RetryPolicy;

use crate::duration;
use crate::field::Field;
use crate::problem::{Findings, Problem};

const BACKOFF_DAYS_MAX: u64 = 30;

/// What the two files differ in.
pub(crate) struct Dialect {
    pub limit_key: &'static str,
    pub age_key: &'static str,
    pub limit_max: u32,
    pub defaults: RetryPolicy,
}

pub(crate) fn read(field: Field, dialect: &Dialect, findings: &mut Findings) -> Result<RetryPolicy, Problem> {
    let &Dialect { limit_key, age_key, limit_max, defaults } = dialect;
    let keys = [limit_key, age_key, "min_backoff_seconds", "max_backoff_seconds", "max_doublings"];
    let section = field.section(&keys, &[], findings)?;
    let limit = section.read(limit_key, |field| {
        field.number(..=limit_max, &format!("a whole number from 0 to {limit_max}"))
    })?;
    let backoff_min = section.read("min_backoff_seconds", read_backoff)?;
    let backoff_max = section.read("max_backoff_seconds", read_backoff)?;
    if backoff_min.zip(backoff_max).is_some_and(|(min, max)| min > max) {
        return Err(field.problem("has a `min_backoff_seconds` above its `max_backoff_seconds`; swap them"));
    }
    let backoff_min = backoff_min.unwrap_or(defaults.backoff_min);
    let doublings_max = section.read("max_doublings", |field| field.number(.., "a whole number"))?;
    Ok(RetryPolicy {
        retries_max: limit.or(defaults.retries_max),
        age_max: section.read(age_key, duration::read)?,
        backoff_min,
        backoff_max: backoff_max.unwrap_or(defaults.backoff_max.max(backoff_min)),
        doublings_max: doublings_max.unwrap_or(defaults.doublings_max),
    })
}

fn read_backoff(field: Field) -> Result<Duration, Problem> {
    let backoff = duration::read(field).ok();
    backoff.filter(|backoff| *backoff <= Duration::from_hours(24 * BACKOFF_DAYS_MAX)).ok_or_else(|| {
        field.expected(format_args!("a number of seconds, of at most {BACKOFF_DAYS_MAX} days"))
    })
}
