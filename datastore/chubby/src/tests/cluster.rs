use gale_machine::SimulatedDisk;

use crate::*;

async fn join(world: &SimulatedCluster, node: usize) -> Result<Cluster> {
    let (cell, network) = world.connect(node);
    Cluster::join(cell, world.clock.clone(), network, NodeId(node as u64), None).await
}

#[tokio::test]
async fn the_oldest_member_leads_and_one_that_returns_has_a_new_tenure() -> Result<()> {
    let world = SimulatedCluster::on(SimulatedDisk::default()).await?;
    let (first, second) = (join(&world, 0).await?, join(&world, 1).await?);
    let (deposed, successor) = (first.tenure()?, second.tenure()?);
    assert_eq!(second.roster().leader().unwrap().tenure, deposed.id);

    world.cut_off_and_expire(0).await?;
    assert!(deposed.session.confirm().await.is_err());
    second.until_leading(&successor).await;
    assert!(!deposed.sequencer.is_valid(&*world.cell).await?);

    let without_it = second.roster();
    world.reconnect(0);
    second.until_roster_differs(&without_it).await;
    assert_ne!(second.roster().node(NodeId(0)).unwrap().tenure, deposed.id);
    assert_eq!(second.roster().leader().unwrap().tenure, successor.id);
    Ok(())
}

#[tokio::test]
async fn a_node_waits_for_the_lease_of_the_process_before_it() -> Result<()> {
    let world = SimulatedCluster::on(SimulatedDisk::default()).await?;
    let before = join(&world, 0).await?;
    let (tenure, (cell, network)) = (before.tenure()?, world.connect(1));
    let mut again = std::pin::pin!(Cluster::join(cell, world.clock.clone(), network, NodeId(0), None));
    assert!(tokio::time::timeout(std::time::Duration::from_millis(200), &mut again).await.is_err());
    assert!(tenure.sequencer.is_valid(&*world.cell).await?);
    before.leave().await?;
    assert_ne!(again.await?.tenure()?.id, tenure.id);
    Ok(())
}
