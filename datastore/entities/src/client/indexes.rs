//! A handle on an owner's composite indexes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::route::Route;
use crate::index::{Listed, State};
use crate::{IndexDefinition, Result};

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

/// Work on them goes on in the background. After a restart or a failover it is taken up again when
/// the owner is next used.
pub struct Indexes(pub(super) Arc<Route>);

impl Indexes {
    pub async fn list(&self) -> Result<Vec<IndexStatus>> {
        let status = |Listed { index, done, total }| IndexStatus {
            definition: index.definition,
            state: match index.state {
                State::Building => IndexState::Building { done, total },
                State::Ready { .. } => IndexState::Ready,
                State::Failed(cause) => IndexState::Failed { cause },
                State::Deleting => IndexState::Deleting,
            },
        };
        let listed = self.0.call_repeatable(|to| async move { to.service.list_indexes(to.name).await });
        Ok(listed.await?.into_iter().map(status).collect())
    }

    /// Starts to build those that are absent or have failed.
    pub async fn declare(&self, definitions: &[IndexDefinition]) -> Result<()> {
        self.0
            .call_repeatable(
                |to| async move { to.service.declare_indexes(to.name, definitions.into()).await },
            )
            .await
    }

    /// Declares them, and waits until all are ready. If this is dropped, the building goes on.
    pub async fn build(&self, definitions: &[IndexDefinition]) -> Result<()> {
        self.0
            .call_repeatable(|to| async move { to.service.build_indexes(to.name, definitions.into()).await })
            .await
    }

    /// Starts to delete every index but these, and gives those that will go.
    pub async fn remove_all_but(&self, kept: &[IndexDefinition]) -> Result<Vec<IndexDefinition>> {
        self.0.call(|to| async move { to.service.remove_indexes_but(to.name, kept.into()).await }).await
    }
}
