//! A `wasi:http` body that is arriving: a request's, or a fetched response's.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::Frame;
use wasip2::http::types::{ErrorCode, IncomingBody, http_error_code};
use wasip2::io::poll::Pollable;
use wasip2::io::streams::{InputStream, StreamError};

use crate::executor;

const READ_BYTES: u64 = 256 << 10;

/// WASI wants these dropped in this order.
pub struct Incoming {
    readable: Arc<Pollable>,
    stream: InputStream,
    _body: IncomingBody,
}

impl Incoming {
    pub fn new(body: IncomingBody) -> Self {
        let stream = body.stream().expect("the stream is taken once");
        Self { readable: Arc::new(stream.subscribe()), stream, _body: body }
    }
}

impl http_body::Body for Incoming {
    type Data = Bytes;
    type Error = ErrorCode;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, ErrorCode>>> {
        loop {
            match self.stream.read(READ_BYTES) {
                Ok(data) if data.is_empty() => ready!(executor::poll_ready(&self.readable, context)),
                Ok(data) => return Poll::Ready(Some(Ok(Frame::data(data.into())))),
                Err(StreamError::Closed) => return Poll::Ready(None),
                Err(StreamError::LastOperationFailed(error)) => {
                    let code = http_error_code(&error)
                        .unwrap_or_else(|| ErrorCode::InternalError(Some(error.to_debug_string())));
                    return Poll::Ready(Some(Err(code)));
                }
            }
        }
    }
}
