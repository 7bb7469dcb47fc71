//! A Gale node: storage, the sandbox, the front end that serves apps, the admin API and the API for
//! Google's clients.

mod admin;
pub mod api;
mod app_files;
mod app_tokens;
mod apps;
mod background;
mod catalog;
mod changes;
mod client_api;
mod config;
mod data_folder;
mod deploy;
mod digest;
mod emulator;
mod error;
mod front;
mod indexes;
mod janitor;
mod launch;
mod listener;
mod node;
mod objects;
mod platform;
mod scaling;
mod shell;
mod storage;
mod token;
mod version;

pub use apps::DEFAULT_SERVICE;
pub use config::Config;
pub use digest::Digest;
pub use emulator::Emulator;
pub use gale_sandbox::compile_standard_input;
pub use gale_services::images::{IMAGE_COMMAND, process_standard_input};
pub use node::{COMPILE_COMMAND, Node, Options};
pub use storage::{EtcdUrls, Joining, convert_to_cluster};
