//! Indexes: the built-in ones that every kind and property has, and the composite ones that an
//! owner declares, which hold for all its databases.

mod builder;
mod catalog;
mod definition;
mod entries;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use catalog::{Catalog, Index, IndexSet, Removals, State};
pub use definition::IndexDefinition;
pub(crate) use entries::{Flags, INDEX_BYTES_MAX, IndexedValues, ROW_OVERHEAD_BYTES, changes};
use gale_machine::random_id;
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::owner::Owner;
use crate::{Error, Result};

const INDEXES_MAX: usize = 1000;
const CONFIRM_EVERY: Duration = Duration::from_millis(250);

/// What becomes of a query that lacks a composite index.
#[derive(Clone)]
pub enum MissingIndexes {
    Refuse,
    /// The query waits for its index to be built. The function is told first.
    Build(Arc<dyn Fn(&IndexDefinition) + Send + Sync>),
}

/// An index, and how far its building has come.
#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub index: Index,
    pub done: u64,
    pub total: u64,
}

impl Owner {
    pub async fn list_indexes(self: &Arc<Self>) -> Result<Vec<Listed>> {
        let indexes = self.current_indexes().await?;
        self.confirm().await?;
        let listed = |index: &Index| {
            let (done, total) = self.catalog.progress_of(index.id);
            Listed { index: index.clone(), done, total }
        };
        Ok(indexes.all.iter().map(listed).collect())
    }

    pub async fn declare_indexes(self: &Arc<Self>, definitions: &[IndexDefinition]) -> Result<()> {
        definitions.iter().try_for_each(IndexDefinition::check)?;
        let edit = |indexes: &mut Vec<Index>| {
            for definition in definitions.iter().filter(|definition| !definition.is_built_in()) {
                match indexes.iter_mut().find(|index| index.serves(definition)) {
                    Some(Index { state: state @ State::Failed(_), .. }) => *state = State::Deleting,
                    Some(_) => continue,
                    None => (),
                }
                indexes.push(Index {
                    id: random_id(),
                    definition: definition.clone(),
                    state: State::Building,
                });
                require(indexes.len() <= INDEXES_MAX, || {
                    format!(
                        "an app may have at most {INDEXES_MAX} composite indexes; prune those it does not use"
                    )
                })?;
            }
            Ok(())
        };
        self.edit_indexes(edit).await
    }

    pub async fn build_indexes(self: &Arc<Self>, definitions: &[IndexDefinition]) -> Result<()> {
        self.declare_indexes(definitions).await?;
        let mut changes = self.watch_indexes().await?;
        for definition in definitions.iter().filter(|definition| !definition.is_built_in()) {
            loop {
                let state = changes.borrow_and_update().find(definition).map(|index| index.state.clone());
                let cause = match state {
                    Some(State::Ready { .. }) => break,
                    Some(State::Building) => {
                        let _ = tokio::time::timeout(CONFIRM_EVERY, changes.changed()).await;
                        self.confirm().await?;
                        continue;
                    }
                    Some(State::Failed(cause)) => cause,
                    _ => "it was removed while it was being built".into(),
                };
                return Err(Error::IndexNotReady(definition.clone(), cause));
            }
        }
        Ok(())
    }

    pub async fn remove_indexes_but(
        self: &Arc<Self>,
        kept: &[IndexDefinition],
    ) -> Result<Vec<IndexDefinition>> {
        let mut removed = Vec::new();
        let edit = |indexes: &mut Vec<Index>| {
            for index in indexes.iter_mut().filter(|index| index.state != State::Deleting) {
                if !kept.contains(&index.definition) {
                    index.state = State::Deleting;
                    removed.push(index.definition.clone());
                }
            }
            Ok(())
        };
        self.edit_indexes(edit).await?;
        Ok(removed)
    }
}
