//! Opens a connection, to an address that the guard has seen and to no other.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use gale_machine::blocking;
use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower::{Service, ServiceExt, service_fn};

use super::{FetchError, Shared, guard};

const CONNECT_TIME_MAX: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Connector {
    pub shared: Arc<Shared>,
    /// False for the node's own requests, whose addresses the operator chose.
    pub is_guarded: bool,
    pub connections: Arc<Semaphore>,
    pub lookups: Arc<Semaphore>,
}

/// A connection that counts against its app's limit and the node's.
pub(super) struct Counted {
    stream: TokioIo<TcpStream>,
    _places: [OwnedSemaphorePermit; 2],
}

impl Connector {
    async fn connect(self, url: Uri) -> Result<Counted, FetchError> {
        let place_in = |limit: &Arc<Semaphore>| limit.clone().try_acquire_owned();
        let (Ok(of_app), Ok(of_node)) = (place_in(&self.connections), place_in(&self.shared.connections))
        else {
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
        Ok(Counted { stream, _places: [of_app, of_node] })
    }

    async fn resolve(&self, url: &Uri) -> Result<Vec<SocketAddr>, FetchError> {
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let (port, shared, is_guarded) = (super::port_of(url)?, self.shared.clone(), self.is_guarded);
        // A lookup cannot be cancelled, so its thread holds the turns.
        let turns =
            (self.lookups.clone().acquire_owned().await, shared.lookups.clone().acquire_owned().await);
        blocking(move || {
            let _turns = turns;
            let found = (&*host, port)
                .to_socket_addrs()
                .map_err(|error| FetchError::UnknownName(error.to_string()))?;
            let interfaces = if_addrs::get_if_addrs().map_err(|error| FetchError::cause_of(&error))?;
            let own: Vec<_> = interfaces.iter().map(if_addrs::Interface::ip).collect();
            let allowed: Vec<_> = found
                .filter(|&address| !is_guarded || guard::allows(&shared.exceptions, &own, &host, address))
                .collect();
            if allowed.is_empty() { Err(FetchError::AddressRefused) } else { Ok(allowed) }
        })
        .await
    }
}

impl Service<Uri> for Connector {
    type Response = Counted;
    type Error = FetchError;
    type Future = BoxFuture<'static, Result<Counted, FetchError>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), FetchError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        let connect = tokio::time::timeout(CONNECT_TIME_MAX, self.clone().connect(url));
        Box::pin(async { connect.await.unwrap_or(Err(FetchError::ConnectTimedOut(CONNECT_TIME_MAX))) })
    }
}

impl Connection for Counted {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl Read for Counted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        into: ReadBufCursor,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, into)
    }
}

impl Write for Counted {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        pieces: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
