//! Blobs on their way in and out, which never pass through the app.

mod download;
mod form;
mod upload;

use gale_services::{Code, Error};
use http::StatusCode;

use super::{Problem, Visit};
pub use download::{BLOB_KEY, Downloads, conditions_in};

/// A visitor is told what they can mend, and the app's log gets the rest.
fn problem(visit: &Visit, error: Error) -> Problem {
    let status = match error.code {
        Code::Invalid => StatusCode::BAD_REQUEST,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::BadImage => StatusCode::UNPROCESSABLE_ENTITY,
        _ => return visit.unavailable(&error.into()),
    };
    Problem::Refused(status, error.message)
}
