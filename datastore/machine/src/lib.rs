//! What storage needs from the machine under it: a clock, a disk and random ids. The first two
//! are passed in, so that tests can stop the clock and cut the power.

mod clock;
mod disk;
mod format;
mod scratch_disk;
mod simulated_disk;
mod task;

pub use clock::{Clock, ManualClock, Micros, SystemClock};
pub use disk::{Disk, DiskFile, LocalDisk, free_bytes_at, write_atomically};
pub use format::{Format, FormatError};
pub use scratch_disk::ScratchDisk;
pub use simulated_disk::SimulatedDisk;
pub use task::{BackgroundTask, blocking, uninterrupted};

/// An unguessable number, for ids that must not collide across nodes or restarts.
pub fn random_id() -> u64 {
    getrandom::u64().expect("the operating system supplies random bytes")
}
