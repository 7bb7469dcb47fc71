//! Chubby: a small tree of files with sessions, locks and watches.
//!
//! A [`Cell`] stores the files. [`Session`] builds leases and locks on any cell, and [`Cluster`]
//! membership and the election, so a single node and a cluster elect and fence in the same way.

// The suite of tests names this crate as its other user does.
#[cfg(test)]
extern crate self as gale_chubby;

mod cell;
mod cluster;
mod embedded;
mod etcd;
mod session;
mod simulated;
mod store;
#[cfg(test)]
mod tests;

pub use cell::{Cell, Change, Condition, Error, File, Listing, Result, Revision, SessionId};
pub use cluster::{Cluster, Complaints, Member, NodeId, Patience, Roster, Tenure, TenureId, describe_member};
pub use embedded::EmbeddedCell;
pub use etcd::EtcdCell;
pub use session::{LEASE, Lock, LockMode, Sequencer, Session};
pub use simulated::SimulatedCluster;

/// False only in the build with which `make chaos` shows that its checker can fail.
pub const IS_FENCED: bool = !cfg!(feature = "unfenced");
