//! Clusters of real processes, with real etcd.

mod bank;
mod bucket;
mod cell;
mod chaos;
mod client;
mod commands;
mod etcd;
mod forwarding;
mod jobs;
mod machines;
mod production;
mod refusals;
mod registers;
mod rig;
mod scaling;
mod tables;
