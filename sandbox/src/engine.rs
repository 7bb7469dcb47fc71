//! How wasmtime is set up. The node and the compiler's process must agree on it.

use std::num::NonZeroUsize;

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Result};

const MEMORIES_PER_COMPONENT_MAX: u32 = 4;
const TABLES_PER_COMPONENT_MAX: u32 = 8;
/// A Python app has one for each native module.
const CORE_INSTANCES_PER_COMPONENT_MAX: u32 = 200;
const TABLE_ELEMENTS_MAX: usize = 100_000;
const METADATA_BYTES_MAX: usize = 1 << 20;
const GUEST_STACK_BYTES: usize = 1 << 20;
const HOST_STACK_BYTES: usize = 1 << 20;
const BACKTRACE_FRAMES_MAX: usize = 20;
/// A free slot keeps up to this much of what was written, cleared, which spares the next its page faults.
const RESIDENT_MEMORY_BYTES: usize = 1 << 20;
const RESIDENT_TABLE_BYTES: usize = 64 << 10;
/// Until this many are free, a new component takes a slot that was never used. So each deploy adds to them.
const WARM_SLOTS_PER_CORE: u32 = 8;

pub fn for_compiling() -> Result<Engine> {
    Engine::new(&config())
}

/// Reserves address space for `slots` of the largest components, so that a free slot always fits.
pub fn for_running(slots: u32, cores: usize) -> Result<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .max_unused_warm_slots(WARM_SLOTS_PER_CORE * cores as u32)
        .total_stacks(slots)
        .total_memories(slots * MEMORIES_PER_COMPONENT_MAX)
        .total_tables(slots * TABLES_PER_COMPONENT_MAX)
        .total_core_instances(slots * CORE_INSTANCES_PER_COMPONENT_MAX)
        .max_memories_per_component(MEMORIES_PER_COMPONENT_MAX)
        .max_memories_per_module(MEMORIES_PER_COMPONENT_MAX)
        .max_tables_per_component(TABLES_PER_COMPONENT_MAX)
        .max_tables_per_module(TABLES_PER_COMPONENT_MAX)
        .max_core_instances_per_component(CORE_INSTANCES_PER_COMPONENT_MAX)
        .max_component_instance_size(METADATA_BYTES_MAX)
        .max_core_instance_size(METADATA_BYTES_MAX)
        .table_elements(TABLE_ELEMENTS_MAX);
    // Without the scan, all of it would be cleared and stay in memory, whether it was used or not.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes)
            .linear_memory_keep_resident(RESIDENT_MEMORY_BYTES)
            .table_keep_resident(RESIDENT_TABLE_BYTES);
    }
    Engine::new(config().allocation_strategy(pool))
}

fn config() -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        // A guest's backtrace names its functions without these, and code loads faster.
        .native_unwind_info(false)
        .generate_address_map(false)
        .max_wasm_stack(GUEST_STACK_BYTES)
        .async_stack_size(GUEST_STACK_BYTES + HOST_STACK_BYTES)
        .wasm_backtrace_max_frames(NonZeroUsize::new(BACKTRACE_FRAMES_MAX));
    config
}
