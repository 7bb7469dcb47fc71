//! Lets a layer above keep one server in charge of a group of rows: the one that has the group's
//! first row. Its epoch is that tablet's generation, so a successor's is always higher.

use std::sync::Arc;

use bytes::Bytes;
use gale_chubby::Patience;

use crate::protocol::{Authority, Place};
use crate::router::patiently;
use crate::server::Server;
use crate::{Batch, Error, Result, RowRange, Sealed, Table};

pub struct Home {
    server: Arc<Server>,
    table: Table,
    authority: Authority,
}

impl Home {
    /// `None` unless this node has the row, which must be a whole group's prefix.
    pub fn of(table: &Table, row: &[u8]) -> Option<Self> {
        let (server, tablet) = table.router().local_tablet(&table.name, row)?;
        let authority = Authority { home: Bytes::copy_from_slice(row), epoch: tablet.generation };
        Some(Self { server, table: table.clone(), authority })
    }

    pub fn epoch(&self) -> u64 {
        self.authority.epoch
    }

    /// As far as this node knows. Once false, it stays so.
    pub fn is_held(&self) -> bool {
        self.server.generation_at(&self.table.name, &self.authority.home) == Some(self.authority.epoch)
    }

    /// Succeeds only if there has been no successor until now.
    pub async fn confirm(&self) -> Result<()> {
        self.server.confirm().await?;
        if self.is_held() { Ok(()) } else { Err(Error::Deposed) }
    }

    /// One that a successor's tablets refuse.
    pub fn batch(&self) -> Batch {
        let mut batch = Batch::default();
        batch.authority = Some(self.authority.clone());
        batch
    }

    pub fn restore(&self, saved: &[u8]) -> Result<Sealed> {
        Sealed::restore(saved, self.authority.clone())
    }

    /// After this, each batch of a predecessor is visible or never will be. It says whether the
    /// group goes on past the first tablet.
    pub async fn fence_predecessors(&self) -> Result<bool> {
        let (table, Authority { home, epoch }) = (&*self.table.name, &self.authority);
        let group = RowRange::prefixed(home);
        let mut next = self.server.tablet(table, home).map_err(|_| Error::Deposed)?.rows.end.clone();
        let is_spread = next.as_ref().is_some_and(|next| group.contains(next));
        while let Some(row) = next.filter(|next| group.contains(next)) {
            let attempt = || async {
                let place = Place { table: table.into(), row: row.clone() };
                let end = self.table.router().call(table, &row, |server| server.fence(place, *epoch));
                end.await.map_err(Error::into_repeatable)
            };
            next = patiently(Patience::FAILOVER, attempt).await?;
        }
        Ok(is_spread)
    }
}
