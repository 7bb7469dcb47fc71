//! One HTTP/2 connection to each node that is being called. Pings find a node that has stopped or
//! is cut off, and calls to it then fail at once until it is back.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gale_machine::BackgroundTask;
use http::{Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http2::{Builder, Connection, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::key::NODE_NAME;
use crate::network::{MESSAGE_BYTES_MAX, Transport};
use crate::{Address, CallError, root_cause};

pub(crate) const PING_EVERY: Duration = Duration::from_millis(500);
/// With the interval it is under a lease, so that calls are free by the time a successor serves.
pub(crate) const SILENCE_MAX: Duration = Duration::from_secs(2);
pub(crate) const CALLS: Tuning =
    Tuning { preface: b"C", stream_window_bytes: 4 << 20, connection_window_bytes: 16 << 20 };
pub(crate) const FRAME_BYTES: u32 = 256 << 10;
const CONNECT_AGAIN_AFTER: Duration = Duration::from_millis(100);
/// A node that is down and not called for this long is forgotten.
const FORGET_AFTER: Duration = Duration::from_secs(60);

/// What a connection is for.
#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    /// It is sent before TLS begins.
    pub preface: &'static [u8; 1],
    pub stream_window_bytes: u32,
    pub connection_window_bytes: u32,
}

pub(crate) trait Payload: Body<Data = Bytes, Error = Infallible> + Send + Unpin + 'static {}

impl<B: Body<Data = Bytes, Error = Infallible> + Send + Unpin + 'static> Payload for B {}

type Driver<B> = Connection<TokioIo<TlsStream<TcpStream>>, B, TokioExecutor>;
/// `None` during the first attempt.
type State<B> = Option<Result<SendRequest<B>, String>>;

pub(crate) struct Links<B> {
    connector: TlsConnector,
    tuning: Tuning,
    origin: Uri,
    runtime: Handle,
    links: Mutex<HashMap<Address, Link<B>>>,
}

struct Link<B> {
    state: watch::Receiver<State<B>>,
    is_wanted: Arc<AtomicBool>,
    _keeper: BackgroundTask,
}

impl<B: Payload> Links<B> {
    pub fn new(connector: TlsConnector, tuning: Tuning) -> Self {
        let origin = format!("https://{NODE_NAME}").parse().expect("it is a host name");
        Self { connector, tuning, origin, runtime: Handle::current(), links: Mutex::default() }
    }

    pub async fn request(
        &self,
        to: Address,
        path: &'static str,
        body: B,
    ) -> Result<Response<Incoming>, CallError> {
        let state = self.state_of(to).wait_for(Option::is_some).await.ok().and_then(|state| state.clone());
        let mut sender =
            state.unwrap_or_else(|| Err("this node is stopping".into())).map_err(CallError::Undelivered)?;
        let mut uri = self.origin.clone().into_parts();
        uri.path_and_query = Some(http::uri::PathAndQuery::from_static(path));
        let response =
            sender.try_send_request(Request::post(uri).body(body).expect("the address is whole")).await;
        response.map_err(|mut failure| match failure.take_message() {
            Some(_) => CallError::Undelivered("the connection has closed".into()),
            None => CallError::Unanswered(root_cause(failure.error())),
        })
    }

    fn state_of(&self, address: Address) -> watch::Receiver<State<B>> {
        let mut links = self.links.lock();
        let is_kept = |link: &Link<B>| link.state.has_changed().is_ok();
        if let Some(link) = links.get(&address).filter(|link| is_kept(link)) {
            link.is_wanted.store(true, Relaxed);
            return link.state.clone();
        }
        links.retain(|_, link| is_kept(link));
        let ((publisher, state), is_wanted) = (watch::channel(None), Arc::<AtomicBool>::default());
        let keeper =
            keep_connected(self.connector.clone(), self.tuning, address, publisher, is_wanted.clone());
        let _keeper = BackgroundTask::spawn_on(&self.runtime, keeper);
        links.insert(address, Link { state: state.clone(), is_wanted, _keeper });
        state
    }
}

#[async_trait]
impl Transport for Links<Full<Bytes>> {
    async fn send(&self, to: Address, path: &'static str, arguments: Bytes) -> Result<Bytes, CallError> {
        let response = self.request(to, path, Full::new(arguments)).await?;
        let status = response.status();
        let body = Limited::new(response.into_body(), MESSAGE_BYTES_MAX).collect().await;
        let body = body.map_err(|error| CallError::Unanswered(root_cause(&*error)))?.to_bytes();
        let cause = || String::from_utf8_lossy(&body).into_owned();
        match status {
            StatusCode::OK => Ok(body),
            StatusCode::NOT_FOUND => Err(CallError::Undelivered(cause())),
            _ => Err(CallError::Unanswered(cause())),
        }
    }
}

async fn keep_connected<B: Payload>(
    connector: TlsConnector,
    tuning: Tuning,
    address: Address,
    state: watch::Sender<State<B>>,
    is_wanted: Arc<AtomicBool>,
) {
    let mut last_wanted = Instant::now();
    while last_wanted.elapsed() < FORGET_AFTER {
        let cause = match timeout(SILENCE_MAX, connect(&connector, tuning, address)).await {
            Ok(Ok((sender, driver))) => {
                state.send_replace(Some(Ok(sender)));
                driver.await.map_or_else(|error| root_cause(&error), |()| "the connection has closed".into())
            }
            Ok(Err(cause)) => cause,
            Err(_) => format!("it was silent for {SILENCE_MAX:?}"),
        };
        state.send_replace(Some(Err(cause)));
        sleep(CONNECT_AGAIN_AFTER).await;
        if is_wanted.swap(false, Relaxed) {
            last_wanted = Instant::now();
        }
    }
}

async fn connect<B: Payload>(
    connector: &TlsConnector,
    tuning: Tuning,
    address: Address,
) -> Result<(SendRequest<B>, Driver<B>), String> {
    let mut stream = TcpStream::connect(address).await.map_err(|error| error.to_string())?;
    stream.set_nodelay(true).map_err(|error| error.to_string())?;
    stream.write_all(tuning.preface).await.map_err(|error| error.to_string())?;
    let name = NODE_NAME.try_into().expect("it is a host name");
    let stream = connector.connect(name, stream).await.map_err(|error| {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(_)) => "it has another cluster key".into(),
            _ => error.to_string(),
        }
    })?;
    let mut builder = Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).keep_alive_interval(PING_EVERY).keep_alive_timeout(SILENCE_MAX);
    builder.keep_alive_while_idle(true).max_frame_size(FRAME_BYTES);
    builder.initial_stream_window_size(tuning.stream_window_bytes);
    builder.initial_connection_window_size(tuning.connection_window_bytes);
    builder.handshake(TokioIo::new(stream)).await.map_err(|error| root_cause(&error))
}
