//! Stores entities in batches. Each takes the place of any with its key, so a load can be repeated.

use anyhow::{Result, ensure};
use gale_wire::proto::commit_request::{Mode, TransactionSelector};
use gale_wire::proto::key::path_element::IdType;
use gale_wire::proto::mutation::Operation;
use gale_wire::{Code, proto};
use indicatif::ProgressBar;
use prost::Message;

use super::endpoint::{Endpoint, is_refused_as};
use super::portable::Portable;

const BATCH_ENTITIES: usize = 500;
const BATCH_BYTES: usize = 4 << 20;

pub struct Loader<'a> {
    endpoint: &'a Endpoint,
    /// Each with the line that it came from, if any.
    batch: Vec<(Option<u64>, proto::Entity)>,
    batch_bytes: usize,
    stored: ProgressBar,
}

impl<'a> Loader<'a> {
    pub fn new(endpoint: &'a Endpoint) -> Self {
        Self { endpoint, batch: Vec::new(), batch_bytes: 0, stored: super::entity_counter() }
    }

    pub async fn add(&mut self, line: Option<u64>, entity: Portable) -> Result<()> {
        let entity = entity.settle(&self.endpoint.project, &self.endpoint.database);
        let has_id = entity
            .key
            .as_ref()
            .and_then(|key| key.path.last())
            .is_some_and(|element| element.id_type.is_some());
        ensure!(
            has_id,
            "{}the entity needs a `key` that ends in an `id` or a `name`, or each run would add it again",
            at(line)
        );
        self.batch_bytes += entity.encoded_len();
        self.batch.push((line, entity));
        if self.batch.len() >= BATCH_ENTITIES || self.batch_bytes >= BATCH_BYTES {
            self.flush().await?;
        }
        Ok(())
    }

    /// Stores what came before the end of the input or its first fault, and gives how many that made.
    pub async fn finish(mut self, input: Result<()>) -> Result<u64> {
        let outcome = self.flush().await.and(input);
        let stored = self.stored.position();
        outcome.map(|()| stored).map_err(|error| match stored {
            0 => error,
            _ => anyhow::anyhow!(
                "{error:#}\nStored before that: {}. It is safe to run this again.",
                super::entities(stored)
            ),
        })
    }

    async fn flush(&mut self) -> Result<()> {
        let batch = std::mem::take(&mut self.batch);
        self.batch_bytes = 0;
        match self.store(&batch).await {
            Err(error) if is_refused_as(&error, &[Code::InvalidArgument]) => (),
            outcome => return outcome,
        }
        // A refused commit writes nothing. One at a time shows which entity is at fault.
        for one in batch.chunks(1) {
            self.store(one).await.map_err(|error| anyhow::anyhow!("{}{error:#}", at(one[0].0)))?;
        }
        Ok(())
    }

    async fn store(&self, batch: &[(Option<u64>, proto::Entity)]) -> Result<()> {
        let (project_id, database_id) = (self.endpoint.project.clone(), self.endpoint.database.clone());
        let is_numbered = |key: &&proto::Key| {
            matches!(key.path.last().and_then(|element| element.id_type.as_ref()), Some(IdType::Id(_)))
        };
        let keys: Vec<_> =
            batch.iter().flat_map(|(_, entity)| &entity.key).filter(is_numbered).cloned().collect();
        if !keys.is_empty() {
            let request = proto::ReserveIdsRequest {
                project_id: project_id.clone(),
                database_id: database_id.clone(),
                keys,
            };
            self.endpoint.call::<proto::ReserveIdsResponse>("reserveIds", &request).await?;
        }
        let upsert = |(_, entity): &(_, proto::Entity)| proto::Mutation {
            operation: Some(Operation::Upsert(entity.clone())),
            ..Default::default()
        };
        let request = proto::CommitRequest {
            project_id,
            database_id,
            mode: Mode::Transactional.into(),
            mutations: batch.iter().map(upsert).collect(),
            transaction_selector: Some(TransactionSelector::SingleUseTransaction(Default::default())),
        };
        self.endpoint.call::<proto::CommitResponse>("commit", &request).await?;
        self.stored.inc(batch.len() as u64);
        Ok(())
    }
}

fn at(line: Option<u64>) -> String {
    line.map(|line| format!("line {line}: ")).unwrap_or_default()
}
