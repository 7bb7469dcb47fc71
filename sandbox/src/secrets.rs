//! An app's secrets, which each sandbox gets as environment variables when it starts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::Failure;

/// By name, or else why they cannot be read.
type Values = Result<Vec<(String, String)>, String>;

pub struct Secrets {
    values: Mutex<Values>,
    edition: AtomicU64,
}

impl Default for Secrets {
    fn default() -> Self {
        Self { values: Mutex::new(Ok(Vec::new())), edition: 0.into() }
    }
}

impl Secrets {
    /// If they differ, no sandbox that has the old ones takes another request.
    pub fn replace(&self, values: Values) {
        let mut known = self.values.lock();
        if *known != values {
            *known = values;
            self.edition.fetch_add(1, Relaxed);
        }
    }

    /// It rises with each change.
    pub fn edition(&self) -> u64 {
        self.edition.load(Relaxed)
    }

    pub(crate) fn read(&self) -> Result<(u64, Vec<(String, String)>), Failure> {
        let values = self.values.lock();
        Ok((self.edition(), values.clone().map_err(Failure::Crashed)?))
    }
}
