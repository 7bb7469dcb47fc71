//! The front end: finds a request's version by its host name, and has it answered and logged.

mod addresses;
mod blobs;
mod buffers;
mod client;
mod compression;
mod error_page;
mod forward;
mod internal;
mod lifecycle;
mod request_body;
mod request_headers;
mod routing;
mod sampling;
mod seating;
mod sign_in;
mod splitting;
mod static_files;

use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use gale_network::Lane;
use gale_sandbox::{Body, Failure, RequestBody, Seat};
use gale_services::logs::{Event, RequestId};
use gale_services::users::User;
use gale_trace::{Context, TraceId};
use http::header::{CONNECTION, CONTENT_LENGTH, HOST, SET_COOKIE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use tokio::runtime::Handle;
use tokio::time::Instant;

pub use addresses::{Addresses, is_label, without_port};
use buffers::Buffers;
pub use client::{Client, Proxies};
use error_page::Problem;
pub use forward::RemoteLoads;
pub use lifecycle::Signal;
use request_body::IncomingBody;
pub use request_headers::constant as constant_headers;
pub use sampling::Samplers;
use static_files::StaticFiles;

use crate::error::Error;
use crate::listener::{HEAD_BYTES_MAX, Peer};
use crate::platform::Platform;
use crate::tls::CHALLENGE_PATH;
use crate::version::{Loaded, Version};

const LOGGED_BYTES_MAX: usize = 1024;

pub struct FrontEnd {
    platform: Arc<Platform>,
    static_files: StaticFiles,
    request_bodies: Buffers,
    downloads: blobs::Downloads,
    /// To and from the other nodes, if there are any.
    lane: Option<Lane>,
    /// With this many of a version's requests running here, the next may be better off elsewhere.
    running_max: u32,
    /// For work that must go on if its client leaves.
    itself: Weak<Self>,
}

/// What one connection's requests share.
struct Connection {
    front_end: Arc<FrontEnd>,
    client: Client,
}

/// A request whose version is known.
struct Visit<'a> {
    id: RequestId,
    began: Instant,
    client: &'a Client,
    version: &'a Arc<Version>,
    loaded: &'a Arc<Loaded>,
}

impl FrontEnd {
    pub fn new(platform: Arc<Platform>) -> Arc<Self> {
        Arc::new_cyclic(|itself: &Weak<Self>| {
            let (receiver, cores) = (itself.clone(), Handle::current().metrics().num_workers() as u32);
            let lane =
                platform.cluster().network().open_lane(move |call| Self::receive(receiver.upgrade(), call));
            Self {
                platform,
                static_files: StaticFiles::default(),
                request_bodies: Buffers::default(),
                downloads: Default::default(),
                running_max: if lane.is_some() { cores } else { u32::MAX },
                lane,
                itself: itself.clone(),
            }
        })
    }

    /// Takes no more requests from other nodes, and lets those under way finish.
    pub async fn drain(&self) {
        if let Some(lane) = &self.lane {
            lane.drain().await;
        }
    }

    pub fn service_for(
        self: &Arc<Self>,
        peer: Peer,
    ) -> impl Service<Request<Incoming>, Response = Response<Body>, Error = Infallible, Future: Send> + use<>
    {
        let client = Client::connected(peer, &self.platform.proxies);
        let connection = Arc::new(Connection { front_end: self.clone(), client });
        service_fn(move |request: Request<Incoming>| {
            let connection = connection.clone();
            async move {
                let (Connection { front_end, client }, is_http1) =
                    (&*connection, request.version() < http::Version::HTTP_2);
                let mut response = front_end.answer(client, request.map(IncomingBody::Connection)).await;
                // The thread's other requests go first, and all their responses are then sent in a row.
                // The kernel's code and ours push each other out of the processor's caches, and this
                // gave `examples/hello` a quarter more requests.
                if is_http1 {
                    tokio::task::yield_now().await;
                }
                // A connection that is closed between requests may be closed under the next one.
                if is_http1 && front_end.platform.hosts.is_stopping() {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok(response)
            }
        })
    }

    async fn answer(&self, client: &Client, request: Request<IncomingBody>) -> Response<Body> {
        let is_head_request = request.method() == Method::HEAD;
        without_forbidden_body(self.handle(client, request).await, is_head_request)
    }

    async fn handle(&self, client: &Client, request: Request<IncomingBody>) -> Response<Body> {
        let (began, id) = (Instant::now(), RequestId(fastrand::u64(1..)));
        let (head, body) = request.into_parts();
        // Every future that it passes through would otherwise hold a copy.
        let mut head = Box::new(head);
        if let Some(acme) = &self.platform.acme
            && let Some(token) = head.uri.path().strip_prefix(CHALLENGE_PATH)
        {
            let answer = Box::pin(acme.answer(&self.platform, token)).await;
            return answer
                .map_or_else(|| Problem::NotFound.own_page(None), |text| Response::new(whole(text)));
        }
        let mut new_cookie = None;
        let version = match self.find_version(client, &mut head, &mut new_cookie) {
            Ok(version) => version,
            Err(Problem::NoApp { .. }) if self.is_for_hub(&head) => {
                let response = Box::pin(self.answer_at_hub(client, &head, body)).await;
                return response.unwrap_or_else(|problem| problem.own_page(None));
            }
            Err(problem) => return problem.own_page(None),
        };
        let (method, uri) = (head.method.clone(), head.uri.clone());
        let span = self.begin_span(&version, client, &mut head, began);
        let serve = async {
            match version.load(&self.platform).await {
                Ok(loaded) => {
                    let visit = Visit { id, began, client, version: &version, loaded: &loaded };
                    match self.route(&visit, uri.path(), head, body).await {
                        Ok(response) => response,
                        Err(problem) => Box::pin(problem.page(self, &visit)).await,
                    }
                }
                Err(error) => unavailable(&version, id, &error).own_page(Some(id)),
            }
        };
        // Pinned first, so that this future holds one copy of it.
        let serve = std::pin::pin!(serve);
        let mut response = match &span {
            Some(span) => span.context.clone().cover(serve).await,
            None => serve.await,
        };
        let (status, latency, telemetry) =
            (response.status(), began.elapsed(), &self.platform.config.telemetry);
        let trace = span.and_then(|span| note_answer(&span.context, id, status));
        if telemetry.request_metrics {
            version.tally.count(status.as_u16(), latency.as_micros() as u64);
        }
        if telemetry.request_log {
            log_answer(&version, id, latency, (&method, uri.path()), status, trace);
        }
        if let Some(cookie) = new_cookie {
            response.headers_mut().append(SET_COOKIE, cookie);
        }
        response
    }

    /// Leaves the request with exactly one `Host` header, which HTTP/2 does without.
    fn find_version(
        &self,
        client: &Client,
        head: &mut Parts,
        new_cookie: &mut Option<HeaderValue>,
    ) -> Result<Arc<Version>, Problem> {
        // hyper's own limit is on its buffer, which may end up twice as large.
        if head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>()
            > HEAD_BYTES_MAX
        {
            return Err(Problem::HeadTooLarge);
        }
        if let Some(authority) = head.uri.authority() {
            head.headers
                .insert(HOST, HeaderValue::from_str(authority.as_str()).map_err(|_| Problem::NoHost)?);
        }
        let mut hosts = head.headers.get_all(HOST).iter();
        let (Some(Ok(host)), None) = (hosts.next().map(HeaderValue::to_str), hosts.next()) else {
            return Err(Problem::NoHost);
        };
        let addresses = &self.platform.addresses;
        let draw = |by| splitting::draw(by, client, head, new_cookie);
        self.platform.version_at(host, head.uri.path(), draw).ok_or_else(|| {
            match addresses.is_development() {
                true => Problem::NotBuilt,
                false => Problem::NoApp { pattern: addresses.authority("APP") },
            }
        })
    }

    fn is_for_hub(&self, head: &Parts) -> bool {
        let host = head.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        addresses::without_port(host).eq_ignore_ascii_case(&self.platform.addresses.sign_in_host())
    }

    async fn run_app(
        &self,
        visit: &Visit<'_>,
        head: Box<Parts>,
        body: IncomingBody,
        user: Option<Box<User>>,
    ) -> Result<Response<Body>, Problem> {
        if visit.version.app.meter.is_out_of_cpu() {
            return Err(Problem::OverQuota);
        }
        let config = &self.platform.config;
        let manifest = &visit.loaded.manifest;
        let time_max =
            if visit.client.is_background() { manifest.background_timeout } else { manifest.request_timeout };
        let deadline = visit.began + time_max.min(config.request_timeout);
        let body = request_body::prepare(body, &self.request_bodies, config.request_body.0, deadline).await?;
        let accepts_gzip = compression::is_accepted(&head.headers);
        let conditions = blobs::conditions_in(&head.headers);
        let request = visit.request(head, body, user, deadline);
        let response =
            match visit.loaded.ready_program().and_then(|program| program.try_seat(self.running_max)) {
                Some(seat) => {
                    // Requests that wait for a thread can then see that this node is busy, and go to another.
                    if self.lane.is_some() && visit.loaded.is_costly() {
                        tokio::task::yield_now().await;
                    }
                    self.serve_here(seat, request).await?
                }
                None => Box::pin(self.serve_anywhere(visit, request)).await?,
            };
        if response.headers().contains_key(blobs::BLOB_KEY) {
            return Box::pin(self.send_blob(visit, conditions.unwrap_or_default(), response)).await;
        }
        Ok(compression::apply(response, accepts_gzip).await)
    }

    fn serve_here(
        &self,
        seat: Seat,
        mut request: gale_sandbox::Request,
    ) -> impl Future<Output = Result<Response<Body>, Failure>> + use<> {
        if let RequestBody::Streamed(body) = request.body {
            let limited = Limited::new(body, self.platform.config.request_body.0 as usize);
            request.body = RequestBody::Streamed(limited.boxed_unsync());
        }
        seat.serve(request)
    }
}

impl Visit<'_> {
    fn request(
        &self,
        mut head: Box<Parts>,
        body: RequestBody,
        user: Option<Box<User>>,
        deadline: Instant,
    ) -> gale_sandbox::Request {
        let (is_https, user_ip) = (self.client.is_https(&head), self.client.user_ip(&head));
        request_headers::rewrite(&mut head, self, user.as_deref());
        let constant_headers = self.version.app.constant_headers[usize::from(is_https)].clone();
        let (id, depth) = (self.id, self.client.depth());
        gale_sandbox::Request { id, head, constant_headers, user_ip, body, is_https, user, depth, deadline }
    }

    fn unavailable(&self, error: &Error) -> Problem {
        unavailable(self.version, self.id, error)
    }
}

fn unavailable(version: &Version, id: RequestId, error: &Error) -> Problem {
    tracing::warn!("cannot serve request {id} of {}: {error}", version.app.id);
    version.log_error(id, &error.to_string());
    Problem::Unavailable { has_run: false }
}

fn log_answer(
    version: &Version,
    id: RequestId,
    latency: Duration,
    (method, path): (&Method, &str),
    status: StatusCode,
    trace: Option<TraceId>,
) {
    let event = Event::Answered {
        method: clip(method.as_str()).into(),
        path: clip(path).into(),
        status: status.as_u16(),
        latency_micros: latency.as_micros() as u64,
        trace,
    };
    version.app.log.write(&version.source, id, event);
}

/// Gives the trace's id, if it is sampled.
fn note_answer(context: &Context, id: RequestId, status: StatusCode) -> Option<TraceId> {
    context.note("request_id", id);
    context.note("status", status.as_u16());
    if status.is_server_error() {
        context.fail(status);
    }
    context.parent().filter(|parent| parent.is_sampled).map(|parent| parent.trace)
}

/// For HTTP/2, hyper would send it.
fn without_forbidden_body(mut response: Response<Body>, is_head_request: bool) -> Response<Body> {
    if !gale_sandbox::has_body(is_head_request, response.status()) {
        let body = std::mem::replace(response.body_mut(), whole(Bytes::new()));
        if let Some(length) =
            http_body::Body::size_hint(&body).exact().filter(|&length| is_head_request && length > 0)
        {
            response.headers_mut().entry(CONTENT_LENGTH).or_insert(length.into());
        }
    }
    response
}

fn whole(contents: impl Into<Bytes>) -> Body {
    Either::Left(Full::new(contents.into()))
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(LOGGED_BYTES_MAX)]
}
