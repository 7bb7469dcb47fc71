//! The requests that `cron.yaml` schedules.
//!
//! ```
//! async fn clean_up(_: gale::cron::Cron) -> gale::Result<()> {
//!     Ok(())
//! }
//!
//! gale::serve!(axum::Router::new().route("/clean-up", axum::routing::get(clean_up)));
//! ```

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use crate::{Error, Result};

/// As an extractor it answers 403 to any request that is not from cron.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Cron;

impl<S: Sync> FromRequestParts<S> for Cron {
    type Rejection = Error;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self> {
        match head.headers.contains_key("x-appengine-cron") {
            true => Ok(Self),
            false => Err(Error::new(
                StatusCode::FORBIDDEN,
                "Only cron calls this address. `gale cron run` runs it now.",
            )),
        }
    }
}
