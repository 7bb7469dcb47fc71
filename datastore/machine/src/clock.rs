//! Two kinds of time: the date, which may jump, and elapsed time, which may not.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

/// Microseconds since the Unix epoch.
pub type Micros = i64;

pub trait Clock: Send + Sync + 'static {
    fn now(&self) -> Micros;

    /// Time since some fixed point. It runs on while the machine is suspended, as a lease does.
    fn elapsed(&self) -> Duration;
}

pub struct SystemClock;

#[cfg(target_os = "linux")]
const THROUGH_SUSPENSION: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const THROUGH_SUSPENSION: ClockId = ClockId::Monotonic;

impl Clock for SystemClock {
    fn now(&self) -> Micros {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as Micros
    }

    fn elapsed(&self) -> Duration {
        let time = clock_gettime(THROUGH_SUSPENSION);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

/// A clock that moves only when told to.
pub struct ManualClock {
    now: AtomicI64,
    elapsed_micros: AtomicU64,
}

impl ManualClock {
    pub fn starting_at(now: Micros) -> Self {
        Self { now: now.into(), elapsed_micros: 0.into() }
    }

    pub fn advance(&self, by: Duration) {
        self.now.fetch_add(by.as_micros() as i64, Relaxed);
        self.elapsed_micros.fetch_add(by.as_micros() as u64, Relaxed);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Micros {
        self.now.load(Relaxed)
    }

    fn elapsed(&self) -> Duration {
        Duration::from_micros(self.elapsed_micros.load(Relaxed))
    }
}
