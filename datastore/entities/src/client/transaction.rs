//! A transaction: read-write, which locks what it reads and takes all its writes at the commit, or
//! read-only, which sees a snapshot.

use std::sync::Arc;

use gale_machine::{Micros, random_id};
use gale_network::Address;
use parking_lot::Mutex;

use super::route::{Destination, Route, unless_moved};
use crate::error::require;
use crate::locks::Holder;
use crate::service::{CoordinatorService, Seen, Through, TransactionName};
use crate::timeline::Snapshot;
use crate::transaction::LockingTransaction;
use crate::{Committed, Enclosure, Error, Mutation, Reader, Result};

/// Dropping it rolls it back. Its reads do not see its own writes.
pub struct Transaction {
    route: Arc<Route>,
    kind: Kind,
}

enum Kind {
    Local(LockingTransaction),
    Remote(Box<RemoteTransaction>),
    ReadOnly(Holder, Snapshot),
}

impl Transaction {
    pub(super) fn read_write(route: Arc<Route>, retry_of: Option<u64>) -> Self {
        let kind = match route.local() {
            Some(coordinator) => {
                Kind::Local(LockingTransaction::new(coordinator, retry_of, retry_of.is_some()))
            }
            None => Kind::Remote(Box::new(RemoteTransaction {
                id: random_id(),
                is_retry: retry_of.is_some(),
                holder: route.node.timekeeper.holder(retry_of),
                contact: Mutex::default(),
            })),
        };
        Self { route, kind }
    }

    pub(super) fn read_only(route: Arc<Route>, snapshot: Snapshot) -> Self {
        Self { kind: Kind::ReadOnly(route.node.timekeeper.holder(None), snapshot), route }
    }

    /// Its place in the queue for locks, which a retry keeps so that it wins in the end.
    pub fn first_attempt(&self) -> u64 {
        self.holder().first_attempt()
    }

    /// Rolls back, and starts again as a retry.
    pub fn restart(&mut self) {
        if !matches!(self.kind, Kind::ReadOnly(..)) {
            *self = Self::read_write(self.route.clone(), Some(self.first_attempt()));
        }
    }

    pub fn is_expired(&self) -> bool {
        self.holder().is_expired()
    }

    /// The memory that its locks take.
    pub fn held_bytes(&self) -> usize {
        match &self.kind {
            Kind::Remote(remote) => remote.contact.lock().held_bytes,
            _ => self.holder().held_bytes(),
        }
    }

    pub fn reader(&mut self) -> Result<Reader<'_>> {
        self.holder().touch()?;
        Ok(match &self.kind {
            Kind::Local(local) => Reader::locking_here(&self.route, local.view()),
            Kind::Remote(remote) => Reader::locking_elsewhere(&self.route, remote),
            Kind::ReadOnly(_, snapshot) => Reader::of_snapshot(&self.route, self.route.local(), *snapshot),
        })
    }

    /// As [`Database::commit`](crate::Database::commit). Whatever the outcome, only
    /// [`restart`](Self::restart) may follow.
    pub async fn commit(&mut self, mutations: Vec<Mutation>) -> Result<Committed> {
        self.commit_enclosing(mutations, None).await
    }

    pub async fn commit_enclosing(
        &mut self,
        mutations: Vec<Mutation>,
        enclosure: Option<Enclosure>,
    ) -> Result<Committed> {
        self.holder().touch().and_then(|()| self.route.admit(&mutations))?;
        match &mut self.kind {
            Kind::Local(local) => {
                unless_moved(local.commit(mutations, enclosure).await).unwrap_or(Err(Error::Contended))
            }
            Kind::Remote(remote) => Box::pin(remote.commit(&self.route, mutations, enclosure)).await,
            Kind::ReadOnly(_, snapshot) => {
                require(mutations.is_empty() && enclosure.is_none(), || {
                    "a read-only transaction cannot write".into()
                })?;
                Ok(Committed { time: snapshot.time, outcomes: Vec::new(), index_updates: 0 })
            }
        }
    }

    fn holder(&self) -> &Holder {
        match &self.kind {
            Kind::Local(local) => &local.holder,
            Kind::Remote(remote) => &remote.holder,
            Kind::ReadOnly(holder, _) => holder,
        }
    }
}

/// It begins at the coordinator with its first call, and stays with the one that answers.
pub struct RemoteTransaction {
    id: u64,
    is_retry: bool,
    holder: Holder,
    contact: Mutex<Contact>,
}

#[derive(Default)]
struct Contact {
    /// Where it may hold locks.
    last_called: Option<(Address, Arc<dyn CoordinatorService>)>,
    last_read_time: Option<Micros>,
    held_bytes: usize,
}

impl RemoteTransaction {
    pub fn last_read_time(&self) -> Option<Micros> {
        self.contact.lock().last_read_time
    }

    pub async fn read<T, F: Future<Output = Result<Seen<T>>>>(
        &self,
        route: &Route,
        ask: impl Fn(Arc<dyn CoordinatorService>, Through) -> F,
    ) -> Result<T> {
        self.holder.check()?;
        let ask = &ask;
        let call = |to: Destination| async move {
            let name = self.name_at(route, &to)?;
            ask(to.service, Through::Transaction(name)).await
        };
        let seen = route.call_repeatable(call).await?;
        let mut contact = self.contact.lock();
        (contact.last_read_time, contact.held_bytes) = (Some(seen.snapshot.time), seen.held_bytes);
        Ok(seen.answer)
    }

    async fn commit(
        &self,
        route: &Route,
        mutations: Vec<Mutation>,
        enclosure: Option<Enclosure>,
    ) -> Result<Committed> {
        self.holder.check()?;
        self.holder.release();
        let (enclosed, on_written) = enclosure.map(|it| (it.entities, it.on_written)).unzip();
        let _on_leaving = CallOnDrop(on_written);
        let (mutations, enclosed) = (&mutations, &enclosed);
        let call = |to: Destination| async move {
            to.service
                .commit_transaction(self.name_at(route, &to)?, mutations.clone(), enclosed.clone())
                .await
        };
        let committed = route.call(call).await?;
        self.contact.lock().last_called = None;
        Ok(committed)
    }

    fn name_at(&self, route: &Route, to: &Destination) -> Result<TransactionName> {
        let mut contact = self.contact.lock();
        let has_read = contact.last_read_time.is_some();
        if has_read && contact.last_called.as_ref().is_none_or(|(address, _)| *address != to.address) {
            return Err(Error::Contended);
        }
        contact.last_called = Some((to.address, to.service.clone()));
        Ok(TransactionName {
            id: self.id,
            database: to.name.clone(),
            caller: route.cluster().tenure().map_err(|error| Error::Moved(error.to_string()))?.id,
            first_attempt: self.holder.first_attempt(),
            is_retry: self.is_retry,
            has_read,
        })
    }
}

impl Drop for RemoteTransaction {
    fn drop(&mut self) {
        if let Some((_, service)) = self.contact.get_mut().last_called.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let id = self.id;
            // If this is lost, the transaction expires.
            runtime.spawn(async move { service.roll_back(id).await });
        }
    }
}

struct CallOnDrop(Option<Box<dyn FnOnce() + Send>>);

impl Drop for CallOnDrop {
    fn drop(&mut self) {
        if let Some(call) = self.0.take() {
            call();
        }
    }
}
