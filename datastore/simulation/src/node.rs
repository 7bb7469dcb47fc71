//! A machine with a disk, and the process that runs storage on it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use gale_bigtable::wide::{Alteration, NewFamily, WideTable};
use gale_bigtable::{Bigtable, GcRule, Granularity, Schema, Settings};
use gale_chubby::Cell;
use gale_entities::{Datastore, MissingIndexes};
use gale_gfs::{Gfs, Storage};
use gale_machine::{Clock, SimulatedDisk};
use gale_network::Network;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::cell::CellClient;
use crate::clients::{self, CLIENTS_PER_NODE, Workload};
use crate::faults::one_of;
use crate::host::Host;
use crate::operator;

pub const FAMILY: &str = "list";
pub const ROOMY_BYTES: u64 = 10 << 30;
/// A lease's margin allows for clocks that differ by a little more.
const DRIFT_MAX: f64 = 0.05;
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(200);

pub struct Node {
    pub disk: SimulatedDisk,
    pub process: Option<Process>,
}

pub struct Process {
    pub host: Host,
    pub stores: Arc<OnceLock<Arc<Stores>>>,
    /// It ends only if the node fails to start.
    pub main: JoinHandle<()>,
}

pub struct Stores {
    pub bigtable: Bigtable,
    pub datastore: Datastore,
    pub table: WideTable,
}

/// Small, so that a short run flushes, merges, splits and trims many times.
pub fn random_settings() -> Settings {
    Settings {
        memtable_bytes: one_of([8 << 10, 32 << 10, 1 << 20]),
        log_file_bytes: one_of([16 << 10, 100 << 10, 32 << 20]),
        tablet_bytes: one_of([40 << 10, 200 << 10, 200 << 20]),
        // All or nothing, since what a cache evicts depends on the real machine.
        block_cache_bytes: one_of([0, 64 << 20]),
        in_memory_bytes: 0,
    }
}

impl Node {
    pub fn empty() -> Self {
        Self { disk: SimulatedDisk::default(), process: None }
    }

    pub fn start(
        &mut self,
        number: usize,
        now: Duration,
        (cell, network): (CellClient, Arc<Network>),
        settings: Settings,
        workload: Arc<Workload>,
    ) {
        let host = Host::new(now, 1.0 + DRIFT_MAX * (2.0 * fastrand::f64() - 1.0));
        let opening = open(Arc::new(cell), host.clock.clone(), network, self.disk.clone(), settings);
        let stores = Arc::<OnceLock<_>>::default();
        let slot = stores.clone();
        let main = host.spawn(async move {
            let stores = match opening.await {
                Ok(opened) => slot.get_or_init(|| Arc::new(opened)),
                Err(error) => return tracing::warn!("cannot start: {error}"),
            };
            tracing::info!("serving as {}", stores.bigtable.cluster().node());
            let clients = (0..CLIENTS_PER_NODE).map(|own| number * CLIENTS_PER_NODE + own);
            let clients =
                clients.map(|client| tokio::spawn(clients::run(client, stores.clone(), workload.clone())));
            tokio::join!(join_all(clients), operator::run(stores, &workload));
            std::future::pending().await
        });
        self.process = Some(Process { host, stores, main });
    }
}

async fn open(
    cell: Arc<dyn Cell>,
    clock: Arc<dyn Clock>,
    network: Arc<Network>,
    disk: SimulatedDisk,
    settings: Settings,
) -> Result<Stores> {
    // Few, so that a short run closes some.
    let storage = Storage { sealed_open_max: 4, ..Storage::on(Arc::new(disk)) };
    let gfs = Gfs::start(cell, clock, network, storage).await?;
    let bigtable = Bigtable::start(gfs, settings).await?;
    let family = NewFamily { name: FAMILY.into(), rule: Some(GcRule::MaxVersions(1)), aggregate: None };
    let schema = Schema::empty(Granularity::Microseconds).altered(&[Alteration::AddFamily(family)])?;
    let table = bigtable.wide_table("lists");
    insist(|| table.create(&schema, vec![])).await;
    let datastore = insist(|| Datastore::open(&bigtable, MissingIndexes::Refuse)).await;
    Ok(Stores { bigtable, datastore, table })
}

pub async fn insist<T, E: std::fmt::Display, F: Future<Output = Result<T, E>>>(step: impl Fn() -> F) -> T {
    loop {
        match step().await {
            Ok(outcome) => return outcome,
            Err(error) => tracing::debug!("trying again: {error}"),
        }
        sleep(TRY_AGAIN_AFTER).await;
    }
}
