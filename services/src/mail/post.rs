//! One app's mail: how a message gets into the store, and how room is made for it.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use gale_entities::OwnerId;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::ledger::{self, Ledger};
use super::record::{Kind, MessageId, Record};
use crate::error::to_the_end;
use crate::logs::{Event, Level, RequestId, Source};
use crate::{Code, Result};

/// By lane: half of the node's connections to the relay, and a few of the app's instances.
const TURNS: [usize; 2] = [4, 4];
/// Finding what to delete takes a scan, so room is made for many messages at once.
const FREED_BYTES: u64 = 128 << 20;

pub(super) struct Post {
    pub shared: Arc<Shared>,
    pub owner: OwnerId,
    /// Held to write any of the app's rows.
    pub ledger: Arc<Mutex<Ledger>>,
    pub turns: [Semaphore; 2],
    /// Composing takes a thread, and an app gets one.
    pub composing: Arc<Semaphore>,
    pub closed: CancellationToken,
}

impl Post {
    pub fn new(shared: Arc<Shared>, owner: OwnerId, closed: CancellationToken) -> Arc<Self> {
        let (turns, composing) = (TURNS.map(Semaphore::new), Semaphore::new(1).into());
        Arc::new(Self { shared, owner, ledger: Arc::default(), turns, composing, closed })
    }

    pub fn blank_record(&self, app: &str, kind: Kind) -> Record {
        Record {
            owner: self.owner,
            app: app.into(),
            id: MessageId(0),
            kind,
            created: self.shared.store.now(),
            from: String::new(),
            recipients: Vec::new(),
            subject: String::new(),
            size_bytes: 0,
            attempts: 0,
            was_kept: self.shared.relay.is_none(),
        }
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
            let mut change = store.change(post.owner);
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
            if post.shared.is_due(&record) {
                post.dispatch(&record);
            }
            Ok(record.id)
        };
        to_the_end(accept).await
    }

    /// The caller holds the ledger.
    pub async fn delete(&self, ledger: &mut Ledger, records: &[Record]) -> Result<()> {
        let mut change = self.shared.store.change(self.owner);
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

    pub fn log(&self, level: Level, text: &str) {
        let event = Event::Message { level, text: text.into() };
        self.shared.logs.for_app(self.owner).write(&Source::default(), RequestId::default(), event);
    }
}
