//! Mail. Every message, out or in, is stored before it is acknowledged, and delivered afterwards.

mod bounce;
mod compose;
mod courier;
mod ledger;
mod listener;
mod post;
mod record;
mod relay;
mod store;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gale_bigtable::Bigtable;
use gale_entities::OwnerId;
use gale_machine::{Micros, blocking, random_id};
use parking_lot::Mutex;
use tokio::sync::{RwLock, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::email::{Address, Pattern};
use crate::local_apps::Link;
use crate::logs::{Level, Logs};
use crate::{Code, Result};
pub use compose::{Attachment, Mailbox, Message};
pub use listener::SmtpServer;
use post::Post;
pub use record::{Fate, Kind, MessageId, Recipient, Record};
use relay::Relay;
pub use relay::{RelaySettings, Tls};
use store::Store;

/// App Engine's limit.
const MESSAGE_BYTES_MAX: usize = 31_500_000;
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const RELAY_CONNECTIONS_MAX: usize = 8;

pub struct Mail {
    shared: Arc<Shared>,
    posts: Mutex<HashMap<OwnerId, Arc<Post>>>,
    closed: CancellationToken,
    _closes: DropGuard,
}

struct Shared {
    store: Store,
    relay: Option<Relay>,
    local_apps: Link,
    logs: Arc<Logs>,
    connections: Semaphore,
    /// Each attempt at a delivery holds it for reading.
    attempts: RwLock<()>,
}

/// What the operator lets an app send.
pub struct Policy {
    pub app: String,
    /// Any address here is the app's own.
    pub domain: String,
    pub senders: Vec<Pattern>,
    pub daily_quota: u64,
    /// For `gale dev`: a sender that is not allowed is only a warning.
    pub is_lenient: bool,
}

pub struct AppMail {
    post: Arc<Post>,
    policy: Policy,
}

impl Mail {
    /// `domain` is the node's name to the relay.
    pub async fn open(
        bigtable: &Bigtable,
        relay: Option<RelaySettings>,
        domain: &str,
        logs: Arc<Logs>,
        local_apps: Link,
    ) -> Result<Self> {
        let store = Store::open(bigtable).await?;
        let relay = relay.map(|settings| Relay::new(settings, domain));
        let (connections, attempts) = (Semaphore::new(RELAY_CONNECTIONS_MAX), RwLock::default());
        let (shared, closed) = (
            Arc::new(Shared { store, relay, local_apps, logs, connections, attempts }),
            CancellationToken::new(),
        );
        let mail = Self { shared, posts: Mutex::default(), _closes: closed.clone().drop_guard(), closed };
        let count = |record: Record| {
            mail.post(record.owner).ledger.try_lock().expect("no message is under way yet").count(&record);
            true
        };
        mail.shared.store.visit(None, count).await?;
        Ok(mail)
    }

    /// Goes on with the messages that were waiting. Call it once, before any is sent.
    pub async fn resume(&self) -> Result<()> {
        let resume = |record: Record| {
            if self.shared.is_due(&record) {
                self.post(record.owner).dispatch(&record);
            }
            true
        };
        self.shared.store.visit(None, resume).await
    }

    pub fn for_app(&self, owner: OwnerId, policy: Policy) -> AppMail {
        AppMail { post: self.post(owner), policy }
    }

    /// If not, a message that is waiting is only kept.
    pub fn is_due(&self, record: &Record) -> bool {
        self.shared.is_due(record)
    }

    /// Newest first.
    pub async fn list(&self, owner: OwnerId, count: usize) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let gather = |record| {
            records.push(record);
            records.len() < count
        };
        self.shared.store.visit(Some(owner), gather).await?;
        records.truncate(count);
        Ok(records)
    }

    /// The message itself is gone once it is delivered.
    pub async fn read(&self, owner: OwnerId, id: MessageId) -> Result<Option<(Record, Option<Vec<u8>>)>> {
        let post = self.post(owner);
        let _unchanging = post.ledger.lock().await;
        let Some(record) = self.shared.store.record(owner, id).await? else { return Ok(None) };
        let message =
            if record.is_delivered() { None } else { Some(self.shared.store.message(&record).await?) };
        Ok(Some((record, message)))
    }

    pub async fn retry(&self, owner: OwnerId, id: MessageId) -> Result<()> {
        let post = self.post(owner);
        let _unchanging = post.ledger.lock().await;
        let record = self.shared.store.record(owner, id).await?.filter(Record::has_failed);
        let mut record = record
            .ok_or_else(|| Code::Invalid.because(format!("the app has no mail {id} that has failed")))?;
        record
            .recipients
            .iter_mut()
            .filter(|each| each.fate != Fate::Accepted)
            .for_each(|each| each.fate = Fate::Untried);
        let mut change = self.shared.store.change(owner);
        change.update(&record)?;
        change.write().await?;
        if self.is_due(&record) {
            post.dispatch(&record);
        }
        Ok(())
    }

    /// Lets the attempts under way finish, and starts no more, so that a clean stop repeats no message.
    pub async fn drain(&self) {
        let _idle = self.shared.attempts.write().await;
        self.closed.cancel();
    }

    /// Deletes what is over 30 days old, unless it is still being delivered.
    pub async fn collect_garbage(&self) -> Result<()> {
        let (store, mut old) = (&self.shared.store, Vec::new());
        let kept_from = store.now() - KEPT_FOR.as_micros() as Micros;
        let gather = |record: Record| {
            old.extend(
                (record.created < kept_from && !self.is_due(&record)).then_some((record.owner, record.id)),
            );
            true
        };
        store.visit(None, gather).await?;
        for (owner, id) in old {
            let post = self.post(owner);
            let mut ledger = post.ledger.lock().await;
            if let Some(record) = store.record(owner, id).await?.filter(|record| !self.is_due(record)) {
                post.delete(&mut ledger, &[record]).await?;
            }
        }
        Ok(())
    }

    /// The app must have no request running.
    pub async fn erase(&self, owner: OwnerId) -> Result<()> {
        let post = self.post(owner);
        post.closed.cancel();
        let _unchanging = post.ledger.lock().await;
        self.shared.store.erase(owner).await?;
        self.posts.lock().remove(&owner);
        Ok(())
    }

    fn post(&self, owner: OwnerId) -> Arc<Post> {
        let open = || Post::new(self.shared.clone(), owner, self.closed.child_token());
        self.posts.lock().entry(owner).or_insert_with(open).clone()
    }
}

impl Shared {
    /// What was kept for want of a relay goes to the one that comes later, unless it is stale by then.
    fn is_due(&self, record: &Record) -> bool {
        let is_stale = record.was_kept
            && record.attempts == 0
            && self.store.now() - record.created > courier::GIVE_UP_AFTER.as_micros() as Micros;
        record.is_waiting() && (record.kind != Kind::Outbound || (self.relay.is_some() && !is_stale))
    }
}

impl AppMail {
    pub fn domain(&self) -> &str {
        &self.policy.domain
    }

    /// Returns once the message is durable. The app may send it as `user`, who is signed in.
    pub async fn send(&self, message: Message, user: Option<&Address>) -> Result<MessageId> {
        let (post, domain) = (&self.post, self.policy.domain.clone());
        let now = SystemTime::UNIX_EPOCH + Duration::from_micros(post.shared.store.now() as u64);
        let message_id = format!("{:016x}{:016x}@{domain}", random_id(), random_id());
        let turn = post.composing.clone().acquire_owned().await;
        let composed =
            blocking(move || (compose::compose(message, &domain, &message_id, now), drop(turn)).0).await?;
        self.check_sender(&composed.from, user)?;
        let recipient = |address: &Address| Recipient::new(address, composed.bcc.contains(address));
        let record = Record {
            from: composed.from.to_string(),
            recipients: composed.recipients.iter().map(recipient).collect(),
            subject: composed.subject,
            ..post.blank_record(&self.policy.app, Kind::Outbound)
        };
        let id = post.accept(record, composed.raw.into(), Some(self.policy.daily_quota)).await?;
        if post.shared.relay.is_none() {
            let app = &self.policy.app;
            let notice = format!(
                "mail {id} is kept and not sent, since no relay is set up; `gale mail show {id} --app {app}` shows it"
            );
            post.log(Level::Warning, &notice);
        }
        Ok(id)
    }

    fn check_sender(&self, from: &Address, user: Option<&Address>) -> Result<()> {
        let Policy { app, domain, senders, is_lenient, .. } = &self.policy;
        if from.domain() == domain
            || from.is_in(senders)
            || user.is_some_and(|user| user.folded() == from.folded())
        {
            return Ok(());
        } else if *is_lenient {
            self.post.log(
                Level::Warning,
                &format!("on a node, {from} must be in the app's `senders` in gale.toml"),
            );
            return Ok(());
        }
        Err(Code::NotAllowed.because(format!(
            "the app may not send as {from}; use an address at {domain}, or add it to `senders` under [apps.{app}] in gale.toml"
        )))
    }
}
