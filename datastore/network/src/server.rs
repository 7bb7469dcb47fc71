//! Answers the nodes that prove that they have the cluster's key.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::lane::STREAMS;
use crate::link::{CALLS, FRAME_BYTES, PING_EVERY, SILENCE_MAX, Tuning};
use crate::network::{MESSAGE_BYTES_MAX, Offers};
use crate::{CallError, root_cause};

/// Strangers can start a handshake, so they can hold this many sockets and no more.
const HANDSHAKES_MAX: usize = 256;
const ACCEPT_AGAIN_AFTER: Duration = Duration::from_millis(100);

pub(crate) async fn serve(listener: TcpListener, acceptor: TlsAcceptor, offers: Arc<Offers>) {
    let (handshakes, mut connections) = (Arc::new(Semaphore::new(HANDSHAKES_MAX)), JoinSet::new());
    while let Ok(handshake) = handshakes.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                _ = connections.spawn(converse(stream, acceptor.clone(), handshake, offers.clone()))
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection from a node: {error}");
                tokio::time::sleep(ACCEPT_AGAIN_AFTER).await;
            }
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn converse(
    mut stream: TcpStream,
    acceptor: TlsAcceptor,
    handshake: OwnedSemaphorePermit,
    offers: Arc<Offers>,
) -> Option<()> {
    let _ = stream.set_nodelay(true);
    let preface = [timeout(SILENCE_MAX, stream.read_u8()).await.ok()?.ok()?];
    if preface == *STREAMS.preface {
        return offers.lane.lock().as_ref()?.send((stream.into_std().ok()?, handshake)).ok();
    } else if preface != *CALLS.preface {
        return None;
    }
    let stream = secure(stream, &acceptor, handshake).await?;
    let service = service_fn(move |request| answer(offers.clone(), request));
    builder(CALLS).serve_connection(TokioIo::new(stream), service).await.ok()
}

pub(crate) async fn secure(
    stream: TcpStream,
    acceptor: &TlsAcceptor,
    _handshake: OwnedSemaphorePermit,
) -> Option<TlsStream<TcpStream>> {
    timeout(SILENCE_MAX, acceptor.accept(stream)).await.ok()?.ok()
}

pub(crate) fn builder(tuning: Tuning) -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).keep_alive_interval(PING_EVERY).keep_alive_timeout(SILENCE_MAX);
    builder.initial_stream_window_size(tuning.stream_window_bytes);
    builder.initial_connection_window_size(tuning.connection_window_bytes);
    // With a cap, commits that wait for locks could keep out the appends that would free them.
    builder.max_concurrent_streams(None).max_pending_accept_reset_streams(usize::MAX);
    builder.max_frame_size(FRAME_BYTES).auto_date_header(false);
    builder
}

async fn answer(
    offers: Arc<Offers>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let outcome = match Limited::new(body, MESSAGE_BYTES_MAX).collect().await {
        Ok(arguments) => offers.answer(head.uri.path(), arguments.to_bytes()).await,
        Err(error) => Err(CallError::Undelivered(root_cause(&*error))),
    };
    let (status, body) = match outcome {
        Ok(answer) => (StatusCode::OK, answer),
        Err(CallError::Undelivered(cause)) => (StatusCode::NOT_FOUND, cause.into()),
        Err(CallError::Unanswered(cause)) => (StatusCode::INTERNAL_SERVER_ERROR, cause.into()),
    };
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    Ok(response)
}
