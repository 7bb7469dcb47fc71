//! The records of the tokens that are for one app's data.

use std::sync::Arc;
use std::time::Duration;

use gale_entities::{Datastore, Key, Mutation, OwnerId};
use gale_machine::{Format, Micros};
use gale_services::records::Records;
use gale_services::tables::Rights;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::catalog::PLATFORM;
use crate::error::Result;

const FORMAT: Format = Format { name: "token record", version: 1 };
const KIND: &str = "Token";
/// A node trusts what it has read of a token for this long, and revoking one waits that out.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const REMEMBERED_MAX: usize = 10_000;

#[derive(Serialize, Deserialize)]
pub struct AppToken {
    pub owner: OwnerId,
    pub id: u64,
    pub note: String,
    pub created: Micros,
    pub has_datastore: bool,
    pub tables: Arc<Rights>,
}

pub struct AppTokens {
    records: Records,
    /// Each with when the reading of it began.
    remembered: Cache<u64, (Instant, Option<Arc<AppToken>>)>,
}

impl AppTokens {
    pub fn new(datastore: &Datastore) -> Self {
        let records = Records { database: datastore.database(PLATFORM), format: FORMAT };
        Self { records, remembered: Cache::new(REMEMBERED_MAX) }
    }

    pub async fn find(&self, owner: OwnerId, id: u64) -> Result<Option<Arc<AppToken>>> {
        if let Some((_, token)) = self.remembered.get(&id).filter(|(read, _)| read.elapsed() < TRUSTED_FOR) {
            return Ok(token);
        }
        let (began, token) = (Instant::now(), Box::pin(self.records.get(key_of(owner, id))).await?);
        self.remembered.insert(id, (began, Option::clone(&token)));
        Ok(token)
    }

    /// Oldest first. Without an owner, those of every app.
    pub async fn list(&self, owner: Option<OwnerId>) -> Result<Vec<AppToken>> {
        let mut all: Vec<AppToken> = self.records.all(KIND, owner.map(owner_key)).await?;
        all.sort_by_key(|token| token.created);
        Ok(all)
    }

    pub async fn add(&self, token: &AppToken) -> Result<()> {
        Ok(self.records.commit(vec![self.records.put(key_of(token.owner, token.id), token)]).await?)
    }

    /// When this returns, no node starts a call with the token.
    pub async fn revoke(&self, owner: OwnerId, id: u64) -> Result<()> {
        self.records.commit(vec![Mutation::delete(key_of(owner, id))]).await?;
        tokio::time::sleep(TRUSTED_FOR).await;
        Ok(())
    }

    /// For tokens that no longer work anyway.
    pub async fn erase(&self, owner: Option<OwnerId>) -> Result<()> {
        for token in self.list(owner).await? {
            self.records.commit(vec![Mutation::delete(key_of(token.owner, token.id))]).await?;
        }
        Ok(())
    }
}

fn owner_key(owner: OwnerId) -> Key {
    Key::root("TokenOwner", &*format!("{:016x}", owner.0))
}

fn key_of(owner: OwnerId, id: u64) -> Key {
    owner_key(owner).child(KIND, &*format!("{id:016x}"))
}
