//! Shares the cores by app, not by request.
//!
//! A guest yields at each epoch tick. If it, or the host on its behalf, has computed for a slice by
//! then, it waits for one of its app's turns. So however many of an app's requests are computing,
//! no more than one for each core stands in the node's run queue. Short requests on the same thread
//! then get as much time as the slice took, if they can use it.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use crate::ticker::Ticker;
use crate::{Failure, Program};

/// Compiled code checks the epoch at every function call and loop, so only code made to avoid
/// those gets this far.
const TICKS_WITHOUT_YIELDING_MAX: u32 = 16;
/// A guest that meets a tick sooner was only unlucky.
const SLICE_MIN: Duration = Duration::from_micros(250);
/// Short requests are made room for until this long after the last.
const SHORT_REQUESTS_EXPECTED_FOR: Duration = Duration::from_millis(20);
/// A round of the run queue that takes less had no work in it.
const EMPTY_ROUND_MAX: Duration = Duration::from_micros(10);
/// About as long as a client nearby takes to ask again.
const LULL: Duration = Duration::from_micros(60);

thread_local! {
    /// Of the guest that this thread is polling.
    static TICKS_WITHOUT_YIELDING: Cell<u32> = const { Cell::new(0) };
    static LAST_SHORT_REQUEST: Cell<Option<Instant>> = const { Cell::new(None) };
    static PAUSE: Cell<Option<Pause>> = const { Cell::new(None) };
}

/// The time after a slice, in which no other begins on the thread.
#[derive(Clone, Copy)]
struct Pause {
    end: Instant,
    last_work: Instant,
}

pub fn take_turns<T>(program: &Program, work: Pin<&mut impl Future<Output = T>>) -> impl Future<Output = T> {
    let meters = [&program.computed_nanos, &program.tenant.services.computed_nanos];
    take_turns_of(
        [&program.tenant.turns, &program.tenant.pool.next_in_line],
        &program.tenant.pool.ticker,
        meters,
        work,
    )
}

async fn take_turns_of<T>(
    [turns, next_in_line]: [&Semaphore; 2],
    ticker: &Ticker,
    computed_nanos: [&AtomicU64; 2],
    mut work: Pin<&mut impl Future<Output = T>>,
) -> T {
    let mut is_short = true;
    loop {
        let mut slice = Duration::ZERO;
        let until_end_of_slice = poll_fn(|context| {
            let (ticks, began) = (ticker.ticks(), Instant::now());
            TICKS_WITHOUT_YIELDING.set(0);
            let (outcome, now) = (work.as_mut().poll(context), Instant::now());
            slice += now - began;
            computed_nanos
                .iter()
                .for_each(|meter| _ = meter.fetch_add((now - began).as_nanos() as u64, Relaxed));
            if outcome.is_pending() && ticker.ticks() != ticks && slice >= SLICE_MIN {
                let is_awaited =
                    LAST_SHORT_REQUEST.get().is_some_and(|last| now - last < SHORT_REQUESTS_EXPECTED_FOR);
                PAUSE.set(is_awaited.then(|| Pause { end: now + (now - began), last_work: now }));
                return Poll::Ready(None);
            } else if is_short {
                LAST_SHORT_REQUEST.set(Some(now));
            }
            outcome.map(Some)
        });
        if let Some(output) = until_end_of_slice.await {
            return output;
        }
        is_short = false;
        ticker.note_end_of_slice();
        let _turn = turns.acquire().await;
        let _place = next_in_line.acquire().await;
        wait_out_pause().await;
    }
}

/// Lets the thread look for new requests at least once.
async fn wait_out_pause() {
    // A guest wakes itself as it yields, so this one returns before the thread has looked.
    tokio::task::yield_now().await;
    loop {
        let before = Instant::now();
        tokio::task::yield_now().await;
        let (Some(mut pause), now) = (PAUSE.get(), Instant::now()) else { return };
        if now - before > EMPTY_ROUND_MAX {
            pause.last_work = now;
        }
        if now >= pause.end || now - pause.last_work > LULL {
            return PAUSE.set(None);
        }
        PAUSE.set(Some(pause));
    }
}

/// For a guest on a thread of its own, which the system schedules.
pub fn outside_turns<T>(
    program: &Program,
    mut work: Pin<&mut impl Future<Output = T>>,
) -> impl Future<Output = T> {
    poll_fn(move |context| {
        TICKS_WITHOUT_YIELDING.set(0);
        let (timer, outcome) = (Instant::now(), work.as_mut().poll(context));
        program.tenant.services.computed_nanos.fetch_add(timer.elapsed().as_nanos() as u64, Relaxed);
        outcome
    })
}

/// For a call to the host that returns after a tick.
pub fn count_tick_in_host_call() -> Result<(), Failure> {
    TICKS_WITHOUT_YIELDING.set(TICKS_WITHOUT_YIELDING.get() + 1);
    if TICKS_WITHOUT_YIELDING.get() > TICKS_WITHOUT_YIELDING_MAX {
        return Err(Failure::Crashed(
            "the app kept calling the host in a way that cannot be interrupted".into(),
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::Arc;

    use tokio::task::JoinSet;

    use super::*;

    /// With one core.
    struct Node {
        ticker: Ticker,
        next_in_line: Semaphore,
    }

    impl Node {
        fn new() -> Arc<Self> {
            let ticker = Ticker::start(wasmtime::Engine::default()).unwrap();
            Arc::new(Self { ticker, next_in_line: Semaphore::new(1) })
        }

        /// Each guest computes until the node has had `slices` in all, and gives how many were its own.
        fn app(self: &Arc<Self>, guests: usize, slice: Duration, slices: usize) -> JoinSet<usize> {
            let guest = |(node, turns): (Arc<Self>, Arc<Semaphore>)| async move {
                let mut own = 0;
                let compute = poll_fn(|context| {
                    own += 1;
                    std::thread::sleep(slice);
                    context.waker().wake_by_ref();
                    if node.ticker.tick_by_hand() < slices { Poll::Pending } else { Poll::Ready(own) }
                });
                node.run(&turns, compute).await
            };
            std::iter::repeat_n((self.clone(), Semaphore::new(1).into()), guests).map(guest).collect()
        }

        async fn run<T>(&self, turns: &Semaphore, work: impl Future<Output = T>) -> T {
            take_turns_of([turns, &self.next_in_line], &self.ticker, [&0.into(); 2], pin!(work)).await
        }
    }

    #[tokio::test]
    async fn an_app_with_many_guests_gets_no_more_slices_than_one_with_few() {
        const SLICES: usize = 3000;
        let node = Node::new();
        let (_crowd, alone) = (node.app(100, SLICE_MIN, SLICES), node.app(1, SLICE_MIN, SLICES));
        let slices = alone.join_all().await[0];
        assert!(slices > SLICES / 3, "it got {slices} of {SLICES}");
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn short_requests_get_several_rounds_after_each_slice_and_favour_no_app() {
        const SLICES: usize = 100;
        let node = Node::new();
        let apps = [(); 2].map(|()| node.app(1, 20 * SLICE_MIN, SLICES));
        let short_requests = tokio::spawn(async move {
            let mut answered = 0;
            while node.ticker.ticks() < SLICES {
                let answer = async {
                    let began = Instant::now();
                    while began.elapsed() < 2 * EMPTY_ROUND_MAX {}
                };
                node.run(&Semaphore::new(1), answer).await;
                answered += 1;
                tokio::task::yield_now().await;
            }
            answered
        });
        let [one, other] = apps.map(JoinSet::join_all);
        let (one, other) = (one.await[0], other.await[0]);
        assert!(one.abs_diff(other) <= SLICES / 20, "the apps got {one} and {other} slices");
        let answered = short_requests.await.unwrap();
        assert!(answered > 5 * SLICES, "{answered} requests beside {SLICES} slices");
    }
}
