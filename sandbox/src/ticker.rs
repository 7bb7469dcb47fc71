//! Advances wasmtime's epoch while any guest runs, from a thread that no guest can hold up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(1);
/// It goes on this long after the last guest, so that a busy node seldom has to wake it.
const IDLE_TICKS_BEFORE_PARKING: u32 = 50;

pub struct Ticker {
    running_guests: Arc<AtomicUsize>,
    thread: Thread,
}

/// The epoch advances while one of these lives.
pub struct Ticking<'a>(&'a AtomicUsize);

impl Ticker {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let running_guests = Arc::new(AtomicUsize::new(0));
        let watched = Arc::downgrade(&running_guests);
        let tick_for_ever = move || {
            let mut idle_ticks = 0;
            while let Some(guests) = watched.upgrade().map(|guests| guests.load(SeqCst)) {
                idle_ticks = if guests > 0 { 0 } else { idle_ticks + 1 };
                if idle_ticks > IDLE_TICKS_BEFORE_PARKING {
                    thread::park();
                    idle_ticks = 0;
                }
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        };
        let thread = thread::Builder::new().name("epoch".into()).spawn(tick_for_ever)?.thread().clone();
        Ok(Self { running_guests, thread })
    }

    pub fn keep_ticking(&self) -> Ticking<'_> {
        if self.running_guests.fetch_add(1, SeqCst) == 0 {
            self.thread.unpark();
        }
        Ticking(&self.running_guests)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.thread.unpark();
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
