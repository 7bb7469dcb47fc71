//! Shares: the parts into which memcache's keys and the apps' queues and cron tables are divided, so
//! that each has one owner. The scheduler grants them, and this is a node's view of its grants.
//!
//! A node that is asked to give up a share first winds down the work in it, and then lets go.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use gale_chubby::{Cluster, Tenure, TenureId};
use gale_network::Address;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{Code, Error, Result};

/// Enough to give each of a thousand nodes a few.
const SHARES_IN_CLUSTER: usize = 4096;
/// Well under the margin by which a holder gives up its lease early.
const CHECK_LEASE_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub holder: TenureId,
    pub address: Address,
    /// It differs from that of every earlier grant of the share.
    pub serial: u64,
    pub is_ending: bool,
}

pub struct Shares {
    cluster: Cluster,
    /// How long the work in a share may take to end, after which it is cut off.
    wind_down_max: Duration,
    table: RwLock<Vec<(Grant, Option<Arc<Hold>>)>>,
    holds_taken: AtomicU32,
    released: Arc<Notify>,
}

/// This node's possession of one share, under one grant.
pub(crate) struct Hold {
    /// No other hold of this process has the same.
    pub number: u32,
    pub winding_down: CancellationToken,
    pub ended: CancellationToken,
    pub work: TaskTracker,
    deliveries: AtomicU32,
    /// A node that is alone can have no rival.
    tenure: Option<Arc<Tenure>>,
}

pub(crate) enum Holder {
    Here(Arc<Hold>),
    At(Address),
    Nobody,
}

/// The share counts as busy while this lives.
pub(crate) struct Delivering<'a>(&'a AtomicU32);

impl Shares {
    pub fn new(cluster: Cluster, wind_down_max: Duration) -> Arc<Self> {
        let (table, holds_taken, released) = Default::default();
        Arc::new(Self { cluster, wind_down_max, table, holds_taken, released })
    }

    pub fn count(&self) -> usize {
        if self.cluster.is_alone() { 1 } else { SHARES_IN_CLUSTER }
    }

    pub fn follow(&self, grants: &[Grant]) {
        let (tenure, mut table) = (self.cluster.tenure().ok(), self.table.write());
        let mut before = std::mem::take(&mut *table).into_iter();
        for &grant in grants {
            let own = tenure.as_ref().filter(|tenure| tenure.id == grant.holder);
            let hold = match before.next() {
                Some((old, Some(hold))) if own.is_some() && old.serial == grant.serial => Some(hold),
                other => {
                    other.and_then(|(_, hold)| hold).inspect(|hold| hold.end());
                    own.map(|tenure| self.take_hold(tenure))
                }
            };
            hold.iter().filter(|_| grant.is_ending).for_each(|hold| self.wind_down(hold));
            table.push((grant, hold));
        }
        before.filter_map(|(_, hold)| hold).for_each(|hold| hold.end());
    }

    /// Each with the serial of its grant.
    pub fn released(&self) -> Vec<(u16, u64)> {
        self.select(|share, grant, hold| hold.ended.is_cancelled().then_some((share, grant.serial)))
    }

    /// Returns when [`released`](Self::released) has more.
    pub async fn until_released(&self) {
        self.released.notified().await
    }

    /// Those in which a task or a job is running.
    pub fn busy(&self) -> Vec<u16> {
        self.select(|share, _, hold| (hold.deliveries.load(Relaxed) > 0).then_some(share))
    }

    /// How many the scheduler counts as this node's.
    pub fn granted(&self) -> usize {
        self.select(|_, _, _| Some(())).len()
    }

    pub(crate) fn holds(&self) -> Vec<Arc<Hold>> {
        self.select(|_, _, hold| (!hold.ended.is_cancelled()).then(|| hold.clone()))
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// `hash` must be the same on every node.
    pub(crate) fn holder_of(&self, hash: u64) -> Holder {
        let table = self.table.read();
        match table.get((hash % table.len().max(1) as u64) as usize) {
            Some((_, Some(hold))) if !hold.ended.is_cancelled() => Holder::Here(hold.clone()),
            Some((grant, None)) if grant.address != self.cluster.network().address() => {
                Holder::At(grant.address)
            }
            _ => Holder::Nobody,
        }
    }

    fn select<T>(&self, choose: impl Fn(u16, &Grant, &Arc<Hold>) -> Option<T>) -> Vec<T> {
        let table = self.table.read();
        (0..).zip(&*table).filter_map(|(share, (grant, hold))| choose(share, grant, hold.as_ref()?)).collect()
    }

    fn take_hold(&self, tenure: &Arc<Tenure>) -> Arc<Hold> {
        let (winding_down, ended, work, deliveries) = Default::default();
        let (number, tenure) = (self.holds_taken.fetch_add(1, Relaxed), Some(tenure.clone()));
        Arc::new(Hold {
            number,
            winding_down,
            ended,
            work,
            deliveries,
            tenure: tenure.filter(|_| !self.cluster.is_alone()),
        })
    }

    fn wind_down(&self, hold: &Arc<Hold>) {
        if hold.winding_down.is_cancelled() {
            return;
        }
        hold.winding_down.cancel();
        let (hold, time_max, released) = (hold.clone(), self.wind_down_max, self.released.clone());
        tokio::spawn(async move {
            let _ = tokio::time::timeout(time_max, hold.until_idle()).await;
            hold.end();
            released.notify_one();
        });
    }
}

impl Hold {
    /// If so, no other node has had the share since this one took it.
    pub fn is_valid(&self) -> bool {
        !self.ended.is_cancelled() && self.tenure.as_ref().is_none_or(|tenure| tenure.session.is_held())
    }

    pub fn confirm(&self) -> Result<()> {
        if self.is_valid() { Ok(()) } else { Err(between_holders()) }
    }

    pub async fn until_invalid(&self) {
        while self.is_valid() {
            tokio::time::sleep(CHECK_LEASE_EVERY).await;
        }
    }

    pub async fn until_idle(&self) {
        self.work.close();
        self.work.wait().await;
    }

    pub fn delivering(&self) -> Delivering<'_> {
        self.deliveries.fetch_add(1, Relaxed);
        Delivering(&self.deliveries)
    }

    fn end(&self) {
        self.winding_down.cancel();
        self.ended.cancel();
    }
}

impl Drop for Delivering<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

pub(crate) fn between_holders() -> Error {
    Code::Unavailable.because("no node is in charge of that just now; try again")
}

/// Repeats a call that did nothing, for as long as a failover may take.
pub(crate) async fn patiently<T, F: Future<Output = Result<T>>>(
    cluster: &Cluster,
    attempt: impl Fn() -> F,
) -> Result<T> {
    let mut patience = cluster.patience();
    loop {
        match attempt().await {
            Err(error) if error.code == Code::Unavailable && patience.wait().await => (),
            outcome => return outcome,
        }
    }
}
