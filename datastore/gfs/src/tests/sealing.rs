//! Where a file ends, when replicas fail or its writer is replaced.

use super::*;
use crate::protocol::{ChunkHandle, ChunkService};

impl Cluster {
    /// An append that reaches one replica, as when its writer dies.
    async fn append_on(&self, node: usize, path: &str, offset: u32, text: &'static str) -> Result<()> {
        let handle = self.gfs.describe(path).await?.remove(0).chunks.pop().unwrap().handle;
        let handle = ChunkHandle(u64::from_str_radix(&handle, 16).unwrap());
        self.nodes[node].client.chunkserver.append(handle, offset, text.into(), Urgency::Ordinary).await
    }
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
async fn an_append_whose_answer_was_lost_is_in_the_file_once() -> Result<()> {
    let cluster = Cluster::of(3).await;
    let mut writer = cluster.write("/log", &[b"one "]).await;
    cluster.world.network.lose_next_answer("/chunkserver/append");
    writer.append("two".into()).await?;
    assert_eq!(cluster.recover("/log").await?, "one two");
    Ok(())
}

#[tokio::test]
async fn a_seal_takes_the_shortest_replica() -> Result<()> {
    let cluster = Cluster::of(3).await;
    let _writer = cluster.write("/log", &[b"acknowledged"]).await;
    cluster.append_on(0, "/log", 12, ", and more").await?;
    cluster.append_on(1, "/log", 12, ", and more").await?;
    for node in &cluster.nodes {
        assert_eq!(recover(node, "/log").await?, "acknowledged");
    }
    Ok(())
}

#[tokio::test]
async fn a_sealed_replica_takes_no_append_even_after_power_loss() -> Result<()> {
    let cluster = Cluster::of(3).await;
    let _writer = cluster.write("/log", &[b"mine"]).await;
    cluster.recover("/log").await?;
    let cluster = cluster.after_power_loss(0).await;
    for node in 0..3 {
        assert!(cluster.append_on(node, "/log", 4, "late").await.is_err());
    }
    Ok(())
}

#[tokio::test]
async fn a_length_sealed_from_one_replica_is_first_put_on_a_second_disk() -> Result<()> {
    let cluster = Cluster::of(3).await;
    cluster.write("/log", &[b"first ", b"second"]).await;
    cluster.disks[..2].iter().for_each(|disk| flip_a_bit_of(disk, b"first"));
    let cluster = cluster.after_power_loss(0).await;
    cluster.gfs.take_over("/log").await?;
    cluster.world.cut_off_and_expire(2).await?;
    assert_eq!(cluster.recover("/log").await?, "first second");
    Ok(())
}

#[tokio::test]
async fn a_half_copied_replica_has_no_vote() -> Result<()> {
    let cluster = Cluster::of(3).await;
    let mut writer = cluster.write("/log", &[b"first "]).await;
    let (disk, name) = (&cluster.disks[1], chunk_files(&cluster.disks[1]).remove(0));
    let draft = disk.create(&name.replace(".open", ".draft"))?;
    draft.write_at(0, &disk.open(&name)?.read_all()?)?;
    draft.sync()?;
    writer.append("second".into()).await?;
    disk.remove(&name)?;
    disk.sync_names()?;
    assert_eq!(cluster.after_power_loss(0).await.recover("/log").await?, "first second");
    Ok(())
}

#[tokio::test]
async fn an_empty_disk_has_no_vote() -> Result<()> {
    let mut cluster = Cluster::of(3).await;
    cluster.write("/log", &[b"acknowledged"]).await;
    cluster.disks[0] = SimulatedDisk::default();
    cluster.disks[1].remove(&chunk_files(&cluster.disks[1])[0])?;
    cluster.disks[1].sync_names()?;
    assert_eq!(cluster.after_power_loss(0).await.recover("/log").await?, "acknowledged");
    Ok(())
}

#[tokio::test]
async fn a_replica_that_missed_the_last_append_is_not_trusted_and_is_replaced() -> Result<()> {
    let cluster = Cluster::of(3).await;
    let mut writer = cluster.write("/log", &[b"one "]).await;
    cluster.world.cut_off_and_expire(2).await?;
    writer.append("two".into()).await?;
    writer.finish().await?;
    cluster.world.reconnect(2);
    cluster.until_known_to_master(3).await;
    assert_eq!(recover(&cluster.nodes[2], "/log").await?, "one two");
    let health = cluster.tend().await;
    assert_eq!((health.under_replicated_chunks, health.bad_replicas), (0, 0));
    Ok(())
}

#[tokio::test]
async fn a_writer_that_was_taken_over_cannot_go_on_in_a_new_chunk() -> Result<()> {
    let cluster = Cluster::of(3).await;
    let mut writer = cluster.write("/log", &[b"mine"]).await;
    assert_eq!(recover(&cluster.nodes[1], "/log").await?, "mine");
    assert_eq!(writer.append("late".into()).await, Err(Error::Fenced("/log".into())));
    assert_eq!(cluster.recover("/log").await?, "mine");
    Ok(())
}

#[tokio::test]
async fn nothing_is_acknowledged_on_one_copy() -> Result<()> {
    let cluster = Cluster::of(2).await;
    let mut writer = cluster.write("/log", &[b"on two"]).await;
    cluster.world.cut_off_and_expire(1).await?;
    assert!(matches!(writer.append(", on one".into()).await, Err(Error::Unavailable(_))));
    assert!(cluster.gfs.create("/other", None, Urgency::Ordinary).await?.append("x".into()).await.is_err());
    assert_eq!(cluster.chunks_on_each()[0], 1, "the attempts left replicas behind");
    Ok(())
}

#[tokio::test]
async fn a_writer_goes_on_under_a_new_master() -> Result<()> {
    let cluster = Cluster::of(3).await;
    let mut writer = cluster.nodes[2].create("/log", None, Urgency::Ordinary).await?;
    writer.append("one ".into()).await?;
    cluster.world.cut_off_and_expire(0).await?;
    writer.append("two".into()).await?;
    assert_eq!(recover(&cluster.nodes[1], "/log").await?, "one two");
    Ok(())
}
