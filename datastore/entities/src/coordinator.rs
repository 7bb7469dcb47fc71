//! What exists once for each database that is in use: its locks, timestamps and ids.

use std::sync::Arc;

use gale_bigtable::{Cell, Table};
use gale_machine::Micros;
use tokio::sync::{Mutex, OnceCell};

use crate::index::IndexSet;
use crate::locks::Locks;
use crate::owner::{Owner, SERVICES_DATABASE};
use crate::query::RecentAnswers;
use crate::rows::{Layout, Mark, VERSIONS};
use crate::timeline::Timeline;
use crate::write::Ids;
use crate::{Id, Key, Result};

pub struct Coordinator {
    pub owner: Arc<Owner>,
    pub table: Table,
    pub layout: Layout,
    pub locks: Arc<Locks>,
    pub large_commit: Arc<Mutex<()>>,
    pub recent_answers: RecentAnswers,
    pub ids: Ids,
    pub is_for_services: bool,
    timeline: OnceCell<Timeline>,
}

impl Coordinator {
    pub fn new(owner: Arc<Owner>, database: &str) -> Self {
        let layout = Layout::new(owner.id, database);
        let table = owner.table.clone();
        let locks = Arc::new(Locks::new(table.bigtable().clock().clone()));
        Self {
            owner,
            table,
            layout,
            locks,
            large_commit: Arc::default(),
            recent_answers: RecentAnswers::default(),
            is_for_services: database == SERVICES_DATABASE,
            timeline: OnceCell::new(),
            ids: Ids::default(),
        }
    }

    pub fn now(&self) -> Micros {
        self.table.bigtable().clock().now()
    }

    pub async fn timeline(&self) -> Result<&Timeline> {
        if let Some(timeline) = self.timeline.get() {
            return Ok(timeline);
        }
        let start = || async {
            let ceiling = self.layout.read_mark(&self.table, Mark::TimestampCeiling).await?;
            Ok(Timeline::above(ceiling, self.now()).await)
        };
        // Boxed, since it runs once and would otherwise enlarge every call's future.
        Box::pin(self.timeline.get_or_try_init(start)).await
    }

    pub fn started_timeline(&self) -> &Timeline {
        self.timeline.get().expect("a commit starts it before it takes locks")
    }

    /// An app's composite indexes do not cover what its services keep.
    pub async fn indexes(&self) -> Result<Arc<IndexSet>> {
        if self.is_for_services { Ok(Arc::default()) } else { self.owner.current_indexes().await }
    }

    pub async fn entity_cell(&self, row: &[u8], at: Micros) -> Result<Option<Cell>> {
        Ok(self.table.get(row, VERSIONS, at).await?.filter(|cell| !cell.value().is_empty()))
    }

    /// Gives the key an id that no entity has, not even one whose id its writer chose.
    pub async fn assign_id(&self, key: &mut Key) -> Result<()> {
        loop {
            let id = self.ids.next(&self.table, &self.layout).await?;
            key.path.last_mut().expect("a checked key has an element").id = Id::Number(id);
            if self.entity_cell(&self.layout.entity(key), Micros::MAX).await?.is_none() {
                return Ok(());
            }
        }
    }
}
