//! How instances come and go. Each node's [`agent`] reports its load to the [`scheduler`], which
//! stores a placement that every node follows.

mod agent;
mod hand_over;
mod hosting;
mod hosts;
mod meter;
mod peers;
mod scheduler;
mod store;
mod view;

use std::sync::Arc;
use std::time::Duration;

use gale_chubby::Cluster;
use gale_machine::BackgroundTask;
use gale_network::{Address, Offer};
use tokio_util::sync::DropGuard;

pub use hand_over::hand_over;
pub use hosts::{Declined, Hosts, Manner};
pub use peers::{
    compile_at_homes, instances_of, is_released_everywhere, most_memory_of, store_spans_everywhere,
};
pub use scheduler::{capacities, decisions_log};
pub use view::{CurrentView, homes_of};

use crate::platform::Platform;

/// A node can serve without its shares, so it does not wait out a scheduler that is missing.
const WAIT_FOR_SHARES_MAX: Duration = Duration::from_secs(5);

/// Dropping it ends the node's part in scaling, and its instances.
pub struct Scaler {
    _loops: [BackgroundTask; 3],
    _peers: Offer,
    _instances: DropGuard,
}

impl Scaler {
    /// The node must have read the catalog.
    pub async fn start(platform: &Arc<Platform>) -> Self {
        let (leader, mut views) = (platform.clone(), platform.view.subscribe());
        let scaler = Self {
            _loops: [
                platform.cluster().in_each_tenure(move |tenure| scheduler::run(leader.clone(), tenure)),
                BackgroundTask::spawn(view::keep_following(platform.clone())),
                BackgroundTask::spawn(agent::run(platform.clone())),
            ],
            _peers: peers::offer(platform),
            _instances: platform.hosts.halt_on_drop(),
        };
        let has_shares = views.wait_for(|_| platform.shares.granted() > 0);
        let _ = tokio::time::timeout(WAIT_FOR_SHARES_MAX, has_shares).await;
        scaler
    }
}

/// A node that is alone has no address.
pub fn name_of(cluster: &Cluster, address: Address) -> String {
    if cluster.is_alone() { "local".into() } else { address.to_string() }
}
