//! The headers that an app may trust, because only the front end can set them.

use std::net::IpAddr;

use http::header::{self, HeaderName, HeaderValue};
use http::request::Parts;

use super::Visit;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// Gale does not locate clients, and these are App Engine's values for "unknown".
const PLACE: [(HeaderName, HeaderValue); 4] = [
    (HeaderName::from_static("x-appengine-country"), HeaderValue::from_static("ZZ")),
    (HeaderName::from_static("x-appengine-region"), HeaderValue::from_static("?")),
    (HeaderName::from_static("x-appengine-city"), HeaderValue::from_static("?")),
    (HeaderName::from_static("x-appengine-citylatlong"), HeaderValue::from_static("0.000000,0.000000")),
];
const HTTPS: HeaderName = HeaderName::from_static("x-appengine-https");
const USER_IP: HeaderName = HeaderName::from_static("x-appengine-user-ip");
const REQUEST_LOG_ID: HeaderName = HeaderName::from_static("x-appengine-request-log-id");
const DEFAULT_HOST_NAME: HeaderName = HeaderName::from_static("x-appengine-default-version-hostname");
const ADDED_HEADERS: usize = 10;

/// The other end of a connection.
pub struct Client {
    ip: HeaderValue,
    /// If so, its `X-Forwarded-` headers are believed.
    is_proxy: bool,
}

impl Client {
    pub fn new(ip: IpAddr, is_proxy: bool) -> Self {
        Self {
            ip: HeaderValue::try_from(ip.to_canonical().to_string()).expect("an address is plain text"),
            is_proxy,
        }
    }

    pub fn is_https(&self, head: &Parts) -> bool {
        self.is_proxy && head.headers.get(FORWARDED_PROTO).is_none_or(|scheme| scheme != "http")
    }

    /// Behind a proxy it is the address that the proxy added last. Earlier ones are the user's claim.
    fn user_ip(&self, head: &Parts) -> HeaderValue {
        let forwarded = || {
            let last = head
                .headers
                .get_all(FORWARDED_FOR)
                .iter()
                .next_back()?
                .to_str()
                .ok()?
                .rsplit(',')
                .next()?
                .trim();
            last.parse::<IpAddr>().ok().and(HeaderValue::from_str(last).ok())
        };
        self.is_proxy.then(forwarded).flatten().unwrap_or_else(|| self.ip.clone())
    }
}

pub fn rewrite(head: &mut Parts, visit: &Visit, is_https: bool) {
    let user_ip = visit.client.user_ip(head);
    let headers = &mut head.headers;
    let stripped: Vec<_> = headers.keys().filter(|name| is_stripped(name.as_str())).cloned().collect();
    stripped.into_iter().for_each(|name| drop(headers.remove(name)));
    // HTTP/2 may split the cookies, and apps expect one line of them.
    if headers.get_all(header::COOKIE).iter().nth(1).is_some() {
        let cookies: Vec<_> = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
        let joined = HeaderValue::from_bytes(&cookies.join(&b"; "[..])).expect("header values join into one");
        headers.insert(header::COOKIE, joined);
    }

    headers.reserve(ADDED_HEADERS);
    for (name, value) in PLACE {
        headers.insert(name, value);
    }
    headers.insert(HTTPS, HeaderValue::from_static(if is_https { "on" } else { "off" }));
    headers.insert(FORWARDED_PROTO, HeaderValue::from_static(if is_https { "https" } else { "http" }));
    headers.insert(FORWARDED_FOR, user_ip.clone());
    headers.insert(USER_IP, user_ip);
    headers.insert(DEFAULT_HOST_NAME, visit.version.app.host_name.clone());
    headers.insert(REQUEST_LOG_ID, HeaderValue::try_from(visit.id.to_string()).expect("an id is plain text"));
}

fn is_stripped(name: &str) -> bool {
    match name {
        "accept-encoding"
        | "connection"
        | "http2-settings"
        | "keep-alive"
        | "proxy-authorization"
        | "proxy-connection"
        | "te"
        | "trailer"
        | "transfer-encoding"
        | "upgrade" => true,
        // Some frameworks read `_` as `-`.
        _ => {
            name.starts_with('x')
                && ["x-appengine-", "x-google-"]
                    .iter()
                    .any(|prefix| name.replace('_', "-").starts_with(prefix))
        }
    }
}
