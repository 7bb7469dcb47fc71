//! A node's membership. It holds an ephemeral file for as long as its session lasts, which is one
//! tenure. All that it owns ends with the tenure, and it then joins again as a new member.

mod patience;
mod reach;
mod roster;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gale_machine::{BackgroundTask, Clock, random_id};
use gale_network::{CallError, Network, Offer, Service};
pub use patience::Patience;
pub use roster::{Member, NodeId, Roster, TenureId, describe_member};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::session::RETRY_AFTER;
use crate::{Cell, Change, Condition, Error, IS_FENCED, Result, Sequencer, Session};

/// A member with this node's id that outlasts this is not the process that ran here before.
const PREDECESSOR_LASTS_MAX: Duration = Duration::from_secs(12);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

pub struct Tenure {
    pub id: TenureId,
    pub session: Arc<Session>,
    pub sequencer: Sequencer,
}

#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    _running: Arc<([BackgroundTask; 2], Offer)>,
}

struct Shared {
    cell: Arc<dyn Cell>,
    clock: Arc<dyn Clock>,
    network: Arc<Network>,
    node: NodeId,
    rack: Option<String>,
    roster: watch::Sender<Arc<Roster>>,
    tenure: watch::Sender<Option<Arc<Tenure>>>,
    has_left: watch::Sender<bool>,
}

impl Cluster {
    /// Its tasks run on the caller's runtime, which must not be one that runs apps.
    pub async fn join(
        cell: Arc<dyn Cell>,
        clock: Arc<dyn Clock>,
        network: Arc<Network>,
        node: NodeId,
        rack: Option<String>,
    ) -> Result<Self> {
        let echo = reach::offer(&network);
        let (roster, tenure, has_left) = Default::default();
        let shared = Arc::new(Shared { cell, clock, network, node, rack, roster, tenure, has_left });
        let first = shared.begin_tenure(vec![Change::Delete(roster::draining_path(node))]).await?;
        let tasks = [
            BackgroundTask::spawn(shared.clone().follow_roster()),
            BackgroundTask::spawn(shared.clone().stay_a_member(first)),
        ];
        Ok(Self { shared, _running: Arc::new((tasks, echo)) })
    }

    pub fn cell(&self) -> &Arc<dyn Cell> {
        &self.shared.cell
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.shared.clock
    }

    pub fn network(&self) -> &Arc<Network> {
        &self.shared.network
    }

    pub fn node(&self) -> NodeId {
        self.shared.node
    }

    pub fn is_alone(&self) -> bool {
        self.shared.network.is_alone()
    }

    /// A node that is alone has no failover to wait for.
    pub fn patience(&self) -> Patience {
        Patience::of(if self.is_alone() { Duration::ZERO } else { Patience::FAILOVER })
    }

    /// As last heard.
    pub fn roster(&self) -> Arc<Roster> {
        self.shared.roster()
    }

    /// A tenure that was known before this call, and is not in the answer, is over for good.
    pub async fn current_roster(&self) -> Result<Arc<Roster>> {
        self.shared.read_roster().await
    }

    pub async fn until_roster_differs(&self, seen: &Roster) {
        let _ = self.shared.roster.subscribe().wait_for(|roster| roster.members != seen.members).await;
    }

    pub fn leader<S: Service + ?Sized>(&self) -> std::result::Result<Arc<S>, CallError> {
        let leader = self.roster().leader().map(|leader| leader.address);
        self.network().reach(leader.ok_or_else(|| CallError::Undelivered("no node leads".into()))?)
    }

    pub fn tenure(&self) -> Result<Arc<Tenure>> {
        self.shared.tenure.borrow().clone().ok_or(Error::SessionEnded)
    }

    /// False as soon as the lease is in doubt, as it is while the cell does not answer.
    pub fn is_member(&self) -> bool {
        self.tenure().is_ok_and(|tenure| tenure.session.is_held())
    }

    /// Runs `work` anew in each tenure, and drops it at the tenure's end.
    pub fn in_each_tenure<F>(&self, work: impl Fn(Arc<Tenure>) -> F + Send + 'static) -> BackgroundTask
    where
        F: Future<Output = ()> + Send,
    {
        let mut tenures = self.shared.tenure.subscribe();
        BackgroundTask::spawn(async move {
            loop {
                let running = tenures.borrow_and_update().clone().map(&work);
                let running = async {
                    if let Some(running) = running {
                        running.await;
                    }
                    std::future::pending().await
                };
                tokio::select! {
                    changed = tenures.changed() => if changed.is_err() { return },
                    () = running => {}
                }
            }
        })
    }

    pub async fn until_leading(&self, tenure: &Tenure) {
        let leads = |roster: &Arc<Roster>| roster.leader().is_some_and(|leader| leader.tenure == tenure.id);
        let _ = self.shared.roster.subscribe().wait_for(leads).await;
    }

    /// The mark lasts until it is taken off, or the node is started again.
    pub async fn set_draining(&self, node: NodeId, is_draining: bool) -> Result<()> {
        let path = roster::draining_path(node);
        let change = if is_draining { Change::Write(path, Bytes::new()) } else { Change::Delete(path) };
        self.cell().commit(vec![], vec![change]).await?;
        self.current_roster().await.map(drop)
    }

    /// Spares the others the wait for this node's lease.
    pub async fn leave(&self) -> Result<()> {
        self.shared.has_left.send_replace(true);
        self.tenure()?.session.close().await
    }
}

impl Shared {
    fn roster(&self) -> Arc<Roster> {
        self.roster.borrow().clone()
    }

    async fn read_roster(&self) -> Result<Arc<Roster>> {
        let known = self.roster();
        let read = Arc::new(Roster::read(&*self.cell).await?);
        self.roster.send_if_modified(|roster| {
            // A restored cell has lower revisions, so they count only against a read beside this one.
            let is_newer = Arc::ptr_eq(roster, &known) || read.revision > roster.revision;
            is_newer && std::mem::replace(roster, read.clone()).members != read.members
        });
        Ok(read)
    }

    async fn follow_roster(self: Arc<Self>) {
        let mut complaints = Complaints::default();
        loop {
            let watched = async { self.cell.watch(roster::FOLDER, self.read_roster().await?.revision).await };
            if let Err(error) = watched.await {
                complaints.add(format_args!("{error}. Storage stops until it is back"));
                sleep(RETRY_AFTER).await;
            }
        }
    }

    async fn begin_tenure(&self, mut changes: Vec<Change>) -> Result<Arc<Tenure>> {
        let (claim, started) = (roster::member_path(self.node), Instant::now());
        // Nobody revokes another's lease, not even that of the process that ran here before.
        loop {
            let roster = self.read_roster().await?;
            let Some(holder) = roster.node(self.node) else { break };
            if started.elapsed() > PREDECESSOR_LASTS_MAX {
                return Err(Error::Twin(holder.address));
            }
            self.cell.watch(roster::FOLDER, roster.revision).await?;
        }
        let session = Session::open(self.cell.clone(), self.clock.clone()).await?;
        let (id, address) = (TenureId(random_id()), self.network.address());
        let member = Member {
            node: self.node,
            tenure: id,
            address,
            rack: self.rack.clone(),
            release: env!("CARGO_PKG_VERSION").into(),
            is_draining: false,
        };
        changes.push(Change::WriteEphemeral(
            claim.clone(),
            roster::FORMAT.encode(&member).into(),
            session.id(),
        ));
        let revision = self.cell.commit(vec![Condition::Absent(claim.clone())], changes).await?;
        self.read_roster().await?;
        let tenure = Arc::new(Tenure { id, session, sequencer: Sequencer { claim, revision } });
        self.tenure.send_replace(Some(tenure.clone()));
        Ok(tenure)
    }

    async fn stay_a_member(self: Arc<Self>, mut tenure: Arc<Tenure>) {
        loop {
            let cause = tokio::select! {
                () = tenure.session.ended() => "its lease ran out".into(),
                cause = self.until_isolated() => format!("it reaches no other node: {cause}"),
            };
            if !IS_FENCED {
                return;
            }
            self.tenure.send_replace(None);
            let _ = tenure.session.close().await;
            if *self.has_left.borrow() {
                return;
            }
            tracing::warn!("this node is out of the cluster, since {cause}");
            tenure = self.rejoin().await;
            tracing::info!("this node is back in the cluster");
        }
    }

    async fn rejoin(&self) -> Arc<Tenure> {
        let mut complaints = Complaints::default();
        loop {
            let outcome = match self.isolation(&self.roster()).await {
                Some(cause) => Err(cause),
                None => self.begin_tenure(vec![]).await.map_err(|error| error.to_string()),
            };
            match outcome {
                Ok(tenure) => return tenure,
                Err(cause) => complaints.add(format_args!("cannot join the cluster yet: {cause}")),
            }
            sleep(RETRY_AFTER).await;
        }
    }
}

/// Logs the failures of a loop, without filling the log.
#[derive(Default)]
pub struct Complaints(Option<Instant>);

impl Complaints {
    pub fn add(&mut self, complaint: impl std::fmt::Display) {
        if self.0.is_none_or(|last| last.elapsed() >= COMPLAIN_EVERY) {
            tracing::warn!("{complaint}");
            self.0 = Some(Instant::now());
        }
    }
}
