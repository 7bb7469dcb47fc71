//! One sandbox's memory: all its linear memories and tables, and what the host holds for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use wasmtime::{ResourceLimiter, Result};

use crate::budget::Charge;
use crate::{Failure, Program};

/// For the stack, wasmtime's own records and small buffers.
const BASE_BYTES: usize = 1 << 20;

pub struct SandboxMemory {
    limit_bytes: usize,
    guest_bytes: usize,
    host_bytes: usize,
    charge: Charge,
    /// What all of the program's sandboxes use, of which this one has added `counted_bytes`.
    program_bytes: Arc<AtomicUsize>,
    counted_bytes: usize,
}

impl SandboxMemory {
    pub fn new(program: &Program) -> Result<Self, Failure> {
        Ok(Self {
            limit_bytes: program.settings.memory_bytes,
            guest_bytes: 0,
            host_bytes: 0,
            charge: Charge::new(&program.tenant, BASE_BYTES)?,
            program_bytes: program.memory_bytes.clone(),
            counted_bytes: 0,
        })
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
                "the sandbox ran out of memory at {} MiB, which `instance_class` in app.yaml sets",
                self.limit_bytes >> 20
            )));
        }
        self.charge.resize(BASE_BYTES + used_bytes)?;
        self.count(BASE_BYTES + used_bytes);
        Ok(())
    }

    fn count(&mut self, bytes: usize) {
        self.program_bytes
            .fetch_add(bytes.wrapping_sub(std::mem::replace(&mut self.counted_bytes, bytes)), Relaxed);
    }
}

impl Drop for SandboxMemory {
    fn drop(&mut self) {
        self.count(0);
    }
}

impl ResourceLimiter for SandboxMemory {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }
}
