//! Deletes contents that no blob has. A marker is stored before any of them are, and outlives them,
//! so that a crash at any point leaves nothing that a sweep cannot find.

use futures_util::{StreamExt, TryStreamExt, stream};
use gale_entities::{Key, Mutation, Select, Versioned};
use gale_machine::{Micros, random_id};
use serde::{Deserialize, Serialize};

use super::{Blobs, PACKED, Record, by_name, first_key_at, tickets};
use crate::Result;
use crate::records::{if_at, name_of};

pub(super) const LOOSE: &str = "Loose";
const SWEPT_PER_PAGE: u32 = 500;
const DISCARDED_AT_ONCE: usize = 16;

#[derive(Serialize, Deserialize)]
pub(super) struct Marker {
    /// Each one differs, so that writing it again gives it a new version.
    nonce: u64,
    pub parking: Option<Parking>,
}

/// Of contents that belong to a job.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Parking {
    pub job: String,
    /// Once they are whole.
    pub record: Option<Record>,
}

/// Discards the contents when it is dropped, unless they have become a blob.
pub struct Unclaimed {
    pub blobs: Blobs,
    pub key: String,
    /// The marker's, once that is known to be stored.
    pub version: Micros,
    pub is_claimed: bool,
}

impl Blobs {
    /// Deletes what writes that began before `began_before` have left. One that is still under way,
    /// on any node, then fails. It leaves what belongs to jobs.
    pub async fn sweep(&self, began_before: Micros) -> Result<()> {
        self.discard_all(began_before, |job| job.is_none()).await?;
        let (mut after, expired_before) = (None, tickets::forgotten_before(self.app.context.now()));
        while let Some(ids) = self.next_names(tickets::SPENT, &mut after, expired_before).await? {
            self.records.commit(ids.iter().map(|id| Mutation::delete(tickets::key(id))).collect()).await?;
        }
        Ok(())
    }

    /// `is_unwanted` is given the job that each belongs to.
    pub(crate) async fn discard_all(
        &self,
        began_before: Micros,
        is_unwanted: impl Fn(Option<&str>) -> bool,
    ) -> Result<()> {
        let (mut after, before) = (None::<String>, first_key_at(began_before));
        loop {
            let (query, mut keys) =
                (by_name(LOOSE, after.take().as_deref(), Some(&before), SWEPT_PER_PAGE), Vec::new());
            let note = |found: &Versioned| {
                let (Marker { parking, .. }, key) = (self.records.decode(found)?, name_of(&found.entity.key));
                keys.extend(
                    is_unwanted(parking.as_ref().map(|parking| &*parking.job)).then(|| key.to_owned()),
                );
                after = Some(key.into());
                Ok(())
            };
            self.records.visit(query, note).await?;
            let discards = stream::iter(keys).map(|key| async move { self.discard(&key).await });
            discards.buffer_unordered(DISCARDED_AT_ONCE).try_collect::<()>().await?;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    pub(super) fn mark_loose(&self, key: &str, parking: Option<Parking>) -> Mutation {
        self.records.put(marker(key), &Marker { nonce: random_id(), parking })
    }

    pub(super) async fn discard_or_leave(&self, key: &str) {
        if let Err(error) = self.discard(key).await {
            tracing::warn!("the contents of the blob {key} will be deleted later: {error}");
        }
    }

    async fn discard(&self, key: &str) -> Result<()> {
        let database = &self.records.database;
        let Some(found) = database.reader(None).await?.lookup(&[marker(key)]).await?.pop().flatten() else {
            return Ok(());
        };
        // Their writer needs the marker's version to claim them, so after this it cannot.
        if database.commit(vec![if_at(found.version, self.mark_loose(key, None))]).await?.outcomes[0]
            .conflicted
        {
            return Ok(());
        }
        // A backup may yet read it. The marker stays, for a later sweep.
        if database.pins().await?.iter().any(|pin| pin.starts_with(crate::dump::PIN_PREFIX)) {
            return Ok(());
        }
        self.app.shared.gfs.delete(&self.path_of(key)).await?;
        Ok(self.records.commit([marker(key), Key::root(PACKED, key)].map(Mutation::delete).into()).await?)
    }

    async fn next_names(
        &self,
        kind: &str,
        after: &mut Option<String>,
        before: Micros,
    ) -> Result<Option<Vec<String>>> {
        let mut query = by_name(kind, after.as_deref(), Some(&first_key_at(before)), SWEPT_PER_PAGE);
        query.select = Select::Keys;
        let mut names = Vec::<String>::new();
        let note = |found: &Versioned| {
            names.push(name_of(&found.entity.key).into());
            Ok(())
        };
        self.records.visit(query, note).await?;
        *after = names.last().cloned();
        Ok(after.is_some().then_some(names))
    }
}

pub fn marker(key: &str) -> Key {
    Key::root(LOOSE, key)
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        if let (false, Ok(runtime)) = (self.is_claimed, tokio::runtime::Handle::try_current()) {
            let (blobs, key) = (self.blobs.clone(), std::mem::take(&mut self.key));
            runtime.spawn(async move { blobs.discard_or_leave(&key).await });
        }
    }
}
