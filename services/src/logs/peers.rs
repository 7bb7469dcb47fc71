//! Makes a read of the log complete across a cluster, whose nodes' clocks may differ.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use gale_chubby::Cluster;
use gale_machine::{Micros, uninterrupted};
use gale_network::{CallError, Offer};
use tokio::time::timeout;

use super::Shared;

/// A reader who follows the log misses what a node stores later than this.
const WAIT_FOR_PEER_MAX: Duration = Duration::from_secs(1);

gale_network::service! {
    trait LogService at "logs", fails with CallError {
        /// Stores all that it has. Its later rows come after `cut`, and after the time that it gives.
        async fn flush(&self, cut: Micros) -> Micros;
    }
}

struct Server(Weak<Shared>);

#[async_trait]
impl LogService for Server {
    async fn flush(&self, cut: Micros) -> Result<Micros, CallError> {
        let shared = self.0.upgrade().ok_or_else(|| CallError::Undelivered("it is stopping".into()))?;
        Ok(uninterrupted(async move { shared.flush().await.pass(cut.max(shared.now())) }).await)
    }
}

pub(super) fn offer(shared: &Arc<Shared>) -> Offer {
    shared
        .table
        .bigtable()
        .cluster()
        .network()
        .offer::<dyn LogService>(Arc::new(Server(Arc::downgrade(shared))))
}

/// Gives a time that divides the rows: all earlier ones are stored, and they have every entry until now.
pub(super) async fn flush_all(cluster: &Cluster) -> Micros {
    if cluster.is_alone() {
        return Micros::MAX;
    }
    let roster = cluster.roster();
    let round = async |cut| {
        let nodes = roster
            .members
            .iter()
            .flat_map(|member| cluster.network().reach::<dyn LogService>(member.address));
        join_all(nodes.map(|node| timeout(WAIT_FOR_PEER_MAX, async move { node.flush(cut).await }))).await
    };
    let cut = round(0).await.into_iter().flatten().flatten().max().unwrap_or_else(|| cluster.clock().now());
    round(cut).await;
    cut
}
