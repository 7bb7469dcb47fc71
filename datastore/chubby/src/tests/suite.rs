//! What every cell must do. The system tests run this against etcd too.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gale_chubby::*;
use gale_machine::{ManualClock, SystemClock};

use super::new_cell;

pub async fn session_of(cell: &Arc<dyn Cell>) -> Arc<Session> {
    Session::open(cell.clone(), Arc::new(SystemClock)).await.unwrap()
}

pub fn write(path: &str, contents: &'static str) -> Change {
    Change::Write(path.into(), contents.into())
}

pub async fn paths(cell: &Arc<dyn Cell>, prefix: &str) -> Vec<String> {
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
    let (cell, _keeper) = new_cell().await;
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
    let (cell, _keeper) = new_cell().await;
    let huge = Change::Write("/a".into(), Bytes::from(vec![0; (1 << 20) + 1]));
    assert_eq!(cell.commit(vec![], vec![huge]).await, Err(Error::TooLarge("/a".into())));
}

#[tokio::test]
async fn a_writer_waits_for_readers_and_later_readers_wait_for_it() -> Result<()> {
    let (cell, _keeper) = new_cell().await;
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
        drop(reader);
    }
    let writer = writer.await.unwrap();
    assert!(!late_reader.is_finished());
    let sequencer = writer.sequencer().clone();
    assert!(sequencer.is_valid(&*cell).await?);
    drop(writer);
    late_reader.await.unwrap();
    assert!(!sequencer.is_valid(&*cell).await?);
    Ok(())
}

#[tokio::test]
async fn a_deposed_holder_cannot_write_and_learns_it_within_its_lease() -> Result<()> {
    let (cell, _keeper) = new_cell().await;
    let clock = Arc::new(ManualClock::starting_at(0));
    let holder = Session::open(cell.clone(), clock.clone()).await?;
    let lock = holder.lock("/lock", LockMode::Exclusive).await?;

    clock.advance(Duration::from_secs(3600));
    holder.confirm().await?;

    cell.close_session(holder.id()).await?;
    clock.advance(Duration::from_secs(3));
    assert_eq!(holder.confirm().await, Err(Error::SessionEnded));
    assert!(matches!(
        cell.commit(vec![lock.sequencer().condition()], vec![write("/a", "1")]).await,
        Err(Error::Conflict(_))
    ));
    Ok(())
}

#[tokio::test]
async fn a_listing_is_in_order_and_a_deleted_file_is_absent() -> Result<()> {
    let (cell, _keeper) = new_cell().await;
    let written = cell
        .commit(vec![], vec![write("/a/2", ""), write("/a0", ""), write("/a/1", ""), write("/a/3", "")])
        .await?;
    let deleted = cell.commit(vec![], vec![Change::Delete("/a/3".into())]).await?;
    assert_eq!(paths(&cell, "/a/").await, ["/a/1", "/a/2"]);
    assert_eq!(cell.read("/a/1").await?.unwrap().revision, written);
    assert!(deleted > written && cell.list("/").await?.revision >= deleted);
    let stale = Condition::Unchanged("/a/3".into(), written);
    assert_eq!(cell.commit(vec![stale], vec![write("/b", "")]).await, Err(Error::Conflict("/a/3".into())));
    Ok(())
}

#[tokio::test]
async fn a_watch_sees_a_change_from_before_it_began_and_one_after() -> Result<()> {
    let (cell, _keeper) = new_cell().await;
    let seen = cell.commit(vec![], vec![write("/a/1", "")]).await?;
    let next = cell.commit(vec![], vec![Change::Delete("/a/1".into())]).await?;
    cell.watch("/a/", seen).await?;
    tokio::try_join!(cell.watch("/a/", next), cell.commit(vec![], vec![write("/a/2", "")])).map(drop)
}

#[tokio::test]
async fn a_closed_session_takes_its_files_along_and_can_write_no_more() -> Result<()> {
    let (cell, _keeper) = new_cell().await;
    let session = cell.open_session(LEASE).await?;
    let ephemeral = || Change::WriteEphemeral("/member".into(), Bytes::new(), session);
    cell.commit(vec![], vec![ephemeral(), write("/kept", "")]).await?;
    cell.close_session(session).await?;
    assert_eq!(cell.commit(vec![], vec![ephemeral(), write("/late", "")]).await, Err(Error::SessionEnded));
    assert_eq!(paths(&cell, "/").await, ["/kept"]);
    Ok(())
}

#[tokio::test]
async fn rivals_agree_on_one_proposal() -> Result<()> {
    let (cell, _keeper) = new_cell().await;
    let (first, second) = tokio::try_join!(cell.agree_on("/a", "1".into()), cell.agree_on("/a", "2".into()))?;
    assert_eq!(first, second);
    Ok(())
}
