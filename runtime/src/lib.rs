//! A Gale node: storage, the sandbox, the front end that serves apps, the admin API and the API for
//! Google's clients.

mod access;
mod admin;
pub mod api;
mod app_files;
mod apps;
mod background;
pub mod backup;
mod catalog;
mod changes;
mod client_api;
mod config;
mod data_folder;
mod deploy;
mod digest;
mod domains;
mod edition;
mod emulator;
mod error;
mod front;
#[doc(hidden)]
pub mod fuzz;
mod indexes;
mod janitor;
mod launch;
mod listener;
mod node;
mod objects;
mod opening;
mod platform;
mod quotas;
mod release;
mod scaling;
mod sealing;
mod secrets;
mod shell;
mod spans;
mod storage;
mod tls;
mod traffic;
mod version;

pub use apps::DEFAULT_SERVICE;
pub use config::{Config, open_bucket};
pub use digest::Digest;
pub use domains::parse as parse_domain;
pub use emulator::Emulator;
pub use gale_sandbox::{SharedCode, compile_standard_input};
pub use gale_services::images::{IMAGE_COMMAND, process_standard_input};
pub use node::{COMPILE_COMMAND, Node, Options, StandIns};
pub use storage::{EtcdUrls, Joining, convert_to_cluster};
