//! When a task or a cron job that has failed is tried again.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RetryPolicy {
    /// With both limits, it is tried until both are passed. With neither, it is tried for ever.
    pub retries_max: Option<u32>,
    /// Counted from the first attempt.
    pub age_max: Option<Duration>,
    pub backoff_min: Duration,
    pub backoff_max: Duration,
    pub doublings_max: u32,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            retries_max: None,
            age_max: None,
            backoff_min: Duration::from_millis(100),
            backoff_max: Duration::from_hours(1),
            doublings_max: 16,
        }
    }
}

impl RetryPolicy {
    pub(crate) fn is_spent(&self, failures: u32, age: Duration) -> bool {
        let passed = [self.retries_max.map(|max| failures > max), self.age_max.map(|max| age >= max)];
        passed.contains(&Some(true)) && !passed.contains(&Some(false))
    }

    /// The wait before a retry, counted from 1. It doubles, and then grows by even steps.
    pub(crate) fn backoff(&self, retry: u32) -> Duration {
        let doublings = retry.saturating_sub(1).min(self.doublings_max);
        let seconds = self.backoff_min.as_secs_f64()
            * f64::from(doublings.min(128)).exp2()
            * f64::from(retry - doublings);
        Duration::from_secs_f64(seconds.min(self.backoff_max.as_secs_f64()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn the_wait_doubles_then_grows_evenly_up_to_its_limit() {
        let policy = RetryPolicy {
            backoff_min: 10 * SECOND,
            backoff_max: 300 * SECOND,
            doublings_max: 3,
            ..Default::default()
        };
        let waits = [1, 2, 3, 4, 5, 6, 7, u32::MAX].map(|retry| policy.backoff(retry).as_secs());
        assert_eq!(waits, [10, 20, 40, 80, 160, 240, 300, 300]);
    }

    #[test]
    fn with_two_limits_both_must_be_passed() {
        let by_count = RetryPolicy { retries_max: Some(2), ..Default::default() };
        let by_both = RetryPolicy { age_max: Some(60 * SECOND), ..by_count };
        assert!(!RetryPolicy::default().is_spent(u32::MAX, Duration::MAX));
        assert_eq!([2, 3].map(|failures| by_count.is_spent(failures, SECOND)), [false, true]);
        let cases = [(3, 59), (2, 60), (3, 60)];
        assert_eq!(
            cases.map(|(failures, age)| by_both.is_spent(failures, age * SECOND)),
            [false, false, true]
        );
    }
}
