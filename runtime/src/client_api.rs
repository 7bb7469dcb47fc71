//! Who may call Google's Datastore API, and which app a project is.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::ensure;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use gale_entities::Database;
use gale_sandbox::BoxError;
use gale_wire::{Body, DatastoreApi, Projects, Status};
use http::{HeaderMap, HeaderValue, Request, Response, Uri, header};

use crate::deploy::no_such_app;
use crate::platform::Platform;
use crate::token::Tokens;

#[derive(Clone)]
pub enum Guard {
    Token(Arc<Tokens>),
    /// For an address on loopback: any program may call, but no web page from elsewhere.
    Local,
}

#[derive(Clone)]
pub struct ClientApi {
    pub datastore: Arc<DatastoreApi>,
    pub guard: Guard,
}

/// A project is the app of the same name.
pub struct AppsAsProjects(pub Arc<Platform>);

impl Guard {
    /// `flag` is the option by which the user chose the address.
    pub fn local(address: SocketAddr, flag: &str) -> anyhow::Result<Self> {
        ensure!(
            address.ip().is_loopback(),
            "the Datastore API takes no credentials here, so {flag} must be on loopback, such as 127.0.0.1:{}; \
             `gale serve` offers it to a network, with a token",
            address.port()
        );
        Ok(Self::Local)
    }

    pub fn check(&self, headers: &HeaderMap) -> Result<(), Status> {
        match self {
            Self::Token(tokens) => tokens.check(headers).map_err(Status::unauthenticated),
            Self::Local if headers.get(header::ORIGIN).is_none_or(is_local) => Ok(()),
            Self::Local => {
                Err(Status::permission_denied("only a page from this machine may call this address"))
            }
        }
    }
}

impl ClientApi {
    pub async fn answer<B>(self, request: Request<B>) -> Result<Response<Body>, Infallible>
    where
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
    {
        Ok(match self.guard.check(request.headers()) {
            Ok(()) => self.datastore.answer(request).await,
            Err(status) => gale_wire::refusal(request.headers(), &status),
        })
    }
}

impl Projects for AppsAsProjects {
    fn default_database<'a>(&'a self, project: &'a str) -> BoxFuture<'a, Result<Database, Status>> {
        let Platform { addresses, datastore, .. } = &*self.0;
        let routes = self.0.app_named(project).ok_or_else(|| match addresses.is_development() {
            true => Status::unavailable("`gale dev` has not loaded the app yet"),
            false => Status::not_found(no_such_app(project).to_string()),
        });
        Box::pin(std::future::ready(routes.map(|routes| datastore.database(routes.app.owner))))
    }
}

/// For an origin or a host.
pub fn is_local(origin: &HeaderValue) -> bool {
    let origin = Uri::try_from(origin.as_bytes()).unwrap_or_default();
    let host = origin.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host.ends_with(".localhost")
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
