//! Decides whether a request is traced, and under which span.

use gale_services::traces::{Sampler, TRACEPARENT, header_of, parent_in};
use gale_trace::{Context, Kind, Parent, Span};
use http::request::Parts;
use tokio::time::Instant;

use super::{Client, FrontEnd, clip};
use crate::platform::Platform;
use crate::version::Version;

const TRACES_PER_SECOND: f64 = 1.0;
const TRACES_PER_SECOND_IN_DEVELOPMENT: f64 = 100.0;

/// One app's, on one node.
pub struct Samplers {
    own: Sampler,
    /// For requests that say that they are sampled, as anyone's can.
    requested: Sampler,
}

impl Samplers {
    pub fn new(platform: &Platform) -> Self {
        let (config, is_development) = (&platform.config.telemetry, platform.addresses.is_development());
        let usual = if is_development { TRACES_PER_SECOND_IN_DEVELOPMENT } else { TRACES_PER_SECOND };
        Self {
            own: Sampler::new(config.traces_per_second.unwrap_or(usual)),
            requested: Sampler::new(config.requested_traces_per_second),
        }
    }
}

impl FrontEnd {
    /// Leaves the request's `traceparent` naming the new span. `None` if it is in no trace.
    pub(super) fn begin_span(
        &self,
        version: &Version,
        client: &Client,
        head: &mut Parts,
        now: Instant,
    ) -> Option<Span> {
        let (app, collector) = (&version.app, self.platform.cluster().network().spans());
        let outer = match parent_in(&head.headers) {
            Some((parent, state)) => {
                let is_sampled = parent.is_sampled && app.samplers.requested.takes(now);
                Context::under(Parent { is_sampled, ..parent }, state, collector, app.owner.0)
            }
            None if app.samplers.own.takes(now) => Context::of_new_trace(collector, app.owner.0),
            // It must not go on in the trace of the app that calls.
            None => return client.caller.as_ref().map(|_| Span::default()),
        };
        let span = outer
            .begin(Kind::Request, format_args!("{} {}", clip(head.method.as_str()), clip(head.uri.path())));
        span.context.note("service", &version.record.service);
        span.context.note("version", &version.record.name);
        head.headers.insert(TRACEPARENT, header_of(span.context.parent()?));
        Some(span)
    }

    /// For a request that another node has forwarded, whose header that node has seen to.
    pub(super) fn continue_span(&self, version: &Version, head: &Parts) -> Option<Span> {
        let ((parent, state), collector) =
            (parent_in(&head.headers)?, self.platform.cluster().network().spans());
        Some(
            Context::under(parent, state, collector, version.app.owner.0)
                .begin(Kind::Answer, "forwarded request"),
        )
    }
}
