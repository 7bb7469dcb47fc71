//! What the scheduler has decided.

use std::collections::BTreeMap;
use std::time::Duration;

use gale_chubby::TenureId;
use gale_network::Address;
use gale_services::shares::Grant;
use serde::{Deserialize, Serialize};

use crate::history::History;

/// Random, and new for each deploy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VersionId(pub u64);

#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// By share.
    pub grants: Vec<Grant>,
    pub(crate) versions: BTreeMap<VersionId, Placed>,
    pub(crate) balanced_at: Duration,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Placed {
    pub sites: Vec<Site>,
    /// It is not stored. A new scheduler takes every instance for one that has just been needed.
    pub history: Option<History>,
}

/// A version's instances on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub tenure: TenureId,
    pub address: Address,
    pub instances: u32,
    pub state: SiteState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SiteState {
    /// The node is fetching, compiling or warming up the version.
    Starting,
    Ready,
    /// It serves until the sites that replace it are ready.
    Leaving,
    Failing,
    /// It fails by its node's fault, and is replaced. It remains so that the node is not chosen again.
    Unable,
}

impl Placement {
    pub fn sites(&self, version: VersionId) -> &[Site] {
        self.versions.get(&version).map_or(&[], |placed| &placed.sites)
    }

    /// As far as the nodes can see.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.grants == other.grants && self.all_sites().eq(other.all_sites())
    }

    pub fn all_sites(&self) -> impl Iterator<Item = (VersionId, &[Site])> {
        let all = self.versions.iter().map(|(id, placed)| (*id, &placed.sites[..]));
        all.filter(|(_, sites)| !sites.is_empty())
    }
}

impl Site {
    pub fn takes_requests(&self) -> bool {
        matches!(self.state, SiteState::Ready | SiteState::Leaving)
    }

    pub(crate) fn stays(&self) -> bool {
        !matches!(self.state, SiteState::Leaving | SiteState::Unable)
    }
}
