//! The tables of `gale.toml` for HTTPS, quotas and telemetry.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

use super::{duration, size};
use crate::api::Resource;

const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";
const OTLP_PATH: &str = "/v1/traces";
const TRACES_PER_SECOND_MAX: f64 = 10_000.0;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CertificateFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AcmeConfig {
    pub directory: String,
    pub email: Option<String>,
    accept_terms: bool,
}

/// An address, or a range such as `10.0.0.0/8`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct AddressRange(pub IpNet);

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QuotasConfig {
    #[serde(deserialize_with = "size")]
    storage: Option<ByteSize>,
    #[serde(deserialize_with = "some_duration")]
    cpu: Option<Duration>,
    mail: u64,
    #[serde(deserialize_with = "size")]
    logs: Option<ByteSize>,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelemetryConfig {
    pub request_log: bool,
    pub request_metrics: bool,
    pub traces_per_second: Option<f64>,
    pub requested_traces_per_second: f64,
    otlp_endpoint: Option<String>,
    otlp_headers: BTreeMap<String, String>,
}

impl Default for AcmeConfig {
    fn default() -> Self {
        Self { directory: LETS_ENCRYPT.into(), email: None, accept_terms: false }
    }
}

impl Default for QuotasConfig {
    fn default() -> Self {
        Self { storage: None, cpu: None, mail: 10_000, logs: None }
    }
}

impl Default for TelemetryConfig {
    fn default() -> Self {
        Self {
            request_log: true,
            request_metrics: true,
            traces_per_second: None,
            requested_traces_per_second: 100.0,
            otlp_endpoint: None,
            otlp_headers: BTreeMap::new(),
        }
    }
}

impl TryFrom<String> for AddressRange {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        let range = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        range
            .map(Self)
            .map_err(|_| "write an address such as \"10.0.0.5\", or a range such as \"10.0.0.0/8\"")
    }
}

impl AcmeConfig {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            self.directory.parse::<Uri>().is_ok_and(|url| url.scheme_str() == Some("https")),
            "under [acme], `directory` must be a URL that starts with https://"
        );
        ensure!(
            self.accept_terms,
            "under [acme], set `accept_terms = true` once you agree to the certificate authority's terms"
        );
        Ok(())
    }
}

impl QuotasConfig {
    pub(super) fn defaults(&self) -> [(Resource, Option<u64>); 4] {
        [
            (Resource::Storage, self.storage.map(|size| size.0)),
            (Resource::Cpu, self.cpu.map(|time| time.as_millis() as u64)),
            (Resource::Mail, Some(self.mail)),
            (Resource::Logs, self.logs.map(|size| size.0)),
        ]
    }
}

impl TelemetryConfig {
    pub(super) fn check(&self) -> Result<()> {
        let rates = self.traces_per_second.into_iter().chain([self.requested_traces_per_second]);
        ensure!(
            rates.into_iter().all(|rate| (0.0..=TRACES_PER_SECOND_MAX).contains(&rate)),
            "`traces_per_second` and `requested_traces_per_second` must be from 0 to {TRACES_PER_SECOND_MAX}"
        );
        self.collector().map(drop)
    }

    /// Like OpenTelemetry's SDKs, it takes the collector's base URL, or that of its traces.
    pub fn collector(&self) -> Result<Option<(Uri, HeaderMap)>> {
        let Some(endpoint) = &self.otlp_endpoint else { return Ok(None) };
        let url = format!("{}{OTLP_PATH}", endpoint.trim().trim_end_matches('/').trim_end_matches(OTLP_PATH));
        let url = url.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.context("`otlp_endpoint` must be a URL such as \"http://localhost:4318\"")?;
        let mut headers = HeaderMap::new();
        for (name, value) in &self.otlp_headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            headers
                .extend([header.with_context(|| format!("in `otlp_headers`, {name:?} is no valid header"))?]);
        }
        Ok(Some((url, headers)))
    }
}

fn some_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    duration(deserializer).map(Some)
}
