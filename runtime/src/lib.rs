//! A Gale node: storage, the sandbox, the front end that serves apps, and the admin API.

mod admin;
pub mod api;
mod apps;
mod catalog;
mod config;
mod data_folder;
mod deploy;
mod digest;
mod error;
mod front;
mod janitor;
mod listener;
mod node;
mod objects;
mod platform;
mod token;
mod version;

pub use config::Config;
pub use digest::Digest;
pub use gale_sandbox::compile_standard_input;
pub use node::{COMPILE_COMMAND, Node, Options};
