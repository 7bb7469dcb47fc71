//! hyper with nothing behind it, on one thread, at the address in its argument.

use std::convert::Infallible;

use anyhow::Context;
use http_body_util::Full;
use hyper::Response;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let listener = TcpListener::bind(std::env::args().nth(1).context("give an address")?).await?;
    let hello = async |_| Ok::<_, Infallible>(Response::new(Full::new(&b"Hello, world\n"[..])));
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(
            http1::Builder::new().writev(false).serve_connection(TokioIo::new(stream), service_fn(hello)),
        );
    }
}
