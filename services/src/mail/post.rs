//! One app's mail: how a message and its fate get into the store, and how room is made for it.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use gale_bigtable::Home;
use gale_entities::OwnerId;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::ledger::{self, Ledger};
use super::record::{Kind, MessageId, Recipient, Record};
use super::store::Change;
use crate::error::to_the_end;
use crate::{Code, Result};

/// By lane: half of the node's connections to the relay, and a few of the app's sandboxes.
const TURNS: [usize; 2] = [4, 4];
/// Finding what to delete takes a scan, so room is made for many messages at once.
const FREED_BYTES: u64 = 128 << 20;

pub(super) struct Post {
    pub shared: Arc<Shared>,
    pub owner: OwnerId,
    /// Held to write any of the app's rows.
    pub ledger: Arc<Mutex<Ledger>>,
    pub turns: [Semaphore; 2],
    pub home: Arc<Home>,
    pub closed: CancellationToken,
}

impl Post {
    pub fn new(shared: Arc<Shared>, home: Arc<Home>, owner: OwnerId) -> Arc<Self> {
        let (turns, closed) = (TURNS.map(Semaphore::new), shared.closed.child_token());
        Arc::new(Self { shared, owner, ledger: Arc::default(), turns, home, closed })
    }

    pub fn change(&self) -> Change<'_> {
        self.shared.store.change(&self.home, self.owner)
    }

    /// Gives the record its id and size, stores it, and starts its delivery.
    pub async fn accept(
        self: &Arc<Self>,
        mut record: Record,
        message: Bytes,
        daily_quota: Option<u64>,
    ) -> Result<MessageId> {
        let (post, mut ledger) = (self.clone(), self.ledger.clone().lock_owned().await);
        // A task, so that a caller who leaves cannot strand a stored message without a courier.
        let accept = async move {
            let store = &post.shared.store;
            (record.id, record.size_bytes) = (ledger.next_id(record.created), message.len() as u32);
            post.make_room(&mut ledger, &record).await?;
            let mut change = post.change();
            if let Some(daily_quota) = daily_quota {
                change.set_quota_use(ledger::spend_quota(
                    store.quota_use(post.owner).await?,
                    &record,
                    daily_quota,
                )?)?;
            }
            change.add(&record, &message)?;
            change.write().await?;
            ledger.count(&record);
            post.dispatch_if_due(&record);
            Ok(record.id)
        };
        to_the_end(accept).await
    }

    /// It does nothing if that attempt is stored already, or the message is gone.
    pub async fn store_outcome(self: &Arc<Self>, record: &Record, bounce: Option<String>) -> Result<()> {
        let (mut ledger, store) = (self.ledger.lock().await, &self.shared.store);
        let before = store.record(self.owner, record.id).await?;
        let Some(before) = before.filter(|before| before.attempts + 1 == record.attempts) else {
            return Ok(());
        };
        let mut change = self.change();
        match (record.is_delivered(), record.kind) {
            (false, _) => change.update(record)?,
            (true, Kind::Outbound) => change.delete_message(record).and_then(|()| change.update(record))?,
            // Anyone can send mail in, so records of it would have no bound.
            (true, _) => change.delete(record)?,
        }
        let mut report = None;
        if let Some(form) = bounce {
            let bounce = Record {
                id: ledger.next_id(store.now()),
                kind: Kind::Bounce,
                created: store.now(),
                from: String::new(),
                recipients: vec![Recipient::new(&record.from, false)],
                size_bytes: form.len() as u32,
                attempts: 0,
                ..record.clone()
            };
            change.add(report.insert(bounce), form.as_bytes())?;
        }
        change.write().await?;
        ledger.release(record.lane(), before.weight_bytes() - record.weight_bytes());
        if let Some(report) = report {
            ledger.count(&report);
            self.dispatch_if_due(&report);
        }
        Ok(())
    }

    /// The caller holds the ledger.
    pub async fn delete(&self, ledger: &mut Ledger, records: &[Record]) -> Result<()> {
        let mut change = self.change();
        records.iter().try_for_each(|record| change.delete(record))?;
        change.write().await?;
        records.iter().for_each(|record| ledger.release(record.lane(), record.weight_bytes()));
        Ok(())
    }

    /// The oldest of the mail that has failed gives way, or a stranger could fill the room for a month.
    async fn make_room(&self, ledger: &mut Ledger, wanted: &Record) -> Result<()> {
        if !ledger.has_room_for(wanted) {
            let (mut oldest, mut bytes) = (VecDeque::new(), 0);
            let gather = |record: Record| {
                if record.lane() == wanted.lane() && record.has_failed() {
                    bytes += record.weight_bytes();
                    oldest.push_back(record);
                    while let Some(newer) =
                        oldest.pop_front_if(|newer| bytes - newer.weight_bytes() >= FREED_BYTES)
                    {
                        bytes -= newer.weight_bytes();
                    }
                }
                true
            };
            self.shared.store.visit(Some(self.owner), gather).await?;
            self.delete(ledger, oldest.make_contiguous()).await?;
        }
        if !ledger.has_room_for(wanted) {
            let limit_gib = ledger::STORED_BYTES_MAX >> 30;
            return Err(
                Code::OverQuota.because(format!("the app has {limit_gib} GiB of mail that is not delivered"))
            );
        }
        Ok(())
    }
}
