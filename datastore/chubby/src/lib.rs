//! Chubby: a small tree of files with sessions, locks and watches.
//!
//! A [`Cell`] stores the files. [`Session`] builds leases and locks on any cell, so a single node
//! and a cluster elect and fence in the same way.

mod cell;
mod embedded;
mod session;
mod store;
#[cfg(test)]
mod tests;

pub use cell::{Cell, Change, Condition, Error, File, Listing, Result, Revision, SessionId};
pub use embedded::EmbeddedCell;
pub use session::{LockMode, Sequencer, Session};
