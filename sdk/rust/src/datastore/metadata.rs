//! What a database holds, by name. Each list is sorted.

use super::{Key, Query, Row, host, partition};
use crate::Result;

/// The namespaces that hold any entity. The default one is the empty string.
pub fn namespaces() -> Result<Vec<String>> {
    names(Row::of_kind("__namespace__"))
}

/// The kinds in the current namespace.
pub fn kinds() -> Result<Vec<String>> {
    names(Row::of_kind("__kind__"))
}

/// The properties that any entity of the kind has indexed.
pub fn properties(kind: &str) -> Result<Vec<String>> {
    let path = vec![host::Element { kind: "__kind__".into(), id: host::Id::Name(kind.into()) }];
    let kind = Key::<Row>::from_raw(host::Key { partition: partition::current(), path });
    names(Row::of_kind("__property__").ancestor(&kind))
}

fn names(query: Query<Row>) -> Result<Vec<String>> {
    Ok(query.keys()?.iter().map(|key| key.name().unwrap_or_default().into()).collect())
}
