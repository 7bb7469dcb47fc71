//! Where copies go, and how they are mended, moved and collected.

use futures_util::TryStreamExt;
use object_store::ObjectStore;
use object_store::memory::InMemory;

use super::*;
use crate::chunkserver::identity;
use crate::master::GRACE;
use crate::protocol::Witnessed;

impl Cluster {
    async fn write_files(&self, count: usize) {
        for number in 0..count {
            self.write(&format!("/{number}"), &[&[7; 100_000]]).await.finish().await.unwrap();
        }
    }

    async fn collect(&self) -> Health {
        self.tend().await;
        self.world.clock.advance(GRACE);
        self.tend().await
    }
}

#[tokio::test]
async fn copies_go_to_distinct_racks() {
    let rack =
        |node: usize, storage| Storage { rack: Some(["a", "a", "a", "b", "c"][node].into()), ..storage };
    let cluster = Cluster::with(5, rack).await;
    cluster.write_files(10).await;
    assert_eq!(cluster.chunks_on_each()[3..], [10, 10]);
}

#[tokio::test]
async fn a_full_disk_gets_no_copies_while_others_have_room() {
    let cluster = Cluster::of(4).await;
    cluster.disks[2].set_free_bytes(1 << 20);
    cluster.write_files(10).await;
    cluster.tend().await;
    assert_eq!(cluster.chunks_on_each(), [10, 10, 0, 10]);
}

#[tokio::test]
async fn a_read_never_returns_flipped_bits_and_the_copy_is_mended() -> Result<()> {
    let cluster = Cluster::of(2).await;
    cluster.write("/f", &[b"precious"]).await.finish().await?;
    let file = cluster.gfs.open("/f").await?;
    flip_a_bit_of(&cluster.disks[0], b"precious");
    assert_eq!(file.read(0, 8).await?, "precious");
    let is_mended = || {
        let file = cluster.disks[0].open(chunk_files(&cluster.disks[0]).first()?).ok()?;
        Some(file.read_all().ok()?.windows(8).any(|window| window == b"precious"))
    };
    eventually(async || is_mended() == Some(true)).await;

    cluster.disks.iter().for_each(|disk| flip_a_bit_of(disk, b"precious"));
    assert!(matches!(file.read(0, 8).await, Err(Error::Damaged(_))));
    assert_eq!(cluster.tend().await.unreadable_files, ["/f"]);
    Ok(())
}

#[tokio::test]
async fn a_read_prefers_the_copy_on_its_own_node() -> Result<()> {
    let cluster = Cluster::of(3).await;
    cluster.write("/f", &[b"near"]).await.finish().await?;
    cluster.world.network.hold("/chunkserver/read");
    for node in &cluster.nodes {
        assert_eq!(recover(node, "/f").await?, "near");
    }
    assert_eq!(cluster.world.network.held_calls(), 0);
    Ok(())
}

#[tokio::test]
async fn a_lost_nodes_copies_are_made_again_unasked() -> Result<()> {
    let mut cluster = Cluster::of(3).await;
    cluster.write_files(5).await;
    cluster.world.cut_off_and_expire(1).await?;
    eventually(async || cluster.gfs.health().await.unwrap().under_replicated_chunks == 5).await;
    cluster.add_node().await;
    eventually(async || cluster.chunks_on_each()[3] == 5).await;
    Ok(())
}

#[tokio::test]
async fn a_writer_that_began_on_two_nodes_goes_on_with_three_once_there_are() -> Result<()> {
    let mut cluster = Cluster::of(2).await;
    let mut writer = cluster.write("/log", &[b"one "]).await;
    cluster.add_node().await;
    cluster.until_known_to_master(3).await;
    cluster.tend().await;
    writer.append("two".into()).await?;
    assert_eq!(cluster.chunks_on_each(), [2; 3]);
    Ok(())
}

#[tokio::test]
async fn a_draining_node_gives_its_copies_to_the_others() -> Result<()> {
    let mut cluster = Cluster::of(3).await;
    cluster.write_files(5).await;
    cluster.add_node().await;
    cluster.gfs.cluster().set_draining(cluster.nodes[1].cluster().node(), true).await?;
    cluster.tend().await;
    assert_eq!([0, 2, 3].map(|node| cluster.chunks_on_each()[node]), [5; 3]);
    Ok(())
}

#[tokio::test]
async fn a_deleted_file_stays_readable_until_it_is_collected() -> Result<()> {
    let cluster = Cluster::of(3).await;
    cluster.write("/kept", &[b"kept"]).await;
    cluster.write("/gone", &[b"gone"]).await.finish().await?;
    let reader = cluster.gfs.open("/gone").await?;
    cluster.gfs.delete("/gone").await?;
    assert_eq!(cluster.gfs.list("/").await?, ["/kept"]);
    cluster.tend().await;
    assert_eq!(reader.read(0, 4).await?, "gone");

    cluster.collect().await;
    assert_eq!(cluster.chunks_on_each(), [1; 3]);
    assert_eq!(cluster.recover("/kept").await?, "kept");
    Ok(())
}

#[tokio::test]
async fn a_cell_that_went_back_in_time_halts_collection_until_an_operator_accepts_it() -> Result<()> {
    let cluster = Cluster::of(3).await;
    let backup = SimulatedDisk::default();
    for name in cluster.world.cell_disk.list()? {
        backup.create(&name)?.write_at(0, &cluster.world.cell_disk.open(&name)?.read_all()?)?;
    }
    cluster.write_files(20).await;
    cluster.tend().await;

    let disks = cluster.disks.iter().map(SimulatedDisk::lose_power).collect();
    let restored = Cluster::on(backup, disks, |_, storage| storage).await?;
    assert!(restored.collect().await.collection_halted.is_some());
    restored.write_files(40).await;
    assert!(restored.collect().await.collection_halted.is_some(), "catching up is no remedy");
    assert_eq!(restored.chunks_on_each(), [60; 3]);

    restored.gfs.resume_collection().await?;
    assert_eq!(restored.collect().await.collection_halted, None);
    assert_eq!(restored.chunks_on_each(), [40; 3]);
    Ok(())
}

#[tokio::test]
async fn a_disk_that_last_saw_another_cell_halts_collection() -> Result<()> {
    let cluster = Cluster::of(3).await;
    cluster.write_files(1).await;
    cluster.gfs.delete("/0").await?;
    let now = cluster.world.cell.list("/").await?;
    let disks: Vec<_> = cluster.disks.iter().map(SimulatedDisk::lose_power).collect();
    identity::witness(&disks[1], Witnessed { cell: now.cell + 1, revision: gale_chubby::Revision(1) })?;
    let moved = Cluster::on(cluster.world.cell_disk.lose_power(), disks, |_, storage| storage).await?;
    assert!(moved.collect().await.collection_halted.unwrap().contains("another etcd"));
    assert_eq!(moved.chunks_on_each(), [1; 3]);
    Ok(())
}

#[tokio::test]
async fn sealed_chunks_move_to_the_bucket_and_leave_it_when_deleted() -> Result<()> {
    let store = Arc::new(InMemory::new());
    let bucket = Bucket { store: store.clone(), cache_bytes: 0 };
    let cluster = Cluster::with(3, |_, storage| Storage { bucket: Some(bucket.clone()), ..storage }).await;
    cluster.write("/open", &[b"tail"]).await;
    cluster.write("/sealed", &[b"bulk"]).await.finish().await?;
    assert_eq!(cluster.collect().await.chunks_in_bucket, 1);
    assert_eq!(cluster.chunks_on_each(), [1; 3]);
    assert_eq!(recover(&cluster.nodes[1], "/sealed").await?, "bulk");

    cluster.gfs.delete("/sealed").await?;
    let objects = async || store.list(None).try_collect::<Vec<_>>().await.unwrap().len();
    assert_eq!(objects().await, 2, "the chunk, and the marker");
    cluster.collect().await;
    assert_eq!(objects().await, 1);
    Ok(())
}
