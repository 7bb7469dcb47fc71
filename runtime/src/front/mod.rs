//! The front end: finds a request's version by its host name, and its handler by its path.

mod addresses;
mod buffers;
mod client;
mod compression;
mod error_page;
mod internal;
mod request_body;
mod request_headers;
mod sign_in;
mod static_files;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use gale_manifest::{Handler, Login, Route, Secure};
use gale_sandbox::Body;
use gale_services::logs::{Event, Level, RequestId};
use gale_services::users::User;
use http::header::{CONTENT_LENGTH, COOKIE, HOST, LOCATION};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use percent_encoding::percent_decode_str;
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
    pub fn new(platform: Arc<Platform>) -> Self {
        Self { platform, static_files: StaticFiles::default(), request_bodies: Buffers::default() }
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

    async fn route(
        &self,
        visit: &Visit<'_>,
        raw_path: &str,
        head: Box<Parts>,
        body: IncomingBody,
    ) -> Result<Response<Body>, Problem> {
        let path = percent_decode_str(raw_path).decode_utf8_lossy();
        if path.starts_with("/_ah/") {
            if sign_in::is_own_path(&path) {
                return Box::pin(self.sign_in_or_out(visit, &path, &head, body)).await;
            } else if !visit.client.is_mail() && is_for_mail(&path) {
                return Err(Problem::OnlyForMail);
            }
        }
        let has_login = visit.loaded.manifest.handlers.iter().any(|handler| handler.login != Login::Optional);
        if has_login && sign_in::is_ambiguous(&path) && !visit.client.is_mail() {
            return Err(Problem::bad_request(
                "The path has a `.` or `..` part, a backslash, or two slashes at its start.",
            ));
        }
        let stored = |file: &Option<String>| visit.loaded.files.get_key_value(file.as_deref()?);
        let passes_on = |route: &Route| matches!(route, Route::Static { file, options, .. } if options.require_matching_file && stored(file).is_none());
        let route =
            visit.loaded.manifest.routes(&path).find(|route| !passes_on(route)).ok_or(Problem::NotFound)?;
        let (Route::App { handler } | Route::Static { handler, .. }) = route;
        if let Some(redirect) = self.redirect(handler, visit.client, &head) {
            return Ok(redirect);
        }
        let has_use_for_user = matches!(route, Route::App { .. }) || handler.login != Login::Optional;
        let user = match has_use_for_user && head.headers.contains_key(COOKIE) {
            true => Box::pin(self.find_user(visit, &head)).await?,
            false => None,
        };
        if let Some(refusal) = self.turn_away(visit, &head, handler, user.as_deref()) {
            return refusal;
        }
        match route {
            Route::App { .. } if visit.version.record.component.is_none() => Err(Problem::NotFound),
            Route::App { .. } => self.run_app(visit, head, body, user).await,
            Route::Static { file, options, .. } => {
                let (path, file) = stored(&file).ok_or(Problem::NotFound)?;
                let mut response =
                    Box::pin(self.static_files.serve(&self.platform, visit, &head, path, *file, options))
                        .await?;
                if handler.login != Login::Optional {
                    static_files::make_private(response.headers_mut());
                }
                Ok(response)
            }
        }
    }

    fn redirect(&self, handler: &Handler, client: &Client, head: &Parts) -> Option<Response<Body>> {
        let (scheme, target) = match (handler.secure, client.is_https(head)) {
            _ if self.platform.addresses.is_development() || client.is_mail() => return None,
            (Secure::Always, false) => ("https", head.uri.path_and_query()?.as_str()),
            // The query may hold what should not cross the network in the clear.
            (Secure::Never, true) => ("http", head.uri.path()),
            _ => return None,
        };
        let host = addresses::without_port(head.headers.get(HOST)?.to_str().ok()?);
        let response = Response::builder()
            .status(handler.redirect_status)
            .header(LOCATION, format!("{scheme}://{host}{target}"));
        Some(response.body(whole(Bytes::new())).unwrap_or_else(|_| Problem::NoHost.own_page(None)))
    }

    async fn run_app(
        &self,
        visit: &Visit<'_>,
        mut head: Box<Parts>,
        body: IncomingBody,
        user: Option<Box<User>>,
    ) -> Result<Response<Body>, Problem> {
        let config = &self.platform.config;
        let deadline = visit.began + visit.loaded.manifest.request_timeout.min(config.request_timeout);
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
    Problem::Unavailable
}

fn is_for_mail(path: &str) -> bool {
    path.starts_with("/_ah/mail/") || path.trim_end_matches('/') == "/_ah/bounce"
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
