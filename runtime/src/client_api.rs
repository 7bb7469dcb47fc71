//! Who may call Google's Datastore and Bigtable APIs and the shell, and which app a project is.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::ensure;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use gale_entities::{Database, OwnerId};
use gale_sandbox::BoxError;
use gale_services::tables::AppTables;
use gale_wire::bigtable::BigtableApi;
use gale_wire::{Body, DatastoreApi, Projects, Status};
use http::{HeaderMap, HeaderValue, Request, Response, Uri, header};

use crate::app_tokens::AppToken;
use crate::deploy::no_such_app;
use crate::platform::Platform;
use crate::shell;
use crate::token::{Holder, Tokens};

#[derive(Clone)]
pub enum Guard {
    Token(Arc<Tokens>, Arc<Platform>),
    /// For an address on loopback: any program may call, but no web page from elsewhere.
    Local,
}

#[derive(Clone)]
pub struct ClientApi {
    pub datastore: Arc<DatastoreApi>,
    pub bigtable: Arc<BigtableApi>,
    /// For a caller who may do anything.
    pub projects: Arc<dyn Projects>,
    pub guard: Guard,
}

/// A project is the app of the same name, and any instance is that app's one set of tables.
pub struct AppsAsProjects {
    platform: Arc<Platform>,
    token: Option<Arc<AppToken>>,
}

impl Guard {
    /// `flag` is the option by which the user chose the address.
    pub fn local(address: SocketAddr, flag: &str) -> anyhow::Result<Self> {
        ensure!(
            address.ip().is_loopback(),
            "the Datastore and Bigtable APIs take no credentials here, so {flag} must be on loopback, such as 127.0.0.1:{}; \
             `gale serve` offers them to a network, with a token",
            address.port()
        );
        Ok(Self::Local)
    }

    /// Gives the projects of a caller who is limited to some.
    pub async fn check(&self, headers: &HeaderMap) -> Result<Option<AppsAsProjects>, Status> {
        let Self::Token(tokens, platform) = self else {
            let is_allowed = headers.get(header::ORIGIN).is_none_or(is_local);
            let refusal = || Status::permission_denied("only a page from this machine may call this address");
            return is_allowed.then_some(None).ok_or_else(refusal);
        };
        let refusal = |cause| {
            Status::unauthenticated(format!("{cause}, and `gale tokens create` makes one for an app"))
        };
        let Holder::App(owner, id) = tokens.holder(headers).map_err(refusal)? else {
            return Ok(None);
        };
        let token = platform
            .app_tokens
            .find(owner, id)
            .await
            .map_err(|error| Status::unavailable(error.to_string()))?;
        let token = Some(token.ok_or_else(|| Status::unauthenticated("the token has been revoked"))?);
        Ok(Some(AppsAsProjects { platform: platform.clone(), token }))
    }
}

impl ClientApi {
    pub fn new(projects: impl Projects, guard: Guard) -> Self {
        Self { datastore: Arc::default(), bigtable: Arc::default(), projects: Arc::new(projects), guard }
    }

    pub async fn answer<B>(self, request: Request<B>) -> Result<Response<Body>, Infallible>
    where
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
    {
        let limited = match self.guard.check(request.headers()).await {
            Ok(limited) => limited,
            Err(status) => return Ok(gale_wire::refusal(request.headers(), &status)),
        };
        let projects = limited.as_ref().map_or(&*self.projects, |limited| limited);
        Ok(match request.uri().path() {
            path if BigtableApi::serves(path) => self.bigtable.answer(projects, request).await,
            path if shell::serves(path) => Box::pin(shell::answer(projects, request)).await,
            _ => self.datastore.answer(projects, request).await,
        })
    }
}

impl AppsAsProjects {
    pub fn all(platform: &Arc<Platform>) -> Self {
        Self { platform: platform.clone(), token: None }
    }

    fn owner_of(&self, project: &str) -> Result<OwnerId, Status> {
        match (self.platform.app_named(project).map(|routes| routes.app.owner), &self.token) {
            // The same whether or not there is such an app.
            (owner, Some(token)) if owner != Some(token.owner) => {
                Err(Status::permission_denied(format!("the token is not for the app {project}")))
            }
            (Some(owner), _) => Ok(owner),
            (None, _) if self.platform.addresses.is_development() => {
                Err(Status::unavailable("`gale dev` has not loaded the app yet"))
            }
            (None, _) => Err(Status::not_found(no_such_app(project).to_string())),
        }
    }
}

impl Projects for AppsAsProjects {
    fn default_database<'a>(&'a self, project: &'a str) -> BoxFuture<'a, Result<Database, Status>> {
        Box::pin(async move {
            let owner = self.owner_of(project)?;
            if self.token.as_ref().is_some_and(|token| !token.has_datastore) {
                return Err(Status::permission_denied("the token may not use Datastore"));
            }
            Ok(self.platform.datastore.database(owner))
        })
    }

    fn tables<'a>(&'a self, project: &'a str, _: &'a str) -> BoxFuture<'a, Result<AppTables, Status>> {
        Box::pin(async move {
            let tables = self.platform.tables.for_app(self.owner_of(project)?);
            Ok(self.token.iter().fold(tables, |tables, token| tables.limited_to(token.tables.clone())))
        })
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
