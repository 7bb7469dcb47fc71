//! Memory budgets. What a guest uses, and what the host holds for it, is charged to its app's
//! budget and to the node's.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

use crate::{Failure, Tenant};

/// Less than this is covered by what every sandbox is charged.
const UNCHARGED_BUFFER_BYTES: usize = 16 << 10;

pub struct Budget {
    limit_bytes: AtomicUsize,
    used_bytes: AtomicUsize,
}

impl Budget {
    pub fn of(limit_bytes: usize) -> Self {
        Self { limit_bytes: limit_bytes.into(), used_bytes: 0.into() }
    }

    /// What is charged already stays so.
    pub fn set_limit(&self, limit_bytes: usize) {
        self.limit_bytes.store(limit_bytes, Relaxed);
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }

    /// Calls `make_room` for as long as there is too little and it frees something.
    fn take(&self, bytes: usize, make_room: impl Fn() -> bool) -> bool {
        let limit_bytes = self.limit_bytes.load(Relaxed);
        let add = |used: usize| used.checked_add(bytes).filter(|&total| total <= limit_bytes);
        while self.used_bytes.fetch_update(Relaxed, Relaxed, add).is_err() {
            if bytes > limit_bytes || !make_room() {
                return false;
            }
        }
        true
    }

    fn give_back(&self, bytes: usize) {
        self.used_bytes.fetch_sub(bytes, Relaxed);
    }

    fn exhausted(&self, whose: &str, setting: &str) -> Failure {
        let limit_mib = self.limit_bytes.load(Relaxed) >> 20;
        Failure::OutOfMemory(format!(
            "the {whose} has used up its {limit_mib} MiB of memory, which is {setting} in gale.toml"
        ))
    }
}

/// Bytes that count against the budgets until this is dropped.
pub struct Charge {
    tenant: Arc<Tenant>,
    bytes: usize,
}

impl Charge {
    pub fn new(tenant: &Arc<Tenant>, bytes: usize) -> Result<Self, Failure> {
        let mut charge = Self { tenant: tenant.clone(), bytes: 0 };
        charge.resize(bytes)?;
        Ok(charge)
    }

    /// Evicts idle sandboxes before it fails.
    pub fn resize(&mut self, bytes: usize) -> Result<(), Failure> {
        let (app, pool) = (&self.tenant.services.memory, &self.tenant.pool);
        if let Some(less) = self.bytes.checked_sub(bytes) {
            app.give_back(less);
            pool.memory.give_back(less);
        } else {
            let more = bytes - self.bytes;
            if !app.take(more, || pool.evict_one(Some(&self.tenant))) {
                return Err(app.exhausted("app", "its quota or else `app_memory`"));
            }
            if !pool.memory.take(more, || pool.evict_one(None)) {
                app.give_back(more);
                return Err(pool.memory.exhausted("node", "`memory`"));
            }
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let _ = self.resize(0);
    }
}

/// A guest's output, which stays charged until a client has taken it.
pub fn charged_bytes(tenant: &Arc<Tenant>, contents: Vec<u8>) -> Result<Bytes, Failure> {
    struct Charged {
        contents: Vec<u8>,
        _charge: Charge,
    }
    impl AsRef<[u8]> for Charged {
        fn as_ref(&self) -> &[u8] {
            &self.contents
        }
    }
    if contents.len() <= UNCHARGED_BUFFER_BYTES {
        return Ok(contents.into());
    }
    Ok(Bytes::from_owner(Charged { _charge: Charge::new(tenant, contents.len())?, contents }))
}
