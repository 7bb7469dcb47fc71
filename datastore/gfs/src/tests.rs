use std::sync::Arc;

use bytes::Bytes;
use gale_chubby::{EmbeddedCell, LockMode, Sequencer, Session};
use gale_machine::{Disk, ManualClock, SimulatedDisk};

use crate::chunkserver::{Chunkserver, RESERVE_BYTES};
use crate::master::{GRACE, Master};
use crate::protocol::{CHUNK_BYTES_MAX, ChunkService, Peers};
use crate::*;

/// A master, and a chunkserver for each disk, with a replica of every chunk on each.
struct Cluster {
    gfs: Gfs,
    servers: Vec<Chunkserver>,
    session: Arc<Session>,
    mastership: Sequencer,
    clock: Arc<ManualClock>,
    cell_disk: SimulatedDisk,
    disks: Vec<SimulatedDisk>,
}

impl Cluster {
    async fn of(servers: usize) -> Self {
        let disks = (0..servers).map(|_| SimulatedDisk::default()).collect();
        Self::on(SimulatedDisk::default(), disks, None).await.unwrap()
    }

    async fn on(
        cell_disk: SimulatedDisk,
        disks: Vec<SimulatedDisk>,
        tree: Option<&sled::Tree>,
    ) -> Result<Self> {
        let clock = Arc::new(ManualClock::starting_at(0));
        let session =
            Session::open(EmbeddedCell::open(Arc::new(cell_disk.clone())).await?, clock.clone()).await?;
        let mastership = session.lock("/master", LockMode::Exclusive).await?;
        let peers = Arc::new(Peers::default());
        let master = Arc::new(Master::new(&session, mastership.clone(), peers.clone(), disks.len()));
        let mut servers = Vec::new();
        for disk in &disks {
            let inventory = tree.cloned().map(Inventory::in_tree).unwrap_or_default();
            let server =
                Chunkserver::open(Arc::new(disk.clone()), inventory, master.installation().await?).await?;
            peers.add(server.id(), Arc::new(server.clone()));
            server.send_heartbeat(&*master).await?;
            servers.push(server);
        }
        let gfs = Gfs { master, peers, whole: None };
        Ok(Self { gfs, servers, session, mastership, clock, cell_disk, disks })
    }

    async fn after_power_loss(&self, seed: u64) -> Self {
        let disks = self.disks.iter().map(|disk| disk.lose_power_tearing_writes(seed)).collect();
        Self::on(self.cell_disk.lose_power(), disks, None).await.unwrap()
    }

    async fn write(&self, path: &str, appends: &[&[u8]]) -> FileWriter {
        let mut writer = self.gfs.create(path, None, Urgency::Ordinary).await.unwrap();
        for data in appends {
            writer.append(Bytes::copy_from_slice(data)).await.unwrap();
        }
        writer
    }

    async fn recover(&self, path: &str) -> Result<Bytes> {
        let file = self.gfs.take_over(path).await?;
        file.read(0, file.size() as usize).await
    }

    async fn heartbeat(&self) {
        self.servers[0].send_heartbeat(&*self.gfs.master).await.unwrap();
    }
}

fn chunk_files(disk: &SimulatedDisk) -> Vec<String> {
    disk.list().unwrap().into_iter().filter(|name| name != "identity").collect()
}

fn flip_a_bit_of(disk: &SimulatedDisk, text: &[u8]) {
    let file = disk.open(&chunk_files(disk)[0]).unwrap();
    let at = file.read_all().unwrap().windows(text.len()).position(|window| window == text).unwrap();
    file.write_at(at as u64, &[text[0] ^ 1]).unwrap();
    file.sync().unwrap();
}

fn noise(random: &mut fastrand::Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    random.fill(&mut bytes);
    bytes
}

#[tokio::test]
async fn any_range_reads_back_across_frames_and_chunks() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let boundary = CHUNK_BYTES_MAX as usize;
    let data = noise(&mut random, boundary + 100_000);
    let cluster = Cluster::of(1).await;
    let (bulk, rest) = data.split_at(boundary - 100_000);
    let appends: Vec<&[u8]> = [bulk].into_iter().chain(rest.chunks(777)).collect();
    cluster.write("/f", &appends).await.finish().await?;
    assert_eq!(chunk_files(&cluster.disks[0]).len(), 2);

    let file = cluster.gfs.open("/f").await?;
    for _ in 0..300 {
        let start = random.usize(boundary - 200_000..data.len());
        let end = random.usize(start..=data.len());
        assert!(file.read(start as u64, end - start).await? == data[start..end], "{start}..{end}");
    }
    assert!(matches!(file.read(data.len() as u64 - 1, 2).await, Err(Error::Damaged(_))));
    Ok(())
}

#[tokio::test]
async fn acknowledged_appends_survive_power_failing_at_any_step() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let cluster = Cluster::of(1).await;
        let mut writer = cluster.write("/log", &[]).await;
        cluster.disks[0].fail_power_after(seed / 2);
        let (mut sent, mut acknowledged) = (Vec::new(), 0);
        loop {
            let length = random.usize(1..50_000);
            let data = noise(&mut random, length);
            sent.extend(&data);
            match writer.append(data.into()).await {
                Ok(()) => acknowledged = sent.len(),
                Err(_) => break,
            }
        }
        let found = cluster.after_power_loss(seed).await.recover("/log").await.unwrap();
        assert!(found.len() >= acknowledged && sent.starts_with(&found), "seed {seed}");
    }
}

#[tokio::test]
async fn an_append_is_one_sync() -> Result<()> {
    let cluster = Cluster::of(1).await;
    let mut writer = cluster.write("/log", &[b"first"]).await;
    let before = cluster.disks[0].syncs();
    writer.append(vec![7; 40_000].into()).await?;
    assert_eq!(cluster.disks[0].syncs(), before + 1);
    Ok(())
}

#[tokio::test]
async fn after_a_failed_sync_the_writer_goes_on_in_a_new_chunk() -> Result<()> {
    let cluster = Cluster::of(3).await;
    let mut writer = cluster.write("/log", &[b"one "]).await;
    cluster.disks[1].fail_next_syncs(1);
    writer.append("two ".into()).await?;
    writer.append("three".into()).await?;
    assert_eq!(chunk_files(&cluster.disks[0]).len(), 2);
    assert_eq!(cluster.after_power_loss(0).await.recover("/log").await?, "one two three");
    Ok(())
}

#[tokio::test]
async fn a_writer_that_was_taken_over_can_add_nothing() -> Result<()> {
    let cluster = Cluster::of(1).await;
    let mut writer = cluster.write("/log", &[b"mine"]).await;
    assert_eq!(cluster.gfs.open("/log").await?.size(), 0, "an open tail is not readable");
    assert_eq!(cluster.recover("/log").await?, "mine");
    assert_eq!(writer.append("late".into()).await, Err(Error::Fenced("/log".into())));
    assert_eq!(cluster.recover("/log").await?, "mine");
    Ok(())
}

#[tokio::test]
async fn creation_needs_a_free_name_and_the_lock() -> Result<()> {
    let cluster = Cluster::of(1).await;
    let create = async |path, fence| cluster.gfs.create(path, fence, Urgency::Ordinary).await.err();
    assert_eq!(create("/a", None).await, None);
    assert_eq!(create("/a", None).await, Some(Error::Exists("/a".into())));

    let lock = cluster.session.lock("/server", LockMode::Exclusive).await?;
    cluster.session.unlock(lock.clone()).await?;
    assert_eq!(create("/b", Some(&lock)).await, Some(Error::Fenced("/b".into())));
    cluster.session.unlock(cluster.mastership.clone()).await?;
    assert_eq!(create("/c", None).await, Some(Error::Fenced("/c".into())));
    Ok(())
}

#[tokio::test]
async fn damage_in_an_open_chunk_is_not_taken_for_a_torn_tail() {
    let cluster = Cluster::of(1).await;
    cluster.write("/log", &[b"first", b"second", b"third"]).await;
    flip_a_bit_of(&cluster.disks[0], b"second");
    assert!(matches!(cluster.after_power_loss(0).await.recover("/log").await, Err(Error::Damaged(_))));
}

#[tokio::test]
async fn a_damaged_replica_has_no_vote_and_one_replica_is_not_enough() -> Result<()> {
    for (damaged, sealable) in [(1, true), (2, false)] {
        let cluster = Cluster::of(3).await;
        cluster.write("/log", &[b"first ", b"second"]).await;
        cluster.disks[..damaged].iter().for_each(|disk| flip_a_bit_of(disk, b"first"));
        let found = cluster.after_power_loss(0).await.recover("/log").await;
        assert_eq!(found.ok(), sealable.then_some("first second".into()));
    }
    Ok(())
}

#[tokio::test]
async fn a_read_never_returns_flipped_bits() -> Result<()> {
    let cluster = Cluster::of(2).await;
    cluster.write("/f", &[b"precious"]).await.finish().await?;
    let file = cluster.gfs.open("/f").await?;
    flip_a_bit_of(&cluster.disks[0], b"precious");
    assert_eq!(file.read(0, 8).await?, "precious");
    flip_a_bit_of(&cluster.disks[1], b"precious");
    assert!(matches!(file.read(0, 8).await, Err(Error::Damaged(_))));
    Ok(())
}

#[tokio::test]
async fn a_full_disk_refuses_cleanly_and_keeps_a_reserve() -> Result<()> {
    let cluster = Cluster::of(1).await;
    let mut writer = cluster.write("/log", &[b"before "]).await;
    cluster.disks[0].set_free_bytes(RESERVE_BYTES);
    assert_eq!(writer.append(vec![1; 10_000].into()).await, Err(Error::DiskFull));
    assert_eq!(writer.settle().await?, 7);
    cluster.gfs.create("/flush", None, Urgency::Essential).await?.append(vec![1; 10_000].into()).await?;

    cluster.disks[0].set_free_bytes(2 * RESERVE_BYTES);
    writer.append("after".into()).await?;
    assert_eq!(cluster.recover("/log").await?, "before after");
    Ok(())
}

#[tokio::test]
async fn a_deleted_file_stays_readable_until_it_is_collected() -> Result<()> {
    let cluster = Cluster::of(1).await;
    cluster.write("/kept", &[b"kept"]).await;
    cluster.write("/gone", &[b"gone"]).await.finish().await?;
    let reader = cluster.gfs.open("/gone").await?;
    cluster.gfs.delete("/gone").await?;
    assert_eq!(cluster.gfs.list("/").await?, ["/kept"]);
    cluster.heartbeat().await;
    assert_eq!(reader.read(0, 4).await?, "gone");

    cluster.clock.advance(GRACE);
    cluster.heartbeat().await;
    assert_eq!(chunk_files(&cluster.disks[0]).len(), 1);
    assert_eq!(cluster.recover("/kept").await?, "kept");
    Ok(())
}

#[tokio::test]
async fn a_disk_is_refused_by_a_cell_that_does_not_know_it() {
    let cluster = Cluster::of(1).await;
    let with_new_cell = Cluster::on(SimulatedDisk::default(), cluster.disks.clone(), None).await;
    assert_eq!(with_new_cell.err(), Some(Error::ForeignDisk));
}

#[tokio::test]
async fn a_wrong_inventory_entry_is_made_again() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let tree = sled::open(folder.path()).unwrap().open_tree("chunks").unwrap();
    let cluster = Cluster::on(SimulatedDisk::default(), vec![SimulatedDisk::default()], Some(&tree)).await?;
    cluster.write("/f", &[b"data"]).await.finish().await?;
    let (handle, entry) = tree.first().unwrap().unwrap();
    tree.insert(&handle, b"\x01nonsense").unwrap();

    let cluster =
        Cluster::on(cluster.cell_disk.lose_power(), vec![cluster.disks[0].lose_power()], Some(&tree)).await?;
    assert_eq!(cluster.recover("/f").await?, "data");
    assert_eq!(tree.get(&handle).unwrap(), Some(entry));
    Ok(())
}

#[tokio::test]
async fn what_a_restart_finds_after_a_failed_sync_is_made_durable() -> Result<()> {
    let cluster = Cluster::of(1).await;
    let master = &cluster.gfs.master;
    let chunk = master.add_chunk("/log", master.create("/log", None).await?, Urgency::Ordinary).await?.chunk;
    let append =
        |offset, text: &'static str| cluster.servers[0].append(chunk, offset, text.into(), Urgency::Ordinary);
    append(0, "acknowledged").await?;
    cluster.disks[0].fail_next_syncs(1);
    append(12, ", in doubt").await.unwrap_err();
    // The process restarts, and the page cache stays.
    let restarted = Cluster::on(cluster.cell_disk.lose_power(), cluster.disks.clone(), None).await?;
    let file = restarted.gfs.take_over("/log").await?;
    let found = file.read(0, file.size() as usize).await?;
    assert_eq!(found, "acknowledged, in doubt");
    let file = restarted.after_power_loss(0).await.gfs.open("/log").await?;
    assert_eq!(file.read(0, found.len()).await?, found);
    Ok(())
}
