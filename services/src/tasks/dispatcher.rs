//! The owner of a push queue, which lives while the queue has tasks. It starts those that are due,
//! and records their outcomes in batches. A task stays stored while it runs, so a crash repeats it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use gale_machine::Micros;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use tokio::task::JoinSet;

use super::AppQueues;
use super::lane::Lane;
use super::settings::QueueSettings;
use super::slots::{Slot, Target};
use super::store::{Found, Line, PAGE_TASKS, Store};
use super::task::{Place, Task, Work};
use crate::background::{Answer, AppContext, Fence, between, later};
use crate::local_apps::Caller;
use crate::logs::Level;
use crate::records::if_at;
use crate::shares::Hold;
use crate::traces::{TRACEPARENT, header_of};
use crate::{Code, Result};

/// Starting again takes a write.
const LINGER: Duration = Duration::from_secs(10);
const READ_AGAIN_AFTER: Duration = Duration::from_secs(1);

struct Dispatcher<'a> {
    queues: &'a Arc<AppQueues>,
    name: &'a str,
    lane: &'a Lane,
    store: Store,
    fence: Fence,
    running: JoinSet<Attempt>,
    /// The tasks that are running, or whose outcome is not yet stored.
    held: HashSet<String>,
    /// Of the last task, and so probably of the next.
    last_target: Target,
}

struct Attempt {
    found: Found,
    began: Micros,
    answer: Answer,
}

enum Next {
    LookAgainIn(Duration),
    /// Until a task ends or the queue is woken.
    Rest,
    Deposed,
}

pub async fn run(queues: Arc<AppQueues>, name: String, lane: Arc<Lane>) {
    let (context, store) = (&queues.context, Store::new(queues.context.database()));
    let fence_name = format!("queue/{name}");
    let claim = || Fence::claim(store.0.database.clone(), &fence_name, &lane.hold);
    let Some(fence) = context.persist("claim a queue", &lane.hold.winding_down, claim).await else { return };
    let (running, held, last_target) = Default::default();
    let mut dispatcher =
        Dispatcher { queues: &queues, name: &name, lane: &lane, store, fence, running, held, last_target };
    if dispatcher.serve().await.is_none() {
        lane.abandon();
    }
}

impl Dispatcher<'_> {
    /// `None` if it has lost the queue, or is to give it up.
    async fn serve(&mut self) -> Option<()> {
        let stopping = &self.lane.hold.winding_down;
        let mut has_lingered = false;
        while !stopping.is_cancelled() {
            self.lane.begin_look();
            let next = self.start_due().await.unwrap_or_else(|error| {
                tracing::warn!("cannot read the queue {}: {error}", self.name);
                Next::LookAgainIn(READ_AGAIN_AFTER)
            });
            let (wait, is_idle) = match next {
                Next::Deposed => return None,
                Next::LookAgainIn(wait) => (wait, false),
                Next::Rest => (LINGER, self.running.is_empty()),
            };
            if std::mem::take(&mut has_lingered) && is_idle && self.lane.try_leave() {
                return Some(());
            }
            tokio::select! {
                biased;
                Some(ended) = self.running.join_next() => self.settle(ended.ok()?).await?,
                () = std::future::ready(()), if wait.is_zero() => tokio::task::yield_now().await,
                () = self.lane.woken.notified() => (),
                () = tokio::time::sleep(wait) => has_lingered = is_idle,
                () = stopping.cancelled() => (),
            }
            if has_lingered {
                // In case the clock was set back, and a task is not due after all.
                self.lane.upcoming.store(0, SeqCst);
            }
        }
        while let Some(ended) = self.running.join_next().await {
            self.settle(ended.ok()?).await?;
        }
        None
    }

    async fn start_due(&mut self) -> Result<Next> {
        let context = &self.queues.context;
        let settings = self.queues.table().get(self.name);
        let Some(settings) = settings.filter(|queue| !queue.is_pull && queue.rate_per_second > 0.0) else {
            return Ok(Next::Rest);
        };
        let room = self.room(&settings);
        if room == 0 || context.pauses().queues {
            return Ok(Next::Rest);
        }
        let tokens = match self.lane.bucket.lock().tokens(&settings, context.clock().elapsed()) {
            Ok(tokens) => tokens,
            Err(wait) => return Ok(Next::LookAgainIn(wait.min(context.wait_for(Micros::MAX)))),
        };
        let reader = self.store.0.database.reader(None).await?;
        if !self.fence.is_held(&reader).await? {
            return Ok(Next::Deposed);
        } else if self.store.is_paused(&reader, self.name).await? {
            return Ok(Next::Rest);
        }

        let mut reading = self.lane.read(None).await;
        let not_due = Place::first_at(context.now() + 1);
        let count = room.min(tokens).min(PAGE_TASKS);
        let page = self.store.page(Line::Waiting(self.name), reading.floor..not_due, count).await?;
        reading.floor = page.next;
        for found in page.found {
            if self.held.insert(found.task.name.clone()) {
                self.lane.bucket.lock().spend();
                self.last_target = match &found.task.work {
                    Work::Push { target, .. } => target.clone(),
                    _ => None,
                };
                let slot = self.queues.slots.take(settings.target.clone().or(self.last_target.clone()));
                self.running.spawn(attempt(context.clone(), slot, self.lane.hold.clone(), found));
            }
        }
        if page.next < not_due {
            return Ok(Next::LookAgainIn(Duration::ZERO));
        }
        Ok(match self.next_due(not_due).await? {
            Micros::MAX => Next::Rest,
            due => Next::LookAgainIn(context.wait_for(due)),
        })
    }

    fn room(&self, settings: &QueueSettings) -> u32 {
        let (own, target) = (self.running.len() as u32, settings.target.clone().or(self.last_target.clone()));
        let room = self.queues.slots.room(own, &target, self.queues.context.seats_of(target.as_deref()));
        room.min(settings.concurrency_max.saturating_sub(own))
    }

    async fn next_due(&self, not_due: Place) -> Result<Micros> {
        let upcoming = &self.lane.upcoming;
        if upcoming.load(SeqCst) < not_due.0 {
            upcoming.store(Micros::MAX, SeqCst);
            let tally = self.store.tally(Line::Waiting(self.name), not_due, Some(1)).await;
            upcoming.fetch_min(tally.as_ref().map_or(0, |tally| tally.first.unwrap_or(Micros::MAX)), SeqCst);
            tally?;
        }
        Ok(upcoming.load(SeqCst))
    }

    /// Records this attempt, and the others that have ended.
    async fn settle(&mut self, first: Attempt) -> Option<()> {
        let mut attempts = vec![first];
        while attempts.len() < PAGE_TASKS as usize
            && let Some(ended) = self.running.try_join_next()
        {
            attempts.push(ended.ok()?);
        }
        let (context, now) = (&self.queues.context, self.queues.context.now());
        let settings = self.queues.table().get(self.name).unwrap_or_else(|| QueueSettings::named(self.name));
        let (mut mutations, mut places) = (Vec::new(), Vec::new());
        for Attempt { found: Found { task, version }, began, answer } in &mut attempts {
            places.push(task.place);
            mutations.push(if answer.is_success() {
                if_at(*version, self.store.removal(task, now))
            } else {
                count_failure(task, &settings, *answer, *began..now);
                self.store.put(task, *version)
            });
        }
        let outcomes = context
            .persist("record tasks", &self.lane.hold.winding_down, || self.fence.commit(&mutations))
            .await??;
        for ((Attempt { found: Found { task, .. }, answer, .. }, place), outcome) in
            attempts.iter().zip(places).zip(outcomes)
        {
            self.held.remove(&task.name);
            if outcome.conflicted {
                // Someone changed it as it ran, and a read may have passed over it as held.
                self.lane.note_task(place.0, context.now());
            } else if answer.is_success() {
                self.queues.usage.free(task);
            } else if task.has_failed {
                report(context, task, &answer.to_string());
            } else {
                self.lane.note_task(task.place.0, context.now());
            }
        }
        Some(())
    }
}

fn count_failure(task: &mut Task, queue: &QueueSettings, answer: Answer, during: std::ops::Range<Micros>) {
    task.attempts = task.attempts.saturating_add(1);
    task.last_answer = Some(answer);
    if answer != Answer::NotRun {
        task.executions = task.executions.saturating_add(1);
        let age = between(*task.first_attempted.get_or_insert(during.start), during.end);
        task.has_failed = queue.retry.is_spent(task.executions, age);
    }
    let wait = if task.has_failed { Duration::ZERO } else { queue.retry.backoff(task.attempts) };
    task.place = Place::new(later(during.end, wait));
}

pub fn report(context: &AppContext, Task { name, queue, executions, .. }: &Task, last: &str) {
    let text = format!(
        "the task {name} has used up its retries, at attempt {executions}, which got {last}; \
         `gale queues retry {queue}` runs it again"
    );
    context.log(Level::Error, &text);
}

async fn attempt(context: Arc<AppContext>, slot: Slot, hold: Arc<Hold>, found: Found) -> Attempt {
    let task = &found.task;
    let (began, _delivering) = (context.now(), hold.delivering());
    let (mut request, mut path) = (Request::post("/"), &format!("/_ah/queue/{}", task.queue));
    // A pull task gets here if its queue's mode has been changed.
    if let Work::Push { method, path: own_path, headers, .. } = &task.work {
        request =
            headers.iter().fold(request, |request, (name, value)| request.header(name, value.as_bytes()));
        (request, path) = (request.method(&**method), own_path);
    }
    if let Some((parent, headers)) = task.trace.zip(request.headers_mut()) {
        headers.entry(TRACEPARENT).or_insert(header_of(parent));
    }
    if !task.payload.is_empty() {
        request = request.header(CONTENT_LENGTH, task.payload.len());
    }
    let address = (slot.target.as_deref(), &**path);
    let answer = match describe(task) {
        Ok(headers) => context.deliver(request, address, task.payload.clone(), Caller::Task(headers)).await,
        Err(_) => Answer::NotRun,
    };
    Attempt { found, began, answer }
}

fn describe(task: &Task) -> Result<HeaderMap> {
    let due = task.place.0;
    let headers = [
        ("x-appengine-queuename", Some(task.queue.clone())),
        ("x-appengine-taskname", Some(task.name.clone())),
        ("x-appengine-taskretrycount", Some(task.attempts.to_string())),
        ("x-appengine-taskexecutioncount", Some(task.executions.to_string())),
        ("x-appengine-tasketa", Some(format!("{}.{:06}", due / 1_000_000, due % 1_000_000))),
        ("x-appengine-taskpreviousresponse", task.last_answer.map(|answer| answer.status().to_string())),
        ("x-appengine-current-namespace", Some(task.namespace.clone())),
    ];
    let parse = |(name, value): (_, String)| {
        let value =
            HeaderValue::try_from(value).map_err(|error| Code::Internal.because(error.to_string()))?;
        Ok((HeaderName::from_static(name), value))
    };
    headers.into_iter().filter_map(|(name, value)| Some((name, value?))).map(parse).collect()
}
