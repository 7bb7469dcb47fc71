//! Carries out a board's decisions: starts attempts, pings their nodes, and commits one attempt of each task.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::time::Duration;

use gale_network::Address;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, timeout};

use super::Master;
use super::board::{Attempt, Board, FAULTS_MAX};
use super::crew::Crew;
use crate::jobs::protocol::{Headway, Order, Pulse, Report, Setback, Stage, Work, WorkerService};
use crate::jobs::store::Done;
use crate::jobs::{Counters, NodeProgress, UPDATE_SLOTS, counters};
use crate::{Error, Result};

const TICK: Duration = Duration::from_millis(100);
const RECORD_TIMEOUT: Duration = Duration::from_secs(10);
/// A transaction may wait for locks, and through a failover.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(60);
/// Times that the reduces may find maps' output gone.
const LOSSES_MAX: u32 = 30;

pub struct Driver<'a> {
    master: &'a Master<'a>,
    done: BTreeMap<(Stage, u32), Done>,
    /// Of all that is done.
    counters: Counters,
    done_by_node: BTreeMap<Address, u32>,
    crew: Crew,
    events: JoinSet<Event>,
    attempts: HashMap<u64, (AbortHandle, Headway)>,
    losses: u32,
}

pub struct StageRun<'a> {
    pub stage: Stage,
    pub board: Board,
    pub count: u32,
    pub work: &'a (dyn Fn(u32) -> Work + Sync),
    /// Its part of the whole job's progress.
    pub span: Range<f64>,
}

enum Event {
    Ended(Attempt, Result<Result<Report, Setback>>),
    Pinged(Address, Result<Pulse>),
}

impl<'a> Driver<'a> {
    pub fn new(master: &'a Master<'a>, done: Vec<Done>) -> Self {
        let done = done.into_iter().map(|done| ((done.stage, done.task), done)).collect();
        let (counters, done_by_node, crew, events, attempts, losses) = Default::default();
        let mut driver = Self { master, done, counters, done_by_node, crew, events, attempts, losses };
        driver.count_anew();
        driver
    }

    pub fn done(&self, stage: Stage) -> impl Iterator<Item = &Done> {
        self.done.range((stage, 0)..=(stage, u32::MAX)).map(|(_, done)| done)
    }

    pub fn is_done(&self, stage: Stage, task: u32) -> bool {
        self.done.contains_key(&(stage, task))
    }

    /// Gives false if the reduces must wait, because some maps' output is lost.
    pub async fn run(&mut self, mut run: StageRun<'_>) -> Result<bool, Setback> {
        let context = &self.master.jobs.app.context;
        let needs_runs = self.master.setup.description.shape.has_reduce() && run.stage != Stage::Store;
        let (maps, mut last_published) = (self.done(Stage::Map).count(), None::<Instant>);
        loop {
            self.crew.follow(&context.cluster().roster());
            let holders = self.done_by_node.keys().copied().filter(|_| needs_runs);
            let in_use: BTreeSet<_> =
                run.board.running().map(|attempt| attempt.node).chain(holders).collect();
            for node in in_use {
                if !self.crew.has(node) {
                    self.give_up_node(node, &mut run);
                } else if self.crew.is_due_a_ping(node, Instant::now()) {
                    self.ping(node);
                }
            }
            let has_lost_maps = run.stage == Stage::Reduce && self.done(Stage::Map).count() < maps;
            let is_complete = run.board.is_complete();
            if has_lost_maps {
                run.board.withdraw(|_| true);
            }
            self.attempts
                .extract_if(|id, _| !run.board.is_running(*id))
                .for_each(|(_, (call, _))| call.abort());
            if is_complete || last_published.is_none_or(|last| last.elapsed() >= TICK) {
                self.publish(&run);
                last_published = Some(Instant::now());
            }
            if is_complete || has_lost_maps {
                return Ok(is_complete);
            }
            self.start_attempts(&mut run);
            match timeout(TICK, self.events.join_next()).await {
                Ok(Some(Ok(Event::Ended(attempt, outcome)))) if run.board.is_running(attempt.id) => {
                    self.conclude(attempt, outcome, &mut run).await?
                }
                Ok(Some(Ok(Event::Pinged(node, pulse)))) => self.hear(node, pulse, &mut run),
                Ok(Some(Err(error))) if error.is_panic() => return Err(Setback::Passing(error.to_string())),
                Ok(None) => tokio::time::sleep(TICK).await,
                _ => (),
            }
        }
    }

    fn start_attempts(&mut self, run: &mut StageRun) {
        let Master { jobs, job, setup, progress, .. } = self.master;
        let (shape, now) = (setup.description.shape, Instant::now());
        let mut nodes = self.crew.willing(now);
        if shape.is_update() {
            nodes.iter_mut().for_each(|(_, slots)| *slots = UPDATE_SLOTS);
        }
        for attempt in run.board.assign(&nodes, now) {
            let order = Box::new(Order {
                app: jobs.app.context.name(),
                job: job.clone(),
                shape,
                timeout: setup.description.timeout.unwrap_or(if shape.is_update() {
                    UPDATE_TIMEOUT
                } else {
                    RECORD_TIMEOUT
                }),
                task: attempt.task,
                attempt: attempt.id,
                is_careful: attempt.is_careful,
                work: (run.work)(attempt.task),
            });
            let worker = self.reach(attempt.node);
            let call = async move { Event::Ended(attempt, async { worker?.run_task(order).await }.await) };
            self.attempts.insert(attempt.id, (self.events.spawn(call), Headway::default()));
            progress.lock().iter_mut().for_each(|progress| progress.backups += u32::from(attempt.is_backup));
            if self.crew.is_due_a_ping(attempt.node, now) {
                self.ping(attempt.node);
            }
        }
    }

    async fn conclude(
        &mut self,
        attempt: Attempt,
        outcome: Result<Result<Report, Setback>>,
        run: &mut StageRun<'_>,
    ) -> Result<(), Setback> {
        let (Attempt { task, node, .. }, stage, now) = (attempt, run.stage, Instant::now());
        let setback = match outcome {
            Ok(Ok(report)) => {
                run.board.succeed(&attempt, now);
                self.counters.add_all([&report.counters]);
                self.counters.check()?;
                let (done, Master { jobs, job, .. }) = (Done { stage, task, node, report }, self.master);
                self.master.checkpoint(jobs.store.put_done(job.id(), &done)).await?;
                *self.done_by_node.entry(node).or_default() += 1;
                self.done.insert((stage, task), done);
                return Ok(());
            }
            Ok(Err(setback)) => setback,
            Err(error) => Setback::Passing(format!("the node {node} failed: {error}")),
        };
        let will_retry = run.board.fail(&attempt, &setback, now);
        match &setback {
            Setback::Passing(_) => self.crew.shun(node, now),
            Setback::Lost(holder, _) => {
                self.losses += 1;
                self.give_up_node(*holder, run);
            }
            _ => (),
        }
        if will_retry && self.losses < LOSSES_MAX {
            self.note_reruns(1, setback.cause());
            return Ok(());
        }
        let step =
            if self.master.setup.description.shape.is_update() { "update".into() } else { stage.to_string() };
        Err(Setback::Fatal(match setback {
            Setback::Fault(cause) => format!("the {step} failed {FAULTS_MAX} times {cause}"),
            Setback::Passing(cause) | Setback::Lost(_, cause) => format!("the {step} kept failing: {cause}"),
            Setback::Fatal(cause) => cause,
        }))
    }

    fn ping(&mut self, node: Address) {
        let (worker, app, bench) =
            (self.reach(node), self.master.jobs.app.context.name(), self.master.bench());
        self.events.spawn(async move { Event::Pinged(node, async { worker?.ping(app, bench).await }.await) });
    }

    fn hear(&mut self, node: Address, pulse: Result<Pulse>, run: &mut StageRun) {
        if !self.crew.note_ping(node, pulse.as_ref().ok().map(|pulse| pulse.slots)) {
            self.give_up_node(node, run);
        }
        let Ok(Pulse { attempts, bench_serial, .. }) = pulse else { return };
        for (attempt, headway) in attempts {
            self.attempts.entry(attempt).and_modify(|(_, known)| *known = headway);
        }
        let reruns =
            self.undo_maps(run, |done| done.node == node && done.report.bench_serial != bench_serial);
        self.note_reruns(reruns, &format!("the node {node} no longer has its maps' output"));
    }

    fn give_up_node(&mut self, node: Address, run: &mut StageRun) {
        self.crew.shun(node, Instant::now());
        let reruns = run.board.withdraw(|attempt| attempt.node == node)
            + self.undo_maps(run, |done| done.node == node);
        self.note_reruns(reruns, &format!("the node {node} was lost"));
    }

    /// Has them run again, if reduces still need their runs. Gives their number.
    fn undo_maps(&mut self, run: &mut StageRun, is_lost: impl Fn(&Done) -> bool) -> usize {
        let are_needed = run.stage == Stage::Map || (run.stage == Stage::Reduce && !run.board.is_complete());
        let is_undone = |_: &_, done: &mut Done| are_needed && !done.report.runs.is_empty() && is_lost(done);
        let undone: Vec<_> =
            self.done.extract_if((Stage::Map, 0)..=(Stage::Map, u32::MAX), is_undone).collect();
        if run.stage == Stage::Map {
            undone.iter().for_each(|((_, task), _)| run.board.reopen(*task));
        }
        if !undone.is_empty() {
            self.count_anew();
        }
        undone.len()
    }

    fn count_anew(&mut self) {
        (self.counters, self.done_by_node) = Default::default();
        self.counters.add_all(self.done.values().map(|done| &done.report.counters));
        self.done.values().for_each(|done| *self.done_by_node.entry(done.node).or_default() += 1);
    }

    fn note_reruns(&self, count: usize, cause: &str) {
        if let (1.., Some(progress)) = (count, &mut *self.master.progress.lock()) {
            progress.reruns += count as u32;
            progress.setback = Some(cause.into());
        }
    }

    fn publish(&self, run: &StageRun) {
        let mut foremost = BTreeMap::<u32, &Headway>::new();
        let mut nodes: BTreeMap<_, _> =
            self.done_by_node.iter().map(|(node, done)| (*node, (0, *done))).collect();
        for attempt in run.board.running() {
            nodes.entry(attempt.node).or_default().0 += 1;
            let Some((_, headway)) = self.attempts.get(&attempt.id) else { continue };
            if foremost.get(&attempt.task).is_none_or(|other| other.fraction < headway.fraction) {
                foremost.insert(attempt.task, headway);
            }
        }
        let done = self.done(run.stage).count() as u32;
        let under_way: f64 = foremost.values().map(|headway| headway.fraction.clamp(0.0, 1.0)).sum();
        let of_stage =
            if run.count == 0 { 1.0 } else { (f64::from(done) + under_way) / f64::from(run.count) };
        let Some(progress) = &mut *self.master.progress.lock() else { return };
        progress.stage = Some((run.stage, done, run.count));
        progress.fraction = run.span.start + (run.span.end - run.span.start) * of_stage;
        progress.counters.clone_from(&self.counters);
        progress.counters.add(counters::READ, 0);
        progress.counters.add_all(foremost.values().map(|headway| &headway.counters));
        progress.nodes = nodes
            .into_iter()
            .map(|(address, (running, done))| NodeProgress { address, running, done })
            .collect();
    }

    fn reach(&self, node: Address) -> Result<std::sync::Arc<dyn WorkerService>> {
        self.master.jobs.app.context.cluster().network().reach(node).map_err(Error::from)
    }
}
