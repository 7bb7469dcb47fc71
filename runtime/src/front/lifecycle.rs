//! The requests by which the node tells an instance that it starts or stops.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gale_manifest::Route;
use gale_sandbox::{Failure, RequestBody, Seat};
use gale_services::logs::RequestId;
use http::header::HOST;
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use tokio::time::Instant;

use super::{Client, Problem, Visit, log_answer};
use crate::platform::Platform;
use crate::version::{Loaded, Version};

/// App Engine's limit.
const STOP_TIME_MAX: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Signal {
    WarmUp,
    Start,
    Stop,
}

impl Signal {
    pub(super) fn has_path(path: &str) -> bool {
        [Self::WarmUp, Self::Start, Self::Stop]
            .iter()
            .any(|signal| signal.path() == path.trim_end_matches('/'))
    }

    /// Returns once the app has finished its answer. No `login` or `secure` stands in its way.
    pub async fn send(
        self,
        platform: &Platform,
        version: &Arc<Version>,
        loaded: &Arc<Loaded>,
        seat: Seat,
    ) -> Result<StatusCode, Failure> {
        if !loaded.manifest.routes(self.path()).any(|route| matches!(route, Route::App { .. })) {
            return Ok(StatusCode::NOT_FOUND);
        }
        let (began, id) = (Instant::now(), RequestId(fastrand::u64(1..)));
        let visit = Visit { id, began, client: &Client::new([0, 1, 0, 3].into()), version, loaded };
        let time_max = if let Self::Stop = self { STOP_TIME_MAX } else { loaded.manifest.background_timeout };
        let request =
            Request::get(self.path()).header(HOST, platform.addresses.authority(&version.label())).body(());
        let head = Box::new(request.expect("names and the domain are checked").into_parts().0);
        let deadline = began + time_max.min(platform.config.request_timeout);
        let exchange = async {
            let request = visit.request(head, RequestBody::Whole(Bytes::new()), None, deadline);
            let (head, mut body) = seat.serve(request).await?.into_parts();
            while let Some(frame) = body.frame().await {
                frame.map_err(|error| Failure::Crashed(error.to_string()))?;
            }
            Ok(head.status)
        };
        let outcome: Result<_, Failure> = exchange.await;
        let status = outcome.clone().unwrap_or_else(|failure| Problem::from(failure).status());
        log_answer(version, id, began.elapsed(), (&Method::GET, self.path()), status, None);
        outcome
    }

    fn path(self) -> &'static str {
        match self {
            Self::WarmUp => "/_ah/warmup",
            Self::Start => "/_ah/start",
            Self::Stop => "/_ah/stop",
        }
    }
}
