//! The right to run one request in one instance, and how instances are started and stopped with it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gale_services::logs::RequestId;
use tokio::time::{Instant, timeout, timeout_at};

use crate::instances::InstanceId;
use crate::sandbox::Sandbox;
use crate::turns::take_turns;
use crate::{Failure, Program};

const START_TIME_MAX: Duration = Duration::from_secs(10);

pub struct Seat {
    pub(crate) program: Arc<Program>,
    pub(crate) instance: InstanceId,
    /// When its request began to wait.
    pub(crate) arrived: Instant,
    is_for_request: bool,
    /// It goes back to the instance with the seat.
    pub(crate) reusable: Option<Box<Sandbox>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoSeat {
    NoneCameFree,
    QueueIsFull,
}

impl Program {
    /// Only if fewer than `running_max` of its requests run.
    pub fn try_seat(self: &Arc<Self>, running_max: u32) -> Option<Seat> {
        let now = Instant::now();
        self.instances.try_seat(now, running_max).map(|instance| self.seat(instance, now))
    }

    /// Seats go to those who `arrived` first. `on_queued` is called once a sample would count this one.
    pub async fn wait_for_seat(
        self: &Arc<Self>,
        arrived: Instant,
        until: Instant,
        on_queued: impl FnOnce(),
    ) -> Result<Seat, NoSeat> {
        if let Some(instance) = self.instances.try_seat(Instant::now(), u32::MAX) {
            return Ok(self.seat(instance, arrived));
        }
        let _place = self.tenant.take_place_in_queue().ok_or(NoSeat::QueueIsFull)?;
        let mut waiter = self.instances.queue(arrived);
        on_queued();
        let seated = timeout_at(until, &mut waiter.seated).await.ok().and_then(Result::ok);
        seated.map(|instance| self.seat(instance, arrived)).ok_or(NoSeat::NoneCameFree)
    }

    /// It takes requests after [`Seat::open_instance`]. If the seat is dropped before that, it goes.
    pub fn start_instance(self: &Arc<Self>) -> Seat {
        self.own_seat(self.instances.add())
    }

    /// It takes no more requests, and goes when those that it has, and this seat, have ended.
    pub fn stop_instance(self: &Arc<Self>) -> Option<Seat> {
        self.instances.close_one().map(|instance| self.own_seat(instance))
    }

    fn seat(self: &Arc<Self>, instance: InstanceId, arrived: Instant) -> Seat {
        Seat { program: self.clone(), instance, arrived, is_for_request: true, reusable: None }
    }

    fn own_seat(self: &Arc<Self>, instance: InstanceId) -> Seat {
        Seat {
            program: self.clone(),
            instance,
            arrived: Instant::now(),
            is_for_request: false,
            reusable: None,
        }
    }
}

impl Seat {
    /// In the same instance, for a request of the node's own.
    pub fn another(&self) -> Self {
        self.program.instances.add_seat(self.instance);
        self.program.own_seat(self.instance)
    }

    /// Starts a sandbox, which shows that the program can run and spares the first request a wait.
    /// It does not wait for the app to have room for one.
    pub async fn warm_up(mut self, id: RequestId) -> Result<(), Failure> {
        let program = self.program.clone();
        program.crashed_starts.store(0, Relaxed);
        let _admission = program.tenant.admit(self.arrived).await?;
        let _ticking = program.tenant.pool.ticker.keep_ticking();
        let too_slow = |_| Failure::Crashed(format!("the app took over {START_TIME_MAX:?} to start"));
        let start = pin!(timeout(START_TIME_MAX, Sandbox::start(&program, self.instance, id)));
        self.reusable = Some(take_turns(&program, start).await.map_err(too_slow)??);
        Ok(())
    }

    pub fn open_instance(self) {
        self.program.instances.open(self.instance);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.program.instances.give_up_seat(self.instance, self.is_for_request, self.reusable.take());
    }
}
