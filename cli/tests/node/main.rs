//! The real binary and real guests, end to end.

mod commands;
mod deploys;
mod durability;
mod examples;
mod http;
mod isolation;
mod sdk;
mod static_files;
#[path = "../support/mod.rs"]
mod support;
