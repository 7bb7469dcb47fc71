//! What other nodes ask of the one that owns an app's queues, cron table and jobs.

use std::sync::Arc;

use async_trait::async_trait;
use gale_machine::Micros;

use super::AppContext;
use crate::cron::{AppCron, Run};
use crate::local_apps::{AppName, Link};
use crate::shares::{Holder, between_holders, patiently};
use crate::tasks::{AppQueues, LeaseRequest, Task};
use crate::{Error, Result};

gale_network::service! {
    /// A node that is not the owner fails with `Unavailable`.
    pub(crate) trait DutyService at "duties", fails with Error {
        /// For each queue, when the earliest of the tasks that were written is due.
        async fn note_tasks(&self, app: AppName, news: Vec<(String, Micros)>) -> ();

        async fn lease(&self, app: AppName, request: LeaseRequest) -> Vec<Task>;

        async fn run_cron(&self, app: AppName, id: String) -> Run;

        async fn running_cron(&self, app: AppName) -> Vec<String>;

        async fn note_job(&self, app: AppName, id: String) -> ();
    }
}

pub(super) struct Duties(pub Link);

impl Duties {
    fn of(&self, AppName(app, owner): AppName) -> Result<(Arc<AppQueues>, Arc<AppCron>)> {
        self.0.get().and_then(|apps| apps.work_of(&app, owner)).ok_or_else(between_holders)
    }
}

#[async_trait]
impl DutyService for Duties {
    async fn note_tasks(&self, app: AppName, news: Vec<(String, Micros)>) -> Result<()> {
        let (queues, _) = self.of(app)?;
        news.iter().try_for_each(|(queue, due)| queues.note_task_here(queue, *due))
    }

    async fn lease(&self, app: AppName, request: LeaseRequest) -> Result<Vec<Task>> {
        self.of(app)?.0.open().lease_here(request).await
    }

    async fn run_cron(&self, app: AppName, id: String) -> Result<Run> {
        self.of(app)?.1.run_here(&id).await
    }

    async fn running_cron(&self, app: AppName) -> Result<Vec<String>> {
        Ok(self.of(app)?.1.running_here())
    }

    async fn note_job(&self, app: AppName, id: String) -> Result<()> {
        self.0.jobs_of(&app)?.lead_here(id)
    }
}

impl AppContext {
    /// Does it `here` if this node is the owner, and otherwise `there`. It follows the owner as it moves.
    pub(crate) async fn at_owner<T, H, F>(
        &self,
        here: impl Fn() -> H,
        there: impl Fn(Arc<dyn DutyService>, AppName) -> F,
    ) -> Result<T>
    where
        H: Future<Output = Result<T>>,
        F: Future<Output = Result<T>>,
    {
        let shares = &self.shared.shares;
        let attempt = || async {
            match shares.holder_of(self.owner.0) {
                Holder::Here(_) => here().await,
                Holder::At(address) => there(shares.cluster().network().reach(address)?, self.name()).await,
                Holder::Nobody => Err(between_holders()),
            }
        };
        patiently(shares.cluster(), attempt).await
    }
}
