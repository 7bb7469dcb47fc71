//! One instance's memory: all its linear memories and tables, and what the host holds for it.

use std::sync::Arc;

use wasmtime::{ResourceLimiter, Result};

use crate::budget::Charge;
use crate::{Failure, Tenant};

/// For the stack, wasmtime's own records and small buffers.
const BASE_BYTES: usize = 1 << 20;

pub struct InstanceMemory {
    limit_bytes: usize,
    guest_bytes: usize,
    host_bytes: usize,
    charge: Charge,
}

impl InstanceMemory {
    pub fn new(tenant: &Arc<Tenant>, limit_bytes: usize) -> Result<Self, Failure> {
        Ok(Self { limit_bytes, guest_bytes: 0, host_bytes: 0, charge: Charge::new(tenant, BASE_BYTES)? })
    }

    pub fn set_host_bytes(&mut self, bytes: usize) -> Result<(), Failure> {
        if std::mem::replace(&mut self.host_bytes, bytes) == bytes { Ok(()) } else { self.settle() }
    }

    /// Traps rather than refuses, so that the log names the cause and not an allocator's abort.
    fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit_bytes: usize,
    ) -> Result<bool> {
        let growth_bytes = desired.saturating_sub(current).saturating_mul(unit_bytes);
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.guest_bytes = self.guest_bytes.saturating_add(growth_bytes);
        self.settle()?;
        Ok(true)
    }

    fn settle(&mut self) -> Result<(), Failure> {
        let used_bytes = self.guest_bytes.saturating_add(self.host_bytes);
        if used_bytes > self.limit_bytes {
            return Err(Failure::Crashed(format!(
                "the instance ran out of memory at {} MiB, which `instance_class` in app.yaml sets",
                self.limit_bytes >> 20
            )));
        }
        self.charge.resize(BASE_BYTES + used_bytes)
    }
}

impl ResourceLimiter for InstanceMemory {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }
}
