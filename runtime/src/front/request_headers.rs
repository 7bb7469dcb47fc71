//! The headers that an app may trust, because only the front end can set them.

use std::net::IpAddr;
use std::sync::Arc;

use gale_sandbox::ConstantHeaders;
use http::header::{self, HeaderName, HeaderValue};
use http::request::Parts;

use super::Visit;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
const USER_IP: HeaderName = HeaderName::from_static("x-appengine-user-ip");
const REQUEST_LOG_ID: HeaderName = HeaderName::from_static("x-appengine-request-log-id");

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

pub fn rewrite(head: &mut Parts, visit: &Visit) {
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

    headers.insert(FORWARDED_FOR, user_ip.clone());
    headers.insert(USER_IP, user_ip);
    let mut id = [0; 16];
    hex::encode_to_slice(visit.id.0.to_be_bytes(), &mut id).expect("an id has 16 digits");
    headers.insert(REQUEST_LOG_ID, HeaderValue::from_bytes(&id).expect("an id is plain text"));
}

/// Those that are the same in all of an app's requests by one scheme.
pub fn constant(host_name: &str, is_https: bool) -> Arc<ConstantHeaders> {
    let headers = [
        // Gale does not locate clients, and these are App Engine's values for "unknown".
        ("x-appengine-country", "ZZ"),
        ("x-appengine-region", "?"),
        ("x-appengine-city", "?"),
        ("x-appengine-citylatlong", "0.000000,0.000000"),
        ("x-appengine-default-version-hostname", host_name),
        ("x-appengine-https", if is_https { "on" } else { "off" }),
        ("x-forwarded-proto", if is_https { "https" } else { "http" }),
    ];
    let parse = |(name, value)| {
        (HeaderName::from_static(name), HeaderValue::from_str(value).expect("ids and the domain are checked"))
    };
    ConstantHeaders::new(headers.into_iter().map(parse).collect())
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
        | "upgrade"
        | "x-forwarded-proto" => true,
        // Some frameworks read `_` as `-`.
        _ => {
            name.starts_with('x')
                && ["x-appengine-", "x-google-"]
                    .iter()
                    .any(|prefix| name.replace('_', "-").starts_with(prefix))
        }
    }
}
