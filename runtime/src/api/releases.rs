//! Messages about versions and their traffic.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct VersionSummary {
    pub service: String,
    pub version: String,
    pub deployed: Timestamp,
    /// From 0 to 1.
    pub traffic: f64,
    pub url: String,
}

/// The order of its variants is a stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SplitBy {
    #[default]
    Random,
    Cookie,
    Ip,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrafficChange {
    /// By version. They add up to 1.
    pub shares: BTreeMap<String, f64>,
    #[serde(default)]
    pub split_by: SplitBy,
    /// For each version whose share grows.
    #[serde(default)]
    pub check: HealthCheck,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HealthCheck {
    None,
    /// `GET /` must not end in a 5xx.
    #[default]
    Root,
    /// It must end in a 2xx.
    Path(String),
}

#[derive(Serialize, Deserialize)]
pub struct ServiceTraffic {
    pub service: String,
    pub shares: BTreeMap<String, f64>,
    pub split_by: SplitBy,
}

#[derive(Serialize, Deserialize)]
pub struct TrafficMoved {
    #[serde(flatten)]
    pub traffic: ServiceTraffic,
    /// Files such as `cron.yaml` that the app had and no longer has.
    pub withdrawn: Vec<String>,
    pub warnings: Vec<String>,
}

impl fmt::Display for SplitBy {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

/// For people to read.
pub fn spell_split(shares: &BTreeMap<String, f64>, by: SplitBy) -> String {
    match shares.iter().map(|(name, share)| format!("{name}={share}")).collect::<Vec<_>>() {
        several if several.len() > 1 => format!("{}, by {by}", several.join(" ")),
        _ => shares.keys().cloned().collect(),
    }
}
