//! What passes between two nodes for one request. A message is two lengths, a heading and a payload.
//! A body that is streamed follows the last message, and has ended well only if trailers close it.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::{Stream, StreamExt, stream};
use gale_network::Outgoing;
use gale_sandbox::{BoxError, Failure};
use gale_scheduler::VersionId;
use gale_services::logs::RequestId;
use gale_services::users::User;
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use serde::{Deserialize, Serialize};

use crate::scaling::{Declined, Manner};

/// A larger body is streamed, though it is whole.
pub const PAYLOAD_BYTES_MAX: u64 = 256 << 10;
const HEADING_BYTES_MAX: usize = 1 << 20;
const LENGTHS_BYTES: usize = 8;
const USUAL_HEADING_BYTES: usize = 256;
const END: HeaderName = HeaderName::from_static("gale-end");

pub type Headers<'a> = Vec<(&'a str, &'a [u8])>;
pub type Piece = Result<Frame<Bytes>, Infallible>;

#[derive(Serialize, Deserialize)]
pub struct Call<'a> {
    pub version: VersionId,
    pub manner: Manner,
    pub waited: Duration,
    pub wait_max: Duration,
    pub time_left: Duration,
    pub id: RequestId,
    pub method: &'a str,
    pub uri: &'a str,
    #[serde(borrow)]
    pub headers: Headers<'a>,
    pub user_ip: &'a [u8],
    pub is_https: bool,
    pub user: Option<Box<User>>,
    pub depth: u8,
    pub is_streamed: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Reply<'a> {
    /// Those of the version that run or wait on the node.
    pub other_requests: u32,
    #[serde(borrow)]
    pub outcome: Outcome<'a>,
}

#[derive(Serialize, Deserialize)]
pub enum Outcome<'a> {
    Declined(Declined),
    /// It asks for the streamed body. Another reply follows.
    Seated,
    Failed(Failure),
    Answered {
        status: u16,
        #[serde(borrow)]
        headers: Headers<'a>,
        /// For a body that follows, its length if that is known.
        rest: Option<Option<u64>>,
    },
}

pub struct Reader {
    incoming: Incoming,
    held: Bytes,
}

/// The body after the messages.
pub struct Rest {
    reader: Reader,
    bytes_left: Option<u64>,
    has_ended: bool,
    /// The error waits for one poll, in which hyper sends what came before it.
    is_cut_off: bool,
}

pub fn list(headers: &HeaderMap) -> Headers<'_> {
    headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect()
}

/// `headers` were decoded from `heading`, whose bytes the values share.
pub fn to_map(heading: &Bytes, headers: &Headers) -> Option<HeaderMap> {
    let mut map = HeaderMap::try_with_capacity(headers.len()).ok()?;
    for &(name, value) in headers {
        let value = HeaderValue::from_maybe_shared(heading.slice_ref(value)).ok()?;
        map.try_append(HeaderName::try_from(name).ok()?, value).ok()?;
    }
    Some(map)
}

pub fn message(heading: &impl Serialize, payload: &[u8]) -> Bytes {
    let mut message = Vec::with_capacity(USUAL_HEADING_BYTES + payload.len());
    message.resize(LENGTHS_BYTES, 0);
    let mut message = postcard::to_extend(heading, message).expect("headings have known lengths");
    let heading_bytes = message.len() - LENGTHS_BYTES;
    let mut lengths = &mut message[..];
    lengths.put_u32(heading_bytes as u32);
    lengths.put_u32(payload.len() as u32);
    message.extend_from_slice(payload);
    message.into()
}

pub fn decode<'a, T: Deserialize<'a>>(heading: &'a [u8]) -> Option<T> {
    postcard::from_bytes(heading).ok()
}

pub fn alone(message: Bytes) -> Outgoing {
    Full::new(message).boxed_unsync()
}

pub fn followed_by(message: Bytes, rest: impl Stream<Item = Piece> + Send + 'static) -> Outgoing {
    StreamBody::new(stream::iter([Ok(Frame::data(message))]).chain(rest)).boxed_unsync()
}

/// One that fails just stops.
pub fn frames_of(
    body: impl Body<Data = Bytes, Error: Send> + Unpin + Send,
) -> impl Stream<Item = Piece> + Send {
    stream::unfold(Some(body), async |body| {
        let mut body = body?;
        let frame = body.frame().await.unwrap_or_else(|| Ok(Frame::trailers(HeaderMap::new()))).ok()?;
        Some(match frame.into_trailers() {
            Ok(mut trailers) => {
                trailers.insert(END, HeaderValue::from_static("1"));
                (Ok(Frame::trailers(trailers)), None)
            }
            Err(data) => (Ok(data), Some(body)),
        })
    })
}

impl Reader {
    pub fn new(incoming: Incoming) -> Self {
        Self { incoming, held: Bytes::new() }
    }

    /// Gives the heading and the payload.
    pub async fn message(&mut self) -> Option<(Bytes, Bytes)> {
        let mut lengths = self.take(LENGTHS_BYTES).await?;
        let (heading_bytes, payload_bytes) = (lengths.get_u32() as usize, lengths.get_u32() as usize);
        if heading_bytes > HEADING_BYTES_MAX || payload_bytes as u64 > PAYLOAD_BYTES_MAX {
            return None;
        }
        Some((self.take(heading_bytes).await?, self.take(payload_bytes).await?))
    }

    pub fn rest(self, length: Option<u64>) -> Rest {
        Rest { reader: self, bytes_left: length, has_ended: false, is_cut_off: false }
    }

    async fn take(&mut self, count: usize) -> Option<Bytes> {
        let mut gathered = BytesMut::new();
        while self.held.len() < count - gathered.len() {
            gathered.extend_from_slice(&self.held);
            self.held = self.incoming.frame().await?.ok()?.into_data().ok()?;
        }
        let last = self.held.split_to(count - gathered.len());
        if gathered.is_empty() {
            return Some(last);
        }
        gathered.extend_from_slice(&last);
        Some(gathered.freeze())
    }
}

impl Body for Rest {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if self.has_ended {
            return Poll::Ready(None);
        } else if self.is_cut_off {
            return Poll::Ready(Some(Err("the body was cut off".into())));
        }
        let frame = match std::mem::take(&mut self.reader.held) {
            held if !held.is_empty() => Frame::data(held),
            _ => match ready!(Pin::new(&mut self.reader.incoming).poll_frame(context)) {
                Some(Ok(frame)) => frame,
                _ => {
                    self.is_cut_off = true;
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
            },
        };
        Poll::Ready(match frame.into_trailers() {
            Ok(mut trailers) => {
                trailers.remove(END);
                self.has_ended = true;
                (!trailers.is_empty()).then(|| Ok(Frame::trailers(trailers)))
            }
            Err(data) => {
                let size_bytes = data.data_ref().map_or(0, Bytes::len) as u64;
                self.bytes_left = self.bytes_left.map(|left| left.saturating_sub(size_bytes));
                Some(Ok(data))
            }
        })
    }

    fn size_hint(&self) -> SizeHint {
        self.bytes_left.map(SizeHint::with_exact).unwrap_or_default()
    }
}
