//! Host names: `APP`, `SERVICE-dot-APP` and `VERSION-dot-SERVICE-dot-APP`, under the node's domain.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use gale_manifest::SIGN_IN_LABEL;
use http::Uri;

use crate::apps::DEFAULT_SERVICE;

pub struct Addresses {
    /// With a dot before it.
    suffix: String,
    port: u16,
    https_port: Option<u16>,
    /// A proxy stands in front, on HTTP's and HTTPS's own ports.
    https: bool,
    is_development: bool,
    is_in_cluster: bool,
}

impl Addresses {
    pub fn new(domain: &str, port: u16, https: bool, is_development: bool) -> Result<Self> {
        let domain = domain.trim_matches('.').to_ascii_lowercase();
        ensure!(
            domain.split('.').all(is_label),
            "--domain must be a host name such as apps.example.com, with no scheme, port or `*`"
        );
        Ok(Self {
            suffix: format!(".{domain}"),
            port,
            https_port: None,
            https,
            is_development,
            is_in_cluster: false,
        })
    }

    /// A cluster's nodes may listen on different ports, and a URL from one must work on all.
    pub fn in_cluster(self, is_in_cluster: bool) -> Self {
        Self { is_in_cluster, ..self }
    }

    pub fn with_https_port(self, https_port: Option<u16>) -> Self {
        Self { https_port, ..self }
    }

    pub fn has_https(&self) -> bool {
        self.https || self.https_port.is_some()
    }

    /// What follows the host in a URL. A node that has no HTTPS can only guess at that scheme's port.
    pub fn port_for(&self, is_https: bool) -> String {
        let port = if is_https {
            self.https_port.filter(|port| *port != 443)
        } else {
            Some(self.port).filter(|port| *port != 80)
        };
        port.filter(|_| !self.https).map(|port| format!(":{port}")).unwrap_or_default()
    }

    pub fn is_development(&self) -> bool {
        self.is_development
    }

    pub fn authority(&self, label: &str) -> String {
        let is_bare = self.is_development() && !label.contains("-dot-");
        self.with_port(if is_bare { "localhost".into() } else { self.host(label) })
    }

    /// With the app's own name, even in `gale dev`.
    pub fn origin_of(&self, app: &str) -> String {
        self.url_at(self.host(app))
    }

    pub fn url_at(&self, host: String) -> String {
        format!("{}://{}", self.scheme(), self.with_port(host))
    }

    pub fn domain(&self) -> &str {
        &self.suffix[1..]
    }

    pub fn host(&self, label: &str) -> String {
        format!("{label}{}", self.suffix)
    }

    /// Providers such as Google take plain HTTP for `localhost` itself, and for no name under it.
    pub fn sign_in_host(&self) -> String {
        if self.domain() == "localhost" { "localhost".into() } else { self.host(SIGN_IN_LABEL) }
    }

    pub fn sign_in_origin(&self) -> String {
        self.url_at(self.sign_in_host())
    }

    pub fn is_under_domain(&self, host: &str) -> bool {
        format!(".{}", host.trim_end_matches('.').to_ascii_lowercase()).ends_with(&self.suffix)
    }

    pub fn has_port_of(&self, url: &Uri) -> bool {
        match (self.https, url.scheme_str()) {
            (true, _) => matches!(url.port_u16(), None | Some(80 | 443)),
            (false, Some("http")) => self.is_in_cluster || url.port_u16().unwrap_or(80) == self.port,
            (false, _) => self
                .https_port
                .is_some_and(|port| self.is_in_cluster || url.port_u16().unwrap_or(443) == port),
        }
    }

    /// What stands before the domain, if it is safe to put in a URL.
    pub fn plain_label(&self, host: &str) -> Option<String> {
        let host = without_port(host).to_ascii_lowercase();
        host.strip_suffix(&self.suffix).filter(|label| is_label(label)).map(String::from)
    }

    pub fn url(&self, app: &str, service: &str, version: Option<&String>) -> String {
        let label = match version {
            Some(version) => format!("{version}-dot-{service}-dot-{app}"),
            None if service == DEFAULT_SERVICE => app.into(),
            None => format!("{service}-dot-{app}"),
        };
        format!("{}://{}", self.scheme(), self.authority(&label))
    }

    /// Calls `find` with the app that `host` names, and with what stands before `-dot-APP`.
    pub fn with_names<T>(&self, host: &str, find: impl FnOnce(&str, Option<&str>) -> Option<T>) -> Option<T> {
        let host = without_port(host).trim_end_matches('.');
        let host = if host.bytes().any(|byte| byte.is_ascii_uppercase()) {
            Cow::Owned(host.to_ascii_lowercase())
        } else {
            host.into()
        };
        let label = host.strip_suffix(&self.suffix)?;
        match label.contains('-').then(|| label.rsplit_once("-dot-")).flatten() {
            Some((prefix, app)) => find(app, Some(prefix)),
            None => find(label, None),
        }
    }

    fn scheme(&self) -> &'static str {
        if self.has_https() { "https" } else { "http" }
    }

    fn with_port(&self, host: String) -> String {
        host + &self.port_for(self.has_https())
    }
}

pub fn is_label(label: &str) -> bool {
    !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

pub fn without_port(host: &str) -> &str {
    host.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(':').unwrap_or(host)
}
