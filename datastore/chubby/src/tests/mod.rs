mod cluster;
mod leases;
mod suite;

use std::sync::Arc;

use gale_machine::SimulatedDisk;
use suite::{paths, session_of, write};

use crate::*;

async fn new_cell() -> (Arc<dyn Cell>, SimulatedDisk) {
    let disk = SimulatedDisk::default();
    (cell_on(&disk).await, disk)
}

async fn cell_on(disk: &SimulatedDisk) -> Arc<dyn Cell> {
    EmbeddedCell::open(Arc::new(disk.clone())).await.unwrap()
}

#[tokio::test]
async fn files_and_epochs_survive_power_loss_and_locks_do_not() -> Result<()> {
    let disk = SimulatedDisk::default();
    let cell = cell_on(&disk).await;
    cell.commit(vec![], vec![write("/a", "kept")]).await?;
    let before = session_of(&cell).await.lock("/lock", LockMode::Exclusive).await?;

    let cell = cell_on(&disk.lose_power()).await;
    assert_eq!(paths(&cell, "/").await, ["/a"]);
    let after = session_of(&cell).await.lock("/lock", LockMode::Exclusive).await?;
    assert!(after.sequencer().revision > before.sequencer().revision);
    Ok(())
}

#[tokio::test]
async fn the_cell_opens_after_power_fails_at_any_step_of_its_creation() {
    for changes in 0..40 {
        let disk = SimulatedDisk::default();
        disk.fail_power_after(changes);
        let _ = EmbeddedCell::open(Arc::new(disk.clone())).await;
        let cell = cell_on(&disk.lose_power_tearing_writes(changes)).await;
        assert!(cell.commit(vec![], vec![write("/a", "1")]).await.is_ok());
    }
}

#[tokio::test]
async fn the_cell_goes_on_after_a_failed_sync() -> Result<()> {
    let disk = SimulatedDisk::default();
    let cell = cell_on(&disk).await;
    let lock = session_of(&cell).await.lock("/lock", LockMode::Exclusive).await?;
    disk.fail_next_syncs(1);
    assert!(matches!(cell.commit(vec![], vec![write("/a", "1")]).await, Err(Error::Unavailable(_))));
    cell.commit(vec![lock.sequencer().condition()], vec![write("/a", "2")]).await?;

    assert_eq!(cell_on(&disk.lose_power()).await.read("/a").await?.unwrap().contents, "2");
    Ok(())
}
