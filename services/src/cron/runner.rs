//! Runs one job whenever it is due.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use gale_machine::Micros;
use http::Request;
use tokio_util::sync::CancellationToken;

use super::{AppCron, Job, JobState, Ownership, Run};
use crate::background::{Answer, between, later};
use crate::error::require;
use crate::local_apps::Caller;
use crate::logs::Level;
use crate::shares::Hold;
use crate::{Code, Result};

/// A run that found no instance is not lost, but tried again after this long.
const NOT_RUN_PAUSE: Duration = Duration::from_secs(5);

pub struct Runner {
    pub job: Job,
    deployed: Micros,
    turn: Arc<Turn>,
}

#[derive(Default)]
pub struct Turn {
    /// Held to run the job, and to write its state.
    lock: tokio::sync::Mutex<()>,
    is_running: AtomicBool,
}

struct Running<'a>(&'a AtomicBool);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

impl Runner {
    pub fn new(turn: Arc<Turn>, job: Job, deployed: Micros) -> Self {
        Self { job, deployed, turn }
    }

    pub fn is_running(&self) -> bool {
        self.turn.is_running.load(Relaxed)
    }

    pub async fn state(&self, cron: &AppCron) -> Result<JobState> {
        let first = || JobState {
            key: self.job.key(),
            due: self.job.next_after(self.deployed),
            failures: None,
            last: None,
        };
        Ok(cron.records().get(self.job.key()).await?.unwrap_or_else(first))
    }

    /// Ends when the job is replaced, or this node is not to own the table.
    pub async fn keep_running(
        &self,
        cron: &AppCron,
        ownership: &Ownership,
        replaced: &CancellationToken,
    ) -> Option<()> {
        let context = &cron.context;
        while let Some(turn) = replaced.run_until_cancelled(self.turn.lock.lock()).await {
            let mut state = context.persist("read a cron job", replaced, || self.state(cron)).await?;
            // The first time this fixes the job's start, and each time it shows who owns the table.
            self.store(cron, ownership, &state).await?;
            if state.due <= context.now() && !replaced.is_cancelled() && !context.pauses().cron {
                let run = self.run(cron, &ownership.hold).await;
                self.advance(cron, &mut state, run);
                self.store(cron, ownership, &state).await?;
            }
            drop(turn);
            while context.now() < state.due {
                replaced.run_until_cancelled(tokio::time::sleep(context.wait_for(state.due))).await?;
            }
            replaced.run_until_cancelled(context.until_cron_may_run()).await?;
        }
        None
    }

    pub async fn run_now(&self, cron: &AppCron, ownership: &Ownership) -> Result<Run> {
        require(!self.is_running(), || {
            format!("{} is running now, and a job does not overlap itself", self.job.url)
        })?;
        let _turn = self.turn.lock.lock().await;
        let mut state = self.state(cron).await?;
        let elsewhere =
            || Code::Unavailable.because("the node is stopping, or another one runs the app's jobs");
        self.store(cron, ownership, &state).await.ok_or_else(elsewhere)?;
        let run = *state.last.insert(self.run(cron, &ownership.hold).await);
        self.store(cron, ownership, &state).await;
        Ok(run)
    }

    /// It is cut off before the node's lease runs out, since another node may start the job then.
    async fn run(&self, AppCron { context, .. }: &AppCron, hold: &Hold) -> Run {
        self.turn.is_running.store(true, Relaxed);
        let _marks = (Running(&self.turn.is_running), hold.delivering());
        let (began, address) = (context.now(), (self.job.target.as_deref(), &*self.job.url));
        let answer = tokio::select! {
            biased;
            () = hold.until_invalid() => Answer::NotRun,
            answer = context.deliver(Request::get("/"), address, Bytes::new(), Caller::Cron) => answer,
        };
        Run { began, ended: context.now(), answer }
    }

    /// Fixed times that passed during the run, or during its retries, are left out.
    fn advance(&self, cron: &AppCron, state: &mut JobState, run: Run) {
        state.last = Some(run);
        if run.answer == Answer::NotRun {
            state.due = later(run.ended, NOT_RUN_PAUSE);
            return;
        }
        let (earlier, first_tried) = state.failures.take().unwrap_or((0, run.began));
        state.due = self.job.next_after(run.ended.max(state.due));
        if run.answer.is_success() {
            return;
        }
        let failures = earlier.saturating_add(1);
        let is_spent = self.job.retry.is_spent(failures, between(first_tried, run.ended));
        if !is_spent {
            state.failures = Some((failures, first_tried));
            state.due = later(run.ended, self.job.retry.backoff(failures));
        }
        let (level, then) =
            if is_spent { (Level::Error, "") } else { (Level::Warning, ", and will be tried again") };
        cron.context.log(level, &format!("the cron job {} got {}{then}", self.job.url, run.answer));
    }

    async fn store(&self, cron: &AppCron, ownership: &Ownership, state: &JobState) -> Option<()> {
        // If it was removed as it ran, its state must stay forgotten.
        cron.has(&self.job).then_some(())?;
        let write = [cron.records().put(state.key.clone(), state)];
        cron.context
            .persist("record a cron job", &ownership.hold.winding_down, || cron.commit(ownership, &write))
            .await?
            .then_some(())
    }
}
