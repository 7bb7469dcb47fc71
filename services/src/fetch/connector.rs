//! Opens a connection, to an address that the guard has seen and to no other.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use gale_machine::blocking;
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use tokio::sync::Semaphore;
use tower::{Service, ServiceExt, service_fn};

use super::connection::Connection;
use super::{FetchError, Shared, guard};

/// For the name, TCP and TLS together.
pub const CONNECT_TIME_MAX: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Connector {
    pub shared: Arc<Shared>,
    /// False for the node's own requests, whose addresses the operator chose.
    pub is_guarded: bool,
    /// The client's own limit, and the one that it shares.
    pub connections: [Arc<Semaphore>; 2],
    pub lookups: [Arc<Semaphore>; 2],
}

impl Connector {
    async fn connect(self, url: Uri) -> Result<Connection, FetchError> {
        let [Ok(own), Ok(shared)] = self.connections.clone().map(Semaphore::try_acquire_owned) else {
            return Err(FetchError::TooManyConnections);
        };
        let addresses = self.resolve(&url).await?;
        let resolved =
            service_fn(move |_| std::future::ready(Ok::<_, Infallible>(addresses.clone().into_iter())));
        let mut connector = HttpConnector::new_with_resolver(resolved);
        connector.enforce_http(false);
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(CONNECT_TIME_MAX));
        let stream = connector.oneshot(url).await.map_err(|error| FetchError::cause_of(&error))?;
        Ok(Connection::new(stream, [own, shared]))
    }

    async fn resolve(&self, url: &Uri) -> Result<Vec<SocketAddr>, FetchError> {
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let (port, shared, is_guarded) = (super::port_of(url)?, self.shared.clone(), self.is_guarded);
        // A lookup cannot be cancelled, so its thread holds the turns.
        let mut turns = Vec::new();
        for limit in self.lookups.iter().filter(|_| host.parse::<IpAddr>().is_err()) {
            turns.push(limit.clone().acquire_owned().await);
        }
        blocking(move || {
            let _turns = turns;
            let found = (&*host, port)
                .to_socket_addrs()
                .map_err(|error| FetchError::UnknownName(error.to_string()))?;
            let interfaces = if_addrs::get_if_addrs().map_err(|error| FetchError::cause_of(&error))?;
            let own: Vec<_> =
                interfaces.iter().map(if_addrs::Interface::ip).chain((shared.cluster_addresses)()).collect();
            let allowed: Vec<_> = found
                .filter(|&address| !is_guarded || guard::allows(&shared.exceptions, &own, &host, address))
                .collect();
            if allowed.is_empty() { Err(FetchError::AddressRefused) } else { Ok(allowed) }
        })
        .await
    }
}

impl Service<Uri> for Connector {
    type Response = Connection;
    type Error = FetchError;
    type Future = BoxFuture<'static, Result<Connection, FetchError>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), FetchError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        Box::pin(self.clone().connect(url))
    }
}
