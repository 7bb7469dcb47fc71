//! `gale:platform/errors`.

use gale_services::Code;

use super::Host;
use super::bindings::gale::platform::errors as wit;

/// The outer error traps, and the guest gets the inner one.
pub type Answer<T> = wasmtime::Result<Result<T, wit::Error>>;

impl wit::Host for Host {}

pub fn answer<T>(outcome: gale_services::Result<T>) -> Answer<T> {
    Ok(outcome.inspect_err(|error| gale_trace::fail(error)).map_err(to_wit))
}

pub fn to_wit(error: gale_services::Error) -> wit::Error {
    let code = match error.code {
        Code::Invalid => wit::Code::Invalid,
        Code::NotFound => wit::Code::NotFound,
        Code::AlreadyExists => wit::Code::AlreadyExists,
        Code::BadAddress => wit::Code::BadAddress,
        Code::BadImage => wit::Code::BadImage,
        Code::TooLarge => wit::Code::TooLarge,
        Code::NotAllowed => wit::Code::NotAllowed,
        Code::OverQuota => wit::Code::OverQuota,
        Code::TimedOut => wit::Code::TimedOut,
        Code::Upstream => wit::Code::Upstream,
        Code::Unavailable => wit::Code::Unavailable,
        Code::OutcomeUnknown => wit::Code::OutcomeUnknown,
        Code::Internal => wit::Code::Internal,
    };
    wit::Error { code, message: error.message }
}
