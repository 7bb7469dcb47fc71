//! The namespace and database in which new keys and queries are made.

use std::cell::RefCell;

use super::host::Partition;

thread_local! {
    static CURRENT: RefCell<Option<Partition>> = const { RefCell::new(None) };
}

/// The keys and queries that `work` makes are in this namespace, and stay in it wherever they are
/// used. A name has up to 100 letters, digits, dots, hyphens and underscores.
pub fn in_namespace<T>(name: &str, work: impl FnOnce() -> T) -> T {
    within(|partition| partition.namespace = name.into(), work)
}

/// As [`in_namespace`], for another of the app's databases, which needs no creating. A transaction,
/// and a call on many keys, must keep to one database.
pub fn in_database<T>(name: &str, work: impl FnOnce() -> T) -> T {
    within(|partition| partition.database = name.into(), work)
}

pub(super) fn current() -> Option<Partition> {
    CURRENT.with_borrow(Clone::clone)
}

pub fn current_namespace() -> String {
    current().map(|partition| partition.namespace).unwrap_or_default()
}

fn within<T>(edit: impl FnOnce(&mut Partition), work: impl FnOnce() -> T) -> T {
    let default = Partition { project: String::new(), database: String::new(), namespace: String::new() };
    let mut partition = current().unwrap_or_else(|| default.clone());
    edit(&mut partition);
    let outer = CURRENT.replace((partition != default).then_some(partition));
    let output = work();
    CURRENT.set(outer);
    output
}
