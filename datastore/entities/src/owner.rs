//! What an app's databases share: their composite indexes.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use gale_bigtable::Table;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::MissingIndexes;
use crate::coordinator::Coordinator;
use crate::index::Catalog;

/// It is not a valid database id.
pub const SERVICES_DATABASE: &str = "(services)";

/// Whose databases these are. An app that is deleted and deployed again is a new owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OwnerId(pub u64);

pub struct Owner {
    pub id: OwnerId,
    pub table: Table,
    pub catalog: Catalog,
    pub missing_indexes: MissingIndexes,
    coordinators: Live<String, Coordinator>,
}

impl Owner {
    pub fn new(id: OwnerId, table: Table, missing_indexes: MissingIndexes) -> Self {
        Self { id, table, catalog: Catalog::default(), missing_indexes, coordinators: Live::default() }
    }

    pub fn coordinator(self: &Arc<Self>, database: &str) -> Arc<Coordinator> {
        let start = || Coordinator::new(self.clone(), database);
        self.coordinators.get_or_start(database.into(), start)
    }

    pub fn forget_answers(&self) {
        let coordinators: Vec<_> = self.coordinators.0.lock().values().filter_map(Weak::upgrade).collect();
        coordinators.iter().for_each(|coordinator| coordinator.recent_answers.forget());
    }
}

/// At most one value for each key, which lasts as long as someone holds it.
pub struct Live<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for Live<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + std::hash::Hash, V> Live<K, V> {
    pub fn contains(&self, key: &K) -> bool {
        self.0.lock().get(key).is_some_and(|value| value.strong_count() > 0)
    }

    pub fn get_or_start(&self, key: K, start: impl FnOnce() -> V) -> Arc<V> {
        let mut values = self.0.lock();
        if let Some(value) = values.get(&key).and_then(Weak::upgrade) {
            return value;
        }
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
        }
        let value = Arc::new(start());
        values.insert(key, Arc::downgrade(&value));
        value
    }
}
