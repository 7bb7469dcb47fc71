//! Samples by time and not by share, so a quiet app has every request traced and a busy one pays little.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

/// It saves up for this long while it is not asked.
const BURST: Duration = Duration::from_secs(10);

pub struct Sampler {
    origin: Instant,
    /// `None` samples nothing.
    gap_nanos: Option<u64>,
    /// When it will have saved up all that it can, counted from the origin.
    full_at_nanos: AtomicU64,
}

impl Sampler {
    pub fn new(per_second: f64) -> Self {
        let gap_nanos = (per_second > 0.0).then(|| (1e9 / per_second) as u64);
        Self { origin: Instant::now(), gap_nanos, full_at_nanos: 0.into() }
    }

    pub fn takes(&self, now: Instant) -> bool {
        let Some(gap) = self.gap_nanos else { return false };
        let now = (now - self.origin).as_nanos() as u64;
        let spend = |full_at: u64| {
            let owed = full_at.saturating_sub(now);
            (owed == 0 || owed.saturating_add(gap) <= BURST.as_nanos() as u64)
                .then(|| (now + owed).saturating_add(gap))
        };
        self.full_at_nanos.fetch_update(Relaxed, Relaxed, spend).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_sampled_and_then_only_the_rate() {
        let taken = |sampler: &Sampler, seconds| {
            (0..1000).filter(|_| sampler.takes(sampler.origin + Duration::from_secs(seconds))).count()
        };
        let (usual, rare, none) = (Sampler::new(2.0), Sampler::new(0.01), Sampler::new(0.0));
        assert_eq!([0, 1, 1, 60].map(|seconds| taken(&usual, seconds)), [20, 2, 0, 20]);
        assert_eq!([0, 99, 100].map(|seconds| taken(&rare, seconds)), [1, 0, 1]);
        assert_eq!(taken(&none, 60), 0);
    }
}
