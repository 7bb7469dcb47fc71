//! Where a request comes from: the other end of a connection, or a service of this node.

use std::net::IpAddr;
use std::sync::Arc;

use gale_services::local_apps::Caller;
use http::header::{HeaderName, HeaderValue};
use http::request::Parts;
use http::uri::Scheme;
use ipnet::IpNet;

use crate::Config;
use crate::listener::Peer;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

pub struct Proxies {
    trusted: Vec<IpNet>,
    /// For a request on which one does not say.
    is_https_assumed: bool,
}

impl Proxies {
    pub fn of(config: &Config) -> Arc<Self> {
        Arc::new(Self { trusted: config.trusted_proxies(), is_https_assumed: config.https })
    }

    pub fn has(&self, ip: IpAddr) -> bool {
        self.trusted.iter().any(|range| range.contains(&ip.to_canonical()))
    }
}

#[derive(Clone)]
pub struct Client {
    ip: HeaderValue,
    /// If it is one of these, and its `X-Forwarded-` headers are therefore believed.
    proxies: Option<Arc<Proxies>>,
    is_tls: bool,
    /// `None` for a connection.
    pub caller: Option<Caller>,
    /// The request is its form, with the files stored as blobs.
    pub has_uploaded: bool,
}

impl Client {
    pub fn new(ip: IpAddr) -> Self {
        let ip = HeaderValue::try_from(ip.to_canonical().to_string()).expect("an address is plain text");
        Self { ip, proxies: None, is_tls: false, caller: None, has_uploaded: false }
    }

    pub fn connected(Peer { address, is_tls }: Peer, proxies: &Arc<Proxies>) -> Self {
        Self {
            proxies: proxies.has(address.ip()).then(|| proxies.clone()),
            is_tls,
            ..Self::new(address.ip())
        }
    }

    /// As on App Engine, it has an address that no network does.
    pub fn internal(caller: Caller) -> Self {
        let last = match caller {
            Caller::Cron | Caller::Task(_) => 2,
            Caller::Mail => 20,
            Caller::App { .. } => 40,
        };
        Self { caller: Some(caller), ..Self::new([0, 1, 0, last].into()) }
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
        match (&self.caller, &self.proxies) {
            (Some(_), _) => head.uri.scheme() == Some(&Scheme::HTTPS),
            (None, None) => self.is_tls,
            (None, Some(proxies)) => (head.headers.get(FORWARDED_PROTO))
                .map_or(self.is_tls || proxies.is_https_assumed, is_https_first),
        }
    }

    /// Behind proxies it is the last address that is none of theirs. Earlier ones are the user's claim.
    pub fn user_ip(&self, head: &Parts) -> HeaderValue {
        let forwarded = |proxies: &Proxies| {
            let lines = head.headers.get_all(FORWARDED_FOR).iter().rev();
            let entries = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
            let mut user = None;
            for ip in entries.map_while(|entry| str::from_utf8(entry).ok()?.trim().parse::<IpAddr>().ok()) {
                user = Some(ip);
                if !proxies.has(ip) {
                    break;
                }
            }
            HeaderValue::try_from(user?.to_string()).ok()
        };
        self.proxies.as_deref().and_then(forwarded).unwrap_or_else(|| self.ip.clone())
    }
}

/// A proxy that adds to the header leaves the visitor's scheme at its start.
fn is_https_first(schemes: &HeaderValue) -> bool {
    let first = schemes.as_bytes().split(|byte| *byte == b',').next().unwrap_or_default();
    first.trim_ascii().eq_ignore_ascii_case(b"https")
}
