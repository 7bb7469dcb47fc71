//! Lookups and queries, made on this node if it has the coordinator, and otherwise sent to it.

use std::sync::{Arc, OnceLock};

use gale_machine::Micros;

use super::route::{Route, unless_moved};
use super::transaction::RemoteTransaction;
use crate::coordinator::Coordinator;
use crate::service::{CoordinatorService, Seen, Through};
use crate::timeline::Snapshot;
use crate::view::View;
use crate::{Aggregates, Aggregation, Error, IndexDefinition, Key, Query, Result, Results, Versioned};

pub struct Reader<'a> {
    route: &'a Route,
    source: Source<'a>,
}

enum Source<'a> {
    /// From another node, the snapshot comes with the first answer, which saves a round trip.
    Snapshot {
        local: Option<Arc<Coordinator>>,
        asked: Option<Micros>,
        taken: OnceLock<Snapshot>,
    },
    LocalLocks(View<'a>),
    RemoteLocks(&'a RemoteTransaction),
}

impl<'a> Reader<'a> {
    pub(super) fn of_snapshot(route: &'a Route, local: Option<Arc<Coordinator>>, snapshot: Snapshot) -> Self {
        Self { route, source: Source::Snapshot { local, asked: None, taken: snapshot.into() } }
    }

    pub(super) fn of_coming_snapshot(route: &'a Route, asked: Option<Micros>) -> Self {
        Self { route, source: Source::Snapshot { local: None, asked, taken: OnceLock::new() } }
    }

    pub(super) fn locking_here(route: &'a Route, view: View<'a>) -> Self {
        Self { route, source: Source::LocalLocks(view) }
    }

    pub(super) fn locking_elsewhere(route: &'a Route, transaction: &'a RemoteTransaction) -> Self {
        Self { route, source: Source::RemoteLocks(transaction) }
    }

    /// When what it has read was so. It is also the version of an entity that was found missing.
    pub fn time(&self) -> Micros {
        let known = match &self.source {
            Source::Snapshot { asked, taken, .. } => taken.get().map(|snapshot| snapshot.time).or(*asked),
            Source::LocalLocks(view) => Some(view.snapshot().time),
            Source::RemoteLocks(transaction) => transaction.last_read_time(),
        };
        known.unwrap_or_else(|| self.route.cluster().clock().now())
    }

    /// Gives an answer for each key in order. If the entities pass 2 MiB it stops early, and the
    /// caller asks again for the rest.
    pub async fn lookup(&self, keys: &[Key]) -> Result<Vec<Option<Versioned>>> {
        if let Some(view) = self.local_view()
            && let Some(answer) = unless_moved(view.lookup(keys).await)
        {
            return answer;
        }
        // Boxed, like the others, so that a local call's future stays small.
        Box::pin(self.ask(|service, through| async move { service.lookup(through, keys.into()).await })).await
    }

    /// One batch of the answer.
    pub async fn query(&self, query: &Query) -> Result<Arc<Results>> {
        self.run(query, true).await
    }

    /// As `query`, but it never reuses an answer, so it can be timed.
    pub async fn query_afresh(&self, query: &Query) -> Result<Arc<Results>> {
        self.run(query, false).await
    }

    pub async fn aggregate(&self, query: &Query, aggregations: &[Aggregation]) -> Result<Aggregates> {
        if let Some(view) = self.local_view()
            && let Some(answer) = unless_moved(view.aggregate(query, aggregations).await)
        {
            return answer;
        }
        Box::pin(self.ask(|service, through| async move {
            service.aggregate(through, query.clone(), aggregations.into()).await
        }))
        .await
    }

    /// The indexes that would answer the query, or these aggregations over it.
    pub async fn explain(
        &self,
        query: &Query,
        aggregations: Option<&[Aggregation]>,
    ) -> Result<Vec<IndexDefinition>> {
        if let Some(view) = self.local_view()
            && let Some(answer) = unless_moved(view.explain(query, aggregations).await)
        {
            return answer;
        }
        Box::pin(self.ask(|service, through| async move {
            service.explain(through, query.clone(), aggregations.map(Vec::from)).await
        }))
        .await
    }

    async fn run(&self, query: &Query, may_reuse: bool) -> Result<Arc<Results>> {
        if let Some(view) = self.local_view()
            && let Some(answer) = unless_moved(view.query(query, may_reuse).await)
        {
            return answer;
        }
        Box::pin(
            self.ask(
                |service, through| async move { service.query(through, query.clone(), may_reuse).await },
            ),
        )
        .await
    }

    fn local_view(&self) -> Option<View<'_>> {
        match &self.source {
            Source::Snapshot { local, taken, .. } => Some(View::of_snapshot(local.as_ref()?, *taken.get()?)),
            Source::LocalLocks(view) => Some(*view),
            Source::RemoteLocks(_) => None,
        }
    }

    async fn ask<T, F: Future<Output = Result<Seen<T>>>>(
        &self,
        ask: impl Fn(Arc<dyn CoordinatorService>, Through) -> F,
    ) -> Result<T> {
        let (asked, taken) = match &self.source {
            Source::Snapshot { asked, taken, .. } => (*asked, taken),
            // The locks are gone with the coordinator.
            Source::LocalLocks(_) => return Err(Error::Contended),
            Source::RemoteLocks(transaction) => return transaction.read(self.route, ask).await,
        };
        loop {
            let known = taken.get().copied();
            let through = |name| match known {
                Some(snapshot) => Through::Snapshot(name, snapshot),
                None => Through::NewSnapshot(name, asked),
            };
            let seen = self.route.call_repeatable(|to| ask(to.service, through(to.name))).await?;
            // Of two first reads at once, the slower is made again.
            if *taken.get_or_init(|| seen.snapshot) == seen.snapshot {
                return Ok(seen.answer);
            }
        }
    }
}
