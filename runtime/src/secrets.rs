//! An app's secrets, which its record holds sealed.

use std::sync::Arc;

use crate::api::SECRET_BYTES_MAX;
use crate::catalog::{AppRecord, Secret};
use crate::changes::edit_app;
use crate::error::{Error, Result};
use crate::platform::Platform;
use crate::sealing::Keyring;

const SECRETS_MAX: usize = 100;
const NAME_BYTES_MAX: usize = 128;
/// Every sandbox gets a copy.
const ALL_BYTES_MAX: usize = 128 << 10;

pub async fn set(platform: Arc<Platform>, app: String, name: String, value: String) -> Result<()> {
    check_name(&name)?;
    if value.len() > SECRET_BYTES_MAX || value.contains('\0') {
        return Err(Error::Invalid(format!(
            "a secret is text of at most {} KiB with no NUL; encode any other value, as base64 for one",
            SECRET_BYTES_MAX >> 10
        )));
    }
    let sealed = platform.keyring.seal(&purpose(&app, &name), value.as_bytes());
    let secret = Secret { sealed, size_bytes: value.len(), changed: platform.now() };
    edit_app(platform, app, move |app| {
        app.secrets.insert(name, secret);
        let size_bytes: usize = app.secrets.values().map(|secret| secret.size_bytes).sum();
        if app.secrets.len() > SECRETS_MAX || size_bytes > ALL_BYTES_MAX {
            let all_kib = ALL_BYTES_MAX >> 10;
            return Err(Error::Invalid(format!(
                "an app may have {SECRETS_MAX} secrets, of {all_kib} KiB in all"
            )));
        }
        Ok(())
    })
    .await
}

/// It does not repeat the name, which may be a value that was typed in the wrong place.
pub fn check_name(name: &str) -> Result<()> {
    if gale_manifest::is_variable_name(name) && !name.starts_with("GAE") && name.len() <= NAME_BYTES_MAX {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "a secret's name has up to {NAME_BYTES_MAX} letters, digits and `_`, and starts with neither a digit nor `GAE`"
    )))
}

/// By name. An app does not run with one missing, since it might take that to mean no password.
pub fn values_of(keyring: &Keyring, app: &AppRecord) -> std::result::Result<Vec<(String, String)>, String> {
    let open = |(name, secret): (&String, &Secret)| {
        let plain = keyring.unseal(&purpose(&app.id, name), &secret.sealed);
        let value = plain.and_then(|plain| String::from_utf8(plain).ok()).ok_or_else(|| {
            format!("this node lacks the key of the secret {name}; add it to `secrets_keys`, or set the secret again")
        });
        Ok((name.clone(), value?))
    };
    app.secrets.iter().map(open).collect()
}

/// Seals them for the app `id` under `to`. Gives the names of those that `from` does not open.
pub fn reseal(app: &mut AppRecord, from: &Keyring, to: &Keyring, id: &str) -> Vec<String> {
    let mut unopened = Vec::new();
    for (name, secret) in &mut app.secrets {
        match from.unseal(&purpose(&app.id, name), &secret.sealed) {
            Some(plain) => secret.sealed = to.seal(&purpose(id, name), &plain),
            None => unopened.push(name.clone()),
        }
    }
    unopened
}

/// After this, the node's other keys can be thrown away.
pub async fn move_to_first_key(platform: &Arc<Platform>) -> Result<()> {
    for routes in platform.apps.all() {
        let (node, id) = (platform.clone(), routes.record.id.clone());
        if routes.record.secrets.values().any(|secret| node.keyring.has_older_key_of(&secret.sealed)) {
            let edit = move |app: &mut AppRecord| Ok(reseal(app, &node.keyring, &node.keyring, &id));
            edit_app(platform.clone(), routes.record.id.clone(), edit).await?;
        }
    }
    Ok(())
}

fn purpose(app: &str, name: &str) -> String {
    format!("secret {app}/{name}")
}
