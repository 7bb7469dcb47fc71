//! Cron. Each job's next time is stored, and moves on only when a run has ended. So a run that came
//! due while the node was down happens when it starts, and one that is recorded never happens again.

mod grammar;
mod runner;
mod schedule;
#[cfg(test)]
mod tests;
mod words;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use gale_entities::{Key, Mutation};
use gale_machine::{Format, Micros};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::{OnceCell, oneshot};
use tokio_util::sync::CancellationToken;

use crate::background::{Answer, AppContext, Fence};
use crate::records::Records;
use crate::shares::{Hold, between_holders};
use crate::{Code, Result, RetryPolicy};
use runner::{Runner, Turn};
pub use schedule::{Schedule, time_zone};

const FORMAT: Format = Format { name: "cron job's state", version: 1 };
const KIND: &str = "Job";

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub url: String,
    pub schedule: Schedule,
    pub schedule_text: String,
    pub zone: TimeZone,
    pub description: String,
    pub target: Option<String>,
    pub retry: RetryPolicy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobState {
    key: Key,
    /// Of the next run or retry. `Micros::MAX` if there is none.
    pub due: Micros,
    /// How often the run that is due has failed, and when it was first tried.
    pub failures: Option<(u32, Micros)>,
    pub last: Option<Run>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub began: Micros,
    pub ended: Micros,
    pub answer: Answer,
}

pub struct JobStatus {
    pub job: Job,
    pub state: JobState,
    pub is_running: bool,
}

/// It lasts from one deploy to the next.
pub struct AppCron {
    context: Arc<AppContext>,
    table: Mutex<Table>,
    /// By target and URL, so that a job whose schedule is changed as it runs does not overlap itself.
    turns: Mutex<HashMap<Address, Weak<Turn>>>,
}

type Address = (Option<String>, String);

#[derive(Default)]
struct Table {
    runners: Vec<Arc<Runner>>,
    ownership: Option<Arc<Ownership>>,
    /// It ends the runners that have been started.
    replaced: Option<CancellationToken>,
}

struct Ownership {
    hold: Arc<Hold>,
    fence: OnceCell<Fence>,
}

impl Job {
    pub const DEFAULT_ZONE: TimeZone = TimeZone::UTC;

    /// A job keeps its state through a deploy that leaves it the same in this sense.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }

    /// The same for jobs that are the same.
    pub fn id(&self) -> String {
        hex::encode(&Sha256::digest(FORMAT.encode(&self.identity()))[..8])
    }

    fn identity(&self) -> (&str, &str, Option<&str>, Option<&str>) {
        (&self.url, &self.schedule_text, self.zone.iana_name(), self.target.as_deref())
    }

    fn key(&self) -> Key {
        Key::root(KIND, &*self.id())
    }

    fn next_after(&self, time: Micros) -> Micros {
        let next = Timestamp::from_microsecond(time)
            .ok()
            .and_then(|time| self.schedule.next_after(time, &self.zone));
        next.map_or(Micros::MAX, Timestamp::as_microsecond)
    }
}

impl AppCron {
    pub fn new(context: Arc<AppContext>) -> Arc<Self> {
        Arc::new(Self { context, table: Mutex::default(), turns: Mutex::default() })
    }

    /// New jobs count from `deployed`. Runs that are under way go on to their end.
    pub fn configure(self: &Arc<Self>, jobs: Vec<Job>, deployed: Micros) {
        let mut table = self.table.lock();
        if table.runners.iter().map(|runner| &runner.job).eq(&jobs) {
            return;
        }
        table.runners =
            jobs.into_iter().map(|job| Arc::new(Runner::new(self.turn_of(&job), job, deployed))).collect();
        self.start(&mut table);
    }

    /// Starts the jobs if this node has become their owner.
    pub fn resume(self: &Arc<Self>) {
        let mut table = self.table.lock();
        let number = self.context.hold().ok().map(|hold| hold.number);
        if !table.runners.is_empty()
            && table.ownership.as_ref().map(|ownership| ownership.hold.number) != number
        {
            self.start(&mut table);
        }
    }

    pub async fn statuses(&self) -> Result<Vec<JobStatus>> {
        let here = || async { Ok(self.running_here()) };
        let running =
            self.context.at_owner(here, |owner, app| async move { owner.running_cron(app).await }).await?;
        let (runners, mut statuses) = (self.table.lock().runners.clone(), Vec::new());
        for runner in runners {
            let is_running = running.contains(&runner.job.id());
            statuses.push(JobStatus {
                job: runner.job.clone(),
                state: runner.state(self).await?,
                is_running,
            });
        }
        Ok(statuses)
    }

    /// Runs a job once, with no retry and no change to its schedule.
    pub async fn run_now(self: &Arc<Self>, id: &str) -> Result<Run> {
        self.context
            .at_owner(|| self.run_here(id), |owner, app| async move { owner.run_cron(app, id.into()).await })
            .await
    }

    pub(crate) fn running_here(&self) -> Vec<String> {
        self.table
            .lock()
            .runners
            .iter()
            .filter(|runner| runner.is_running())
            .map(|runner| runner.job.id())
            .collect()
    }

    pub(crate) async fn run_here(self: &Arc<Self>, id: &str) -> Result<Run> {
        let runner = self.table.lock().runners.iter().find(|runner| runner.job.id() == id).cloned();
        let runner = runner.ok_or_else(|| Code::NotFound.because("the app has no cron job with that id"))?;
        let ownership = self.table.lock().ownership.clone();
        let ownership =
            ownership.filter(|it| !it.hold.winding_down.is_cancelled()).ok_or_else(between_holders)?;
        let (cron, hold, (reply, outcome)) = (self.clone(), ownership.hold.clone(), oneshot::channel());
        self.context.spawn(&hold, async move { _ = reply.send(runner.run_now(&cron, &ownership).await) });
        outcome.await.unwrap_or_else(|_| Err(Code::OutcomeUnknown.because("the app was stopped")))
    }

    fn start(self: &Arc<Self>, table: &mut Table) {
        table.replaced.take().inspect(|replaced| replaced.cancel());
        let known = table.ownership.take();
        let Ok(hold) = self.context.hold() else { return };
        let ownership = known.filter(|known| known.hold.number == hold.number);
        let ownership =
            ownership.unwrap_or_else(|| Ownership { hold: hold.clone(), fence: OnceCell::new() }.into());
        let replaced = table.replaced.insert(hold.winding_down.child_token()).clone();
        table.ownership = Some(ownership.clone());
        let (cron, runners) = (self.clone(), table.runners.clone());
        self.context.spawn(&hold, async move {
            let forget = || cron.forget_old_jobs(&ownership);
            cron.context.persist("forget old cron jobs", &ownership.hold.winding_down, forget).await;
            for runner in runners {
                let (owner, owned, replaced) = (cron.clone(), ownership.clone(), replaced.clone());
                let run = async move { _ = runner.keep_running(&owner, &owned, &replaced).await };
                cron.context.spawn(&ownership.hold, run);
            }
        });
    }

    fn records(&self) -> Records {
        Records { database: self.context.database(), format: FORMAT }
    }

    /// Gives false if another node owns the table now.
    async fn commit(&self, Ownership { hold, fence }: &Ownership, mutations: &[Mutation]) -> Result<bool> {
        let claim = || Fence::claim(self.context.database(), "cron", hold);
        fence.get_or_try_init(claim).await?.commit(mutations).await.map(|outcomes| outcomes.is_some())
    }

    async fn forget_old_jobs(&self, ownership: &Ownership) -> Result<bool> {
        let states = self.records().all::<JobState>(KIND, None).await?;
        let kept: Vec<_> = self.table.lock().runners.iter().map(|runner| runner.job.key()).collect();
        let old = states.into_iter().map(|state| state.key).filter(|key| !kept.contains(key));
        self.commit(ownership, &old.map(Mutation::delete).collect::<Vec<_>>()).await
    }

    fn has(&self, job: &Job) -> bool {
        self.table.lock().runners.iter().any(|runner| runner.job.is_same_as(job))
    }

    fn turn_of(&self, job: &Job) -> Arc<Turn> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let known = turns.entry((job.target.clone(), job.url.clone())).or_default();
        let turn = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&turn);
        turn
    }
}
