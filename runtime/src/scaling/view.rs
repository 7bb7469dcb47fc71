//! The placement as this node last heard it. It stands for as long as no newer one comes.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use gale_chubby::{Complaints, Revision, Roster};
use gale_network::Address;
use gale_scheduler::{PAGES, Page, Placement, Site, VersionId, page_of};
use tokio::sync::watch;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::store::{self, StoredPage};
use crate::platform::Platform;

const TRY_AGAIN_AFTER: Duration = Duration::from_millis(200);
const HOMES: usize = 3;

pub type CurrentView = watch::Sender<Arc<View>>;

#[derive(Clone)]
pub struct View(Vec<Arc<StoredPage>>);

impl Default for View {
    fn default() -> Self {
        let empty = Arc::new(StoredPage::of(Page::default()));
        Self(vec![empty; PAGES])
    }
}

impl View {
    pub fn sites(&self, version: VersionId) -> &[Site] {
        self.0[page_of(version)].page.sites(version)
    }

    pub fn sites_at(&self, address: Address) -> impl Iterator<Item = (VersionId, &Site)> {
        let versions = self.0.iter().flat_map(|stored| &stored.page.versions);
        versions
            .filter_map(move |(id, sites)| Some((*id, sites.iter().find(|site| site.address == address)?)))
    }

    /// Whether the node has instances or shares.
    pub fn has_work_for(&self, address: Address) -> bool {
        self.grants().page.grants.iter().any(|grant| grant.address == address)
            || self.sites_at(address).next().is_some()
    }

    pub(super) fn to_placement(&self) -> Placement {
        Placement::from_pages(self.0.iter().map(|stored| stored.page.clone()))
    }

    pub(super) async fn caught_up(&self, platform: &Platform) -> gale_chubby::Result<(Self, Revision)> {
        let known = self.0.iter().map(|stored| stored.hash).collect();
        let (changes, revision) = store::read_changes(&**platform.cluster().cell(), known).await?;
        Ok((self.with(changes), revision))
    }

    pub(super) fn with(&self, pages: impl IntoIterator<Item = (usize, StoredPage)>) -> Self {
        let mut view = self.clone();
        pages.into_iter().for_each(|(number, page)| view.0[number] = page.into());
        view
    }

    fn grants(&self) -> &StoredPage {
        &self.0[Page::OF_GRANTS]
    }
}

/// A node that is alone hears from its scheduler directly, so that it starts apps on a full disk too.
pub async fn keep_following(platform: Arc<Platform>) {
    let (cluster, mut complaints) = (platform.cluster(), Complaints::default());
    while !cluster.is_alone() {
        let round = async {
            let known = platform.view.borrow().clone();
            let (view, revision) = known.caught_up(&platform).await?;
            adopt(&platform, view).await;
            store::until_changed(&**cluster.cell(), revision).await
        };
        if let Err(error) = round.await {
            complaints
                .add(format_args!("cannot hear from the scheduler, so its last placement stands: {error}"));
            tokio::time::sleep(TRY_AGAIN_AFTER).await;
        }
    }
}

pub(super) async fn adopt(platform: &Platform, view: View) {
    let has_new_grants = platform.view.borrow().grants().hash != view.grants().hash;
    if has_new_grants {
        platform.shares.follow(&view.grants().page.grants);
        platform.apps.all().iter().for_each(|routes| routes.app.work.resume());
    }
    platform.view.send_replace(view.into());
    if has_new_grants {
        platform.memcache.free_lost_shares().await;
    }
}

/// The nodes that keep a service's code compiled, and start it when it runs nowhere. Every node finds
/// the same ones, in the same order, and a node that joins or leaves changes few.
pub fn homes_of(roster: &Roster, app: &str, service: &str) -> Vec<Address> {
    let name = format!("{service}.{app}");
    let seed = xxh3_64(name.as_bytes());
    let mut members: Vec<_> = roster.members.iter().filter(|member| !member.is_draining).collect();
    members.sort_by_cached_key(|member| Reverse(xxh3_64_with_seed(&member.node.0.to_be_bytes(), seed)));
    members.iter().take(HOMES).map(|member| member.address).collect()
}
