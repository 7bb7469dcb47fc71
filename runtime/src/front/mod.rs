//! The front end: finds a request's version by its host name, and has it answered and logged.

mod addresses;
mod blobs;
mod buffers;
mod client;
mod compression;
mod error_page;
mod internal;
mod request_body;
mod request_headers;
mod routing;
mod sign_in;
mod static_files;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use gale_sandbox::Body;
use gale_services::logs::{Event, Level, RequestId};
use gale_services::users::User;
use http::header::{CONTENT_LENGTH, HOST};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use tokio::time::{Instant, timeout_at};

pub use addresses::Addresses;
use buffers::Buffers;
use client::Client;
use error_page::Problem;
use request_body::IncomingBody;
pub use request_headers::constant as constant_headers;
use static_files::StaticFiles;

use crate::error::Error;
use crate::listener::HEAD_BYTES_MAX;
use crate::platform::Platform;
use crate::version::{Loaded, Version};

const LOGGED_BYTES_MAX: usize = 1024;

pub struct FrontEnd {
    platform: Arc<Platform>,
    static_files: StaticFiles,
    request_bodies: Buffers,
    downloads: blobs::Downloads,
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
        Arc::new_cyclic(|itself| Self {
            platform,
            static_files: StaticFiles::default(),
            request_bodies: Buffers::default(),
            downloads: Default::default(),
            itself: itself.clone(),
        })
    }

    pub fn service_for(
        self: &Arc<Self>,
        address: SocketAddr,
    ) -> impl Service<Request<Incoming>, Response = Response<Body>, Error = Infallible, Future: Send> + use<>
    {
        let client = Client::new(address.ip(), self.platform.config.https);
        let connection = Arc::new(Connection { front_end: self.clone(), client });
        service_fn(move |request: Request<Incoming>| {
            let connection = connection.clone();
            async move {
                Ok(connection
                    .front_end
                    .answer(&connection.client, request.map(IncomingBody::Connection))
                    .await)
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
        let version = match self.find_version(&mut head) {
            Ok(version) => version,
            Err(Problem::NoApp { .. }) if self.is_for_hub(&head) => {
                let response = Box::pin(self.answer_at_hub(client, &head, body)).await;
                return response.unwrap_or_else(|problem| problem.own_page(None));
            }
            Err(problem) => return problem.own_page(None),
        };
        let (method, uri) = (head.method.clone(), head.uri.clone());
        let response = match version.load(&self.platform).await {
            Ok(loaded) => {
                let visit = Visit { id, began, client, version: &version, loaded: &loaded };
                match self.route(&visit, uri.path(), head, body).await {
                    Ok(response) => response,
                    Err(problem) => Box::pin(problem.page(self, &visit)).await,
                }
            }
            Err(error) => unavailable(&version, id, &error).own_page(Some(id)),
        };
        let event = Event::Answered {
            method: clip(method.as_str()).into(),
            path: clip(uri.path()).into(),
            status: response.status().as_u16(),
            latency_micros: began.elapsed().as_micros() as u64,
        };
        version.app.log.write(&version.source, id, event);
        response
    }

    /// Leaves the request with exactly one `Host` header, which HTTP/2 does without.
    fn find_version(&self, head: &mut Parts) -> Result<Arc<Version>, Problem> {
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
        self.platform.version_at(host).ok_or_else(|| match addresses.is_development() {
            true => Problem::NotBuilt,
            false => Problem::NoApp { pattern: addresses.authority("APP") },
        })
    }

    fn is_for_hub(&self, head: &Parts) -> bool {
        let host = head.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        addresses::without_port(host).eq_ignore_ascii_case(&self.platform.addresses.sign_in_host())
    }

    async fn run_app(
        &self,
        visit: &Visit<'_>,
        mut head: Box<Parts>,
        body: IncomingBody,
        user: Option<Box<User>>,
    ) -> Result<Response<Body>, Problem> {
        let config = &self.platform.config;
        let manifest = &visit.loaded.manifest;
        let time_max =
            if visit.client.is_background() { manifest.background_timeout } else { manifest.request_timeout };
        let deadline = visit.began + time_max.min(config.request_timeout);
        let body = request_body::prepare(body, &self.request_bodies, config.request_body.0, deadline).await?;
        let program = match visit.loaded.ready_program() {
            Some(program) => program,
            None => {
                let built =
                    Box::pin(timeout_at(deadline, visit.version.program(&self.platform, visit.loaded))).await;
                built.map_err(|_| Problem::Timeout)?.map_err(|error| visit.unavailable(&error))?
            }
        };
        let accepts_gzip = compression::is_accepted(&head.headers);
        let conditions = blobs::conditions_in(&head.headers);
        let is_https = visit.client.is_https(&head);
        request_headers::rewrite(&mut head, visit, user.as_deref());
        let depth = visit.client.depth();
        let constant_headers = visit.version.app.constant_headers[usize::from(is_https)].clone();
        let response = program
            .serve(gale_sandbox::Request {
                id: visit.id,
                head,
                constant_headers,
                body,
                is_https,
                user,
                depth,
                deadline,
            })
            .await?;
        if response.headers().contains_key(blobs::BLOB_KEY) {
            return Box::pin(self.send_blob(visit, conditions.unwrap_or_default(), response)).await;
        }
        Ok(compression::apply(response, accepts_gzip).await)
    }
}

impl Visit<'_> {
    fn unavailable(&self, error: &Error) -> Problem {
        unavailable(self.version, self.id, error)
    }
}

fn unavailable(version: &Version, id: RequestId, error: &Error) -> Problem {
    tracing::warn!("cannot serve request {id} of {}: {error}", version.app.id);
    version.app.log.write(
        &version.source,
        id,
        Event::Message { level: Level::Error, text: error.to_string().into() },
    );
    Problem::Unavailable { has_run: false }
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
