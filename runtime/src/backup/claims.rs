//! A backup's pin and a restore's draft each name the work that they are for, so that any node can tell
//! when that has ended without freeing them.

use std::collections::HashSet;
use std::sync::Arc;

use gale_chubby::TenureId;
use gale_entities::OwnerId;
use gale_machine::random_id;
use gale_services::dump::PIN_PREFIX;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::platform::Platform;

/// Those of this node's work that is under way.
#[derive(Default)]
pub struct Claims(Arc<Mutex<HashSet<u64>>>);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Claim {
    tenure: TenureId,
    id: u64,
}

pub struct Held {
    pub claim: Claim,
    all: Arc<Mutex<HashSet<u64>>>,
}

impl Claim {
    pub fn take(platform: &Platform) -> Result<Held> {
        let claim = Self { tenure: platform.cluster().tenure()?.id, id: random_id() };
        platform.claims.0.lock().insert(claim.id);
        Ok(Held { claim, all: platform.claims.0.clone() })
    }

    pub fn pin_name(self) -> String {
        format!("{PIN_PREFIX}{:x}-{:x}", self.tenure.0, self.id)
    }

    fn of_pin(name: &str) -> Option<Self> {
        let (tenure, id) = name.strip_prefix(PIN_PREFIX)?.split_once('-')?;
        Some(Self {
            tenure: TenureId(u64::from_str_radix(tenure, 16).ok()?),
            id: u64::from_str_radix(id, 16).ok()?,
        })
    }

    async fn is_abandoned(self, platform: &Platform) -> Result<bool> {
        Ok(match platform.cluster().tenure()?.id == self.tenure {
            true => !platform.claims.0.lock().contains(&self.id),
            false => platform.cluster().current_roster().await?.tenure(self.tenure).is_none(),
        })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.all.lock().remove(&self.claim.id);
    }
}

pub async fn free_abandoned_pins(platform: &Platform, owner: OwnerId) -> Result<()> {
    let database = platform.datastore.database(owner);
    for name in database.pins().await? {
        if let Some(claim) = Claim::of_pin(&name)
            && claim.is_abandoned(platform).await?
        {
            database.unpin(&name).await?;
        }
    }
    Ok(())
}

/// The caller holds the catalog's lock. Gives whether any restore is still under way.
pub async fn discard_abandoned_drafts(platform: &Platform) -> Result<bool> {
    let mut is_restoring = false;
    for (owner, claim) in platform.catalog.drafts().await? {
        match claim.is_abandoned(platform).await? {
            true => platform.catalog.discard_draft(owner).await?,
            false => is_restoring = true,
        }
    }
    Ok(is_restoring)
}
