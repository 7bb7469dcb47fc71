//! A client's lease on a cell, and the locks that it holds under it.
//!
//! A lock is a folder of ephemeral claims, which are granted in the order of their revisions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use gale_machine::{BackgroundTask, Clock, random_id};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::{Cell, Change, Condition, Error, IS_FENCED, Result, Revision, SessionId};

pub const LEASE: Duration = Duration::from_secs(3);
/// The holder gives up early, since the cell's clock may run fast.
const CLOCK_MARGIN: Duration = Duration::from_millis(250);
const RENEW_EVERY: Duration = Duration::from_millis(500);
pub(crate) const RETRY_AFTER: Duration = Duration::from_millis(100);
const EXCLUSIVE: &[u8] = b"exclusive";
const SHARED: &[u8] = b"shared";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
}

/// Proof of holding a lock. Send it with each write, to be checked where the write lands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sequencer {
    pub(crate) claim: String,
    pub(crate) revision: Revision,
}

impl Sequencer {
    /// Holds exactly while the lock does.
    pub fn condition(&self) -> Condition {
        Condition::Unchanged(self.claim.clone(), self.revision)
    }

    /// For a write that lands outside the cell.
    pub async fn is_valid(&self, cell: &dyn Cell) -> Result<bool> {
        Ok(cell.read(&self.claim).await?.is_some_and(|claim| claim.revision == self.revision))
    }
}

/// Dropping it frees the lock, soon.
pub struct Lock {
    sequencer: Sequencer,
    lease: Arc<Lease>,
}

impl Lock {
    pub fn sequencer(&self) -> &Sequencer {
        &self.sequencer
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let (lease, delete) = (self.lease.clone(), Change::Delete(self.sequencer.claim.clone()));
        self.lease.runtime.spawn(async move {
            while lease.cell.commit(vec![], vec![delete.clone()]).await.is_err() && !*lease.has_ended.borrow()
            {
                sleep(RENEW_EVERY).await;
            }
        });
    }
}

pub struct Session {
    lease: Arc<Lease>,
    _renewals: BackgroundTask,
}

struct Lease {
    cell: Arc<dyn Cell>,
    clock: Arc<dyn Clock>,
    id: SessionId,
    held_until_micros: AtomicU64,
    has_ended: watch::Sender<bool>,
    runtime: Handle,
}

impl Lease {
    /// Counts from before the request, since the cell counts from some time after.
    async fn renew(&self) -> Result<()> {
        let sent = self.clock.elapsed();
        let outcome = self.cell.renew_session(self.id).await;
        if outcome == Err(Error::SessionEnded) || *self.has_ended.borrow() {
            self.end();
            return Err(Error::SessionEnded);
        }
        outcome?;
        self.held_until_micros.fetch_max((sent + LEASE - CLOCK_MARGIN).as_micros() as u64, Relaxed);
        Ok(())
    }

    fn end(&self) {
        self.has_ended.send_replace(true);
        self.held_until_micros.store(0, Relaxed);
    }

    fn is_held(&self) -> bool {
        (self.clock.elapsed().as_micros() as u64) < self.held_until_micros.load(Relaxed)
    }

    async fn keep_renewing(self: Arc<Self>) {
        loop {
            match self.renew().await {
                Ok(()) => sleep(RENEW_EVERY).await,
                Err(Error::SessionEnded) => return,
                Err(_) => sleep(RETRY_AFTER).await,
            }
        }
    }
}

impl Session {
    /// Renewals run on the caller's runtime, which must not be one that runs apps.
    pub async fn open(cell: Arc<dyn Cell>, clock: Arc<dyn Clock>) -> Result<Arc<Self>> {
        let id = cell.open_session(LEASE).await?;
        let (has_ended, runtime) = (watch::Sender::new(false), Handle::current());
        let lease = Arc::new(Lease { cell, clock, id, held_until_micros: 0.into(), has_ended, runtime });
        Ok(Arc::new(Self { _renewals: BackgroundTask::spawn(lease.clone().keep_renewing()), lease }))
    }

    pub fn cell(&self) -> &Arc<dyn Cell> {
        &self.lease.cell
    }

    /// Succeeds only if the session has held its locks until now. Call it after a read, since the
    /// process may have been paused during it.
    pub async fn confirm(&self) -> Result<()> {
        if self.lease.is_held() || !IS_FENCED { Ok(()) } else { Box::pin(self.lease.renew()).await }
    }

    /// As [`confirm`](Self::confirm), but it does not wait for a renewal that is late.
    pub fn is_held(&self) -> bool {
        self.lease.is_held()
    }

    /// Returns once the session is known to be over. One that cannot reach the cell may yet go on.
    pub async fn ended(&self) {
        let _ = self.lease.has_ended.subscribe().wait_for(|has_ended| *has_ended).await;
    }

    /// Waits its turn for the lock.
    pub async fn lock(&self, path: &str, mode: LockMode) -> Result<Lock> {
        let folder = format!("{path}/");
        let claim = format!("{folder}{:016x}", random_id());
        let contents = Bytes::from_static(if mode == LockMode::Shared { SHARED } else { EXCLUSIVE });
        let write = Change::WriteEphemeral(claim.clone(), contents, self.lease.id);
        // Made first, so that the claim is withdrawn however this ends.
        let mut lock =
            Lock { sequencer: Sequencer { claim, revision: Revision(0) }, lease: self.lease.clone() };
        lock.sequencer.revision = self.cell().commit(vec![], vec![write]).await?;
        loop {
            let claims = self.cell().list(&folder).await?;
            if !claims.files.iter().any(|file| file.path == lock.sequencer.claim) {
                return Err(Error::SessionEnded);
            }
            let mut earlier = claims.files.iter().filter(|file| file.revision < lock.sequencer.revision);
            if earlier.all(|file| mode == LockMode::Shared && file.contents == SHARED) {
                return Ok(lock);
            }
            self.cell().watch(&folder, claims.revision).await?;
        }
    }

    /// Gives up every lock and ephemeral file at once.
    pub async fn close(&self) -> Result<()> {
        self.lease.end();
        self.cell().close_session(self.lease.id).await
    }

    pub fn id(&self) -> SessionId {
        self.lease.id
    }
}
