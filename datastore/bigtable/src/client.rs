//! A node's part in Bigtable, and what the layers above call.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use gale_chubby::{Cluster, EmbeddedCell, NodeId, Patience};
use gale_gfs::{Gfs, Inventory, Storage};
use gale_machine::{BackgroundTask, Clock, Disk, Micros};
use gale_network::{Address, Network};
use tokio::sync::mpsc;

use crate::batch::{KEY_BYTES_MAX, check_key};
use crate::protocol::{MasterService, TabletService};
use crate::record::{Expected, Level, TabletRecord};
use crate::router::{Router, patiently};
use crate::sstable::block_cache;
use crate::{
    Batch, Cell, Column, Error, Family, Page, Result, RowRange, Scan, Schema, Sealed, Settings, Splitting,
    TabletStatus, master, server,
};

const ROWS_PER_DELETION: usize = 1000;

#[derive(Clone)]
pub struct Bigtable(Arc<Running>);

struct Running {
    gfs: Gfs,
    router: Arc<Router>,
    _tasks: [BackgroundTask; 2],
}

impl Bigtable {
    /// The folders inside a node's disk.
    pub const CELL_FOLDER: &str = "chubby";
    pub const CHUNKS_FOLDER: &str = "chunks";

    /// Starts Chubby, GFS and Bigtable on `disk`, and recovers what they held.
    pub async fn on_one_node(
        disk: &dyn Disk,
        clock: Arc<dyn Clock>,
        inventory: Inventory,
        settings: Settings,
    ) -> Result<Self> {
        let folder = |name| disk.folder(name).map_err(gale_gfs::Error::from);
        let cell = EmbeddedCell::open(folder(Self::CELL_FOLDER)?).await?;
        let storage = Storage { inventory, ..Storage::on(folder(Self::CHUNKS_FOLDER)?) };
        Self::start(Gfs::start(cell, clock, Network::alone(), storage).await?, settings).await
    }

    /// Runs a tablet server, and the master whenever this node leads. Their tasks run on the
    /// caller's runtime, which must not be one that runs apps.
    pub async fn start(gfs: Gfs, settings: Settings) -> Result<Self> {
        let router = Arc::new(Router::new(gfs.cluster().clone()));
        let host = Arc::new(server::Host {
            cache: block_cache(settings.block_cache_bytes),
            resident: block_cache(settings.in_memory_bytes),
            settings,
            gfs: gfs.clone(),
            router: router.clone(),
        });
        let (outcomes, mut first_outcome) = mpsc::channel(1);
        let same_host = host.clone();
        let _tasks = [
            gfs.cluster().in_each_tenure(move |tenure| server::run(host.clone(), tenure)),
            gfs.cluster()
                .in_each_tenure(move |tenure| master::run(same_host.clone(), tenure, outcomes.clone())),
        ];
        if gfs.cluster().is_alone() {
            first_outcome.recv().await.transpose()?;
        }
        Ok(Self(Arc::new(Running { gfs, router, _tasks })))
    }

    pub fn gfs(&self) -> &Gfs {
        &self.0.gfs
    }

    pub fn cluster(&self) -> &Cluster {
        self.gfs().cluster()
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        self.cluster().clock()
    }

    /// Opens the table, and creates it like this if it is absent.
    pub async fn table(&self, name: &str, families: &[Family], splitting: Splitting) -> Result<Table> {
        let ids = [Column::ROW_DELETION.family].into_iter().chain(families.iter().map(|family| family.id));
        if !ids.is_sorted_by(|before, after| before < after) {
            return Err(Error::Invalid("the ids of families must rise from above zero".into()));
        }
        let schema = Schema::new(name, families.into(), splitting);
        let schema = self.open_or_create(&[TabletRecord::of_new_table(schema)]).await?.into();
        Ok(Table { bigtable: self.clone(), name: name.into(), schema })
    }

    pub(crate) fn router(&self) -> &Router {
        &self.0.router
    }

    /// Gives the schema that the table has, once its first tablet has a server.
    pub(crate) async fn open_or_create(&self, tablets: &[TabletRecord]) -> Result<Schema> {
        let (name, router) = (&tablets[0].schema.name, self.router());
        if Level::of(name) != Level::Data || name.contains(char::is_control) {
            return Err(Error::Invalid(format!("a table cannot be named {name:?}")));
        }
        let open = || async {
            if router.record_of(name, b"").await?.is_none() {
                match router.swap(Expected::Absent, tablets).await {
                    Ok(()) | Err(Error::Deposed) => {}
                    Err(error) => return Err(error.into_repeatable()),
                }
                // A single node hears of a failure here, and not by waiting for a server.
                if self.cluster().is_alone() {
                    self.tend().await?;
                }
            }
            router.address_of(name, b"").await?;
            router.record_of(name, b"").await?.ok_or_else(|| Error::elsewhere(name))
        };
        Ok(patiently(Patience::FAILOVER, open).await?.schema)
    }

    /// Returns once the batch is durable and visible, or fails with `Scattered` if no one server
    /// has all its rows. If this is dropped, the batch may still be written.
    pub async fn write(&self, batch: impl Into<Sealed>) -> Result<()> {
        let Sealed(writes) = batch.into();
        patiently(Patience::FAILOVER, || self.0.router.write(&writes)).await
    }

    /// For a batch that may be written twice. After an error, any part of it may have been.
    pub async fn write_in_parts(&self, batch: impl Into<Sealed>) -> Result<()> {
        let (Sealed(writes), router) = (batch.into(), &self.0.router);
        let attempt = || async {
            match router.write(&writes).await {
                Err(Error::Scattered) => router.write_elsewhere(&writes, true).await,
                outcome => outcome,
            }
        };
        patiently(Patience::FAILOVER, attempt).await
    }

    /// Those of each node that answers in time.
    pub async fn tablets(&self, wait_max: Duration) -> Vec<(NodeId, Vec<TabletStatus>)> {
        let ask = |(node, address)| async move {
            let server = self.cluster().network().reach::<dyn TabletService>(address).ok()?;
            Some((node, tokio::time::timeout(wait_max, server.status()).await.ok()?.ok()?.tablets))
        };
        let members: Vec<_> =
            self.cluster().roster().members.iter().map(|member| (member.node, member.address)).collect();
        join_all(members.into_iter().map(ask)).await.into_iter().flatten().collect()
    }

    /// Has the master do now what it would do soon.
    pub async fn tend(&self) -> Result<()> {
        self.cluster().leader::<dyn MasterService>()?.tend().await
    }
}

#[derive(Clone)]
pub struct Table {
    bigtable: Bigtable,
    pub(crate) name: Arc<str>,
    pub(crate) schema: Arc<Schema>,
}

impl Table {
    pub fn bigtable(&self) -> &Bigtable {
        &self.bigtable
    }

    pub(crate) fn router(&self) -> &Router {
        self.bigtable.router()
    }

    /// The column's newest version at or before `at`.
    pub async fn get(&self, row: &[u8], column: Column<'_>, at: Micros) -> Result<Option<Cell>> {
        check_key(row, column)?;
        patiently(Patience::FAILOVER, || self.router().get(&self.name, row, column, at)).await
    }

    /// One page of the range, with each column's newest version at or before `scan.at`.
    pub async fn scan(&self, scan: Scan<'_>) -> Result<Page> {
        if scan.rows.start.len() > KEY_BYTES_MAX {
            return Err(Error::Invalid("a scan starts at a key that is longer than any row's".into()));
        }
        patiently(Patience::FAILOVER, || self.router().scan(&self.name, scan)).await
    }

    pub async fn set(&self, row: &[u8], column: Column<'_>, timestamp: Micros, value: &[u8]) -> Result<()> {
        let mut batch = Batch::default();
        batch.set(self, row, column, timestamp, value)?;
        self.bigtable.write(batch).await
    }

    /// Deletes the rows a page at a time. After an error, calling it again finishes the work.
    pub async fn delete_rows(&self, mut rows: RowRange) -> Result<()> {
        loop {
            let page = self.scan(Scan { rows: &rows, at: Micros::MAX, rows_max: ROWS_PER_DELETION }).await?;
            let mut batch = Batch::default();
            for row in page.cells.chunk_by(|left, right| left.row() == right.row()) {
                batch.delete_row(self, row[0].row())?;
            }
            self.bigtable.write_in_parts(batch).await?;
            let Some(next) = page.resume_at else { return Ok(()) };
            rows.start = next;
        }
    }

    /// Where the row was last known to be.
    pub async fn address_of(&self, row: &[u8]) -> Result<Address> {
        self.router().address_of(&self.name, row).await
    }

    pub fn forget_address_of(&self, row: &[u8]) {
        self.router().forget(&self.name, row);
    }

    /// Moves the tablet that has the row.
    pub async fn move_to(&self, row: &[u8], to: Address) -> Result<()> {
        let place = crate::protocol::Place { table: self.name.to_string(), row: row.into() };
        let unload = || self.router().call(&self.name, row, |server| server.unload(place.clone()));
        patiently(Patience::FAILOVER, unload).await?;
        self.bigtable.cluster().network().reach::<dyn TabletService>(to)?.load(vec![place]).await
    }
}
