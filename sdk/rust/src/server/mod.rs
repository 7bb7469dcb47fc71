//! Both ways in, which lead to the same router.

mod one_call;
mod streaming;

use std::cell::{OnceCell, RefCell};
use std::marker::PhantomData;
use std::pin::Pin;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::Uri;
use axum::response::Response;
use bytes::Bytes;
use http_body::Body as _;
use tower_service::Service;

use crate::executor::block_on;
use crate::jobs::{Job, Params};

/// Each with the path of its function.
pub type Jobs = &'static [(&'static str, fn(&Params) -> crate::Result<Job>)];

pub trait App {
    const JOBS: Jobs;

    fn router() -> Router;
}

pub struct Entry<A>(PhantomData<A>);

thread_local! {
    static ROUTER: OnceCell<Router> = const { OnceCell::new() };
    static TARGET: RefCell<Uri> = RefCell::default();
}

/// Of the request being served. A nested router sees only the end of it.
pub fn target() -> Uri {
    TARGET.with_borrow(Uri::clone)
}

fn router<A: App>() -> Router {
    let start = || {
        crate::logger::install();
        // Turns each handler into a route now, and not again for each request.
        A::router().with_state(())
    };
    ROUTER.with(|router| router.get_or_init(start).clone())
}

fn respond<A: App>(request: Request) -> Response {
    TARGET.set(request.uri().clone());
    let Ok(response) = block_on(router::<A>().call(request));
    response
}

/// Passes each piece of the body to `write` as it comes. Trailers are left out.
fn pump(mut body: Body, mut write: impl FnMut(Bytes) -> Result<(), String>) -> Result<(), String> {
    block_on(async {
        while let Some(frame) = std::future::poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await
        {
            if let Ok(data) = frame.map_err(|error| error.to_string())?.into_data() {
                write(data)?;
            }
        }
        Ok(())
    })
}

fn report(outcome: Result<(), String>) {
    if let Err(cause) = outcome {
        log::error!("cannot send the response: {cause}");
    }
}
