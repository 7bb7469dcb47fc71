//! Starts a node's storage: Chubby, GFS and Bigtable, alone or in a cluster.

mod convert;
mod joining;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
pub use convert::convert_to_cluster;
use gale_bigtable::Bigtable;
use gale_chubby::{Cell, Cluster, Complaints, EmbeddedCell};
use gale_gfs::{Gfs, Inventory, Storage};
use gale_machine::SystemClock;
use gale_network::Network;
pub use joining::{EtcdUrls, Joining};
use tokio::runtime::Runtime;

use crate::Options;
use crate::data_folder::DataFolder;

/// In a cluster nothing is acknowledged on one copy.
pub const NODES_MIN: usize = 2;
/// So that a compaction, which computes, does not hold up the commit log.
const THREADS_MIN: usize = 2;
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(200);

/// Storage has threads of its own, so that a log's sync never waits behind a guest.
pub struct StorageRuntime(Option<Runtime>);

impl StorageRuntime {
    pub fn new() -> std::io::Result<Self> {
        let threads = (std::thread::available_parallelism()?.get() / 4).max(THREADS_MIN);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("storage")
            .enable_all()
            .build()?;
        Ok(Self(Some(runtime)))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.0.as_ref().expect("it is taken only when dropped").spawn(work).await?
    }

    pub async fn open(
        &self,
        folder: &DataFolder,
        options: &Options,
        inventory: Inventory,
    ) -> Result<Bigtable> {
        check_kind(folder, options.cluster.is_some())?;
        let disk = options.disk.clone().map_or_else(|| folder.storage(), Ok)?;
        let config = &options.config;
        let bucket = config.bucket.as_ref().map(|bucket| bucket.open()).transpose()?;
        let (cell, network): (Arc<dyn Cell>, _) = match options.cluster.clone() {
            Some(joining) => {
                let reached = self.run(joining.reach(config.etcd.tls()?)).await?;
                folder.mark_as_in_cluster()?;
                reached
            }
            None => (EmbeddedCell::open(disk.folder(Bigtable::CELL_FOLDER)?).await?, Network::alone()),
        };
        let storage = Storage {
            inventory,
            rack: config.rack.clone(),
            bucket,
            ..Storage::on(disk.folder(Bigtable::CHUNKS_FOLDER)?)
        };
        let settings = config.storage();
        let clock = options
            .stand_ins
            .as_ref()
            .map_or(Arc::new(SystemClock) as _, |stand_ins| stand_ins.clock.clone());
        self.run(async move {
            let gfs = Gfs::start(cell, clock, network, storage).await?;
            Ok(Bigtable::start(gfs, settings).await?)
        })
        .await
    }
}

impl Drop for StorageRuntime {
    /// Stopping at any point is safe, since all that was acknowledged is durable.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

pub fn check_kind(folder: &DataFolder, joins_cluster: bool) -> Result<()> {
    ensure!(
        joins_cluster || !folder.is_in_cluster(),
        "the folder belongs to a node of a cluster; start it with `gale serve --etcd`"
    );
    ensure!(
        !joins_cluster || folder.is_in_cluster() || !folder.embedded_cell().exists(),
        "the folder holds a single node's data; make it a new cluster's first node with \
         `gale cluster convert`, or join with an empty folder"
    );
    Ok(())
}

/// For a step of starting. In a cluster it waits for as long as the other nodes take.
pub async fn insist<T, E: Display, F: Future<Output = Result<T, E>>>(
    cluster: &Cluster,
    step: impl Fn() -> F,
) -> Result<T, E> {
    let mut complaints = Complaints::default();
    loop {
        match step().await {
            Err(error) if !cluster.is_alone() => {
                complaints.add(format_args!("waiting for the cluster's storage: {error:#}"));
            }
            outcome => return outcome,
        }
        tokio::time::sleep(TRY_AGAIN_AFTER).await;
    }
}
