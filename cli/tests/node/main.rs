//! The real binary and real guests, end to end.

mod bigtable_api;
mod bigtable_shell;
mod blobs;
mod commands;
mod cron;
mod datastore_api;
mod datastore_commands;
mod deploys;
mod durability;
mod emulator;
mod examples;
mod fetch;
mod http;
mod images;
mod indexes;
mod isolation;
mod jobs;
mod jobs_on_entities;
mod mail;
mod memcache;
mod scaling;
mod sdk;
mod search;
mod services;
mod standup;
mod static_files;
#[path = "../support/mod.rs"]
mod support;
mod tables;
mod tasks;
mod tokens;
mod users;
