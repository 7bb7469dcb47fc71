//! Accepts connections, speaks HTTP or another protocol on them, and drains them at shutdown.

mod socket;

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use gale_sandbox::BoxError;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::unconstrained;
use tokio::time::timeout;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::platform::Platform;
use crate::tls;
use socket::Socket;

const BACKLOG: u32 = 4096;
pub const HEAD_BYTES_MAX: usize = 64 << 10;
const STREAMS_PER_CONNECTION_MAX: u32 = 256;
/// A connection that starts no request for this long is closed, once its responses have ended.
const IDLE_MAX: Duration = Duration::from_secs(60);
/// For a client that has connected just as the node stops.
const FIRST_BYTE_GRACE: Duration = Duration::from_millis(250);
const FIRST_HEAD_GRACE: Duration = Duration::from_secs(1);
/// Accepting fails while the process is out of files, which takes a moment to pass.
const ACCEPT_AGAIN_AFTER: Duration = Duration::from_millis(50);
/// With the time that a first certificate for the name may take.
const HANDSHAKE_TIME_MAX: Duration = Duration::from_secs(60);
const TLS_HANDSHAKE_RECORD: u8 = 22;

/// Boxed, since a plain connection should not be as large as the state of TLS.
type Stream = Either<Socket, Box<TlsStream<TcpStream>>>;

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    /// With this, a client that starts a TLS handshake gets one.
    certificates: Option<Arc<Platform>>,
}

#[derive(Clone, Copy)]
pub struct Peer {
    pub address: SocketAddr,
    pub is_tls: bool,
}

#[derive(Clone)]
pub struct Connections {
    pub stopping: CancellationToken,
    pub tasks: TaskTracker,
    pub count_max: usize,
    /// How long a connection that is closing may take over its last responses.
    pub linger_max: Duration,
}

impl Connections {
    pub fn new(count_max: usize, linger_max: Duration) -> anyhow::Result<Self> {
        let open_files_max =
            rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")?;
        // Storage must still be able to open files when clients have taken all they can.
        let count_max = count_max.min(open_files_max as usize / 2).min(Semaphore::MAX_PERMITS);
        Ok(Self { stopping: CancellationToken::new(), tasks: TaskTracker::new(), count_max, linger_max })
    }

    /// Takes no more, and lets the requests under way finish.
    pub async fn drain(&self, time_max: Duration) {
        self.stopping.cancel();
        self.tasks.close();
        if timeout(time_max, self.tasks.wait()).await.is_err() {
            tracing::warn!("stopping with {} connections still open", self.tasks.len());
        }
    }
}

impl Listener {
    pub fn into_socket(self) -> TcpListener {
        self.socket
    }

    /// It stays as it is if the node has no certificates.
    pub fn with_tls(self, platform: &Arc<Platform>) -> Self {
        Self { certificates: platform.config.has_certificates().then(|| platform.clone()), ..self }
    }

    /// `flag` is the option by which the user chose the address.
    pub fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<Self> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let socket = socket.listen(BACKLOG)?;
            Ok(Self { address: socket.local_addr()?, socket, certificates: None })
        };
        bind().map_err(|error: std::io::Error| match error.kind() {
            ErrorKind::AddrInUse => anyhow!("the address {address} is already in use; stop what listens there, or choose another with {flag}"),
            _ => anyhow!("cannot listen on {address}: {error}; choose another address with {flag}"),
        })
    }

    /// `service_for` is called once for each connection.
    pub async fn serve<S, B>(
        self,
        connections: Connections,
        service_for: impl Fn(Peer) -> S + Send + Sync + 'static,
    ) where
        S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send>
            + Send
            + Sync
            + 'static,
        B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let mut builder = Builder::new(TokioExecutor::new());
        // `converse` times out a slow head, and hyper would set a timer for every request.
        builder.http1().header_read_timeout(None).max_buf_size(HEAD_BYTES_MAX);
        builder
            .http2()
            .max_header_list_size(HEAD_BYTES_MAX as u32)
            .max_concurrent_streams(STREAMS_PER_CONNECTION_MAX);
        let (builder, service_for, linger_max) =
            (Arc::new(builder), Arc::new(service_for), connections.linger_max);
        let certificates = self.certificates.clone();
        let begin = |stream, address, stopping: CancellationToken| {
            let (builder, service_for, certificates) =
                (builder.clone(), service_for.clone(), certificates.clone());
            async move {
                let stream = match certificates {
                    Some(platform) => Box::pin(greet(platform, stream, &stopping)).await?,
                    None => Either::Left(Socket(stream)),
                };
                let service = service_for(Peer { address, is_tls: matches!(stream, Either::Right(_)) });
                converse(builder, stream, service, stopping, linger_max).await;
                Some(())
            }
        };
        self.accept_each(connections, begin).await
    }

    /// For a protocol other than HTTP. Its conversations are cut off when the node stops.
    pub async fn serve_raw<F>(self, connections: Connections, converse: impl Fn(TcpStream, SocketAddr) -> F)
    where
        F: Future<Output = std::io::Result<()>> + Send + 'static,
    {
        let begin = |stream, client, stopping: CancellationToken| {
            stopping.run_until_cancelled_owned(converse(stream, client))
        };
        self.accept_each(connections, begin).await
    }

    async fn accept_each<F: Future<Output: Send> + Send + 'static>(
        self,
        connections: Connections,
        begin: impl Fn(TcpStream, SocketAddr, CancellationToken) -> F,
    ) {
        let room = Arc::new(Semaphore::new(connections.count_max));
        let accept = async || (room.clone().acquire_owned().await, self.socket.accept().await);
        // Closing the socket would reset those that wait in its backlog, whose requests may have been sent.
        let mut backlog = 0..BACKLOG;
        while let Some((place, accepted)) = (connections.stopping.run_until_cancelled(accept()).await)
            .or_else(|| backlog.next().and_then(|_| unconstrained(accept()).now_or_never()))
        {
            match accepted {
                Ok((stream, client)) => {
                    let _ = stream.set_nodelay(true);
                    let conversation = begin(stream, client, connections.stopping.child_token());
                    connections.tasks.spawn(async move { (drop(conversation.await), drop(place)) });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_AGAIN_AFTER).await;
                }
            }
        }
    }
}

async fn greet(platform: Arc<Platform>, stream: TcpStream, stopping: &CancellationToken) -> Option<Stream> {
    let greeting = async {
        let mut first = [0];
        stream.peek(&mut first).await.ok()?;
        match first {
            [TLS_HANDSHAKE_RECORD] => Some(Either::Right(tls::accept(platform, stream).await.ok()?.into())),
            _ => Some(Either::Left(Socket(stream))),
        }
    };
    tokio::select! {
        greeted = timeout(HANDSHAKE_TIME_MAX, greeting) => greeted.ok()?,
        () = stopping.cancelled().then(|()| tokio::time::sleep(FIRST_HEAD_GRACE)) => None,
    }
}

async fn converse<S, B>(
    builder: Arc<Builder<TokioExecutor>>,
    stream: Stream,
    service: S,
    stopping: CancellationToken,
    linger_max: Duration,
) where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send>
        + Send
        + Sync
        + 'static,
    B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let requests = Arc::new(AtomicU64::new(0));
    let counting = requests.clone();
    let service = service_fn(move |request| {
        counting.fetch_add(1, Relaxed);
        service.call(request)
    });
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let idle = async {
        loop {
            let before = requests.load(Relaxed);
            tokio::time::sleep(IDLE_MAX).await;
            if requests.load(Relaxed) == before {
                break;
            }
        }
    };
    // In a set it is polled when it is woken, and not with every request.
    let mut unwanted = FuturesUnordered::from_iter([stopping.run_until_cancelled(idle)]);
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        _ = unwanted.next() => (),
    }
    if requests.load(Relaxed) == 0 && timeout(FIRST_BYTE_GRACE, connection.as_mut()).await.is_ok() {
        return;
    }
    connection.as_mut().graceful_shutdown();
    // hyper would wait for the rest of a first head that has begun.
    if timeout(FIRST_HEAD_GRACE, connection.as_mut()).await.is_err() && requests.load(Relaxed) > 0 {
        let _ = timeout(linger_max, connection).await;
    }
}
