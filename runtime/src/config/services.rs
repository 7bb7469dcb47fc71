//! The tables of `gale.toml` that set up the apps' services.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use gale_services::email::Pattern;
use gale_services::fetch::Exception;
use gale_services::mail::{RelaySettings, Tls};
use gale_services::users::ProviderSettings;
use serde::Deserialize;

use super::duration;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FetchConfig {
    pub allow: Vec<Exception>,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UsersConfig {
    pub admins: Vec<Pattern>,
    pub allow: Option<Vec<Pattern>>,
    #[serde(deserialize_with = "duration")]
    pub session_lifetime: Duration,
    pub oidc: Option<ProviderSettings>,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MailConfig {
    relay: Option<String>,
    tls: Option<Tls>,
    username: Option<String>,
    password: Option<String>,
    #[serde(deserialize_with = "duration")]
    timeout: Duration,
}

/// For one app.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AppConfig {
    pub admins: Vec<Pattern>,
    pub senders: Vec<Pattern>,
}

impl Default for UsersConfig {
    fn default() -> Self {
        Self { admins: Vec::new(), allow: None, session_lifetime: Duration::from_hours(14 * 24), oidc: None }
    }
}

impl Default for MailConfig {
    fn default() -> Self {
        let timeout = Duration::from_secs(60);
        Self { relay: None, tls: None, username: None, password: None, timeout }
    }
}

impl UsersConfig {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            self.allow.is_none() || self.oidc.is_some(),
            "`allow` under [users] limits who may come from a provider, and there is no [users.oidc]"
        );
        Ok(())
    }
}

impl MailConfig {
    pub fn relay(&self) -> Result<Option<RelaySettings>> {
        let username_and_password = match (self.username.clone(), self.password.clone()) {
            (Some(_), None) | (None, Some(_)) => {
                bail!("[mail] needs both `username` and `password`, or neither")
            }
            (username, password) => username.zip(password),
        };
        let Some(relay) = &self.relay else {
            ensure!(
                self.tls.is_none() && username_and_password.is_none(),
                "[mail] has no `relay` to sign in to"
            );
            return Ok(None);
        };
        let (host, port) = (relay.trim().rsplit_once(':'))
            .and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)))
            .filter(|(host, _)| !host.is_empty() && !host.contains(['/', '@', ' ']))
            .context("`relay` must be a host and a port, such as \"smtp.example.com:587\"")?;
        Ok(Some(RelaySettings {
            host: host.into(),
            port,
            tls: self.tls,
            username_and_password,
            timeout: self.timeout,
        }))
    }
}
