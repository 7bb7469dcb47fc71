//! A client's lease on a cell, and the locks that it holds under it.
//!
//! A lock is a folder. Each claimant writes an ephemeral file into it, and holds the lock once no
//! earlier claim excludes its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use gale_machine::{BackgroundTask, Clock, random_id};

use crate::{Cell, Change, Condition, Error, Result, Revision, SessionId};

const LEASE: Duration = Duration::from_secs(3);
/// The holder gives up early, since the cell's clock may run fast.
const CLOCK_MARGIN: Duration = Duration::from_millis(250);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const EXCLUSIVE: &[u8] = b"exclusive";
const SHARED: &[u8] = b"shared";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
}

/// Proof of holding a lock. Send it with each write, to be checked where the write lands.
#[derive(Clone, Debug)]
pub struct Sequencer {
    claim: String,
    revision: Revision,
}

impl Sequencer {
    /// Higher than that of every earlier holder of any lock in the cell.
    pub fn epoch(&self) -> u64 {
        self.revision.0
    }

    /// Holds exactly while the lock does.
    pub fn condition(&self) -> Condition {
        Condition::Unchanged(self.claim.clone(), self.revision)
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
}

impl Lease {
    /// Counts from before the request, since the cell counts from some time after.
    async fn renew(&self) -> Result<()> {
        let sent = self.clock.elapsed();
        self.cell.renew_session(self.id).await?;
        self.held_until_micros.fetch_max((sent + LEASE - CLOCK_MARGIN).as_micros() as u64, Relaxed);
        Ok(())
    }

    fn is_held(&self) -> bool {
        (self.clock.elapsed().as_micros() as u64) < self.held_until_micros.load(Relaxed)
    }

    async fn keep_renewing(self: Arc<Self>) {
        while self.renew().await != Err(Error::SessionEnded) {
            tokio::time::sleep(RENEW_EVERY).await;
        }
    }
}

impl Session {
    /// Renewals run on the caller's runtime, which must not be one that runs apps.
    pub async fn open(cell: Arc<dyn Cell>, clock: Arc<dyn Clock>) -> Result<Arc<Self>> {
        let id = cell.open_session(LEASE).await?;
        let lease = Arc::new(Lease { cell, clock, id, held_until_micros: 0.into() });
        Ok(Arc::new(Self { _renewals: BackgroundTask::spawn(lease.clone().keep_renewing()), lease }))
    }

    pub fn cell(&self) -> &Arc<dyn Cell> {
        &self.lease.cell
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.lease.clock
    }

    /// Succeeds only if the session has held its locks until now. Call it after a read, since the
    /// process may have been paused during it.
    pub async fn confirm(&self) -> Result<()> {
        if self.lease.is_held() { Ok(()) } else { self.lease.renew().await }
    }

    /// Waits its turn for the lock. A claim that is dropped midway stays until the session ends.
    pub async fn lock(&self, path: &str, mode: LockMode) -> Result<Sequencer> {
        let folder = format!("{path}/");
        let claim = format!("{folder}{:016x}", random_id());
        let contents = Bytes::from_static(if mode == LockMode::Shared { SHARED } else { EXCLUSIVE });
        let write = Change::WriteEphemeral(claim.clone(), contents, self.lease.id);
        let revision = self.cell().commit(vec![], vec![write]).await?;
        loop {
            let claims = self.cell().list(&folder).await?;
            if !claims.files.iter().any(|file| file.path == claim) {
                return Err(Error::SessionEnded);
            }
            let mut earlier = claims.files.iter().filter(|file| file.revision < revision);
            if earlier.all(|file| mode == LockMode::Shared && file.contents == SHARED) {
                return Ok(Sequencer { claim, revision });
            }
            self.cell().watch(&folder, claims.revision).await?;
        }
    }

    pub async fn unlock(&self, lock: Sequencer) -> Result<()> {
        self.cell().commit(vec![], vec![Change::Delete(lock.claim)]).await.map(drop)
    }

    /// Gives up every lock and ephemeral file at once.
    pub async fn close(&self) -> Result<()> {
        self.lease.held_until_micros.store(0, Relaxed);
        self.cell().close_session(self.lease.id).await
    }

    #[cfg(test)]
    pub(crate) fn id(&self) -> SessionId {
        self.lease.id
    }
}
