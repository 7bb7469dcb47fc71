//! The one node that changes and delivers mail: the one that has the mail table's tablet. The others
//! hand their messages to it. When the tablet moves, its writes are refused and its couriers stop.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::join_all;
use gale_bigtable::Home;
use gale_entities::OwnerId;
use gale_machine::Micros;
use parking_lot::Mutex;

use super::{Fate, KEPT_FOR, MessageId, Post, Record, Shared};
use crate::error::{require, to_the_end};
use crate::shares::{between_holders, patiently};
use crate::{Code, Error, Result};

gale_network::service! {
    /// Where the office is not, all but the last fail with `Unavailable`.
    pub(super) trait MailService at "mail", fails with Error {
        async fn accept(&self, record: Record, message: Bytes, daily_quota: Option<u64>) -> MessageId;

        /// Stores what an attempt came to, with the form for `/_ah/bounce` if there is one.
        async fn settle(&self, record: Record, bounce: Option<String>) -> ();

        async fn retry(&self, owner: OwnerId, id: MessageId) -> ();

        async fn erase(&self, owner: OwnerId) -> ();

        async fn until_attempts_end(&self) -> ();
    }
}

/// Opens an office whenever the tablet comes to this node.
pub(super) struct Clerk {
    shared: Arc<Shared>,
    office: tokio::sync::Mutex<Option<Arc<Office>>>,
}

pub(super) struct Office {
    shared: Arc<Shared>,
    home: Arc<Home>,
    posts: Mutex<HashMap<OwnerId, Arc<Post>>>,
}

impl Shared {
    /// It follows the office as it moves.
    pub(super) async fn at_office<T, F>(&self, call: impl Fn(Arc<dyn MailService>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let cluster = self.store.cluster();
        let attempt = || async {
            let outcome = async { call(cluster.network().reach(self.store.address().await?)?).await }.await;
            outcome.inspect_err(|_| self.store.forget_address())
        };
        patiently(cluster, attempt).await
    }
}

impl Clerk {
    pub fn new(shared: Arc<Shared>) -> Arc<Self> {
        Arc::new(Self { shared, office: None.into() })
    }

    /// `None` if it is elsewhere.
    pub async fn office(&self) -> Result<Option<Arc<Office>>> {
        let mut office = self.office.lock().await;
        office.take_if(|office| !office.home.is_held());
        if let (None, Some(home)) = (&*office, self.shared.store.home()) {
            *office = Some(Office::open(self.shared.clone(), home).await?);
        }
        Ok(office.clone())
    }

    async fn post(&self, owner: OwnerId) -> Result<Arc<Post>> {
        Ok(self.office().await?.ok_or_else(between_holders)?.post(owner))
    }
}

impl Office {
    async fn open(shared: Arc<Shared>, home: Home) -> Result<Arc<Self>> {
        let (office, mut due) =
            (Arc::new(Self { shared, home: home.into(), posts: Mutex::default() }), Vec::new());
        let count = |record: Record| {
            let post = office.post(record.owner);
            post.ledger.try_lock().expect("no message is under way yet").count(&record);
            due.extend(office.shared.is_due(&record).then(|| (post, record.id, record.lane())));
            true
        };
        office.shared.store.visit(None, count).await?;
        if !due.is_empty() {
            let cluster = office.shared.store.cluster().clone();
            // An earlier office may still be sending one of them.
            let resume = async move {
                let roster = cluster.roster();
                let nodes = roster
                    .members
                    .iter()
                    .flat_map(|member| cluster.network().reach::<dyn MailService>(member.address));
                join_all(nodes.map(|node| async move { node.until_attempts_end().await })).await;
                due.into_iter().for_each(|(post, id, lane)| post.dispatch(id, lane));
            };
            tokio::spawn(office.shared.closed.clone().run_until_cancelled_owned(resume));
        }
        Ok(office)
    }

    pub fn post(&self, owner: OwnerId) -> Arc<Post> {
        let open = || Post::new(self.shared.clone(), self.home.clone(), owner);
        self.posts.lock().entry(owner).or_insert_with(open).clone()
    }

    pub async fn collect_garbage(&self) -> Result<()> {
        let (shared, store, mut old) = (&self.shared, &self.shared.store, Vec::new());
        let kept_from = store.now() - KEPT_FOR.as_micros() as Micros;
        let gather = |record: Record| {
            old.extend(
                (record.created < kept_from && !shared.is_due(&record)).then_some((record.owner, record.id)),
            );
            true
        };
        store.visit(None, gather).await?;
        for (owner, id) in old {
            let post = self.post(owner);
            let mut ledger = post.ledger.lock().await;
            if let Some(record) = store.record(owner, id).await?.filter(|record| !shared.is_due(record)) {
                post.delete(&mut ledger, &[record]).await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl MailService for Clerk {
    async fn accept(&self, record: Record, message: Bytes, daily_quota: Option<u64>) -> Result<MessageId> {
        self.post(record.owner).await?.accept(record, message, daily_quota).await
    }

    async fn settle(&self, record: Record, bounce: Option<String>) -> Result<()> {
        let post = self.post(record.owner).await?;
        to_the_end(async move { post.store_outcome(&record, bounce).await }).await
    }

    async fn retry(&self, owner: OwnerId, id: MessageId) -> Result<()> {
        let post = self.post(owner).await?;
        let retry = async move {
            let _unchanging = post.ledger.lock().await;
            let record = post.shared.store.record(owner, id).await?;
            require(!record.as_ref().is_some_and(Record::is_waiting), || {
                format!("the mail {id} still waits for a recipient; retry it once that has ended")
            })?;
            let mut record = record
                .filter(Record::has_failed)
                .ok_or_else(|| Code::Invalid.because(format!("the app has no mail {id} that has failed")))?;
            let failed = record.recipients.iter_mut().filter(|each| each.fate != Fate::Accepted);
            failed.for_each(|each| each.fate = Fate::Untried);
            let mut change = post.change();
            change.update(&record)?;
            change.write().await?;
            post.dispatch_if_due(&record);
            Ok(())
        };
        to_the_end(retry).await
    }

    async fn erase(&self, owner: OwnerId) -> Result<()> {
        let office = self.office().await?.ok_or_else(between_holders)?;
        let post = office.post(owner);
        post.closed.cancel();
        let _unchanging = post.ledger.lock().await;
        self.shared.store.erase(owner).await?;
        office.posts.lock().remove(&owner);
        Ok(())
    }

    async fn until_attempts_end(&self) -> Result<()> {
        drop(self.shared.attempts.write().await);
        Ok(())
    }
}
