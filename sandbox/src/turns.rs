//! Shares the cores by app, not by request.
//!
//! A guest yields at each epoch tick. Whenever it, or the host on its behalf, has computed through
//! a tick, it waits for one of its app's turns. So however many of an app's requests are
//! computing, no more than one for each core stands in the node's run queue.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::time::Instant;

use tokio::sync::Semaphore;

use crate::ticker::Ticker;
use crate::{Failure, Program};

/// Compiled code checks the epoch at every function call and loop, so only code made to avoid
/// those gets this far.
const TICKS_WITHOUT_YIELDING_MAX: u32 = 16;

thread_local! {
    /// Of the guest that this thread is polling.
    static TICKS_WITHOUT_YIELDING: Cell<u32> = const { Cell::new(0) };
}

pub fn take_turns<T>(program: &Program, work: Pin<&mut impl Future<Output = T>>) -> impl Future<Output = T> {
    let meters = [&program.computed_nanos, &program.tenant.services.computed_nanos];
    take_turns_of(&program.tenant.turns, &program.tenant.pool.ticker, meters, work)
}

async fn take_turns_of<T>(
    turns: &Semaphore,
    ticker: &Ticker,
    computed_nanos: [&AtomicU64; 2],
    mut work: Pin<&mut impl Future<Output = T>>,
) -> T {
    loop {
        let until_a_tick = poll_fn(|context| {
            let (began, timer) = (ticker.ticks(), Instant::now());
            TICKS_WITHOUT_YIELDING.set(0);
            let outcome = work.as_mut().poll(context);
            let nanos = timer.elapsed().as_nanos() as u64;
            computed_nanos.iter().for_each(|meter| _ = meter.fetch_add(nanos, Relaxed));
            match outcome {
                Poll::Pending if ticker.ticks() != began => Poll::Ready(None),
                outcome => outcome.map(Some),
            }
        });
        if let Some(output) = until_a_tick.await {
            return output;
        }
        ticker.note_end_of_slice();
        let _turn = turns.acquire().await;
        tokio::task::yield_now().await;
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

    use super::*;

    #[tokio::test]
    async fn an_app_with_many_guests_gets_no_more_slices_than_one_with_few() {
        const SLICES: usize = 3000;
        let ticker = Arc::new(Ticker::start(wasmtime::Engine::default()).unwrap());
        let app = |guests| -> tokio::task::JoinSet<usize> {
            let turns = Arc::new(Semaphore::new(1));
            let guest = |(turns, ticker): (Arc<Semaphore>, Arc<Ticker>)| async move {
                let mut slices = 0;
                let compute = poll_fn(|context| {
                    slices += 1;
                    context.waker().wake_by_ref();
                    if ticker.tick_by_hand() < SLICES { Poll::Pending } else { Poll::Ready(slices) }
                });
                take_turns_of(&turns, &ticker, [&0.into(); 2], pin!(compute)).await
            };
            std::iter::repeat_n((turns, ticker.clone()), guests).map(guest).collect()
        };
        let (_crowd, alone) = (app(100), app(1));
        let slices = alone.join_all().await[0];
        assert!(slices > SLICES / 3, "it got {slices} of {SLICES}");
    }
}
