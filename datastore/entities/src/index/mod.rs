//! Indexes: the built-in ones that every kind and property has, and the composite ones that an
//! owner declares, which hold for all its databases.

mod builder;
mod catalog;
mod definition;
mod entries;

use std::sync::Arc;

pub(crate) use catalog::{Catalog, Index, IndexSet, Removals, State};
pub use definition::IndexDefinition;
pub(crate) use entries::{Flags, INDEX_BYTES_MAX, IndexedValues, ROW_OVERHEAD_BYTES, changes};
use gale_machine::random_id;
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::owner::Owner;
use crate::{Error, Result};

const INDEXES_MAX: usize = 1000;

/// What becomes of a query that lacks a composite index.
#[derive(Clone)]
pub enum MissingIndexes {
    Refuse,
    /// The query waits for its index to be built. The function is told first.
    Build(Arc<dyn Fn(&IndexDefinition) + Send + Sync>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexStatus {
    #[serde(flatten)]
    pub definition: IndexDefinition,
    #[serde(flatten)]
    pub state: IndexState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum IndexState {
    /// In entities. Both are zero while the index waits for its turn.
    Building {
        done: u64,
        total: u64,
    },
    Ready,
    Failed {
        cause: String,
    },
    Deleting,
}

/// An owner's composite indexes. Work on them goes on in the background, and after a restart it
/// is taken up again when the owner is next used.
pub struct Indexes(pub(crate) Arc<Owner>);

impl Indexes {
    pub async fn list(&self) -> Result<Vec<IndexStatus>> {
        let status = |index: &Index| IndexStatus {
            definition: index.definition.clone(),
            state: match &index.state {
                State::Building => {
                    let (done, total) = self.0.catalog.progress_of(index.id);
                    IndexState::Building { done, total }
                }
                State::Ready { .. } => IndexState::Ready,
                State::Failed(cause) => IndexState::Failed { cause: cause.clone() },
                State::Deleting => IndexState::Deleting,
            },
        };
        Ok(self.0.current_indexes().await?.all.iter().map(status).collect())
    }

    /// Starts to build those that are absent or have failed.
    pub async fn declare(&self, definitions: &[IndexDefinition]) -> Result<()> {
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
        self.0.edit_indexes(edit).await
    }

    /// Declares them, and waits until all are ready. If this is dropped, the building goes on.
    pub async fn build(&self, definitions: &[IndexDefinition]) -> Result<()> {
        self.declare(definitions).await?;
        let mut changes = self.0.watch_indexes().await?;
        for definition in definitions.iter().filter(|definition| !definition.is_built_in()) {
            loop {
                let state = changes.borrow_and_update().find(definition).map(|index| index.state.clone());
                let cause = match state {
                    Some(State::Ready { .. }) => break,
                    Some(State::Building) if changes.changed().await.is_ok() => continue,
                    Some(State::Failed(cause)) => cause,
                    _ => "it was removed while it was being built".into(),
                };
                return Err(Error::IndexNotReady(definition.clone(), cause));
            }
        }
        Ok(())
    }

    /// Starts to delete every index but these, and gives those that will go.
    pub async fn remove_all_but(&self, kept: &[IndexDefinition]) -> Result<Vec<IndexDefinition>> {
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
        self.0.edit_indexes(edit).await?;
        Ok(removed)
    }
}
