//! Host names: `APP`, `SERVICE-dot-APP` and `VERSION-dot-SERVICE-dot-APP`, under the node's domain.

use std::borrow::Cow;

use anyhow::{Result, ensure};

use crate::apps::DEFAULT_SERVICE;

pub struct Addresses {
    /// With a dot before it.
    suffix: String,
    port: u16,
    /// A proxy stands in front, on HTTPS's own port.
    https: bool,
    is_development: bool,
}

impl Addresses {
    pub fn new(domain: &str, port: u16, https: bool, is_development: bool) -> Result<Self> {
        let domain = domain.trim_matches('.').to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        ensure!(
            domain.split('.').all(is_label),
            "--domain must be a host name such as apps.example.com, with no scheme, port or `*`"
        );
        Ok(Self { suffix: format!(".{domain}"), port, https, is_development })
    }

    pub fn is_development(&self) -> bool {
        self.is_development
    }

    pub fn authority(&self, label: &str) -> String {
        let host = if self.is_development() { "localhost".into() } else { format!("{label}{}", self.suffix) };
        if self.https || self.port == 80 { host } else { format!("{host}:{}", self.port) }
    }

    pub fn url(&self, app: &str, service: &str, version: Option<&String>) -> String {
        let label = match version {
            Some(version) => format!("{version}-dot-{service}-dot-{app}"),
            None if service == DEFAULT_SERVICE => app.into(),
            None => format!("{service}-dot-{app}"),
        };
        format!("{}://{}", if self.https { "https" } else { "http" }, self.authority(&label))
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
        match label.rsplit_once("-dot-") {
            Some((prefix, app)) => find(app, Some(prefix)),
            None => find(label, None),
        }
    }
}

pub fn without_port(host: &str) -> &str {
    host.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(':').unwrap_or(host)
}
