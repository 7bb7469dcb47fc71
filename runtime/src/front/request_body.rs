//! A small body is read before the app is called, so that a slow client holds no seat and the
//! request can enter in one call. Any other is streamed, as is one that finds no room.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use gale_sandbox::{BoxError, RequestBody};
use gale_services::local_apps::Stream;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};

use super::{Buffers, Problem};

const WHOLE_BYTES_MAX: u64 = 64 << 10;

/// With `Either` in its place, the compiler cannot prove that the front end's futures are `Send`.
pub enum IncomingBody {
    Connection(Incoming),
    Internal(Stream),
}

impl Body for IncomingBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self.get_mut() {
            Self::Connection(body) => Pin::new(body).poll_frame(context).map_err(BoxError::from),
            Self::Internal(body) => Pin::new(body).poll_frame(context),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Connection(body) => body.size_hint(),
            Self::Internal(body) => body.size_hint(),
        }
    }
}

/// The node that runs the request stops a streamed body at the limit.
pub async fn prepare(
    body: IncomingBody,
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
        return Ok(RequestBody::Streamed(body.boxed_unsync()));
    };
    match Box::pin(timeout_at(deadline, body.collect())).await {
        Ok(Ok(collected)) => Ok(RequestBody::Whole(room.fill(collected.to_bytes()))),
        _ => Err(Problem::BodyIncomplete),
    }
}
