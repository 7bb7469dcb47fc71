//! The admin token: a JWT, signed with a secret that the catalog keeps.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use headers::authorization::Bearer;
use headers::{Authorization, HeaderMapExt};
use http::HeaderMap;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;

const AUDIENCE: &str = "gale-admin";

#[derive(Serialize, Deserialize)]
struct Claims {
    aud: String,
    sub: String,
}

pub struct Tokens {
    key: DecodingKey,
    validation: Validation,
}

impl Tokens {
    /// Gives the token in `file`. If there is none it writes one. On a single node, earlier ones then
    /// stop working.
    pub async fn open(catalog: &Catalog, file: &Path, is_alone: bool) -> Result<(Self, String)> {
        if let (Some(secret), Ok(token)) = (catalog.token_secret().await?, std::fs::read_to_string(file)) {
            let tokens = Self::checking(&secret)?;
            if tokens.accepts(token.trim()) {
                return Ok((tokens, token.trim().into()));
            }
        }
        let mut secret = [0; 32];
        getrandom::fill(&mut secret)?;
        match is_alone {
            true => catalog.set_token_secret(secret).await?,
            false => secret = catalog.agree_on_token_secret(secret).await?,
        }
        let claims = Claims { aud: AUDIENCE.into(), sub: "admin".into() };
        let token = jsonwebtoken::encode(
            &Header::new(Algorithm::HS256),
            &claims,
            &EncodingKey::from_secret(&secret)?,
        )?;
        write_private(file, &token).with_context(|| format!("cannot write {}", file.display()))?;
        Ok((Self::checking(&secret)?, token))
    }

    /// Gives the cause of a refusal.
    pub fn check(&self, headers: &HeaderMap) -> Result<(), String> {
        let cause = match headers.typed_get::<Authorization<Bearer>>() {
            Some(bearer) if self.accepts(bearer.token()) => return Ok(()),
            Some(_) => "the node refused the token",
            None => "the request has no token",
        };
        Err(format!("{cause}; the right one is in `admin-token`, in the node's data folder"))
    }

    fn accepts(&self, token: &str) -> bool {
        jsonwebtoken::decode::<Claims>(token, &self.key, &self.validation).is_ok()
    }

    fn checking(secret: &[u8]) -> Result<Self> {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_audience(&[AUDIENCE]);
        validation.set_required_spec_claims(&["aud"]);
        Ok(Self { key: DecodingKey::from_secret(secret)?, validation })
    }
}

fn write_private(file: &Path, token: &str) -> std::io::Result<()> {
    let folder = file.parent().unwrap_or(Path::new("."));
    // A temporary file is made with mode 0600.
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(token.as_bytes())?;
    draft.persist(file)?.sync_all()?;
    std::fs::File::open(folder)?.sync_all()
}
