//! Tells a queue's owner of the tasks that this node has written. News that is lost with a node is
//! made up for by [`AppQueues::look_again`].

use std::collections::HashMap;
use std::sync::Arc;

use gale_machine::Micros;

use super::AppQueues;
use crate::Result;

/// For each queue, the earliest time that is due. It is `Some` while a messenger is at work.
pub type Unsent = Option<HashMap<String, Micros>>;

impl AppQueues {
    /// Call it once a read would find the task, or if it may have been written.
    pub(super) fn note_task(self: &Arc<Self>, queue: &str, due: Micros) {
        if self.note_task_here(queue, due).is_ok() {
            return;
        }
        let mut unsent = self.unsent.lock();
        if unsent.is_none() {
            self.context.spawn_errand(self.clone().send_news());
        }
        let earliest = unsent.get_or_insert_default().entry(queue.into()).or_insert(due);
        *earliest = due.min(*earliest);
    }

    pub(crate) fn note_task_here(self: &Arc<Self>, queue: &str, due: Micros) -> Result<()> {
        let lane = self.lane(queue)?;
        lane.note_task(due, self.context.now());
        self.wake(queue, lane);
        Ok(())
    }

    async fn send_news(self: Arc<Self>) {
        while let Some(news) = self.take_unsent() {
            let here = || async { news.iter().try_for_each(|(queue, due)| self.note_task_here(queue, *due)) };
            let news = &news;
            let send = || {
                self.context
                    .at_owner(here, |owner, app| async move { owner.note_tasks(app, news.clone()).await })
            };
            self.context.persist("pass on the new tasks", self.context.errands_stopping(), send).await;
        }
    }

    fn take_unsent(&self) -> Option<Vec<(String, Micros)>> {
        let mut unsent = self.unsent.lock();
        unsent.take_if(|news| news.is_empty());
        Some(unsent.as_mut()?.drain().collect())
    }
}
