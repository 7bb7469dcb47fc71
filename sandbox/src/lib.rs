//! Runs apps' WebAssembly components, so that none can read, starve or crash another or the node.
//!
//! [`Sandboxes`] belongs to the node, a [`Tenant`] to an app, and a [`Program`] to one version. A request
//! runs in a [`Seat`] of one of the program's instances.

mod budget;
mod code_cache;
mod compiler;
mod engine;
mod exchange;
mod failure;
mod head;
mod host;
mod instances;
mod jobs;
mod pool;
mod program;
mod sandbox;
mod sandboxes;
mod seat;
mod secrets;
mod shared_code;
mod tenant;
mod ticker;
mod turns;

pub use budget::Budget;
pub use compiler::compile_standard_input;
pub use exchange::{Body, Request, RequestBody, has_body};
pub use failure::{Failure, LoadError};
pub use gale_services::local_apps::BoxError;
pub use head::ConstantHeaders;
pub use instances::{InstanceStatus, Occupancy, Sample};
pub use jobs::ProgramJobs;
pub use program::{Code, Files, Program, ProgramSettings};
pub use sandboxes::{Sandboxes, Settings};
pub use seat::{NoSeat, Seat};
pub use secrets::Secrets;
pub use shared_code::SharedCode;
pub use tenant::{QUEUE_WAIT_MAX, Services, Tenant};
