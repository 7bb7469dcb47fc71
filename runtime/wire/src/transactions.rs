//! The transactions that clients have open, by the ids that they were given.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use gale_entities::{Database, Transaction};
use gale_machine::random_id;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::api::Target;
use crate::proto::transaction_options::Mode;
use crate::status::invalid;
use crate::values::read_time;
use crate::{Result, Status, proto, status_of};

const OPEN_MAX: usize = 100_000;

type Shared = Arc<tokio::sync::Mutex<Open>>;

#[derive(Default)]
pub struct Transactions(Mutex<HashMap<Bytes, (Database, Shared)>>);

pub struct Open {
    pub transaction: Transaction,
    /// Its commit failed. It is kept because clients then roll it back, and take an error for a fault.
    pub is_spent: bool,
}

impl Transactions {
    pub fn sweep(&self) {
        self.0.lock().retain(|_, (_, open)| !open.try_lock().is_ok_and(|open| open.transaction.is_expired()));
    }
}

impl Target<'_> {
    pub async fn begin_transaction(
        self,
        request: proto::BeginTransactionRequest,
    ) -> Result<proto::BeginTransactionResponse> {
        let transaction = self.begin(request.transaction_options.unwrap_or_default()).await?;
        Ok(proto::BeginTransactionResponse { transaction: self.keep(transaction)? })
    }

    pub async fn rollback(self, request: proto::RollbackRequest) -> Result<proto::RollbackResponse> {
        self.find(&request.transaction)?;
        self.forget(&request.transaction);
        Ok(proto::RollbackResponse {})
    }

    pub async fn begin(&self, options: proto::TransactionOptions) -> Result<Transaction> {
        match options.mode {
            None => Ok(self.database.begin(None)),
            Some(Mode::ReadWrite(options)) => Ok(self
                .database
                .begin(options.previous_transaction.last_chunk().copied().map(u64::from_be_bytes))),
            Some(Mode::ReadOnly(options)) => {
                let time = options.read_time.map(|time| read_time("read_time", time)).transpose()?;
                self.database.begin_read_only(time).await.map_err(status_of)
            }
        }
    }

    /// Gives its id. That ends in its age, which a retry that names it takes over.
    pub fn keep(&self, transaction: Transaction) -> Result<Bytes> {
        let id = Bytes::from(
            [random_id(), random_id(), transaction.first_attempt()].map(u64::to_be_bytes).concat(),
        );
        let mut all = self.transactions.0.lock();
        if all.len() >= OPEN_MAX {
            return Err(Status::resource_exhausted(format!("{OPEN_MAX} transactions are open")));
        }
        all.insert(
            id.clone(),
            (self.database.clone(), Arc::new(Open { transaction, is_spent: false }.into())),
        );
        Ok(id)
    }

    /// Calls on one transaction take turns.
    pub async fn resume(&self, id: &Bytes) -> Result<OwnedMutexGuard<Open>> {
        let open = self.find(id)?.lock_owned().await;
        if open.is_spent { Err(unknown()) } else { Ok(open) }
    }

    pub fn forget(&self, id: &Bytes) {
        let forgotten = self.transactions.0.lock().remove(id);
        // Not under the lock, since it frees the transaction's own.
        drop(forgotten);
    }

    fn find(&self, id: &Bytes) -> Result<Shared> {
        let all = self.transactions.0.lock();
        all.get(id)
            .filter(|(database, _)| *database == self.database)
            .map(|(_, open)| open.clone())
            .ok_or_else(unknown)
    }
}

fn unknown() -> Status {
    invalid("the transaction has ended or expired, or is not of this database")
}
