//! Datastore: entities, indexes and serializable transactions, as rows of one Bigtable table.
//!
//! Each database has a coordinator, which holds its locks and hands out its timestamps. A commit
//! writes entities and their index entries as one batch, so indexes are never behind.

mod commit;
mod coordinator;
mod cursor;
mod database;
mod error;
mod ids;
mod index;
mod key;
mod limits;
mod locks;
mod ordered;
mod plan;
mod query;
mod reader;
mod recent;
mod rows;
#[cfg(test)]
mod tests;
mod timeline;
mod transaction;
mod value;

pub use commit::Mutation;
pub use database::{Database, Datastore, OwnerId};
pub use error::{Error, Result};
pub use key::{Element, Id, Key};
pub use limits::{ANSWER_BYTES, NESTING_MAX};
pub use query::{Direction, Filter, More, Operator, Order, Query, Results};
pub use transaction::Transaction;
pub use value::{Datum, Entity, Properties, Value};
