//! One module for each command.

pub mod apps;
pub mod bigtable;
pub mod chubby;
pub mod cluster;
pub mod cron;
pub mod datastore;
pub mod deploy;
pub mod dev;
pub mod emulator;
pub mod gfs;
pub mod indexes;
pub mod instances;
pub mod job;
pub mod login;
pub mod logs;
pub mod mail;
pub mod new;
pub mod queues;
pub mod serve;
pub mod tokens;
pub mod users;
