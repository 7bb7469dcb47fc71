//! The calls that change a database.

use gale_entities::{Key, Outcome};

use crate::api::Target;
use crate::proto::commit_request::{Mode, TransactionSelector};
use crate::proto::transaction_options;
use crate::status::invalid;
use crate::values::time;
use crate::{Result, proto, status_of};

impl Target<'_> {
    pub async fn commit(self, request: proto::CommitRequest) -> Result<proto::CommitResponse> {
        let is_transactional = request.mode() != Mode::NonTransactional;
        let mutations = self.partition.read_mutations(request.mutations, is_transactional);
        let had_ids: Vec<_> = mutations.iter().flatten().map(|mutation| mutation.key.is_complete()).collect();
        let committed = match (request.transaction_selector, is_transactional) {
            (Some(TransactionSelector::Transaction(id)), true) => {
                let mut open = self.resume(&id).await?;
                open.is_spent = true;
                // Its locks go now, and not only when the client rolls back.
                let mutations = mutations.inspect_err(|_| open.transaction.restart())?;
                open.transaction.commit(mutations).await.inspect(|_| self.forget(&id))
            }
            (Some(TransactionSelector::SingleUseTransaction(options)), true) => {
                if let Some(transaction_options::Mode::ReadOnly(_)) = options.mode {
                    return Err(invalid("a single-use transaction cannot be read-only"));
                }
                self.database.commit(mutations?).await
            }
            (None, false) => self.database.commit(mutations?).await,
            (None, true) => {
                return Err(invalid("a commit needs a transaction, or the mode NON_TRANSACTIONAL"));
            }
            (Some(_), false) => return Err(invalid("a NON_TRANSACTIONAL commit cannot have a transaction")),
        };
        let committed = committed.map_err(status_of)?;
        let result = |(outcome, had_id): (&Outcome, bool)| proto::MutationResult {
            key: (!had_id).then(|| self.partition.key(&outcome.key)),
            version: outcome.version,
            create_time: outcome.created.map(time),
            update_time: outcome.created.map(|_| time(outcome.version)),
            conflict_detected: outcome.conflicted,
            transform_results: outcome.transformed.iter().map(|value| self.partition.value(value)).collect(),
        };
        Ok(proto::CommitResponse {
            mutation_results: committed.outcomes.iter().zip(had_ids).map(result).collect(),
            index_updates: committed.index_updates as i32,
            commit_time: is_transactional.then(|| time(committed.time)),
        })
    }

    pub async fn allocate_ids(
        self,
        request: proto::AllocateIdsRequest,
    ) -> Result<proto::AllocateIdsResponse> {
        let keys = self.database.allocate_ids(self.read_keys(request.keys)?).await.map_err(status_of)?;
        Ok(proto::AllocateIdsResponse { keys: keys.iter().map(|key| self.partition.key(key)).collect() })
    }

    pub async fn reserve_ids(self, request: proto::ReserveIdsRequest) -> Result<proto::ReserveIdsResponse> {
        self.database.reserve_ids(&self.read_keys(request.keys)?).await.map_err(status_of)?;
        Ok(proto::ReserveIdsResponse {})
    }

    pub fn read_keys(&self, keys: Vec<proto::Key>) -> Result<Vec<Key>> {
        keys.into_iter().map(|key| self.partition.read_own_key(key)).collect()
    }
}
