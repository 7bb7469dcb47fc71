//! The platform's side of `gale:platform/job-task`, for one attempt. It outlives a sandbox that a bad
//! record has ended.

use std::collections::VecDeque;
use std::sync::Arc;

use gale_bigtable::wide::RowChange;
use gale_entities::{Action, Entity, Mutation};
use tokio::sync::Mutex;

use super::Batch;
use super::entities::Pacer;
use super::feed::{Feed, Item};
use super::results::{Piece, Results};
use super::watch::{Scene, Watch};
use crate::error::quoted;
use crate::jobs::protocol::{Report, Setback};
use crate::jobs::store::{Job, Mark};
use crate::jobs::{Jobs, counters};
use crate::logs::Level;

/// Of what one batch gave, while a bad record might yet undo it. Past it the batch is halved.
const HELD_BYTES_MAX: usize = 64 << 20;
const PIECE_OVERHEAD_BYTES: usize = 128;
const SKIPS_LOGGED_MAX: u32 = 10;

pub struct Port {
    pub(super) watch: Arc<Watch>,
    is_careful: bool,
    flow: Mutex<Flow>,
}

/// The sandbox must trap. The port knows why.
#[derive(Debug, thiserror::Error)]
#[error("the task was given up")]
pub struct GivenUp;

pub(super) struct Parts {
    pub jobs: Jobs,
    pub job: Job,
    pub task: u32,
    pub attempt: u64,
    pub feed: Feed,
    pub results: Results,
    pub pacer: Option<Pacer>,
    pub skips_bad_records: bool,
    /// Of the records that are behind it.
    pub mark: Mark,
}

struct Flow {
    parts: Parts,
    /// The app has it, and has not yet asked for the next.
    current: Option<Batch>,
    /// What is left of a batch that had a bad record.
    again: VecDeque<Batch>,
    held: Vec<Piece>,
    held_bytes: usize,
    fraction: f64,
    is_at_end: bool,
    is_sealed: bool,
    skips: u32,
    setback: Option<Setback>,
}

impl Port {
    pub(super) fn new(parts: Parts, watch: Arc<Watch>, is_careful: bool) -> Arc<Self> {
        let is_careful = is_careful || parts.skips_bad_records;
        let (current, again, held, held_bytes, fraction, is_at_end, is_sealed, skips, setback) =
            Default::default();
        let flow =
            Flow { parts, current, again, held, held_bytes, fraction, is_at_end, is_sealed, skips, setback };
        Arc::new(Self { watch, is_careful, flow: flow.into() })
    }

    /// The app's time starts to count.
    pub fn begin(&self) {
        self.watch.set_in_app(true);
    }

    pub async fn read(&self, counted: Vec<(String, i64)>) -> Result<Option<Batch>, GivenUp> {
        let (mut flow, watch) = (self.enter().await, &self.watch);
        let next = async {
            flow.accept_batch(&counted).await?;
            watch.note_headway(flow.fraction, &flow.parts.mark.counters);
            flow.current = flow.next_batch().await?;
            flow.current.iter().for_each(|_| watch.note_new_batch());
            Ok(flow.current.clone())
        };
        let next = next.await;
        self.leave(&mut flow, next)
    }

    pub async fn emit(&self, pairs: Vec<u8>) -> Result<(), GivenUp> {
        self.give(Ok(Piece::Pairs(pairs))).await
    }

    pub async fn write(&self, text: Vec<u8>) -> Result<(), GivenUp> {
        self.give(Ok(Piece::Text(text))).await
    }

    /// Each with the name of its database.
    pub async fn store(
        &self,
        mutations: gale_entities::Result<Vec<(String, Mutation)>>,
    ) -> Result<(), GivenUp> {
        let checked = mutations.and_then(|all| all.iter().try_for_each(|(_, one)| check(one)).map(|()| all));
        let refusal = |error| Setback::Fatal(format!("cannot store: {error}"));
        self.give(checked.map(Piece::Mutations).map_err(refusal)).await
    }

    pub async fn change(&self, table: String, changes: Vec<RowChange>) -> Result<(), GivenUp> {
        self.give(Ok(Piece::Changes(table, changes))).await
    }

    pub fn progress(&self, place: u32, key: Option<String>) -> u32 {
        self.watch.note_record(place, key, self.is_careful)
    }

    pub fn explain(&self, message: String) {
        self.watch.explain(message);
    }

    /// Gives the mark that must be committed with the update of the current entity.
    pub async fn seal(&self, counted: Vec<(String, i64)>) -> Result<Entity, GivenUp> {
        let mut flow = self.enter().await;
        let Parts { jobs, job, task, attempt, mark, .. } = &flow.parts;
        let sealed = async {
            if jobs.store.mark(job, *task).await?.is_none_or(|stored| stored.visited > mark.visited) {
                return Err(Setback::Passing(
                    "another attempt has updated the entity, or the job has ended".into(),
                ));
            }
            let mut next = Mark { visited: mark.visited + 1, counters: mark.counters.clone() };
            next.counters.add(counters::READ, 1);
            next.counters.add_of_app(&counted)?;
            Ok(jobs.store.mark_entity(job, (*task, *attempt), &next))
        };
        let sealed = sealed.await;
        flow.is_sealed = true;
        self.leave(&mut flow, sealed)
    }

    /// The commit of the current entity may have happened, or may yet.
    pub(super) async fn is_sealed(&self) -> bool {
        self.flow.lock().await.is_sealed
    }

    /// After the app has failed. Unless this fails, a new sandbox goes on.
    pub(super) async fn recover(&self, cause: String) -> Result<(), Setback> {
        let (mut flow, Scene { place, key, explanation }) = (self.flow.lock().await, self.watch.take_scene());
        let (current, gave_too_much) = (flow.current.take(), flow.held_bytes > HELD_BYTES_MAX);
        let records = current.as_ref().map_or(0, Batch::records);
        (flow.held, flow.held_bytes, flow.is_sealed) = Default::default();
        let (cause, place) = match flow.setback.take() {
            Some(Setback::Fault(cause)) if gave_too_much => (cause, Some(records / 2)),
            Some(setback) => return Err(setback),
            None => (explanation.unwrap_or(cause), place.map(|place| place as usize)),
        };
        let near = if self.is_careful { "on" } else { "at or after" };
        match (current.zip(place).and_then(|(batch, place)| batch.split_at(place)), key) {
            (Some(parts), _) if gave_too_much && records > 1 => flow.repeat(parts.into()),
            (Some([before, record, after]), _) if flow.parts.skips_bad_records => {
                flow.skip(&record.name(), &cause);
                flow.repeat(vec![before, after]);
            }
            (Some([_, record, _]), _) => {
                return Err(Setback::Fault(format!("{near} {}: {cause}", record.name())));
            }
            (None, Some(key)) => {
                return Err(Setback::Fault(format!("{near} the key {}: {cause}", quoted(&key))));
            }
            (None, None) => return Err(Setback::Fault(format!("outside any record: {cause}"))),
        }
        Ok(())
    }

    pub(super) async fn finish(&self) -> Result<Report, Setback> {
        let mut flow = self.flow.lock().await;
        if !flow.is_at_end {
            return Err(Setback::Fatal("the app ended a task before the end of its input".into()));
        }
        flow.accept_batch(&[]).await?;
        let counters = std::mem::take(&mut flow.parts.mark.counters);
        flow.parts.results.finish(counters).await
    }

    async fn give(&self, piece: Result<Piece, Setback>) -> Result<(), GivenUp> {
        let mut flow = self.enter().await;
        let given = async { flow.take(piece?).await }.await;
        self.leave(&mut flow, given)
    }

    async fn enter(&self) -> tokio::sync::MutexGuard<'_, Flow> {
        self.watch.set_in_app(false);
        self.flow.lock().await
    }

    fn leave<T>(&self, flow: &mut Flow, outcome: Result<T, Setback>) -> Result<T, GivenUp> {
        self.watch.set_in_app(true);
        outcome.map_err(|setback| {
            flow.setback = Some(setback);
            GivenUp
        })
    }
}

impl Flow {
    async fn take(&mut self, piece: Piece) -> Result<(), Setback> {
        if !self.parts.skips_bad_records {
            return self.parts.results.add(piece, &mut self.parts.mark.counters).await;
        }
        self.held_bytes += piece.size_bytes() + PIECE_OVERHEAD_BYTES;
        self.held.push(piece);
        if self.held_bytes > HELD_BYTES_MAX {
            let limit_mib = HELD_BYTES_MAX >> 20;
            return Err(Setback::Fault(format!(
                "it gave over {limit_mib} MiB, the limit when bad records are skipped"
            )));
        }
        Ok(())
    }

    async fn accept_batch(&mut self, counted: &[(String, i64)]) -> Result<(), Setback> {
        (self.held_bytes, self.is_sealed) = (0, false);
        for piece in std::mem::take(&mut self.held) {
            self.parts.results.add(piece, &mut self.parts.mark.counters).await?;
        }
        if let Some(records @ 1..) = self.current.take().map(|batch| batch.records()) {
            self.pass(records);
        }
        self.parts.mark.counters.add_of_app(counted)
    }

    async fn next_batch(&mut self) -> Result<Option<Batch>, Setback> {
        if let Some(batch) = self.again.pop_front() {
            return Ok(Some(batch));
        }
        while !self.is_at_end {
            let Some(Item { batch, fraction }) = self.parts.feed.next().await? else { break };
            self.fraction = fraction;
            if let Some(pacer) = &mut self.parts.pacer {
                pacer.wait().await;
            }
            match batch {
                Ok(batch) => return Ok(Some(batch)),
                Err((name, cause)) if self.parts.skips_bad_records => self.skip(&name, &cause),
                Err((name, cause)) => return Err(Setback::Fatal(format!("cannot read {name}: {cause}"))),
            }
        }
        self.is_at_end = true;
        Ok(None)
    }

    fn repeat(&mut self, batches: Vec<Batch>) {
        batches
            .into_iter()
            .rev()
            .filter(|batch| batch.records() > 0)
            .for_each(|batch| self.again.push_front(batch));
    }

    fn pass(&mut self, records: usize) {
        let Mark { visited, counters } = &mut self.parts.mark;
        *visited = visited.saturating_add(records as u32);
        counters.add(counters::READ, records as i64);
    }

    fn skip(&mut self, name: &str, cause: &str) {
        self.pass(1);
        self.parts.mark.counters.add(counters::SKIPPED, 1);
        self.skips = self.skips.saturating_add(1);
        if self.skips <= SKIPS_LOGGED_MAX {
            let Parts { jobs, job, .. } = &self.parts;
            jobs.app.context.log(Level::Warning, &format!("the job {} skipped {name}: {cause}", job.id()));
        }
    }
}

/// A task that stores may run twice, so only what does no harm then is allowed.
fn check(mutation: &Mutation) -> gale_entities::Result<()> {
    let Mutation { action, mask, transforms, condition, .. } = mutation;
    if !matches!(action, Action::Upsert | Action::Delete)
        || mask.is_some()
        || condition.is_some()
        || !transforms.is_empty()
    {
        return Err(gale_entities::Error::Invalid("a job can only upsert or delete whole entities".into()));
    }
    mutation.check()
}
