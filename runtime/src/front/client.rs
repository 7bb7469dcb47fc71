//! Where a request comes from: the other end of a connection, or a service of this node.

use std::net::IpAddr;

use gale_services::local_apps::Caller;
use http::header::{HeaderName, HeaderValue};
use http::request::Parts;
use http::uri::Scheme;

pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

#[derive(Clone)]
pub struct Client {
    ip: HeaderValue,
    /// If so, its `X-Forwarded-` headers are believed.
    is_proxy: bool,
    /// `None` for a connection.
    pub caller: Option<Caller>,
    /// The request is its form, with the files stored as blobs.
    pub has_uploaded: bool,
}

impl Client {
    pub fn new(ip: IpAddr, is_proxy: bool) -> Self {
        let ip = HeaderValue::try_from(ip.to_canonical().to_string()).expect("an address is plain text");
        Self { ip, is_proxy, caller: None, has_uploaded: false }
    }

    /// As on App Engine, it has an address that no network does.
    pub fn internal(caller: Caller) -> Self {
        let last = match caller {
            Caller::Cron | Caller::Task(_) => 2,
            Caller::Mail => 20,
            Caller::App { .. } => 40,
        };
        Self { caller: Some(caller), ..Self::new([0, 1, 0, last].into(), false) }
    }

    pub fn is_mail(&self) -> bool {
        matches!(self.caller, Some(Caller::Mail))
    }

    pub fn is_task(&self) -> bool {
        matches!(self.caller, Some(Caller::Task(_)))
    }

    pub fn is_background(&self) -> bool {
        matches!(self.caller, Some(Caller::Task(_) | Caller::Cron))
    }

    pub fn depth(&self) -> u8 {
        if let Some(Caller::App { depth, .. }) = self.caller { depth } else { 0 }
    }

    pub fn is_https(&self, head: &Parts) -> bool {
        match self.caller {
            Some(_) => head.uri.scheme() == Some(&Scheme::HTTPS),
            None => self.is_proxy && head.headers.get(FORWARDED_PROTO).is_none_or(|scheme| scheme != "http"),
        }
    }

    /// Behind a proxy it is the address that the proxy added last. Earlier ones are the user's claim.
    pub fn user_ip(&self, head: &Parts) -> HeaderValue {
        let forwarded = || {
            let line = head.headers.get_all(FORWARDED_FOR).iter().next_back()?;
            let last = line.to_str().ok()?.rsplit(',').next()?.trim();
            last.parse::<IpAddr>().ok().and(HeaderValue::from_str(last).ok())
        };
        self.is_proxy.then(forwarded).flatten().unwrap_or_else(|| self.ip.clone())
    }
}
