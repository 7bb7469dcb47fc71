//! Runs apps' WebAssembly components, so that none can read, starve or crash another or the node.
//!
//! A [`Sandbox`] belongs to the node, a [`Tenant`] to an app, and a [`Program`] to one version.

mod budget;
mod code_cache;
mod compiler;
mod engine;
mod exchange;
mod failure;
mod head;
mod host;
mod instance;
mod pool;
mod program;
mod sandbox;
mod tenant;
mod ticker;
mod turns;

pub use compiler::compile_standard_input;
pub use exchange::{Body, Request, RequestBody, has_body};
pub use failure::{Failure, LoadError};
pub use gale_services::local_apps::BoxError;
pub use head::ConstantHeaders;
pub use program::{Code, Files, Program, ProgramSettings};
pub use sandbox::{Sandbox, Settings};
pub use tenant::{Services, Tenant};
