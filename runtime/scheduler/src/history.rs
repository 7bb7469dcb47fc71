//! What the scheduler remembers of a version, so that it withdraws slowly and does not flap.

use std::time::Duration;

use gale_network::Address;

const PERIODS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct History {
    /// The most instances that were wanted in each of the last periods, newest first.
    peaks: [u32; PERIODS],
    period_began: Duration,
    pub last_request: Duration,
    /// When it last had no more than `max_idle_instances`.
    pub within_idle_max: Duration,
    pub moved: Duration,
    pub had_traffic: bool,
    pub lacked_room: bool,
    /// Where its database was, and when it last used it.
    pub data: Option<(Address, Duration)>,
}

impl History {
    pub fn begin(now: Duration, instances: u32) -> Self {
        Self {
            peaks: [instances; PERIODS],
            period_began: now,
            last_request: now,
            within_idle_max: now,
            moved: now,
            had_traffic: false,
            lacked_room: false,
            data: None,
        }
    }

    /// A few times in each `span`, this gives the most that were wanted during the last one.
    pub fn note_wanted(&mut self, wanted: u32, now: Duration, span: Duration) -> Option<u32> {
        self.peaks[0] = self.peaks[0].max(wanted);
        if now - self.period_began < span / PERIODS as u32 {
            return None;
        }
        let peak = self.peaks.into_iter().max();
        self.peaks.rotate_right(1);
        (self.peaks[0], self.period_began) = (wanted, now);
        peak
    }
}
