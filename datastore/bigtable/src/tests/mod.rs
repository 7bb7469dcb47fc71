mod cluster;
mod wide;
mod wide_model;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gale_gfs::Inventory;
use gale_machine::{Clock, ManualClock, Micros, SimulatedDisk};

use crate::server::Server;
use crate::tablet::Tablet;
use crate::*;

const HOUR: Duration = Duration::from_secs(3600);
const VERSIONED: Column = Column::unqualified(1);
const LATEST: Column = Column::unqualified(2);
const EXPIRING: Column = Column::unqualified(3);

/// So small that a few writes cause flushes, merges and new log files.
fn tiny() -> Settings {
    Settings {
        memtable_bytes: 4 << 10,
        block_cache_bytes: 1 << 20,
        log_file_bytes: 8 << 10,
        ..Settings::default()
    }
}

struct Node {
    disk: SimulatedDisk,
    clock: Arc<ManualClock>,
    bigtable: Bigtable,
    table: Table,
}

impl Node {
    async fn new(settings: Settings) -> Self {
        Self::on(SimulatedDisk::default(), settings).await.unwrap()
    }

    async fn on(disk: SimulatedDisk, settings: Settings) -> Result<Self> {
        let clock = Arc::new(ManualClock::starting_at(0));
        let bigtable = Bigtable::on_one_node(&disk, clock.clone(), Inventory::default(), settings).await?;
        Ok(Self { disk, clock, table: table(&bigtable, "test").await?, bigtable })
    }

    async fn after_power_loss(self, seed: u64) -> Self {
        Self::on(self.disk.lose_power_tearing_writes(seed), self.server().settings.clone()).await.unwrap()
    }

    fn server(&self) -> Arc<Server> {
        self.table.router().local_tablet("test", b"").unwrap().0
    }

    fn tablet(&self) -> Arc<Tablet> {
        self.table.router().local_tablet("test", b"").unwrap().1
    }

    async fn value(&self, row: &str, column: Column<'_>, at: Micros) -> Option<String> {
        let cell = self.table.get(row.as_bytes(), column, at).await.unwrap()?;
        Some(String::from_utf8(cell.value().into()).unwrap())
    }

    /// Writes other rows until a major compaction has passed over all that was written before.
    async fn until_fully_merged(&self) {
        let written_through = self.tablet().visible_through();
        let mut older = None;
        for filler in 0u64.. {
            let layers = self.tablet().layers();
            if layers.flushed_through >= written_through {
                let older: &Vec<u64> =
                    older.get_or_insert_with(|| layers.sstables.iter().map(|sstable| sstable.id).collect());
                if layers.sstables.iter().all(|sstable| !older.contains(&sstable.id)) {
                    return;
                }
            }
            let mut noise = [0; 2000];
            fastrand::Rng::with_seed(filler).fill(&mut noise);
            self.table.set(format!("~{filler}").as_bytes(), LATEST, 0, &noise).await.unwrap();
        }
    }
}

async fn table(bigtable: &Bigtable, name: &str) -> Result<Table> {
    let family =
        |column: Column, retention| Family::new(column.family, &format!("f{}", column.family), retention);
    let families = [
        family(VERSIONED, Retention::Snapshots(HOUR)),
        family(LATEST, Retention::Newest),
        family(EXPIRING, Retention::MaxAge(HOUR)),
    ];
    bigtable.table(name, &families, Splitting::BetweenGroups(1)).await
}

async fn scan_all(table: &Table, mut rows: RowRange, at: Micros, rows_max: usize) -> Vec<Cell> {
    let mut cells = Vec::new();
    loop {
        let page = table.scan(Scan { rows: &rows, at, rows_max }).await.unwrap();
        cells.extend(page.cells);
        let Some(next) = page.resume_at else { return cells };
        rows.start = next;
    }
}

/// Row and qualifier, then timestamp.
#[derive(Clone, Default)]
struct Model(BTreeMap<(Vec<u8>, Vec<u8>), Versions>);

type Versions = BTreeMap<Micros, Vec<u8>>;

type Found = Vec<(Vec<u8>, Vec<u8>, Vec<u8>)>;

impl Model {
    fn add_random_batch(&mut self, random: &mut fastrand::Rng, table: &Table) -> Batch {
        let mut batch = Batch::default();
        for _ in 0..random.usize(1..6) {
            let row = random_row(random);
            if random.u8(..10) == 0 {
                batch.delete_row(table, &row).unwrap();
                self.0.retain(|(other, _), _| *other != row);
            } else {
                let (qualifier, timestamp) = (vec![0; random.usize(..3)], random.i64(0..30));
                let value =
                    vec![random.u8(..); if random.u8(..50) == 0 { 40_000 } else { random.usize(1..100) }];
                batch
                    .set(table, &row, Column { qualifier: &qualifier, ..VERSIONED }, timestamp, &value)
                    .unwrap();
                self.0.entry((row, qualifier)).or_default().insert(timestamp, value);
            }
        }
        batch
    }

    fn scan(&self, rows: &RowRange, at: Micros) -> Found {
        let in_range = self.0.iter().filter(|((row, _), _)| rows.contains(row));
        let newest = in_range.filter_map(|((row, qualifier), versions)| {
            Some((row.clone(), qualifier.clone(), versions.range(..=at).next_back()?.1.clone()))
        });
        newest.collect()
    }
}

fn random_row(random: &mut fastrand::Rng) -> Vec<u8> {
    (0..random.usize(1..4)).map(|_| random.choice([0, 1, 255]).unwrap()).collect()
}

fn found(cells: &[Cell]) -> Found {
    cells
        .iter()
        .map(|cell| (cell.row().into(), cell.column().qualifier.into(), cell.value().into()))
        .collect()
}

#[tokio::test]
async fn reads_agree_with_a_model_through_flushes_merges_and_restarts() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut node, mut model) = (Node::new(tiny()).await, Model::default());
        for step in 1..=500 {
            node.bigtable.write(model.add_random_batch(&mut random, &node.table)).await.unwrap();
            if step % 150 == 0 {
                node = node.after_power_loss(seed).await;
            }
            let (at, row) = (random.i64(0..35), random_row(&mut random));
            let rows = RowRange { start: row.clone(), end: random.bool().then(|| random_row(&mut random)) };
            let scanned = scan_all(&node.table, rows.clone(), at, random.usize(1..10)).await;
            assert!(found(&scanned) == model.scan(&rows, at), "seed {seed}, step {step}");

            let got = node.table.get(&row, VERSIONED, at).await.unwrap();
            let expected = model.0.get(&(row, vec![])).and_then(|versions| versions.range(..=at).next_back());
            assert_eq!(
                got.as_ref().map(Cell::value),
                expected.map(|(_, value)| &value[..]),
                "seed {seed}, step {step}"
            );
        }
        assert!(!node.tablet().layers().sstables.is_empty());
    }
}

#[tokio::test]
async fn acknowledged_batches_survive_power_failing_at_any_step_and_none_is_half_applied() {
    let everything = RowRange::prefixed(b"");
    for seed in 0..80 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (node, mut acknowledged) = (Node::new(tiny()).await, Model::default());
        node.disk.fail_power_after(random.u64(1..1500));
        let attempted = loop {
            let mut attempted = acknowledged.clone();
            let write = node.bigtable.write(attempted.add_random_batch(&mut random, &node.table));
            let power_is_off = async {
                while node.disk.has_power() {
                    tokio::task::yield_now().await;
                }
            };
            tokio::select! {
                Ok(()) = write => acknowledged = attempted,
                () = power_is_off => break attempted,
            }
        };
        // The first recovery is cut short too.
        let disk = node.disk.lose_power_tearing_writes(seed);
        disk.fail_power_after(random.u64(1..150));
        let _ = Node::on(disk.clone(), tiny()).await;
        let node = Node::on(disk.lose_power_tearing_writes(seed), tiny()).await.unwrap();

        let found = found(&scan_all(&node.table, everything.clone(), 99, 100).await);
        assert!(
            found == acknowledged.scan(&everything, 99) || found == attempted.scan(&everything, 99),
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn waiting_writers_share_a_sync() -> Result<()> {
    let node = Node::new(Settings::default()).await;
    node.table.set(b"first", LATEST, 0, b"opens the log").await?;
    let before = node.disk.syncs();
    let mut writers = tokio::task::JoinSet::new();
    for row in 0..100u8 {
        let table = node.table.clone();
        writers.spawn(async move { table.set(&[row], LATEST, 0, b"x").await });
    }
    writers.join_all().await.into_iter().collect::<Result<()>>()?;
    assert!(node.disk.syncs() - before <= 3, "{} syncs", node.disk.syncs() - before);
    Ok(())
}

#[tokio::test]
async fn merges_drop_what_retention_no_longer_needs() -> Result<()> {
    let node = Node::new(tiny()).await;
    for column in [VERSIONED, LATEST, EXPIRING] {
        node.table.set(b"row", column, 1, b"oldest").await?;
        node.table.set(b"row", column, 2, b"old").await?;
    }
    node.table.set(b"gone", VERSIONED, 1, b"was here").await?;
    node.table.set(b"gone", VERSIONED, 2, b"").await?;
    node.clock.advance(2 * HOUR);
    let now = node.clock.now();
    node.table.set(b"row", VERSIONED, now, b"new").await?;
    node.until_fully_merged().await;

    assert_eq!(node.value("row", VERSIONED, now).await.as_deref(), Some("new"));
    assert_eq!(node.value("row", VERSIONED, now - 1).await.as_deref(), Some("old"));
    assert_eq!(node.value("row", LATEST, now).await.as_deref(), Some("old"));
    for (row, column, at) in
        [("row", VERSIONED, 1), ("row", LATEST, 1), ("row", EXPIRING, now), ("gone", VERSIONED, now)]
    {
        assert_eq!(node.value(row, column, at).await, None);
    }
    Ok(())
}

#[tokio::test]
async fn endless_overwrites_take_bounded_room_and_give_it_back_when_they_stop() -> Result<()> {
    let node = Node::new(tiny()).await;
    let stored_bytes =
        || node.tablet().layers().sstables.iter().map(|sstable| sstable.size_bytes()).sum::<u64>();
    let (mut random, mut noise) = (fastrand::Rng::with_seed(1), [0; 1000]);
    // An hour's versions take 120 kB, and all of them 3 MB.
    for write in 0..3000u32 {
        random.fill(&mut noise);
        node.table.set(&[(write % 10) as u8], VERSIONED, node.clock.now(), &noise).await?;
        node.clock.advance(Duration::from_secs(30));
        assert!(stored_bytes() < 600_000, "{} bytes after {write} writes", stored_bytes());
    }
    node.clock.advance(HOUR);
    let collected = async {
        while stored_bytes() > 30_000 {
            node.server().merge_wanted.notify_one();
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), collected).await.expect("old versions stay");
    assert_eq!(node.table.get(&[9], VERSIONED, Micros::MAX).await?.unwrap().value(), noise);
    Ok(())
}

#[tokio::test]
async fn a_quiet_tablet_does_not_keep_the_log_from_being_trimmed() -> Result<()> {
    let node = Node::new(tiny()).await;
    table(&node.bigtable, "quiet").await?.set(b"row", LATEST, 0, b"only write").await?;
    let first_log = node.bigtable.gfs().list(log::FOLDER).await?.remove(0);
    let mut writes = 0;
    while node.bigtable.gfs().list(log::FOLDER).await?.contains(&first_log) {
        node.table.set(b"busy", LATEST, 0, &[0; 1000]).await?;
        writes += 1;
        assert!(writes < 500, "the first log file is still there");
    }
    let node = node.after_power_loss(0).await;
    assert!(table(&node.bigtable, "quiet").await?.get(b"row", LATEST, 0).await?.is_some());
    Ok(())
}

#[tokio::test]
async fn a_full_disk_refuses_writes_and_still_serves_and_restarts() -> Result<()> {
    let node = Node::new(Settings::default()).await;
    node.table.set(b"kept", LATEST, 0, b"yes").await?;
    let disk = node.disk.lose_power();
    disk.set_free_bytes(32 << 20);
    let node = Node::on(disk, Settings::default()).await?;
    assert_eq!(node.table.set(b"refused", LATEST, 0, b"no").await, Err(Error::DiskFull));
    assert_eq!(node.value("kept", LATEST, 0).await.as_deref(), Some("yes"));

    node.disk.set_free_bytes(1 << 30);
    node.table.set(b"later", LATEST, 0, b"yes").await?;
    let node = node.after_power_loss(0).await;
    let rows = scan_all(&node.table, RowRange::prefixed(b""), 0, 10).await;
    assert_eq!(rows.iter().map(Cell::row).collect::<Vec<_>>(), [&b"kept"[..], b"later"]);
    Ok(())
}

#[tokio::test]
async fn a_write_in_doubt_has_one_outcome_once_settled() -> Result<()> {
    let node = Node::new(Settings::default()).await;
    node.table.set(b"first", LATEST, 0, b"opens the log").await?;
    node.disk.fail_next_syncs(u32::MAX);
    assert!(matches!(node.table.set(b"doubt", LATEST, 0, b"x").await, Err(Error::OutcomeUnknown(_))));
    assert!(matches!(node.table.set(b"refused", LATEST, 0, b"x").await, Err(Error::Unavailable(_))));

    node.disk.fail_next_syncs(0);
    node.table.set(b"settles", LATEST, 0, b"x").await?;
    let settled = node.value("doubt", LATEST, 0).await;
    node.table.set(b"later", LATEST, 0, b"x").await?;
    let node = node.after_power_loss(0).await;
    assert_eq!(node.value("doubt", LATEST, 0).await, settled);
    assert_eq!(node.value("refused", LATEST, 0).await, None);
    assert!(node.value("later", LATEST, 0).await.is_some());
    Ok(())
}

#[tokio::test]
async fn a_lookup_reads_no_block_of_an_sstable_that_lacks_the_row() -> Result<()> {
    let node = Node::new(Settings::default()).await;
    node.table.set(b"a", LATEST, 0, b"x").await?;
    node.table.set(b"z", LATEST, 0, b"x").await?;
    let node = node.after_power_loss(0).await;
    let server = node.server();
    let (cache, blocks_of_metadata) = (&server.cache, server.cache.len());
    assert_eq!(node.value("m", LATEST, 0).await, None);
    assert_eq!(cache.len(), blocks_of_metadata);
    assert!(node.value("z", LATEST, 0).await.is_some());
    assert_eq!(cache.len(), blocks_of_metadata + 1);
    Ok(())
}

#[tokio::test]
async fn bad_cells_are_refused() {
    let node = Node::new(tiny()).await;
    let long = vec![0; 65_536];
    for (row, column) in [
        (&long[..], LATEST),
        (b"row", Column { qualifier: &long, ..LATEST }),
        (b"row", Column::unqualified(9)),
    ] {
        assert!(matches!(node.table.set(row, column, 0, b"x").await, Err(Error::Invalid(_))));
    }
}

#[tokio::test]
async fn a_start_frees_deleted_files_before_it_needs_the_room() -> Result<()> {
    let node = Node::new(Settings::default()).await;
    node.table.set(b"row", LATEST, 0, b"kept").await?;
    let mut garbage = node.bigtable.gfs().create("/garbage", None, gale_gfs::Urgency::Ordinary).await?;
    garbage.append(vec![1; 8 << 20].into()).await?;
    node.bigtable.gfs().delete("/garbage").await?;
    let disk = node.disk.lose_power();
    disk.set_free_bytes(2 << 20);
    let node = Node::on(disk, Settings::default()).await?;
    assert_eq!(node.value("row", LATEST, 0).await.as_deref(), Some("kept"));
    Ok(())
}
