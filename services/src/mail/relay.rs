//! One attempt to hand a message to the operator's SMTP relay.

use std::time::Duration;

use gale_machine::blocking;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::{ClientId, Extension};
use lettre::transport::smtp::response::Response;
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::record::Fate;

/// A relay may check the whole message before it answers.
const MESSAGE_TIME_FACTOR: u32 = 10;
const IMPLICIT_TLS_PORT: u16 = 465;
/// The relay wants a sign-in or TLS, which is the operator's to mend and no fault of the message.
const NEEDS_CREDENTIALS: u16 = 530;
const CAUSE_BYTES_MAX: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tls {
    StartTls,
    Implicit,
    None,
}

#[derive(Clone)]
pub struct RelaySettings {
    pub host: String,
    pub port: u16,
    /// By default implicit on port 465, and STARTTLS on any other.
    pub tls: Option<Tls>,
    pub username_and_password: Option<(String, String)>,
    /// For each step of the conversation.
    pub timeout: Duration,
}

pub(super) struct Relay {
    settings: RelaySettings,
    own_name: ClientId,
    tls: OnceCell<TlsParameters>,
}

type SmtpError = lettre::transport::smtp::Error;

impl Relay {
    pub fn new(settings: RelaySettings, domain: &str) -> Self {
        Self { settings, own_name: ClientId::Domain(domain.into()), tls: OnceCell::new() }
    }

    /// Gives each recipient's fate. One that is refused does not keep the message from the others.
    pub async fn send(&self, from: &str, recipients: &[&str], message: &[u8]) -> Vec<Fate> {
        let mut fates = vec![Fate::Untried; recipients.len()];
        let rest = self.converse(from, recipients, message, &mut fates).await.err().unwrap_or(Fate::Accepted);
        fates.into_iter().map(|fate| if fate == Fate::Untried { rest.clone() } else { fate }).collect()
    }

    async fn converse(
        &self,
        from: &str,
        recipients: &[&str],
        message: &[u8],
        fates: &mut [Fate],
    ) -> Result<(), Fate> {
        let RelaySettings { host, port, timeout, .. } = &self.settings;
        let unusable =
            |error| Fate::Deferred(format!("cannot use the relay {host}:{port}: {}", describe(&error)));
        let mut connection = within(*timeout, self.connect()).await?.map_err(unusable)?;
        let has_utf8 = connection.server_info().supports_feature(Extension::SmtpUtfEight);
        let needs_utf8 =
            !(message.is_ascii() && from.is_ascii() && recipients.iter().all(|address| address.is_ascii()));
        if needs_utf8 && !has_utf8 {
            return Err(Fate::Refused("an address is not ASCII, and the relay lacks SMTPUTF8".into()));
        }
        let mut command = async |line: String| within(*timeout, connection.command(line + "\r\n")).await;
        command(format!("MAIL FROM:<{from}>{}", if needs_utf8 { " SMTPUTF8" } else { "" }))
            .await?
            .map_err(judge)?;
        for (address, fate) in recipients.iter().zip(&mut *fates) {
            match command(format!("RCPT TO:<{address}>")).await? {
                Err(error) if error.status().is_some() => *fate = judge(error),
                reply => drop::<Response>(reply.map_err(judge)?),
            }
        }
        if fates.contains(&Fate::Untried) {
            command("DATA".into()).await?.map_err(judge)?;
            // lettre ends the last line itself.
            let message = message.strip_suffix(b"\r\n").unwrap_or(message);
            within(*timeout * MESSAGE_TIME_FACTOR, connection.message(message)).await?.map_err(judge)?;
        }
        // Not awaited, since until the fates are stored a crash would send the message again.
        tokio::spawn(tokio::time::timeout(Duration::from_secs(1), async move { connection.abort().await }));
        Ok(())
    }

    async fn connect(&self) -> Result<AsyncSmtpConnection, SmtpError> {
        let RelaySettings { host, port, tls, username_and_password, .. } = &self.settings;
        let tls = tls.unwrap_or(if *port == IMPLICIT_TLS_PORT { Tls::Implicit } else { Tls::StartTls });
        let parameters = async || {
            let host = host.clone();
            self.tls.get_or_try_init(|| blocking(|| TlsParameters::new(host))).await.cloned()
        };
        let implicit = if tls == Tls::Implicit { Some(parameters().await?) } else { None };
        let mut connection =
            AsyncSmtpConnection::connect_tokio1((&**host, *port), None, &self.own_name, implicit, None)
                .await?;
        if tls == Tls::StartTls {
            connection.starttls(parameters().await?, &self.own_name).await?;
        }
        if let Some((username, password)) = username_and_password.clone() {
            connection.auth(DEFAULT_MECHANISMS, &Credentials::new(username, password)).await?;
        }
        Ok(connection)
    }
}

async fn within<T>(time: Duration, step: impl Future<Output = T>) -> Result<T, Fate> {
    tokio::time::timeout(time, step)
        .await
        .map_err(|_| Fate::Deferred(format!("the relay did not answer in {time:?}")))
}

fn judge(error: SmtpError) -> Fate {
    match error.is_permanent() && error.status().map(u16::from) != Some(NEEDS_CREDENTIALS) {
        true => Fate::Refused(describe(&error)),
        false => Fate::Deferred(describe(&error)),
    }
}

/// A reply as the relay gave it, or else the root cause.
fn describe(error: &SmtpError) -> String {
    let mut cause = std::error::Error::source(error).unwrap_or(error).to_string();
    cause.truncate(cause.floor_char_boundary(CAUSE_BYTES_MAX));
    error.status().map(|code| format!("{code} {cause}")).unwrap_or(cause)
}
