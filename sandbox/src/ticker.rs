//! Advances wasmtime's epoch while any guest runs, from a thread that no guest can hold up.
//!
//! Each tick interrupts a core, and 1,000 a second cost `examples/hello` about a tenth of its
//! requests. So ticks are slow until some guest has used up its slice.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const FAST_TICK: Duration = Duration::from_millis(1);
const SLOW_TICK: Duration = Duration::from_millis(8);
/// They stay fast for this many after the last slice that ran out.
const FAST_TICKS: u32 = 20;
/// They go on for this many after the last guest, so that a busy node seldom has to wake the thread.
const IDLE_TICKS_BEFORE_PARKING: u32 = 20;

pub struct Ticker {
    signs: Arc<Signs>,
    thread: Thread,
}

#[derive(Default)]
struct Signs {
    running_guests: AtomicUsize,
    has_slice_ended: AtomicBool,
    ticks: AtomicUsize,
}

/// The epoch advances while one of these lives.
pub struct Ticking<'a>(&'a AtomicUsize);

impl Ticker {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let signs = Arc::new(Signs::default());
        let watched = Arc::downgrade(&signs);
        let tick = move || {
            let signs = watched.upgrade()?;
            signs.ticks.fetch_add(1, SeqCst);
            engine.increment_epoch();
            Some((signs.running_guests.load(SeqCst), signs.has_slice_ended.swap(false, SeqCst)))
        };
        let tick_for_ever = move || {
            let (mut idle_ticks, mut fast_ticks_left) = (0, 0_u32);
            while let Some((guests, has_slice_ended)) = tick() {
                idle_ticks = if guests > 0 { 0 } else { idle_ticks + 1 };
                if idle_ticks > IDLE_TICKS_BEFORE_PARKING {
                    thread::park();
                    idle_ticks = 0;
                }
                fast_ticks_left =
                    if has_slice_ended { FAST_TICKS } else { fast_ticks_left.saturating_sub(1) };
                thread::sleep(if fast_ticks_left > 0 { FAST_TICK } else { SLOW_TICK });
            }
        };
        let thread = thread::Builder::new().name("epoch".into()).spawn(tick_for_ever)?.thread().clone();
        Ok(Self { signs, thread })
    }

    pub fn keep_ticking(&self) -> Ticking<'_> {
        if self.signs.running_guests.fetch_add(1, SeqCst) == 0 {
            self.thread.unpark();
        }
        Ticking(&self.signs.running_guests)
    }

    pub fn ticks(&self) -> usize {
        self.signs.ticks.load(SeqCst)
    }

    #[cfg(test)]
    pub fn tick_by_hand(&self) -> usize {
        self.signs.ticks.fetch_add(1, SeqCst)
    }

    pub fn note_end_of_slice(&self) {
        self.signs.has_slice_ended.store(true, SeqCst);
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
