//! Starts and cancels jobs, from any node.

use futures_util::{StreamExt, TryStreamExt, stream};
use gale_bigtable::wide::Query;
use gale_machine::random_id;

use super::rules::{check_call, check_description, check_id};
use super::store::{Ending, Job, Part, Setup};
use super::{Call, Description, Jobs, Options, Origin, Source};
use crate::error::{quoted, require, to_the_end};
use crate::tasks::NewTask;
use crate::{Code, Error, Result, tables};

pub const OPENED_AT_ONCE: usize = 16;
const ACTIVE_MAX: usize = 100;
const END_TASK_BYTES_MAX: usize = 100 << 10;

pub struct Launch {
    pub call: Call,
    pub origin: Origin,
    pub options: Options,
    pub inputs: Vec<String>,
    pub on_end: Option<NewTask>,
}

impl Jobs {
    /// Finds what is wrong with a launch, apart from its inputs.
    pub async fn check(&self, launch: &Launch) -> Result<Description> {
        let Launch { call, origin, options, on_end, .. } = launch;
        check_call(call)?;
        let context = &self.app.context;
        let refusal = |error: Error| {
            error.code.because(format!("the job {} cannot start: {error}", quoted(&call.name)))
        };
        let code = context.local_apps().job_code(&context.name(), origin).await.map_err(refusal)?;
        let description = code.describe(call).await.map_err(refusal)?;
        check_description(&description, launch).map_err(refusal)?;
        if let Source::Rows { table, ranges, filter } = &description.source {
            let query = Query { filter: filter.clone(), ..Query::of(ranges.clone()) };
            query.check().map_err(|error| refusal(tables::error_in(table, error)))?;
            // The job before it may be the one that makes the table.
            if options.after.is_none() {
                self.app.tables.describe(table).await.map_err(refusal)?;
            }
        }
        if let Some(earlier) = &options.after {
            let is_over = self.find(earlier).await?.0.ended.is_some();
            if is_over && matches!(description.source, Source::Lines) {
                self.outputs(earlier).await.map_err(refusal)?;
            }
        }
        if let Some(task) = on_end {
            require(task.name.is_none() && task.payload.len() <= END_TASK_BYTES_MAX, || {
                "the task for a job's end can have no name, and at most 100 KiB".into()
            })?;
            self.queues.check_for_transaction(vec![task.clone()], 0).await?;
        }
        Ok(description)
    }

    /// Gives false if there is a job with that id.
    pub async fn start(&self, launch: Launch) -> Result<bool> {
        check_id(&launch.call.id)?;
        if self.store.job(&launch.call.id).await?.is_some() {
            // The call that stored it may have failed to tell the owner.
            self.announce(launch.call.id);
            return Ok(false);
        }
        let description = self.check(&launch).await?;
        let Launch { call, origin, options, inputs, on_end } = launch;
        let opened = stream::iter(inputs.clone()).map(|key| {
            let id = &call.id;
            async move { self.blobs.open_for(id, &key).await.map(drop) }
        });
        opened.buffer_unordered(OPENED_AT_ONCE).try_collect::<()>().await?;
        if self.store.active().await?.len() >= ACTIVE_MAX {
            return Err(
                Code::OverQuota.because(format!("an app may have at most {ACTIVE_MAX} jobs under way"))
            );
        }
        let started = self.app.context.now();
        let job = Job { call, tag: random_id(), origin, options, started, ending: None, ended: None };
        let setup = self.store.0.put(Part::Setup.of(job.id()), &Setup { description, inputs, on_end });
        let jobs = self.clone();
        to_the_end(async move {
            let outcome = jobs.store.0.commit(vec![jobs.store.put_job(&job, 0), setup]).await;
            jobs.announce(job.call.id);
            match outcome {
                Ok(()) => Ok(true),
                Err(gale_entities::Error::Conflict(_)) => Ok(false),
                Err(gale_entities::Error::Invalid(cause)) => Err(Code::Invalid.because(cause)),
                Err(error) => Err(error.into()),
            }
        })
        .await
    }

    /// Gives false if it is too late.
    pub async fn cancel(&self, id: &str) -> Result<bool> {
        loop {
            let (mut job, version) = self.find(id).await?;
            if let Some((ending, _)) = &job.ending {
                return Ok(*ending == Ending::Cancelled && job.ended.is_none());
            }
            job.ending =
                Some((Ending::Cancelled, self.store.part(id, Part::Progress).await?.unwrap_or_default()));
            match self.store.0.commit(vec![self.store.put_job(&job, version)]).await {
                Err(gale_entities::Error::Conflict(_)) => (),
                outcome => {
                    self.announce(id.into());
                    return Ok(outcome.map(|()| true)?);
                }
            }
        }
    }

    /// An owner that is never told finds the job when it next looks.
    fn announce(&self, id: String) {
        let app = self.app.clone();
        self.app.context.spawn_errand(async move {
            let (context, id) = (&app.context, &id);
            let here = || async { app.lead_here(id.clone()) };
            let tell =
                || context.at_owner(here, |owner, app| async move { owner.note_job(app, id.clone()).await });
            let stopping = context.errands_stopping();
            stopping.run_until_cancelled(context.persist("start a job", stopping, tell)).await;
        });
    }
}
