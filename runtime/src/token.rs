//! Tokens are JWTs, signed with a secret that the catalog keeps: the admin's, and those for one app.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use gale_entities::OwnerId;
use headers::authorization::Bearer;
use headers::{Authorization, HeaderMapExt};
use http::HeaderMap;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};

use crate::platform::Platform;

const ADMIN_AUDIENCE: &str = "gale-admin";
const APP_AUDIENCE: &str = "gale-app";

#[derive(Serialize, Deserialize)]
struct Claims {
    aud: String,
    sub: String,
}

#[derive(PartialEq)]
pub enum Holder {
    Admin,
    /// With the id of the token's record, which says what it may do.
    App(OwnerId, u64),
}

pub struct Tokens {
    signing_key: EncodingKey,
    key: DecodingKey,
    validation: Validation,
}

impl Tokens {
    /// Gives the token in `file`. If there is none it writes one. On a single node, all earlier ones then
    /// stop working.
    pub async fn open(platform: &Platform, file: &Path) -> Result<(Self, String)> {
        let catalog = &platform.catalog;
        if let (Some(secret), Ok(token)) = (catalog.token_secret().await?, std::fs::read_to_string(file)) {
            let tokens = Self::with(&secret)?;
            if tokens.read(token.trim()) == Some(Holder::Admin) {
                return Ok((tokens, token.trim().into()));
            }
        }
        let mut secret = [0; 32];
        getrandom::fill(&mut secret)?;
        if platform.cluster().is_alone() {
            platform.app_tokens.erase(None).await?;
            catalog.set_token_secret(secret).await?;
        } else {
            secret = catalog.agree_on_token_secret(secret).await?;
        }
        let tokens = Self::with(&secret)?;
        let token = tokens.sign(Holder::Admin)?;
        write_private(file, &token).with_context(|| format!("cannot write {}", file.display()))?;
        Ok((tokens, token))
    }

    pub fn sign(&self, holder: Holder) -> Result<String> {
        let (audience, sub) = match holder {
            Holder::Admin => (ADMIN_AUDIENCE, "admin".into()),
            Holder::App(owner, id) => (APP_AUDIENCE, format!("{:x}/{id:x}", owner.0)),
        };
        Ok(jsonwebtoken::encode(
            &Header::new(Algorithm::HS256),
            &Claims { aud: audience.into(), sub },
            &self.signing_key,
        )?)
    }

    /// Gives the cause of a refusal.
    pub fn holder(&self, headers: &HeaderMap) -> Result<Holder, String> {
        let holder = match headers.typed_get::<Authorization<Bearer>>() {
            Some(bearer) => self.read(bearer.token()).ok_or("the node refused the token"),
            None => Err("the request has no token"),
        };
        holder.map_err(with_advice)
    }

    /// Passes only the admin's.
    pub fn check(&self, headers: &HeaderMap) -> Result<(), String> {
        match self.holder(headers)? {
            Holder::Admin => Ok(()),
            Holder::App(..) => Err(with_advice("the token is only for an app's data")),
        }
    }

    fn read(&self, token: &str) -> Option<Holder> {
        let Claims { aud, sub } = jsonwebtoken::decode(token, &self.key, &self.validation).ok()?.claims;
        if aud == ADMIN_AUDIENCE {
            return Some(Holder::Admin);
        }
        let (owner, id) = sub.split_once('/')?;
        Some(Holder::App(OwnerId(u64::from_str_radix(owner, 16).ok()?), u64::from_str_radix(id, 16).ok()?))
    }

    fn with(secret: &[u8]) -> Result<Self> {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_audience(&[ADMIN_AUDIENCE, APP_AUDIENCE]);
        validation.set_required_spec_claims(&["aud"]);
        Ok(Self {
            signing_key: EncodingKey::from_secret(secret)?,
            key: DecodingKey::from_secret(secret)?,
            validation,
        })
    }
}

fn with_advice(cause: &str) -> String {
    format!("{cause}; the right one is in `admin-token`, in the node's data folder")
}

fn write_private(file: &Path, token: &str) -> std::io::Result<()> {
    let folder = file.parent().unwrap_or(Path::new("."));
    // A temporary file is made with mode 0600.
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(token.as_bytes())?;
    draft.persist(file)?.sync_all()?;
    std::fs::File::open(folder)?.sync_all()
}
