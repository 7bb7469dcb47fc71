use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use gale_machine::ManualClock;

use crate::*;

/// Answers one renewal, a whole lease after it was sent.
struct SlowCell {
    clock: Arc<ManualClock>,
    has_renewed: AtomicBool,
}

#[async_trait]
impl Cell for SlowCell {
    async fn open_session(&self, _: Duration) -> Result<SessionId> {
        Ok(SessionId(1))
    }

    async fn renew_session(&self, _: SessionId) -> Result<()> {
        if self.has_renewed.swap(true, SeqCst) {
            return Err(Error::Unavailable("it is silent".into()));
        }
        self.clock.advance(LEASE);
        Ok(())
    }

    async fn close_session(&self, _: SessionId) -> Result<()> {
        unreachable!()
    }

    async fn read(&self, _: &str) -> Result<Option<File>> {
        unreachable!()
    }

    async fn list(&self, _: &str) -> Result<Listing> {
        unreachable!()
    }

    async fn commit(&self, _: Vec<Condition>, _: Vec<Change>) -> Result<Revision> {
        unreachable!()
    }

    async fn watch(&self, _: &str, _: Revision) -> Result<()> {
        unreachable!()
    }
}

#[tokio::test]
async fn a_lease_counts_from_when_its_renewal_was_sent() -> Result<()> {
    let clock = Arc::new(ManualClock::starting_at(0));
    let cell = Arc::new(SlowCell { clock: clock.clone(), has_renewed: false.into() });
    let session = Session::open(cell.clone(), clock).await?;
    while !cell.has_renewed.load(SeqCst) {
        tokio::task::yield_now().await;
    }
    assert!(session.confirm().await.is_err());
    Ok(())
}
