//! What a task has counted and not yet passed on.

use std::cell::RefCell;
use std::collections::BTreeMap;

thread_local! {
    static COUNTED: RefCell<Option<BTreeMap<String, i64>>> = const { RefCell::new(None) };
}

/// Adds to a counter of the job, which its status shows. Outside a job it does nothing.
pub fn count(name: &str, by: i64) {
    COUNTED.with_borrow_mut(|counted| {
        let Some(counted) = counted else { return };
        match counted.get_mut(name) {
            Some(total) => *total = total.saturating_add(by),
            None => _ = counted.insert(name.into(), by),
        }
    });
}

pub fn is_in_task() -> bool {
    COUNTED.with(|counted| counted.try_borrow().is_ok_and(|counted| counted.is_some()))
}

/// Starts from nothing.
pub fn reset() {
    COUNTED.set(Some(BTreeMap::new()));
}

pub fn so_far() -> Vec<(String, i64)> {
    COUNTED.with_borrow(|counted| counted.iter().flatten().map(|(name, by)| (name.clone(), *by)).collect())
}
