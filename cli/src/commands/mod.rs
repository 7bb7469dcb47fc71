//! One module for each command.

pub mod apps;
pub mod deploy;
pub mod dev;
pub mod login;
pub mod logs;
pub mod new;
pub mod serve;
