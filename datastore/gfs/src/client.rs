//! A node's part in the file system, and what the layers above call.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use gale_chubby::{Cell, Cluster, Sequencer};
use gale_machine::{BackgroundTask, Clock, Disk, random_id};
use gale_network::{Network, Offer};
use tokio::sync::mpsc;

use crate::chunkserver::{Chunkserver, identity};
use crate::protocol::{ChunkService, MasterService, WriterEpoch};
use crate::{Bucket, Error, FileReader, FileStatus, FileWriter, Health, Inventory, Result, Urgency, master};

/// Where a node keeps chunks.
pub struct Storage {
    pub disk: Arc<dyn Disk>,
    pub inventory: Inventory,
    pub rack: Option<String>,
    pub bucket: Option<Bucket>,
    /// How many sealed chunks keep their files open between reads.
    pub sealed_open_max: usize,
}

/// Paths start with `/`. Folders are only prefixes.
#[derive(Clone)]
pub struct Gfs {
    pub(crate) client: Arc<Client>,
    _running: Arc<([BackgroundTask; 2], Offer)>,
}

pub(crate) struct Client {
    pub cluster: Cluster,
    pub chunkserver: Chunkserver,
}

impl Storage {
    pub fn on(disk: Arc<dyn Disk>) -> Self {
        Self { disk, inventory: Inventory::default(), rack: None, bucket: None, sealed_open_max: 512 }
    }
}

impl Gfs {
    /// The Chubby file that tells one installation from another.
    pub const INSTALLATION_PATH: &str = identity::INSTALLATION_PATH;

    /// For a stopped node's disk, whose cell has been copied whole into another.
    pub fn forget_cell(disk: &dyn Disk) -> Result<()> {
        identity::forget_witnessed(disk)
    }

    /// Starts a chunkserver, joins the cluster as its disk, and runs the master whenever it leads.
    pub async fn start(
        cell: Arc<dyn Cell>,
        clock: Arc<dyn Clock>,
        network: Arc<Network>,
        mut storage: Storage,
    ) -> Result<Self> {
        let rack = storage.rack.take();
        let chunkserver = Chunkserver::open(cell.clone(), network.clone(), storage).await?;
        let offer = network.offer::<dyn ChunkService>(Arc::new(chunkserver.clone()));
        let cluster = Cluster::join(cell, clock, network, chunkserver.node(), rack).await?;
        let client = Arc::new(Client { cluster, chunkserver });
        let (outcomes, mut first_outcome) = mpsc::channel(1);
        let host = client.clone();
        let tasks = [
            client.cluster.in_each_tenure(move |tenure| master::run(host.clone(), tenure, outcomes.clone())),
            BackgroundTask::spawn(client.chunkserver.clone().keep_scrubbing()),
        ];
        if client.cluster.is_alone() {
            first_outcome.recv().await.transpose()?;
        }
        Ok(Self { client, _running: Arc::new((tasks, offer)) })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.client.cluster
    }

    /// About how much can be written before the disks are full.
    pub async fn room_bytes(&self) -> Result<u64> {
        self.client.ask_master(|master| master.room_bytes()).await
    }

    /// With `fence`, the file is created only while that lock is held.
    pub async fn create(
        &self,
        path: &str,
        fence: Option<&Sequencer>,
        urgency: Urgency,
    ) -> Result<FileWriter> {
        // Random, so that the writer of a deleted file cannot write to a new one of the same name.
        let epoch = WriterEpoch(random_id());
        self.client.ask_master(|master| master.create(path.into(), epoch, fence.cloned())).await?;
        Ok(FileWriter::new(self.client.clone(), path, epoch, urgency))
    }

    /// Reads what is sealed by now: all of the file, if its writer has finished.
    pub async fn open(&self, path: &str) -> Result<FileReader> {
        let chunks =
            self.client.ask_master(|master| master.locate(path.into(), self.cluster().node())).await?;
        Ok(FileReader::new(self.client.clone(), path, chunks))
    }

    /// Stops the file's writer for good. The reader sees every append that was acknowledged.
    pub async fn take_over(&self, path: &str) -> Result<FileReader> {
        self.client.ask_master(|master| master.take_over(path.into())).await?;
        self.open(path).await
    }

    /// In order of path.
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.client.ask_master(|master| master.list(prefix.into())).await
    }

    /// Readers that are open keep working for a minute. Deleting nothing succeeds.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.client.ask_master(|master| master.delete(path.into())).await
    }

    pub async fn describe(&self, prefix: &str) -> Result<Vec<FileStatus>> {
        self.client.ask_master(|master| master.describe(prefix.into())).await
    }

    pub async fn health(&self) -> Result<Health> {
        self.client.ask_master(|master| master.health()).await
    }

    /// Reads every replica, and mends what it can. Gives the health before and after the mending.
    pub async fn check(&self) -> Result<(Health, Health)> {
        self.client.ask_master(|master| master.verify()).await?;
        let before = self.health().await?;
        self.client.ask_master(|master| master.repair()).await?;
        Ok((before, self.health().await?))
    }

    /// Accepts the cell as it is now. The chunks that it does not name are then deleted.
    pub async fn resume_collection(&self) -> Result<()> {
        self.client.ask_master(|master| master.resume_collection()).await
    }
}

impl Client {
    /// Waits through a change of master.
    pub async fn ask_master<T>(
        &self,
        call: impl for<'a> Fn(&'a dyn MasterService) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T> {
        let mut patience = self.cluster.patience();
        loop {
            let failure = match async { call(&*self.cluster.leader::<dyn MasterService>()?).await }.await {
                Err(failure @ Error::Unavailable(_)) => failure,
                outcome => return outcome,
            };
            if !patience.wait().await {
                return Err(failure);
            }
        }
    }
}
