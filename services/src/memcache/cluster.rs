//! One cache across a cluster. A key belongs to a share, and lives on the node that holds the share.
//!
//! It is stored under the number of that hold, so a share that comes back to a node starts empty.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures_util::future::{join_all, try_join_all};
use gale_entities::OwnerId;
use gale_machine::blocking;
use gale_network::{Address, Offer};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::action::{Action, Outcome};
use super::{AppCache, Memcache, Shared, Stats, check_batch_size};
use crate::shares::{Holder, Shares, between_holders, patiently};
use crate::{Code, Error, Result};

/// Each key is as it is stored.
pub(super) type Batch = Vec<(Vec<u8>, Action)>;

pub(super) struct Spread {
    shares: Arc<Shares>,
    /// The holds under which items may have been stored.
    holds_seen: Mutex<HashSet<u32>>,
    _offer: Offer,
}

gale_network::service! {
    trait CacheService at "memcache", fails with Error {
        /// `None` for a key that this node does not hold.
        async fn apply(&self, owner: OwnerId, batch: Batch) -> Vec<Option<Outcome>>;

        async fn flush(&self, owner: OwnerId) -> ();

        async fn stats(&self, owner: OwnerId) -> Stats;
    }
}

struct Server(Weak<Shared>);

impl Spread {
    pub fn new(shares: Arc<Shares>, cache: Weak<Shared>) -> Self {
        let _offer = shares.cluster().network().offer::<dyn CacheService>(Arc::new(Server(cache)));
        Self { shares, holds_seen: Mutex::default(), _offer }
    }

    /// A key whose node cannot be reached is missing to a read. A write waits for its next holder.
    pub async fn apply(&self, cache: &AppCache, batch: Batch) -> Result<Vec<Outcome>> {
        let mut outcomes: Vec<_> = batch.iter().map(|_| None).collect();
        let is_read = matches!(batch.first(), Some((_, Action::Get)));
        let (cluster, mut patience) = (self.shares.cluster(), self.shares.cluster().patience());
        loop {
            for (indexes, answer) in self.attempt(cache, &batch, &mut outcomes).await {
                match answer {
                    Ok(answers) => {
                        indexes.into_iter().zip(answers).for_each(|(index, one)| outcomes[index] = one)
                    }
                    Err(error) if error.code == Code::Unavailable => (),
                    Err(error) if error.code == Code::OutcomeUnknown && is_read => (),
                    Err(error) => return Err(error),
                }
            }
            if is_read || outcomes.iter().all(Option::is_some) {
                return Ok(outcomes
                    .into_iter()
                    .map(|outcome| outcome.unwrap_or(Outcome::Found(None)))
                    .collect());
            } else if !cluster.is_member() || !patience.wait().await {
                let is_partly_done = outcomes.iter().any(Option::is_some);
                let code = if is_partly_done { Code::OutcomeUnknown } else { Code::Unavailable };
                return Err(Error { code, ..between_holders() });
            }
        }
    }

    pub async fn flush(&self, owner: OwnerId) -> Result<()> {
        let everywhere = || try_join_all(self.members().map(|node| async move { node?.flush(owner).await }));
        patiently(self.shares.cluster(), everywhere).await.map(drop)
    }

    /// Of the nodes that answer.
    pub async fn stats(&self, owner: OwnerId) -> Stats {
        let answers = join_all(self.members().map(|node| async move { node?.stats(owner).await })).await;
        answers.into_iter().flatten().fold(Stats::default(), Stats::with)
    }

    /// Does the keys that are held here, and asks the holders of the others that have no outcome yet.
    async fn attempt(
        &self,
        cache: &AppCache,
        batch: &Batch,
        outcomes: &mut [Option<Outcome>],
    ) -> Vec<(Vec<usize>, Result<Vec<Option<Outcome>>>)> {
        let mut by_holder = BTreeMap::<Address, Vec<usize>>::new();
        for (index, outcome) in outcomes.iter_mut().enumerate().filter(|(_, outcome)| outcome.is_none()) {
            match self.apply_if_held(cache, &batch[index]) {
                Ok(done) => *outcome = Some(done),
                Err(Some(holder)) => by_holder.entry(holder).or_default().push(index),
                Err(None) => (),
            }
        }
        let ask = |(holder, indexes): (Address, Vec<usize>)| async move {
            let part = indexes.iter().map(|&index| batch[index].clone()).collect();
            let answer = async { self.reach(holder)?.apply(cache.owner, part).await }.await;
            (indexes, answer)
        };
        join_all(by_holder.into_iter().map(ask)).await
    }

    /// Otherwise it gives the node that does hold the key, if any.
    fn apply_if_held(
        &self,
        cache: &AppCache,
        (key, action): &(Vec<u8>, Action),
    ) -> Result<Outcome, Option<Address>> {
        match self.shares.holder_of(xxh3_64_with_seed(key, cache.owner.0)) {
            Holder::Here(hold) if hold.is_valid() => {
                let key = [&hold.number.to_be_bytes()[..], key].concat();
                let outcome = cache.with_items(|items| action.apply(items, &key));
                // A write must not be repeated. If the share has moved meanwhile, it counts as evicted.
                if hold.is_valid() || !matches!(action, Action::Get) { Ok(outcome) } else { Err(None) }
            }
            Holder::At(address) => Err(Some(address)),
            Holder::Here(_) | Holder::Nobody => Err(None),
        }
    }

    fn members(&self) -> impl Iterator<Item = Result<Arc<dyn CacheService>>> + use<> {
        let roster = self.shares.cluster().roster();
        roster.members.iter().map(|member| self.reach(member.address)).collect::<Vec<_>>().into_iter()
    }

    fn reach(&self, address: Address) -> Result<Arc<dyn CacheService>> {
        Ok(self.shares.cluster().network().reach(address)?)
    }
}

impl Memcache {
    /// Frees the items of shares that this node has lost since the last call.
    pub async fn free_lost_shares(&self) {
        let Some(spread) = &self.0.spread else { return };
        let held: HashSet<_> = spread.shares.holds().iter().map(|hold| hold.number).collect();
        let lost = &std::mem::replace(&mut *spread.holds_seen.lock(), held.clone()) - &held;
        if lost.is_empty() {
            return;
        }
        let is_lost =
            move |key: &[u8]| key.first_chunk().is_some_and(|hold| lost.contains(&u32::from_be_bytes(*hold)));
        let (shared, parts): (_, Vec<_>) = (self.0.clone(), self.0.parts.lock().values().cloned().collect());
        blocking(move || {
            parts.iter().for_each(|part| shared.account_for(part, |items| items.remove_all(&is_lost)))
        })
        .await
    }
}

impl Server {
    fn cache_of(&self, owner: OwnerId) -> Result<AppCache> {
        Ok(Memcache(self.0.upgrade().ok_or_else(between_holders)?).for_app(owner))
    }
}

#[async_trait]
impl CacheService for Server {
    async fn apply(&self, owner: OwnerId, batch: Batch) -> Result<Vec<Option<Outcome>>> {
        let cache = self.cache_of(owner)?;
        let spread = cache.shared.spread.as_ref().ok_or_else(between_holders)?;
        let outcomes: Vec<_> = batch.iter().map(|member| spread.apply_if_held(&cache, member).ok()).collect();
        check_batch_size(outcomes.iter().flatten().map(Outcome::value_bytes).sum())?;
        Ok(outcomes)
    }

    async fn flush(&self, owner: OwnerId) -> Result<()> {
        self.cache_of(owner).map(|cache| cache.flush_here())
    }

    async fn stats(&self, owner: OwnerId) -> Result<Stats> {
        self.cache_of(owner).map(|cache| cache.stats_here())
    }
}
