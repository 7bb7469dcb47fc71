//! Streams in both directions between nodes, for apps' traffic. They have connections of their own,
//! which run beside the apps, so that storage never waits behind them.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use gale_machine::BackgroundTask;
use http::Response;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::link::{Links, Tuning};
use crate::{Address, CallError, server};

/// A client that reads slowly holds a stream's window, and must not use up the connection's.
pub(crate) const STREAMS: Tuning =
    Tuning { preface: b"L", stream_window_bytes: 64 << 10, connection_window_bytes: i32::MAX as u32 };

pub type Outgoing = UnsyncBoxBody<Bytes, Infallible>;
/// A connection whose preface has been read, with its place among the handshakes.
pub(crate) type Arrival = (std::net::TcpStream, OwnedSemaphorePermit);

pub struct Lane {
    links: Links<Outgoing>,
    closing: CancellationToken,
    connections: TaskTracker,
    _acceptor: BackgroundTask,
    _cuts_off: DropGuard,
}

impl Lane {
    pub(crate) fn open<F: Future<Output = Outgoing> + Send + 'static>(
        (connector, acceptor): (TlsConnector, TlsAcceptor),
        mut arrivals: mpsc::UnboundedReceiver<Arrival>,
        answer: impl Fn(Incoming) -> F + Send + Sync + 'static,
    ) -> Self {
        let (closing, cut_off, connections) =
            (CancellationToken::new(), CancellationToken::new(), TaskTracker::new());
        let (answer, closes, cuts, tracker) =
            (Arc::new(answer), closing.clone(), cut_off.clone(), connections.clone());
        let accept = async move {
            while let Some(arrival) = closes.run_until_cancelled(arrivals.recv()).await.flatten() {
                let conversation = converse(arrival, acceptor.clone(), answer.clone(), closes.clone());
                tracker.spawn(cuts.clone().run_until_cancelled_owned(conversation));
            }
        };
        let (links, _acceptor) = (Links::new(connector, STREAMS), BackgroundTask::spawn(accept));
        Self { links, closing, connections, _acceptor, _cuts_off: cut_off.drop_guard() }
    }

    /// A stream that is reset may look as if it had ended, so the caller must mark the end itself.
    pub async fn exchange(&self, with: Address, outgoing: Outgoing) -> Result<Incoming, CallError> {
        self.links.request(with, "/", outgoing).await.map(Response::into_body)
    }

    /// Takes no more streams, and waits until the others have been sent.
    pub async fn drain(&self) {
        self.closing.cancel();
        self.connections.close();
        self.connections.wait().await;
    }
}

async fn converse<F: Future<Output = Outgoing> + Send + 'static>(
    (stream, handshake): Arrival,
    acceptor: TlsAcceptor,
    answer: Arc<impl Fn(Incoming) -> F + Send + Sync + 'static>,
    closing: CancellationToken,
) -> Option<()> {
    let stream = server::secure(TcpStream::from_std(stream).ok()?, &acceptor, handshake).await?;
    let service = service_fn(move |request: http::Request<Incoming>| {
        let outgoing = answer(request.into_body());
        async { Ok::<_, Infallible>(Response::new(outgoing.await)) }
    });
    let mut connection = pin!(server::builder(STREAMS).serve_connection(TokioIo::new(stream), service));
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok()?;
    }
    Some(())
}
