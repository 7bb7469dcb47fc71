//! `gale:platform/datastore`, on the database of the instance's app.

use std::sync::Arc;

use gale_entities::{ANSWER_BYTES, Error, Key, Mutation, Transaction};
use wasmtime::Result;

use super::Host;
use super::bindings::gale::platform::datastore as wit;
use super::packing;
use crate::budget::Charge;

const OPEN_TRANSACTIONS_MAX: usize = 16;
/// An answer stops at the first entity past its size.
const READ_BYTES: usize = ANSWER_BYTES + (1 << 20);
/// A commit holds its entities, their encoding, the batch and the log record.
const COMMIT_COPIES: usize = 4;
/// For its index rows and locks. The one commit of an app's that may have more goes uncharged.
const COMMIT_BASE_BYTES: usize = 1 << 20;

type Answer<T> = Result<std::result::Result<T, wit::Error>>;

/// The transactions of the request being served. No id is used twice.
#[derive(Default)]
pub struct Transactions {
    open: Vec<(u64, Transaction)>,
    last_id: u64,
}

impl Transactions {
    pub fn held_bytes(&self) -> usize {
        self.open.iter().map(|(_, transaction)| transaction.held_bytes()).sum()
    }

    pub fn end_all(&mut self) {
        self.open.clear();
    }

    fn get(&mut self, id: u64) -> gale_entities::Result<&mut Transaction> {
        let found = self.open.iter_mut().find(|(known, _)| *known == id);
        found
            .map(|(_, transaction)| transaction)
            .ok_or_else(|| Error::Invalid("the transaction has ended".into()))
    }
}

impl wit::Host for Host {
    async fn lookup(&mut self, keys: Vec<wit::Key>, within: Option<u64>) -> Answer<Vec<u8>> {
        let keys: Vec<Key> = keys.into_iter().map(Key::from).collect();
        let _charge = Charge::new(&self.tenant, READ_BYTES)?;
        let found = async {
            match within {
                Some(id) => self.transactions.get(id)?.lookup(&keys).await,
                None => self.tenant.database.lookup(&keys).await,
            }
        };
        answer(found.await.map(|found| packing::found(&found)))
    }

    async fn run_query(&mut self, query: wit::Query, within: Option<u64>) -> Answer<wit::Results> {
        let _charge = Charge::new(&self.tenant, READ_BYTES)?;
        let results = async {
            let query = query.try_into()?;
            match within {
                Some(id) => self.transactions.get(id)?.query(&query).await.map(Arc::new),
                None => self.tenant.database.query(&query).await,
            }
        };
        answer(results.await.map(|results| wit::Results::from(&*results)))
    }

    async fn commit(&mut self, mutations: Vec<wit::Mutation>, within: Option<u64>) -> Answer<Vec<wit::Key>> {
        let mutations: Vec<Mutation> = match mutations.into_iter().map(Mutation::try_from).collect() {
            Ok(mutations) => mutations,
            Err(error) => return answer(Err(error)),
        };
        let size_bytes: usize = mutations.iter().map(Mutation::footprint_bytes).sum();
        let _charge = Charge::new(&self.tenant, COMMIT_BASE_BYTES + size_bytes * COMMIT_COPIES)?;
        let keys = async {
            match within {
                Some(id) => self.transactions.get(id)?.commit(mutations).await,
                None => self.tenant.database.commit(mutations).await,
            }
        };
        answer(keys.await.map(|keys| keys.into_iter().map(wit::Key::from).collect()))
    }

    async fn allocate_ids(&mut self, keys: Vec<wit::Key>) -> Answer<Vec<wit::Key>> {
        let keys = self.tenant.database.allocate_ids(keys.into_iter().map(Key::from).collect()).await;
        answer(keys.map(|keys| keys.into_iter().map(wit::Key::from).collect()))
    }

    fn begin(&mut self) -> Answer<u64> {
        let transactions = &mut self.transactions;
        if transactions.open.len() >= OPEN_TRANSACTIONS_MAX {
            return answer(Err(Error::Invalid(format!(
                "a request may have at most {OPEN_TRANSACTIONS_MAX} transactions open"
            ))));
        }
        transactions.last_id += 1;
        transactions.open.push((transactions.last_id, self.tenant.database.begin()));
        answer(Ok(transactions.last_id))
    }

    fn restart(&mut self, id: u64) -> Result<()> {
        if let Ok(transaction) = self.transactions.get(id) {
            transaction.restart();
        }
        Ok(())
    }

    fn end(&mut self, id: u64) -> Result<()> {
        self.transactions.open.retain(|(known, _)| *known != id);
        Ok(())
    }
}

fn answer<T>(outcome: gale_entities::Result<T>) -> Answer<T> {
    Ok(outcome.map_err(|error| {
        let code = match error {
            Error::Contended => wit::Code::Contended,
            Error::AlreadyExists(_) => wit::Code::AlreadyExists,
            Error::NotFound(_) => wit::Code::NotFound,
            Error::Invalid(_) => wit::Code::Invalid,
            Error::InvalidCursor => wit::Code::InvalidCursor,
            Error::NeedsIndex(_) => wit::Code::NeedsIndex,
            Error::DiskFull | Error::Unavailable(_) => wit::Code::Unavailable,
            Error::OutcomeUnknown(_) => wit::Code::OutcomeUnknown,
            Error::Damaged(_) => wit::Code::Internal,
        };
        wit::Error { code, message: error.to_string() }
    }))
}
