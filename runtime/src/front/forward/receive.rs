//! Runs a request that another node has forwarded. It goes no further from here.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use gale_network::Outgoing;
use gale_sandbox::{Body, Request, RequestBody, Seat};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, Either};
use hyper::body::Incoming;
use tokio::time::Instant;

use super::wire::{self, Call, Outcome, PAYLOAD_BYTES_MAX, Reader, Reply};
use crate::front::FrontEnd;
use crate::scaling::Declined;
use crate::version::Version;

impl FrontEnd {
    pub(in crate::front) async fn receive(front_end: Option<Arc<Self>>, incoming: Incoming) -> Outgoing {
        let answer = async { front_end?.answer_call(Reader::new(incoming)).await };
        let not_here = Reply { other_requests: 0, outcome: Outcome::Declined(Declined::NotHere) };
        answer.await.unwrap_or_else(|| wire::alone(wire::message(&not_here, &[])))
    }

    async fn answer_call(self: Arc<Self>, mut reader: Reader) -> Option<Outgoing> {
        let ((heading, payload), platform) = (reader.message().await?, &self.platform);
        let (call, now): (Call, _) = (wire::decode(&heading)?, Instant::now());
        let version = platform.apps.version(call.version)?;
        let times = (now.checked_sub(call.waited).unwrap_or(now), now + call.wait_max);
        let seat = match platform.hosts.seat(platform, &version, call.manner, times).await {
            Ok(seat) => seat,
            Err(declined) => return Some(wire::alone(reply(&version, Outcome::Declined(declined), &[]))),
        };
        let mut head =
            http::Request::builder().method(call.method).uri(call.uri).body(()).ok()?.into_parts().0;
        head.headers = wire::to_map(&heading, &call.headers)?;
        let request = Request {
            id: call.id,
            head: Box::new(head),
            constant_headers: version.app.constant_headers[usize::from(call.is_https)].clone(),
            user_ip: http::HeaderValue::from_bytes(call.user_ip).ok()?,
            body: match call.is_streamed {
                true => RequestBody::Streamed(reader.rest(None).boxed_unsync()),
                false => RequestBody::Whole(payload),
            },
            is_https: call.is_https,
            user: call.user,
            depth: call.depth,
            deadline: now + call.time_left,
        };
        if !call.is_streamed {
            return Some(match self.run(version, seat, request).await {
                (message, Some(body)) => wire::followed_by(message, wire::frames_of(body)),
                (message, None) => wire::alone(message),
            });
        }
        let seated = reply(&version, Outcome::Seated, &[]);
        let answer = self.run(version, seat, request).map(|(message, body)| {
            stream::iter([Ok(Frame::data(message))]).chain(stream::iter(body).flat_map(wire::frames_of))
        });
        Some(wire::followed_by(seated, answer.flatten_stream()))
    }

    /// Gives the last message, and the body if that follows it.
    async fn run(
        self: Arc<Self>,
        version: Arc<Version>,
        seat: Seat,
        request: Request,
    ) -> (Bytes, Option<Body>) {
        let span = self.continue_span(&version, &request.head).unwrap_or_default();
        let (head, body) = match span.cover(async { self.serve_here(seat, request).await }).await {
            Ok(response) => response.into_parts(),
            Err(failure) => return (reply(&version, Outcome::Failed(failure), &[]), None),
        };
        let (status, headers, length) =
            (head.status.as_u16(), wire::list(&head.headers), body.size_hint().exact());
        match body {
            Either::Left(whole) if length <= Some(PAYLOAD_BYTES_MAX) => {
                let Ok(contents) = whole.collect().await;
                (
                    reply(&version, Outcome::Answered { status, headers, rest: None }, &contents.to_bytes()),
                    None,
                )
            }
            body => {
                (reply(&version, Outcome::Answered { status, headers, rest: Some(length) }, &[]), Some(body))
            }
        }
    }
}

fn reply(version: &Version, outcome: Outcome, payload: &[u8]) -> Bytes {
    wire::message(&Reply { other_requests: version.requests_here(), outcome }, payload)
}
