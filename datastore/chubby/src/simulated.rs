//! One cell and one network for several nodes in a process, where a test ends leases at will.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gale_machine::{ManualClock, SimulatedDisk};
use gale_network::{Address, Network, SimulatedNetwork};
use parking_lot::Mutex;

use crate::{
    Cell, Change, Condition, EmbeddedCell, Error, File, LEASE, Listing, Result, Revision, SessionId,
};

#[derive(Clone)]
pub struct SimulatedCluster {
    pub network: SimulatedNetwork,
    pub clock: Arc<ManualClock>,
    pub cell: Arc<dyn Cell>,
    pub cell_disk: SimulatedDisk,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    cut_off: HashSet<usize>,
    sessions: HashMap<usize, Vec<SessionId>>,
}

/// The cell as one node sees it.
struct Connection(SimulatedCluster, usize);

impl SimulatedCluster {
    pub async fn on(cell_disk: SimulatedDisk) -> Result<Self> {
        let cell = EmbeddedCell::open(Arc::new(cell_disk.clone())).await?;
        let clock = Arc::new(ManualClock::starting_at(1_000_000));
        Ok(Self { network: SimulatedNetwork::default(), clock, cell, cell_disk, state: Arc::default() })
    }

    pub fn address(node: usize) -> Address {
        ([127, 0, 0, 1], 1 + node as u16).into()
    }

    pub fn connect(&self, node: usize) -> (Arc<dyn Cell>, Arc<Network>) {
        (Arc::new(Connection(self.clone(), node)), self.network.attach(Self::address(node)))
    }

    /// The node goes on running, and is not told.
    pub async fn cut_off_and_expire(&self, node: usize) -> Result<()> {
        self.network.cut_off(Self::address(node));
        self.expire(node).await
    }

    /// As above, but the node still reaches the others.
    pub async fn expire(&self, node: usize) -> Result<()> {
        self.state.lock().cut_off.insert(node);
        self.clock.advance(LEASE);
        let sessions = self.state.lock().sessions.remove(&node);
        for session in sessions.unwrap_or_default() {
            self.cell.close_session(session).await?;
        }
        Ok(())
    }

    pub fn reconnect(&self, node: usize) {
        self.network.reconnect(Self::address(node));
        self.state.lock().cut_off.remove(&node);
    }
}

impl Connection {
    fn cell(&self) -> Result<&dyn Cell> {
        let is_cut_off = self.0.state.lock().cut_off.contains(&self.1);
        if is_cut_off { Err(Error::Unavailable("this node is cut off".into())) } else { Ok(&*self.0.cell) }
    }
}

#[async_trait]
impl Cell for Connection {
    async fn read(&self, path: &str) -> Result<Option<File>> {
        self.cell()?.read(path).await
    }

    async fn list(&self, prefix: &str) -> Result<Listing> {
        self.cell()?.list(prefix).await
    }

    async fn commit(&self, conditions: Vec<Condition>, changes: Vec<Change>) -> Result<Revision> {
        self.cell()?.commit(conditions, changes).await
    }

    async fn watch(&self, prefix: &str, seen: Revision) -> Result<()> {
        self.cell()?.watch(prefix, seen).await
    }

    async fn open_session(&self, lease: Duration) -> Result<SessionId> {
        let session = self.cell()?.open_session(lease).await?;
        self.0.state.lock().sessions.entry(self.1).or_default().push(session);
        Ok(session)
    }

    async fn renew_session(&self, session: SessionId) -> Result<()> {
        self.cell()?.renew_session(session).await
    }

    async fn close_session(&self, session: SessionId) -> Result<()> {
        self.cell()?.close_session(session).await
    }
}
