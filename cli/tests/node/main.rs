//! The real binary and real guests, end to end.

mod commands;
mod datastore_api;
mod datastore_commands;
mod deploys;
mod durability;
mod emulator;
mod examples;
mod http;
mod indexes;
mod isolation;
mod sdk;
mod static_files;
#[path = "../support/mod.rs"]
mod support;
