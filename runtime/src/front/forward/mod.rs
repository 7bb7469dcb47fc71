//! Has another node run a request. This one has routed it and set its headers, and logs its answer.

mod loads;
mod receive;
mod wire;

use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use gale_network::{Address, CallError};
use gale_sandbox::{Body, Failure, Request, RequestBody};
use gale_services::local_apps::Stream;
use http::Response;
use http_body_util::{BodyExt, Either};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

pub use loads::RemoteLoads;
use wire::{Call, Outcome, Reader, Reply};

use super::{FrontEnd, Visit, whole};
use crate::scaling::{Declined, Manner};

/// The node that runs the request keeps its deadline, and says more than this one could.
const DEADLINE_GRACE: Duration = Duration::from_secs(1);

pub struct Offer<'a> {
    pub visit: &'a Visit<'a>,
    pub manner: Manner,
    pub arrived: Instant,
    /// For the wait for a seat.
    pub until: Instant,
}

pub enum Unserved {
    Declined(Declined),
    Undelivered,
    /// The app may have run.
    Unanswered(String),
}

type Served = Result<Response<Body>, Failure>;

impl FrontEnd {
    /// A streamed body stays in `request` until the other node has a seat for it.
    pub(super) async fn forward(
        &self,
        to: Address,
        offer: Offer<'_>,
        request: &mut Request,
    ) -> Result<Served, Unserved> {
        let exchange = timeout_at(request.deadline + DEADLINE_GRACE, self.exchange(to, offer, request));
        exchange.await.unwrap_or(Ok(Err(Failure::TimedOut)))
    }

    async fn exchange(
        &self,
        to: Address,
        offer: Offer<'_>,
        request: &mut Request,
    ) -> Result<Served, Unserved> {
        let lane = self.lane.as_ref().ok_or(Unserved::Undelivered)?;
        let (visit, now) = (offer.visit, Instant::now());
        let (payload, is_streamed) = match &request.body {
            RequestBody::Whole(contents) => (contents.clone(), false),
            RequestBody::Streamed(_) => (Bytes::new(), true),
        };
        let call = Call {
            version: visit.version.record.id,
            manner: offer.manner,
            waited: now - offer.arrived,
            wait_max: offer.until - now,
            time_left: request.deadline - now,
            id: request.id,
            method: request.head.method.as_str(),
            uri: &request.head.uri.to_string(),
            headers: wire::list(&request.head.headers),
            is_https: request.is_https,
            user: request.user.clone(),
            user_ip: request.user_ip.as_bytes(),
            depth: request.depth,
            is_streamed,
        };
        let (message, mut body_sender) = (wire::message(&call, &payload), None);
        let outgoing = if is_streamed {
            let (sender, body) = oneshot::channel::<Stream>();
            body_sender = Some(sender);
            wire::followed_by(
                message,
                body.into_stream().flat_map(|body| stream::iter(body).flat_map(wire::frames_of)),
            )
        } else {
            wire::alone(message)
        };
        let under_way = visit.loaded.remote_loads.begin(to);
        let mut reader = match lane.exchange(to, outgoing).await {
            Ok(incoming) => Reader::new(incoming),
            Err(CallError::Undelivered(_)) => return Err(Unserved::Undelivered),
            Err(CallError::Unanswered(cause)) => return Err(Unserved::Unanswered(cause)),
        };
        loop {
            let cut_off = || Unserved::Unanswered("its answer was cut off".into());
            let (heading, payload) = reader.message().await.ok_or_else(cut_off)?;
            let Reply { other_requests, outcome } = wire::decode(&heading).ok_or_else(cut_off)?;
            under_way.hear(other_requests);
            match outcome {
                Outcome::Declined(declined) => return Err(Unserved::Declined(declined)),
                Outcome::Failed(failure) => return Ok(Err(failure)),
                Outcome::Seated => {
                    if let Some(sender) = body_sender.take()
                        && let RequestBody::Streamed(body) = &mut request.body
                    {
                        let _ = sender.send(std::mem::take(body));
                    }
                }
                Outcome::Answered { status, headers, rest } => {
                    let body = match rest {
                        Some(length) => Either::Right(reader.rest(length).boxed_unsync()),
                        None => whole(payload),
                    };
                    let mut response = Response::new(body);
                    *response.status_mut() = status.try_into().map_err(|_| cut_off())?;
                    *response.headers_mut() = wire::to_map(&heading, &headers).ok_or_else(cut_off)?;
                    return Ok(Ok(response));
                }
            }
        }
    }
}
