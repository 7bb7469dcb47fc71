//! A placement as Chubby stores it: in pages, so that a change rewrites little. The last page has the
//! grants, and each of the others the versions whose ids fall to it.

use gale_machine::{Format, FormatError};
use gale_services::shares::Grant;
use serde::{Deserialize, Serialize};

use crate::placement::Placed;
use crate::{Placement, Site, VersionId};

const FORMAT: Format = Format { name: "page of the placement", version: 1 };
const VERSION_PAGES: usize = 256;
pub const PAGES: usize = VERSION_PAGES + 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Page {
    /// In order of id.
    pub versions: Vec<(VersionId, Vec<Site>)>,
    pub grants: Vec<Grant>,
}

pub fn page_of(version: VersionId) -> usize {
    (version.0 % VERSION_PAGES as u64) as usize
}

impl Page {
    pub const OF_GRANTS: usize = VERSION_PAGES;

    pub fn sites(&self, version: VersionId) -> &[Site] {
        let found = self.versions.binary_search_by_key(&version, |(id, _)| *id);
        found.map_or(&[], |index| &self.versions[index].1)
    }

    pub fn encode(&self) -> Vec<u8> {
        FORMAT.encode(self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        FORMAT.decode(bytes)
    }
}

impl Placement {
    pub fn to_pages(&self) -> Vec<Page> {
        let mut pages = vec![Page::default(); PAGES];
        self.all_sites().for_each(|(id, sites)| pages[page_of(id)].versions.push((id, sites.into())));
        pages[Page::OF_GRANTS].grants.clone_from(&self.grants);
        pages
    }

    pub fn from_pages(pages: impl IntoIterator<Item = Page>) -> Self {
        let mut placement = Self::default();
        for Page { versions, grants } in pages {
            let placed = versions.into_iter().map(|(id, sites)| (id, Placed { sites, history: None }));
            placement.versions.extend(placed);
            placement.grants.extend(grants);
        }
        placement
    }
}
