//! The app's database. An entity is a serde struct, stored under a [`Key`].
//!
//! ```no_run
//! use gale::datastore::{self, Entity, Key};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Default, Serialize, Deserialize)]
//! struct Counter {
//!     visits: i64,
//! }
//!
//! impl Entity for Counter {
//!     const KIND: &str = "Counter";
//! }
//!
//! let key = Key::<Counter>::named("home");
//! let visits = datastore::transaction(|| {
//!     let mut counter = datastore::get(&key)?.unwrap_or_default();
//!     counter.visits += 1;
//!     datastore::put(&key, &counter)?;
//!     Ok(counter.visits)
//! })?;
//!
//! let busiest = Counter::query().order_descending("visits").limit(10).fetch()?;
//! # Ok::<(), gale::Error>(())
//! ```
//!
//! Every read sees every write that has returned, and a write is durable when it returns. A call
//! that writes several entities writes all or none.

mod backfill;
pub(crate) mod batches;
mod change;
mod cursor;
mod de;
mod geo_point;
mod key;
mod merge;
mod metadata;
mod partition;
mod query;
mod reads;
mod results;
mod row;
mod ser;
mod shape;
#[cfg(test)]
mod tests;
mod transaction;
mod unpack;
mod value;
mod vector;
mod version;
mod writes;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use backfill::{commit_edit, preview_edit};
pub use change::{Change, change};
pub use cursor::Cursor;
pub use geo_point::GeoPoint;
pub use key::Key;
pub use metadata::{kinds, namespaces, properties};
pub(crate) use partition::current_namespace;
pub use partition::{in_database, in_namespace};
pub use query::Query;
pub use reads::{get, get_all, get_part, get_versioned};
pub use results::{Explanation, Iter, Page};
pub use row::Row;
pub(crate) use transaction::with_tasks;
pub use transaction::{as_of, snapshot, transaction};
pub use vector::{Distance, Vector};
pub use version::Version;
pub use writes::{
    add, add_all, add_child, allocate, delete, delete_all, delete_if, insert, put, put_all, put_if, replace,
    reserve, update,
};

use crate::platform::datastore as host;
use crate::{Error, ErrorKind, Result};
use value::Property;

/// A struct that Datastore can hold. Each of its fields is a property.
pub trait Entity: Serialize + DeserializeOwned {
    /// The name under which entities of this type are stored, so it must never change.
    const KIND: &str;

    /// The properties that no query uses, such as `"body"` or `"address.street"`. They are cheaper
    /// to write, and only they may hold a string or a blob of over 1,500 bytes.
    const UNINDEXED: &[&str] = &[];

    /// A query for every entity of this kind.
    fn query() -> Query<Self> {
        Query::of_entity()
    }

    /// A query for this kind in GQL, such as `SELECT * FROM Post WHERE author = @author`. Give it
    /// values with [`Query::bind`], and never paste them into the text.
    fn gql(text: &str) -> Query<Self> {
        Query::of_entity().with_gql(text)
    }
}

fn encode<T: Entity>(entity: &T) -> Result<Vec<Property>> {
    let failure = |cause| Error::of(ErrorKind::Conversion, format!("cannot store a {}: {cause}", T::KIND));
    let mut properties = ser::to_properties(entity).map_err(failure)?;
    for path in T::UNINDEXED {
        if !value::exclude_from_indexes(&mut properties, path)
            && shape::of::<T>(path) == shape::Shape::Undeclared
        {
            return Err(failure(value::Mismatch::new(format!(
                "`UNINDEXED` names `{path}`, which is not one of its fields"
            ))));
        }
    }
    Ok(properties)
}

fn decode<T: DeserializeOwned>(key: &host::Key, properties: Vec<Property>) -> Result<T> {
    de::from_properties(&properties).map_err(|cause| {
        Error::of(ErrorKind::Conversion, format!("cannot read {}: {cause}", key::describe(key)))
    })
}
