//! Bigtable: `(row, family:qualifier, timestamp) → bytes`, sorted by row, over GFS.
//!
//! A write goes to the server's commit log, and then to its tablet's memtable. Full memtables are
//! flushed to SSTables, which are merged in the background. Chubby holds each tablet's record.

mod batch;
mod catalog;
mod cell;
mod client;
mod committer;
mod compaction;
mod error;
mod log;
mod maintenance;
mod memtable;
mod merge;
mod read;
mod recovery;
mod schema;
mod server;
mod sstable;
mod tablet;
#[cfg(test)]
mod tests;

pub use batch::Batch;
pub use cell::Cell;
pub use client::{Bigtable, Table};
pub use error::{Error, Result};
pub use read::{Page, RowRange, Scan};
pub use schema::{Column, Family, Retention};
pub use server::Settings;
