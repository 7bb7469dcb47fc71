//! Where an attempt is: for the master's pings, for the timeout, and to name a record that fails.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::jobs::Counters;
use crate::jobs::protocol::Headway;

const TICK: Duration = Duration::from_millis(100);
/// The app is asked to report about this often, so that reports cost little and none is long overdue.
const REPORT_EVERY: Duration = Duration::from_millis(10);
const STRIDE_MAX: u32 = 1024;
const TEXT_BYTES_MAX: usize = 2000;

#[derive(Default)]
pub struct Watch(Mutex<State>);

#[derive(Default)]
struct State {
    headway: Headway,
    /// The time that the platform takes is not held against the app.
    is_in_app: bool,
    silent_for: Duration,
    last_report: Option<Instant>,
    stride: u32,
    scene: Scene,
}

/// What the app last said of itself.
#[derive(Default)]
pub struct Scene {
    pub place: Option<u32>,
    pub key: Option<String>,
    pub explanation: Option<String>,
}

impl Watch {
    pub fn headway(&self) -> Headway {
        self.0.lock().headway.clone()
    }

    pub fn note_headway(&self, fraction: f64, counters: &Counters) {
        let headway = &mut self.0.lock().headway;
        headway.fraction = fraction;
        headway.counters.clone_from(counters);
    }

    pub fn set_in_app(&self, is_in_app: bool) {
        self.0.lock().is_in_app = is_in_app;
    }

    pub fn note_new_batch(&self) {
        let mut state = self.0.lock();
        (state.silent_for, state.scene.place) = (Duration::ZERO, None);
    }

    /// Gives the number of records after which the app should report again.
    pub fn note_record(&self, place: u32, key: Option<String>, is_careful: bool) -> u32 {
        let mut state = self.0.lock();
        state.silent_for = Duration::ZERO;
        (state.scene.place, state.scene.key) = (Some(place), key.map(clipped));
        if !is_careful {
            let is_early =
                state.last_report.replace(Instant::now()).is_some_and(|last| last.elapsed() < REPORT_EVERY);
            state.stride = if is_early { state.stride * 2 } else { state.stride / 4 };
        }
        state.stride = state.stride.clamp(1, STRIDE_MAX);
        state.stride
    }

    pub fn explain(&self, message: String) {
        self.0.lock().scene.explanation = Some(clipped(message));
    }

    /// Also readies it for the next sandbox.
    pub fn take_scene(&self) -> Scene {
        let mut state = self.0.lock();
        (state.is_in_app, state.silent_for) = (false, Duration::ZERO);
        std::mem::take(&mut state.scene)
    }

    /// It counts ticks, so a thread that the system holds back is not blamed for all of that time.
    pub async fn until_silent_for(&self, timeout: Duration) {
        loop {
            tokio::time::sleep(TICK).await;
            let mut state = self.0.lock();
            if state.is_in_app {
                state.silent_for += TICK;
            }
            // The first tick may have come at once.
            if state.silent_for >= timeout + TICK {
                return;
            }
        }
    }
}

pub fn clipped(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(TEXT_BYTES_MAX));
    text
}
