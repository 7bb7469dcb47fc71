use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gale_machine::{ManualClock, SimulatedDisk, SystemClock};

use crate::*;

async fn cell_on(disk: &SimulatedDisk) -> Arc<dyn Cell> {
    EmbeddedCell::open(Arc::new(disk.clone())).await.unwrap()
}

async fn session_of(cell: &Arc<dyn Cell>) -> Arc<Session> {
    Session::open(cell.clone(), Arc::new(SystemClock)).await.unwrap()
}

fn write(path: &str, contents: &'static str) -> Change {
    Change::Write(path.into(), contents.into())
}

async fn paths(cell: &Arc<dyn Cell>, prefix: &str) -> Vec<String> {
    cell.list(prefix).await.unwrap().files.into_iter().map(|file| file.path).collect()
}

async fn until_claims(cell: &Arc<dyn Cell>, count: usize) {
    loop {
        let claims = cell.list("/lock/").await.unwrap();
        if claims.files.len() == count {
            return;
        }
        cell.watch("/lock/", claims.revision).await.unwrap();
    }
}

#[tokio::test]
async fn a_failed_condition_changes_nothing() -> Result<()> {
    let cell = cell_on(&SimulatedDisk::default()).await;
    let first = cell.commit(vec![Condition::Absent("/a".into())], vec![write("/a", "1")]).await?;
    cell.commit(vec![Condition::Unchanged("/a".into(), first)], vec![write("/a", "2")]).await?;

    for stale in [Condition::Absent("/a".into()), Condition::Unchanged("/a".into(), first)] {
        let refused = cell.commit(vec![stale], vec![write("/a", "3"), write("/b", "3")]).await;
        assert_eq!(refused, Err(Error::Conflict("/a".into())));
    }
    assert_eq!(cell.read("/a").await?.unwrap().contents, "2");
    assert_eq!(paths(&cell, "/").await, ["/a"]);
    Ok(())
}

#[tokio::test]
async fn an_oversized_file_is_refused() {
    let cell = cell_on(&SimulatedDisk::default()).await;
    let huge = Change::Write("/a".into(), Bytes::from(vec![0; (1 << 20) + 1]));
    assert_eq!(cell.commit(vec![], vec![huge]).await, Err(Error::TooLarge("/a".into())));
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
    assert!(after.epoch() > before.epoch());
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
    cell.commit(vec![lock.condition()], vec![write("/a", "2")]).await?;

    assert_eq!(cell_on(&disk.lose_power()).await.read("/a").await?.unwrap().contents, "2");
    Ok(())
}

#[tokio::test]
async fn a_writer_waits_for_readers_and_later_readers_wait_for_it() -> Result<()> {
    let cell = cell_on(&SimulatedDisk::default()).await;
    let session = session_of(&cell).await;
    let claim = |mode| {
        let session = session.clone();
        tokio::spawn(async move { session.lock("/lock", mode).await.unwrap() })
    };
    let readers = [claim(LockMode::Shared).await.unwrap(), claim(LockMode::Shared).await.unwrap()];
    let writer = claim(LockMode::Exclusive);
    until_claims(&cell, 3).await;
    let late_reader = claim(LockMode::Shared);
    until_claims(&cell, 4).await;

    for reader in readers {
        assert!(!writer.is_finished());
        session.unlock(reader).await?;
    }
    let writer = writer.await.unwrap();
    assert!(!late_reader.is_finished());
    session.unlock(writer.clone()).await?;
    assert!(late_reader.await.unwrap().epoch() > writer.epoch());
    Ok(())
}

#[tokio::test]
async fn a_deposed_holder_cannot_write_and_learns_it_within_its_lease() -> Result<()> {
    let cell = cell_on(&SimulatedDisk::default()).await;
    let clock = Arc::new(ManualClock::starting_at(0));
    let holder = Session::open(cell.clone(), clock.clone()).await?;
    let lock = holder.lock("/lock", LockMode::Exclusive).await?;

    clock.advance(Duration::from_secs(3600));
    holder.confirm().await?;

    cell.close_session(holder.id()).await?;
    clock.advance(Duration::from_secs(3));
    assert_eq!(holder.confirm().await, Err(Error::SessionEnded));
    assert!(matches!(
        cell.commit(vec![lock.condition()], vec![write("/a", "1")]).await,
        Err(Error::Conflict(_))
    ));
    Ok(())
}
