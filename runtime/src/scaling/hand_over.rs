//! A node that is asked to stop first passes its work to the others, and serves meanwhile.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::capacities;
use crate::platform::Platform;
use crate::storage::NODES_MIN;

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// Long enough for the next node to take the lead from one that has just stopped.
const WITHOUT_SCHEDULER_MAX: Duration = Duration::from_secs(2);
/// For load balancers to notice, and for clients to leave the connections that they keep open.
const SERVE_ON_FOR_MIN: Duration = Duration::from_secs(2);
const WAIT_FOR_PEER_MAX: Duration = Duration::from_secs(1);

/// Returns once the node has no instance, share or tablet, or no node is there to take them.
pub async fn hand_over(platform: &Platform) {
    let (cluster, began) = (platform.cluster(), Instant::now());
    platform.hosts.begin_stopping();
    let others_stay = || {
        let roster = cluster.roster();
        roster.members.iter().filter(|member| member.node != cluster.node() && !member.is_draining).count()
    };
    let moves_tablets = cluster.is_member()
        && others_stay() >= NODES_MIN
        && cluster.set_draining(cluster.node(), true).await.is_ok();
    let mut last_heard = Instant::now();
    while cluster.is_member() && others_stay() > 0 && last_heard.elapsed() < WITHOUT_SCHEDULER_MAX {
        let has_work = platform.view.borrow().has_work_for(cluster.network().address());
        let waits_for_tablets = moves_tablets && others_stay() >= NODES_MIN;
        if !(has_work || (waits_for_tablets && has_tablets(platform).await)) {
            return sleep_until(began + SERVE_ON_FOR_MIN).await;
        }
        match capacities(cluster).await {
            Some(takers) if takers.is_empty() => return,
            Some(_) => last_heard = Instant::now(),
            None => (),
        }
        sleep(LOOK_EVERY).await;
    }
}

async fn has_tablets(platform: &Platform) -> bool {
    let all = platform.bigtable.tablets(WAIT_FOR_PEER_MAX).await;
    all.iter().any(|(node, tablets)| *node == platform.cluster().node() && !tablets.is_empty())
}
