//! Gale's `db_bench`: it runs a node's storage in this process, works on one app's table through the
//! calls that the SDK and the API make, and prints the rows that it handled in a second.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use clap::{Parser, ValueEnum};
use gale_bigtable::{Bigtable, Settings};
use gale_entities::{Datastore, MissingIndexes, OwnerId};
use gale_gfs::Inventory;
use gale_machine::{LocalDisk, SystemClock};
use gale_services::tables::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TABLE: &str = "bench";
const FAMILY: &str = "f";
const VALUE_BYTES: usize = 1000;
const ROWS_PER_BATCH: u64 = 1000;

#[derive(Parser)]
struct Arguments {
    folder: PathBuf,
    /// One after another. It prints a line for each.
    #[arg(required = true)]
    work: Vec<Work>,
    #[arg(long)]
    rows: u64,
    #[arg(long)]
    cache_bytes: u64,
    #[arg(long)]
    block_bytes: u32,
    #[arg(long)]
    in_memory: bool,
    #[arg(long, default_value_t = 1)]
    clients: u64,
    #[arg(long, default_value_t = 3)]
    seconds: u64,
    /// It stops after this many, if the time is not up first.
    #[arg(long, default_value_t = u64::MAX)]
    count: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Work {
    /// Writes all rows, in batches, and compacts them.
    Fill,
    SequentialWrites,
    RandomWrites,
    SequentialReads,
    RandomReads,
    Scan,
}

struct Load {
    arguments: Arguments,
    tables: AppTables,
    /// As `db_bench` makes its values: pieces that compress to a half.
    noise: Bytes,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let Arguments { folder, cache_bytes, .. } = &arguments;
    let settings =
        Settings { block_cache_bytes: *cache_bytes, in_memory_bytes: *cache_bytes, ..Settings::default() };
    let (disk, index) = (LocalDisk::at(folder)?, sled::open(folder.join("inventory"))?);
    let inventory = Inventory::in_tree(index.open_tree("chunks")?);
    let bigtable = Bigtable::on_one_node(&disk, Arc::new(SystemClock), inventory, settings).await?;
    let datastore = Datastore::open(&bigtable, MissingIndexes::Refuse).await?;
    let tables = Tables::new(bigtable, datastore.database(OwnerId(0))).for_app(OwnerId(1));
    if tables.list().await?.is_empty() {
        let family = NewFamily { name: FAMILY.into(), rule: Some(GcRule::MaxVersions(1)), aggregate: None };
        let (is_in_memory, block_bytes) = (Some(arguments.in_memory), Some(arguments.block_bytes));
        let group = GroupChoice { name: FAMILY.into(), compression: None, is_in_memory, block_bytes };
        tables
            .create(
                TABLE,
                Granularity::default(),
                &[Alteration::AddFamily(family), Alteration::MoveFamily { family: FAMILY.into(), group }],
                vec![],
            )
            .await?;
    }
    let piece = |_| Vec::from_iter((0..50).map(|_| fastrand::u8(b' '..=b'~'))).repeat(2);
    let load = Arc::new(Load { arguments, tables, noise: (0..10_000).flat_map(piece).collect() });
    for &work in &load.arguments.work {
        let (began, mut clients, turns) =
            (Instant::now(), tokio::task::JoinSet::new(), Arc::new(AtomicU64::new(0)));
        for _ in 0..load.arguments.clients {
            clients.spawn(load.clone().run(work, turns.clone()));
        }
        let rows: u64 = clients.join_all().await.into_iter().sum::<Result<_>>()?;
        println!("{:.0}", rows as f64 / began.elapsed().as_secs_f64());
    }
    index.flush()?;
    // As a node that is killed: what it was compacting is dropped.
    std::process::exit(0)
}

impl Load {
    /// Gives the number of rows.
    async fn run(self: Arc<Self>, work: Work, turns: Arc<AtomicU64>) -> Result<u64> {
        let Arguments { rows, seconds, count, .. } = self.arguments;
        match work {
            Work::Fill => return self.fill().await.map(|()| rows),
            Work::Scan => return self.read(RowRange::default(), rows).await.map(|()| rows),
            _ => {}
        }
        let (end, mut done) = (Instant::now() + Duration::from_secs(seconds), 0);
        while Instant::now() < end
            && let Some(turn) = Some(turns.fetch_add(1, Relaxed)).filter(|turn| *turn < count)
        {
            let row = if matches!(work, Work::RandomReads | Work::RandomWrites) {
                fastrand::u64(..rows)
            } else {
                turn % rows
            };
            match work {
                Work::SequentialWrites | Work::RandomWrites => {
                    self.tables.mutate_row(TABLE, self.change(row)).await?
                }
                _ => self.read(RowRange::only(&key(row)), 1).await?,
            }
            done += 1;
        }
        Ok(done)
    }

    async fn fill(&self) -> Result<()> {
        for first in (0..self.arguments.rows).step_by(ROWS_PER_BATCH as usize) {
            let changes: Vec<_> = (first..self.arguments.rows.min(first + ROWS_PER_BATCH))
                .map(|row| self.change(row))
                .collect();
            self.tables.mutate(TABLE, &changes).await?.into_iter().collect::<gale_services::Result<()>>()?;
        }
        // Twice, since the first may leave a tablet that is then split.
        self.tables.compact(TABLE).await?;
        Ok(self.tables.compact(TABLE).await?)
    }

    async fn read(&self, rows: RowRange, expected: u64) -> Result<()> {
        let (mut reading, mut found) = (self.tables.read(TABLE, Query::of(vec![rows])).await?, 0);
        while let Some(rows) = reading.next().await? {
            found += rows.iter().filter(|row| row.cells[0].value.len() == VALUE_BYTES).count() as u64;
        }
        ensure!(found == expected, "it found {found} rows of {expected}");
        Ok(())
    }

    fn change(&self, row: u64) -> RowChange {
        let start = row as usize * VALUE_BYTES % self.noise.len();
        let (qualifier, value) = (Bytes::new(), self.noise.slice(start..start + VALUE_BYTES));
        let set = Mutation::Set { family: FAMILY.into(), qualifier, timestamp: Stamp::ServerTime, value };
        RowChange { key: key(row).to_vec().into(), mutations: vec![set] }
    }
}

/// As those of `db_bench`.
fn key(row: u64) -> [u8; 16] {
    let mut key = [b'0'; 16];
    key[..8].copy_from_slice(&row.to_be_bytes());
    key
}
