//! A small body is read before the app is called, so that a slow client holds no instance and the
//! request can enter in one call. Any other is streamed, as is one that finds no room.

use bytes::Bytes;
use gale_sandbox::RequestBody;
use http_body::Body;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};

use super::{Buffers, Problem};

const WHOLE_BYTES_MAX: u64 = 64 << 10;

pub async fn prepare(
    body: Incoming,
    buffers: &Buffers,
    size_max: u64,
    deadline: Instant,
) -> Result<RequestBody, Problem> {
    let room = match body.size_hint().exact() {
        Some(0) => return Ok(RequestBody::Whole(Bytes::new())),
        Some(size) if size > size_max => return Err(Problem::BodyTooLarge { size_max }),
        size => size.filter(|&size| size <= WHOLE_BYTES_MAX).and_then(|size| buffers.try_room(size as u32)),
    };
    let Some(room) = room else {
        return Ok(RequestBody::Streamed(Limited::new(body, size_max as usize).boxed_unsync()));
    };
    match Box::pin(timeout_at(deadline, body.collect())).await {
        Ok(Ok(collected)) => Ok(RequestBody::Whole(room.fill(collected.to_bytes()))),
        _ => Err(Problem::BodyIncomplete),
    }
}
