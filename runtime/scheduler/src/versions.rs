//! Every version that has code, kept so that a round passes the idle ones by.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Scaling, VersionId};

#[derive(Clone, Copy)]
pub struct Version {
    pub scaling: Scaling,
    pub has_traffic: bool,
}

#[derive(Default)]
pub struct Versions {
    pub(crate) all: BTreeMap<VersionId, Version>,
    /// Those that have instances even without requests.
    pub(crate) always_on: BTreeSet<VersionId>,
}

impl Versions {
    pub fn insert(&mut self, id: VersionId, version: Version) {
        self.all.insert(id, version);
        match version.has_traffic && version.scaling.floor() > 0 {
            true => self.always_on.insert(id),
            false => self.always_on.remove(&id),
        };
    }
}
