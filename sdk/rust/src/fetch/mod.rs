//! An HTTP client. Requests that are awaited together run together.
//!
//! ```no_run
//! use gale::fetch;
//!
//! # async fn example() -> gale::Result<()> {
//! let rates: Vec<f64> = fetch::get("https://example.com/rates").await?.error_for_status()?.json()?;
//! let pages = fetch::all(["https://example.com/a", "https://example.com/b"].map(fetch::get)).await;
//! # Ok(()) }
//! ```

mod exchange;
mod response;

use std::future::{IntoFuture, poll_fn};
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, LOCATION};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::Serialize;

use crate::error::check_call;
use crate::{Error, ErrorKind, Result};
pub use response::Response;

const TIMEOUT_DEFAULT: Duration = Duration::from_secs(10);
const TIMEOUT_MAX: Duration = Duration::from_secs(60);
const REDIRECTS_MAX: usize = 5;
/// Each holds a few of the sandbox's 1,024 handles.
const AT_ONCE_MAX: usize = 64;

/// Awaiting it sends it.
#[must_use]
pub struct Request {
    method: Method,
    url: String,
    headers: HeaderMap,
    body: Bytes,
    timeout: Duration,
    follows_redirects: bool,
    /// `None` leaves it to the host.
    size_max: Option<usize>,
    truncates: bool,
    /// The first thing that was wrong with it.
    mistake: Option<Error>,
}

/// Where one of this app's services answers, with no `/` at the end. A request to it stays inside Gale.
///
/// ```no_run
/// # async fn example() -> gale::Result<()> {
/// use gale::fetch;
///
/// let total: u64 = fetch::get(fetch::service_url("billing") + "/total").await?.json()?;
/// # Ok(()) }
/// ```
pub fn service_url(service: &str) -> String {
    crate::env("GAE_URL").unwrap_or_default().replacen("://", &format!("://{service}-dot-"), 1)
}

pub fn get(url: impl Into<String>) -> Request {
    request(Method::GET, url)
}

pub fn post(url: impl Into<String>) -> Request {
    request(Method::POST, url)
}

pub fn request(method: Method, url: impl Into<String>) -> Request {
    Request {
        method,
        url: url.into(),
        headers: HeaderMap::new(),
        body: Bytes::new(),
        timeout: TIMEOUT_DEFAULT,
        follows_redirects: true,
        size_max: None,
        truncates: false,
        mistake: None,
    }
}

/// Sends them 64 at a time, and gives their outcomes in order. It also takes any other futures.
pub async fn all<F: IntoFuture>(requests: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    let mut unsent = requests.into_iter().collect::<Vec<_>>().into_iter().enumerate();
    let (mut running, mut finished) = (Vec::new(), Vec::new());
    poll_fn(|context| {
        loop {
            let room = AT_ONCE_MAX - running.len();
            running.extend(
                unsent.by_ref().take(room).map(|(place, request)| (place, Box::pin(request.into_future()))),
            );
            running.retain_mut(|(place, future)| {
                future.as_mut().poll(context).map(|output| finished.push((*place, output))).is_pending()
            });
            match (running.len(), unsent.len()) {
                (0, 0) => return Poll::Ready(()),
                (AT_ONCE_MAX, _) | (_, 0) => return Poll::Pending,
                _ => (),
            }
        }
    })
    .await;
    finished.sort_by_key(|(place, _)| *place);
    finished.into_iter().map(|(_, output)| output).collect()
}

/// Reads a link as a browser would on the page at `base`. It fails for any but HTTP and HTTPS.
pub fn resolve_url(link: &str, base: Option<&str>) -> Result<String> {
    check_call(link.len() + base.map_or(0, str::len))?;
    Ok(crate::platform::fetch::resolve_url(link, base)?)
}

impl Request {
    /// It replaces any header of that name.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        match (HeaderName::try_from(name), HeaderValue::from_bytes(value.as_ref())) {
            (Ok(name), Ok(value)) => drop(self.headers.insert(name, value)),
            _ => {
                self.fail(ErrorKind::Invalid, format!("the header {name:?} holds a character that none may"))
            }
        }
        self
    }

    pub fn bearer_auth(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {token}"))
    }

    pub fn basic_auth(self, username: &str, password: &str) -> Self {
        self.header(
            "authorization",
            format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}"))),
        )
    }

    /// Adds these to the URL's query.
    pub fn query(mut self, pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        self.url.truncate(self.url.find('#').unwrap_or(self.url.len()));
        self.url.push(if self.url.contains('?') { '&' } else { '?' });
        self.url += &url_encoded(pairs);
        self
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn json(mut self, value: &impl Serialize) -> Self {
        let body =
            serde_json::to_vec(value).map_err(|error| self.fail(ErrorKind::Conversion, error.to_string()));
        self.typed_body("application/json", body.unwrap_or_default())
    }

    pub fn form(self, pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        self.typed_body("application/x-www-form-urlencoded", url_encoded(pairs).into())
    }

    /// For all of it, redirects and body included. It is 10 s by default, and 60 s at most.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        if timeout > TIMEOUT_MAX {
            self.fail(ErrorKind::Invalid, format!("a request's timeout may be at most {TIMEOUT_MAX:?}"));
        }
        Self { timeout, ..self }
    }

    /// A redirect is then a response like any other.
    pub fn no_redirects(self) -> Self {
        Self { follows_redirects: false, ..self }
    }

    /// Another app of this node is told who is calling, in `X-Appengine-Inbound-Appid`. No redirect is
    /// followed, so that nobody can turn the call on a third app.
    pub fn identify(self) -> Self {
        self.no_redirects().header("x-appengine-inbound-appid", "")
    }

    /// A longer response is an error. The host's own limit is 32 MiB.
    pub fn limit(self, bytes: usize) -> Self {
        Self { size_max: Some(bytes), truncates: false, ..self }
    }

    /// A longer response is cut off there.
    pub fn truncate(self, bytes: usize) -> Self {
        Self { size_max: Some(bytes), truncates: true, ..self }
    }

    fn typed_body(mut self, media_type: &'static str, body: Vec<u8>) -> Self {
        self.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(media_type));
        self.body(body)
    }

    fn fail(&mut self, kind: ErrorKind, message: String) {
        self.mistake.get_or_insert(Error::of(kind, message));
    }

    async fn follow(mut self) -> Result<Response> {
        let mut url = parse(&resolve_url(&self.url, None)?)?;
        for _ in 0..=REDIRECTS_MAX {
            let head = exchange::send(&self, &url).await?;
            let is_redirect = self.follows_redirects && matches!(head.status.as_u16(), 301..=303 | 307 | 308);
            let Some(location) = head.headers.get(LOCATION).filter(|_| is_redirect) else {
                return head.read_body(&self, &url).await;
            };
            let next = resolve_url(&String::from_utf8_lossy(location.as_bytes()), Some(&url.to_string()))
                .and_then(|next| parse(&next))
                .map_err(|error| {
                    Error::of(ErrorKind::Upstream, format!("a redirect leads nowhere: {error}"))
                })?;
            if head.status <= StatusCode::SEE_OTHER && self.method != Method::HEAD {
                (self.method, self.body) = (Method::GET, Bytes::new());
                self.headers.remove(CONTENT_TYPE);
            }
            if (next.scheme(), next.authority()) != (url.scheme(), url.authority()) {
                [AUTHORIZATION, COOKIE].iter().for_each(|secret| drop(self.headers.remove(secret)));
            }
            url = next;
        }
        Err(Error::of(ErrorKind::Upstream, format!("the request was redirected over {REDIRECTS_MAX} times")))
    }
}

impl IntoFuture for Request {
    type Output = Result<Response>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<Response>> + Send>>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            self.mistake.take().map_or(check_call(0), Err)?;
            let timeout = self.timeout;
            let (mut late, mut work) = (pin!(crate::sleep(timeout)), pin!(self.follow()));
            let timed_out =
                |()| Err(Error::of(ErrorKind::TimedOut, format!("the request took over {timeout:?}")));
            // The timer goes first, or a server that never pauses would keep it from starting.
            poll_fn(|context| match late.as_mut().poll(context) {
                Poll::Pending => work.as_mut().poll(context),
                ready => ready.map(timed_out),
            })
            .await
        })
    }
}

fn parse(url: &str) -> Result<Uri> {
    url.parse().map_err(|error| Error::of(ErrorKind::Invalid, format!("the URL cannot be fetched: {error}")))
}

fn url_encoded(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}
