//! How much of the node's cores is in use, smoothed so that a burst moves nothing.

use std::time::Duration;

use tokio::runtime::{Handle, RuntimeMetrics};
use tokio::time::Instant;

const SMOOTH_OVER: Duration = Duration::from_secs(1);

/// Measures the threads that run apps and the front end.
pub struct Meter {
    metrics: RuntimeMetrics,
    read: Instant,
    worked: Duration,
    busy: f32,
}

/// The time between two readings.
#[derive(Clone, Copy)]
pub struct Span {
    length: Duration,
    cores: usize,
}

impl Meter {
    pub fn new() -> Self {
        let metrics = Handle::current().metrics();
        Self { read: Instant::now(), worked: worked(&metrics), busy: 0.0, metrics }
    }

    /// Gives the fraction of the cores that has been busy.
    pub fn read(&mut self) -> (f32, Span) {
        let (now, worked) = (Instant::now(), worked(&self.metrics));
        let span = Span { length: now - self.read, cores: self.metrics.num_workers() };
        span.smooth(&mut self.busy, worked.saturating_sub(self.worked));
        (self.read, self.worked) = (now, worked);
        // A thread adds its time in lumps.
        (self.busy.min(1.0), span)
    }
}

impl Span {
    /// `average` is a fraction of the cores, which have `worked` for this long in the span.
    pub fn smooth(self, average: &mut f32, worked: Duration) {
        let length = self.length.max(Duration::from_micros(1));
        let weight = -(-length.div_duration_f32(SMOOTH_OVER)).exp_m1();
        *average += weight * (worked.div_duration_f32(length) / self.cores as f32 - *average);
    }
}

fn worked(metrics: &RuntimeMetrics) -> Duration {
    (0..metrics.num_workers()).map(|worker| metrics.worker_total_busy_duration(worker)).sum()
}
