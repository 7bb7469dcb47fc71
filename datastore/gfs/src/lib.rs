//! GFS: append-only files, each with one writer, kept as checksummed chunks.
//!
//! The master keeps the namespace in Chubby and never sees data. A client asks it for chunks, and
//! then reads and writes at the chunkservers. An append returns once every replica has synced it.

mod chunkserver;
mod client;
mod error;
mod master;
mod protocol;
#[cfg(test)]
mod tests;
mod writer;

pub use chunkserver::Inventory;
pub use client::{FileReader, Gfs};
pub use error::{Error, Result};
pub use protocol::Urgency;
pub use writer::FileWriter;
