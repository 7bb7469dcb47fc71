//! The tokens that `gale tokens create` makes. One is `gale_ID_SECRET`, and only its digest is stored.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use gale_entities::{Datastore, Key, Mutation};
use gale_machine::{Format, Micros, random_bytes};
use gale_services::records::Records;
use gale_services::tables::Rights;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::Digest;
use crate::api::Role;
use crate::catalog::PLATFORM;
use crate::error::Result;

const FORMAT: Format = Format { name: "token record", version: 1 };
const KIND: &str = "Token";
const PREFIX: &str = "gale_";
/// A node trusts what it has read of a token for this long, and revoking one waits that out.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const REMEMBERED_MAX: usize = 10_000;
/// So that whoever comes with it is told why it fails.
const KEPT_AFTER_EXPIRY: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    pub id: u64,
    pub digest: Digest,
    pub name: String,
    pub created: Micros,
    pub created_by: String,
    pub expires: Option<Micros>,
    /// In every app, and in those to come.
    pub everywhere: Option<Role>,
    pub grants: Vec<AppGrant>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AppGrant {
    pub app: String,
    pub serial: u64,
    pub role: Option<Role>,
    pub datastore: bool,
    pub tables: Arc<Rights>,
}

pub struct Tokens {
    records: Records,
    /// Each with when the reading of it began.
    remembered: Cache<u64, (Instant, Option<Arc<Token>>)>,
}

impl Token {
    pub fn new_text(id: u64) -> String {
        format!("{PREFIX}{id:016x}_{}", hex::encode(random_bytes::<32>()))
    }

    pub fn shown_id(&self) -> String {
        format!("{:016x}", self.id)
    }

    pub fn title(&self) -> String {
        format!("{} ({})", if self.name.is_empty() { "unnamed" } else { &self.name }, self.shown_id())
    }

    pub fn has_expired(&self, now: Micros) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    pub fn is_void(&self) -> bool {
        self.everywhere.is_none() && self.grants.is_empty()
    }
}

impl Tokens {
    pub fn new(datastore: &Datastore) -> Self {
        let records = Records { database: datastore.database(PLATFORM), format: FORMAT };
        Self { records, remembered: Cache::new(REMEMBERED_MAX) }
    }

    pub async fn find(&self, text: &str) -> Result<Option<Arc<Token>>> {
        let id =
            text.strip_prefix(PREFIX).and_then(|rest| u64::from_str_radix(rest.split_once('_')?.0, 16).ok());
        let Some(id) = id else { return Ok(None) };
        let token = match self.remembered.get(&id).filter(|(read, _)| read.elapsed() < TRUSTED_FOR) {
            Some((_, token)) => token,
            None => {
                let (began, token) = (Instant::now(), Box::pin(self.records.get(key_of(id))).await?);
                self.remembered.insert(id, (began, Option::clone(&token)));
                token
            }
        };
        Ok(token.filter(|token| token.digest == Digest::of(text.as_bytes())))
    }

    /// Oldest first.
    pub async fn list(&self) -> Result<Vec<Token>> {
        let mut all: Vec<Token> = self.records.all(KIND, None).await?;
        all.sort_by_key(|token| token.created);
        Ok(all)
    }

    /// Deletes one that is left with no rights. Changing one that exists needs the catalog's lock.
    pub async fn store(&self, token: &Token) -> Result<()> {
        let key = key_of(token.id);
        let mutation = if token.is_void() { Mutation::delete(key) } else { self.records.put(key, token) };
        Ok(self.records.commit(vec![mutation]).await?)
    }

    /// When this returns, no node starts a call under what a token was before.
    pub async fn until_changes_hold(&self) {
        tokio::time::sleep(TRUSTED_FOR).await;
    }

    /// Takes out what can never be used again. `serials` are those of all apps.
    pub async fn sweep(&self, serials: &HashSet<u64>, now: Micros) -> Result<()> {
        for mut token in self.list().await? {
            if token.has_expired(now - KEPT_AFTER_EXPIRY.as_micros() as Micros) {
                self.store(&Token { everywhere: None, grants: Vec::new(), ..token }).await?;
            } else if token.grants.extract_if(.., |grant| !serials.contains(&grant.serial)).count() > 0 {
                self.store(&token).await?;
            }
        }
        Ok(())
    }
}

fn key_of(id: u64) -> Key {
    Key::root(KIND, &*format!("{id:016x}"))
}
