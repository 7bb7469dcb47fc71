use gale_chubby::LockMode;

use super::*;
use crate::chunkserver::RESERVE_BYTES;
use crate::protocol::{CHUNK_BYTES_MAX, ChunkHandle, ChunkService};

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

    let session = cluster.gfs.cluster().tenure()?.session.clone();
    let fence = session.lock("/server", LockMode::Exclusive).await?.sequencer().clone();
    eventually(async || !fence.is_valid(&*cluster.world.cell).await.unwrap()).await;
    assert_eq!(create("/b", Some(&fence)).await, Some(Error::Fenced("/b".into())));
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
async fn a_disk_is_refused_by_a_cell_that_does_not_know_it() {
    let cluster = Cluster::of(1).await;
    let with_new_cell =
        Cluster::on(SimulatedDisk::default(), cluster.disks.clone(), |_, storage| storage).await;
    assert!(matches!(with_new_cell, Err(Error::Refused(_))));
}

#[tokio::test]
async fn a_wrong_inventory_entry_is_made_again() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let tree = sled::open(folder.path()).unwrap().open_tree("chunks").unwrap();
    let with_tree = |_, storage| Storage { inventory: Inventory::in_tree(tree.clone()), ..storage };
    let cluster = Cluster::on(SimulatedDisk::default(), vec![SimulatedDisk::default()], with_tree).await?;
    cluster.write("/f", &[b"data"]).await.finish().await?;
    let (handle, entry) = tree.first().unwrap().unwrap();
    tree.insert(&handle, b"\x01nonsense").unwrap();

    let cluster =
        Cluster::on(cluster.world.cell_disk.lose_power(), vec![cluster.disks[0].lose_power()], with_tree)
            .await?;
    assert_eq!(cluster.recover("/f").await?, "data");
    assert_eq!(tree.get(&handle).unwrap(), Some(entry));
    Ok(())
}

#[tokio::test]
async fn what_a_restart_finds_after_a_failed_sync_is_made_durable() -> Result<()> {
    let cluster = Cluster::of(1).await;
    let _writer = cluster.write("/log", &[b"acknowledged"]).await;
    let handle = ChunkHandle(
        u64::from_str_radix(&cluster.gfs.describe("/log").await?[0].chunks[0].handle, 16).unwrap(),
    );
    cluster.disks[0].fail_next_syncs(1);
    cluster
        .gfs
        .client
        .chunkserver
        .append(handle, 12, ", in doubt".into(), Urgency::Ordinary)
        .await
        .unwrap_err();
    // The process restarts, and the page cache stays.
    let restarted =
        Cluster::on(cluster.world.cell_disk.lose_power(), cluster.disks.clone(), |_, storage| storage)
            .await?;
    let file = restarted.gfs.take_over("/log").await?;
    let found = file.read(0, file.size() as usize).await?;
    assert_eq!(found, "acknowledged, in doubt");
    let file = restarted.after_power_loss(0).await.gfs.open("/log").await?;
    assert_eq!(file.read(0, found.len()).await?, found);
    Ok(())
}
