//! gRPC's framing: a request is one message, and a reply any number and then a status. A reply is made
//! only as fast as HTTP/2 takes it.

use std::convert::Infallible;
use std::error::Error;
use std::pin::pin;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use prost::Message;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::decoding::LARGE_BYTES;
use crate::status::invalid;
use crate::transport::{GRPC_PREFIX_BYTES, READING_TIME_MAX, shortened};
use crate::{Body, Result, Status};

/// A client that is still sending would see a reset stream in place of the reason.
const IGNORED_BYTES_MAX: usize = 512 << 20;

pub struct Reply(BoxStream<'static, Result<Bytes>>);

impl Reply {
    pub fn one(message: impl Message + 'static) -> Self {
        Self::many(stream::iter([Ok(message)]))
    }

    /// It ends at the first error.
    pub fn many<M: Message>(messages: impl Stream<Item = Result<M>> + Send + 'static) -> Self {
        Self(messages.map(|message| message.map(|message| frame(&message))).boxed())
    }

    pub fn into_response(self) -> Response<Body> {
        let frames = stream::unfold(Some(self.0), async |messages| {
            let mut messages = messages?;
            let status = match messages.next().await {
                Some(Ok(message)) => return Some((Frame::data(message), Some(messages))),
                Some(Err(status)) => shortened(&status),
                None => Status::ok(""),
            };
            let mut trailers = HeaderMap::new();
            // It fails only for details, which no status here has.
            let _ = status.add_header(&mut trailers);
            Some((Frame::trailers(trailers), None))
        });
        let mut response = Response::new(Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>))));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        response
    }
}

fn frame(message: &impl Message) -> Bytes {
    let length = message.encoded_len();
    let mut framed = Vec::with_capacity(GRPC_PREFIX_BYTES + length);
    framed.put_u8(0);
    framed.put_u32(length as u32);
    message.encode(&mut framed).expect("a vector takes any write");
    framed.into()
}

/// A large message takes room as it arrives. It cannot wait for that: what it has sent would fill the
/// connection's window, and stop the requests that have room.
pub async fn read<B>(
    body: B,
    size_bytes_max: usize,
    room: &Semaphore,
) -> Result<(Bytes, Vec<SemaphorePermit<'_>>)>
where
    B: http_body::Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>,
{
    let read = async {
        let (mut body, mut size_bytes, mut kept) = (pin!(body), 0, Ok((BytesMut::new(), Vec::new())));
        while size_bytes <= IGNORED_BYTES_MAX
            && let Some(frame) =
                body.frame().await.map(|frame| frame.map_err(|error| error.into().to_string()))
        {
            let piece = frame.map_err(|cause| invalid(format!("the request was cut off: {cause}")))?;
            let piece = piece.into_data().unwrap_or_default();
            size_bytes += piece.len();
            kept = kept.and_then(|(mut whole, mut permits)| {
                if size_bytes > GRPC_PREFIX_BYTES + size_bytes_max {
                    return Err(invalid(format!(
                        "this request may have at most {} MiB",
                        size_bytes_max >> 20
                    )));
                }
                while permits.len() < size_bytes / LARGE_BYTES {
                    let too_many = |_| Status::unavailable("too many large requests are under way");
                    permits.push(room.try_acquire_many(LARGE_BYTES as u32).map_err(too_many)?);
                }
                whole.put(piece);
                Ok((whole, permits))
            });
        }
        let (mut whole, permits) = kept?;
        match (whole.try_get_u8(), whole.try_get_u32()) {
            (Ok(0), Ok(length)) if length as usize == whole.len() => Ok((whole.freeze(), permits)),
            (Ok(1), _) => Err(Status::unimplemented("a request cannot be compressed")),
            _ => Err(invalid("a request must be exactly one gRPC message")),
        }
    };
    let too_slow = |_| Status::deadline_exceeded("the request arrived too slowly");
    tokio::time::timeout(READING_TIME_MAX, read).await.map_err(too_slow)?
}
