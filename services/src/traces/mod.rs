//! Which requests are traced, how a trace crosses HTTP, and where its spans go.

mod otlp;
mod sampler;
mod store;

use gale_trace::{Context, Parent};
use http::{HeaderMap, HeaderName, HeaderValue};
pub use otlp::Exporter;
pub use sampler::Sampler;
pub use store::{Listing, StoredSpan, Traces};

pub const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");
/// What W3C Trace Context asks every program to pass on.
const STATE_BYTES_MAX: usize = 512;

/// With its `tracestate`. Two `traceparent` headers count as none.
pub fn parent_in(headers: &HeaderMap) -> Option<(Parent, Option<&str>)> {
    let mut parents = headers.get_all(TRACEPARENT).iter();
    let parent = Parent::parse(parents.next()?.to_str().ok()?).filter(|_| parents.next().is_none())?;
    let state = headers.get(TRACESTATE).and_then(|state| state.to_str().ok());
    Some((parent, state.filter(|state| state.len() <= STATE_BYTES_MAX)))
}

pub fn header_of(parent: Parent) -> HeaderValue {
    parent.to_string().try_into().expect("it is plain text")
}

/// Puts a request under the span, unless it names a parent of its own.
pub fn pass_on(context: &Context, headers: &mut HeaderMap) {
    if let Some(parent) = context.parent().filter(|_| !headers.contains_key(TRACEPARENT)) {
        headers.insert(TRACEPARENT, header_of(parent));
        headers.extend(context.state().and_then(|state| Some((TRACESTATE, state.try_into().ok()?))));
    }
}
