//! One version on this node: starts and stops its instances until there are as many as are wanted.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use gale_machine::random_id;
use gale_sandbox::{Failure, InstanceStatus, NoSeat, Program, Seat};
use gale_scheduler::{Kind, Load, Setback};
use gale_services::logs::RequestId;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::Declined;
use super::meter::Span;
use crate::error::Error;
use crate::front::Signal;
use crate::platform::Platform;
use crate::version::{Loaded, Version};

const BACK_OFF_MIN: Duration = Duration::from_secs(1);
const BACK_OFF_MAX: Duration = Duration::from_secs(60);
const STARTS_AT_ONCE_MAX: u32 = 16;
/// An instance that a request started goes sooner than usual if others do its work. By then the
/// scheduler would know if they had died.
const NEEDLESS_STAYS: Duration = Duration::from_secs(5);

pub struct Hosting {
    pub version: Arc<Version>,
    /// Its program is built. Holding it keeps the version loaded.
    loaded: watch::Sender<Option<Arc<Loaded>>>,
    state: Mutex<State>,
    changed: Notify,
    queue_while_loading: Semaphore,
}

struct State {
    placed: u32,
    /// When a request last found no other instance, unless the scheduler has placed one here since.
    summoned: Option<Instant>,
    last_request: Instant,
    setback: Option<Setback>,
    /// That of the last attempt to start. New secrets may be what it lacked.
    secrets_edition: u64,
    cpu: f32,
}

impl Hosting {
    pub fn new(version: Arc<Version>, queue_max: usize) -> Arc<Self> {
        let state = State {
            placed: 0,
            summoned: None,
            last_request: Instant::now(),
            setback: None,
            secrets_edition: 0,
            cpu: 0.0,
        };
        Arc::new(Self {
            version,
            loaded: watch::Sender::new(None),
            state: state.into(),
            changed: Notify::new(),
            queue_while_loading: Semaphore::new(queue_max.min(Semaphore::MAX_PERMITS)),
        })
    }

    pub fn wanted(&self) -> u32 {
        let state = self.state.lock();
        state.placed.max(state.summoned.is_some().into())
    }

    pub fn place(&self, instances: u32) {
        self.change(|state| (state.placed, state.summoned) = (instances, None));
    }

    /// Requests never wait for the scheduler, so it gets one instance at once.
    pub fn summon(&self) {
        self.change(|state| state.summoned = (state.placed == 0).then(Instant::now));
    }

    /// What a request has summoned stays until it has been idle for `linger`.
    pub fn unplace(&self, linger: Duration, is_needless: bool) {
        self.change(|state| {
            let is_idle = state.last_request.elapsed() >= linger;
            let may_go = |summoned: &mut Instant| match is_needless {
                true => summoned.elapsed() >= NEEDLESS_STAYS,
                false => is_idle && summoned.elapsed() >= linger,
            };
            state.summoned.take_if(may_go);
            state.placed = 0;
        });
    }

    pub fn instances(&self) -> Vec<InstanceStatus> {
        self.program().map_or_else(Vec::new, |program| program.instances())
    }

    pub async fn seat(
        &self,
        arrived: Instant,
        until: Instant,
        on_queued: impl FnOnce(),
    ) -> Result<Seat, Declined> {
        let is_of_node = {
            let mut state = self.state.lock();
            state.last_request = Instant::now();
            let is_current = state.secrets_edition == self.version.app.secrets.edition();
            state.setback.as_ref().filter(|_| is_current).map(|setback| setback.is_of_node)
        };
        if let Some(is_of_node) = is_of_node.filter(|_| self.instances().is_empty()) {
            return Err(if is_of_node { Declined::NodeIsUnable } else { Declined::DoesNotStart });
        }
        if self.program().is_none() {
            let _place = self.queue_while_loading.try_acquire().map_err(|_| Declined::QueueIsFull)?;
            let _ = timeout_at(until, self.loaded.subscribe().wait_for(Option::is_some)).await;
        }
        let program = self.program().ok_or(Declined::Loading)?;
        program.wait_for_seat(arrived, until, on_queued).await.map_err(|cause| match cause {
            NoSeat::NoneCameFree => Declined::Busy,
            NoSeat::QueueIsFull => Declined::QueueIsFull,
        })
    }

    pub fn sample(&self, span: Span) -> Load {
        let (loaded, mut load) = (self.loaded.borrow().clone(), Load::default());
        let mut state = self.state.lock();
        load.idle_for = state.last_request.elapsed();
        if let Some((loaded, program)) =
            loaded.as_ref().and_then(|loaded| Some((loaded, loaded.ready_program()?)))
        {
            let (sample, computed) = program.sample();
            // What starting and stopping take must not call for more instances.
            let computed =
                if sample.requests > 0 || sample.running > 0.0 { computed } else { Duration::ZERO };
            span.smooth(&mut state.cpu, computed);
            loaded.note_cost(computed, sample.requests);
            load = Load {
                instances: program.instances().len() as u32,
                running: sample.running,
                waiting: sample.waiting,
                longest_wait: sample.longest_wait,
                cpu: state.cpu,
                memory_bytes: program.memory_bytes() as u64,
                idle_for: load.idle_for.min(sample.idle_for),
                data_at: program.tenant().data_at(),
                ..load
            };
            state.last_request = Instant::now().checked_sub(load.idle_for).unwrap_or(state.last_request);
            if program.is_broken() {
                self.changed.notify_one();
            }
        }
        Load { is_unplaced: state.summoned.is_some(), setback: state.setback.clone(), ..load }
    }

    pub async fn keep(self: Arc<Self>, platform: Arc<Platform>) {
        let mut back_off = BACK_OFF_MIN;
        loop {
            let (wanted, present) = (self.wanted(), self.instances().len() as u32);
            let is_broken = self.program().is_some_and(|program| program.is_broken());
            if present > wanted || (present > 0 && is_broken) {
                self.stop_one(&platform);
            } else if present < wanted {
                // The first goes alone, in case the version does not start.
                let count = if present == 0 { 1 } else { (wanted - present).min(STARTS_AT_ONCE_MAX) };
                self.while_wanted(self.start_or_back_off(&platform, count, &mut back_off)).await;
            } else if wanted > 0 {
                self.changed.notified().await;
            } else if platform.hosts.retire(&self) {
                return;
            }
        }
    }

    async fn start_or_back_off(&self, platform: &Arc<Platform>, count: u32, back_off: &mut Duration) {
        let (secrets, mut apps) = (&self.version.app.secrets, platform.apps.subscribe());
        let edition = secrets.edition();
        let setback = self.start(platform, count).await.err();
        self.state.lock().secrets_edition = edition;
        let is_news = std::mem::replace(&mut self.state.lock().setback, setback.clone()) != setback;
        platform.hosts.tell_agent();
        let mut pause = BACK_OFF_MIN;
        let Some(Setback { cause, is_of_node }) = setback else { return *back_off = pause };
        if !is_of_node {
            (pause, *back_off) = (*back_off, BACK_OFF_MAX.min(2 * *back_off));
        }
        if is_news || !is_of_node {
            let text = format!("an instance did not start, and the next attempt is in {pause:?}: {cause}");
            self.version.log_error(RequestId::default(), &text);
        }
        let _ = timeout(pause, apps.wait_for(|()| secrets.edition() != edition)).await;
    }

    fn program(&self) -> Option<Arc<Program>> {
        self.loaded.borrow().as_ref()?.ready_program().cloned()
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let before = self.wanted();
        change(&mut self.state.lock());
        if self.wanted() != before {
            self.changed.notify_one();
        }
    }

    async fn while_wanted(&self, work: impl Future<Output = ()>) {
        let until_unwanted = async {
            while self.wanted() > 0 {
                self.changed.notified().await;
            }
        };
        tokio::select! {
            () = work => (),
            () = until_unwanted => (),
        }
    }

    async fn start(&self, platform: &Arc<Platform>, count: u32) -> Result<(), Setback> {
        let loaded = self.version.load(platform).await.map_err(of_loading)?;
        let program = self.version.program(platform, &loaded).await.map_err(of_loading)?;
        self.loaded.send_replace(Some(loaded.clone()));
        let starts = (0..count).map(|_| self.start_one(platform, &loaded, program.start_instance()));
        join_all(starts).await.into_iter().collect()
    }

    async fn start_one(&self, platform: &Platform, loaded: &Arc<Loaded>, seat: Seat) -> Result<(), Setback> {
        // An app whose sandboxes are all busy gets its instance cold.
        if let Err(Failure::Crashed(cause)) = seat.another().warm_up(RequestId(random_id())).await {
            return Err(of_app(cause));
        }
        let send = |signal: Signal, seat| signal.send(platform, &self.version, loaded, seat);
        if self.version.record.scaling.kind != Kind::Automatic {
            match send(Signal::Start, seat.another()).await {
                Ok(status) if status.is_success() || status == StatusCode::NOT_FOUND => (),
                Ok(status) => return Err(of_app(format!("/_ah/start answered {status}"))),
                Err(Failure::Overloaded(cause)) => return Err(Setback { cause, is_of_node: true }),
                Err(failure) => return Err(of_app(format!("/_ah/start failed: {failure}"))),
            }
        } else if loaded.manifest.wants_warm_up {
            // The log has its outcome, and an app that fails at it may serve all the same.
            let _ = send(Signal::WarmUp, seat.another()).await;
        }
        seat.open_instance();
        Ok(())
    }

    fn stop_one(&self, platform: &Arc<Platform>) {
        let (version, loaded) = (self.version.clone(), self.loaded.borrow().clone());
        let seat = self.program().and_then(|program| program.stop_instance());
        platform.hosts.tell_agent();
        if let Some((seat, loaded)) =
            seat.zip(loaded).filter(|_| version.record.scaling.kind != Kind::Automatic)
        {
            let owned = platform.clone();
            platform
                .hosts
                .spawn(async move { drop(Signal::Stop.send(&owned, &version, &loaded, seat).await) });
        }
    }
}

fn of_app(cause: String) -> Setback {
    Setback { cause, is_of_node: false }
}

fn of_loading(error: Error) -> Setback {
    Setback { is_of_node: !matches!(error, Error::Invalid(_)), cause: error.to_string() }
}
