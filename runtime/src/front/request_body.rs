//! A small body is read before the app is called, so that a slow client holds no instance and the
//! request can enter in one call. Any other is streamed.

use bytes::Bytes;
use gale_sandbox::RequestBody;
use http_body::Body;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};

use super::Problem;

const WHOLE_BYTES_MAX: u64 = 64 << 10;

pub async fn prepare(body: Incoming, size_max: u64, deadline: Instant) -> Result<RequestBody, Problem> {
    match body.size_hint().exact() {
        Some(0) => Ok(RequestBody::Whole(Bytes::new())),
        Some(size) if size > size_max => Err(Problem::BodyTooLarge { size_max }),
        Some(size) if size <= WHOLE_BYTES_MAX => match Box::pin(timeout_at(deadline, body.collect())).await {
            Ok(Ok(collected)) => Ok(RequestBody::Whole(collected.to_bytes())),
            _ => Err(Problem::BodyIncomplete),
        },
        _ => Ok(RequestBody::Streamed(Limited::new(body, size_max as usize).boxed_unsync())),
    }
}
