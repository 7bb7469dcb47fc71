//! An outbound connection, which counts against the limits until it closes.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{self, Connected};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Sleep;

pub(super) struct Connection {
    stream: TokioIo<TcpStream>,
    /// hyper flushes before it closes, so a server that stopped reading would keep this open for ever.
    stall_max: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
    _places: [OwnedSemaphorePermit; 2],
}

impl Connection {
    pub fn new(stream: TokioIo<TcpStream>, places: [OwnedSemaphorePermit; 2]) -> Self {
        Self { stream, stall_max: super::WAIT_MAX, stalled: None, _places: places }
    }
}

impl connect::Connection for Connection {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl Read for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        into: ReadBufCursor,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, into)
    }
}

impl Write for Connection {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        pieces: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(outcome) = Pin::new(&mut self.stream).poll_write_vectored(context, pieces) {
            self.stalled = None;
            return Poll::Ready(outcome);
        }
        let stall_max = self.stall_max;
        ready!(
            self.stalled
                .get_or_insert_with(|| Box::pin(tokio::time::sleep(stall_max)))
                .as_mut()
                .poll(context)
        );
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::sync::Semaphore;

    use super::*;

    #[tokio::test]
    async fn writing_to_a_server_that_never_reads_fails() {
        let server = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stream = TokioIo::new(TcpStream::connect(server.local_addr().unwrap()).await.unwrap());
        let places = [(); 2].map(|()| Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap());
        let connection =
            Connection { stall_max: Duration::from_millis(10), ..Connection::new(stream, places) };
        let copied = tokio::io::copy(&mut tokio::io::repeat(0), &mut TokioIo::new(connection)).await;
        assert_eq!(copied.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
