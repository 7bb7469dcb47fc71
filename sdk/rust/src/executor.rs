//! Runs one future to its end, and sleeps in WASI's `poll` while it waits.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use wasip2::io::poll::{self, Pollable};

thread_local! {
    static WAITING: RefCell<Vec<(Weak<Pollable>, Waker)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    // Most never wait, and need no waker.
    if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        return output;
    }
    let woken = Arc::new(Woken::default());
    let waker = Waker::from(woken.clone());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        wake_ready(!woken.0.swap(false, Relaxed));
    }
}

/// The executor holds the pollable weakly, since WASI wants it dropped before its stream.
pub fn poll_ready(pollable: &Arc<Pollable>, context: &mut Context) -> Poll<()> {
    if pollable.ready() {
        return Poll::Ready(());
    }
    WAITING.with_borrow_mut(|waiting| {
        waiting.retain(|(known, _)| known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(pollable));
        waiting.push((Arc::downgrade(pollable), context.waker().clone()));
    });
    Poll::Pending
}

fn wake_ready(may_block: bool) {
    let alive = |(pollable, waker): (Weak<Pollable>, Waker)| Some((pollable.upgrade()?, waker));
    let waiting: Vec<_> = WAITING.take().into_iter().filter_map(alive).collect();
    if may_block {
        assert!(!waiting.is_empty(), "the handler waits for something that nothing will bring about");
        poll::poll(&waiting.iter().map(|(pollable, _)| &**pollable).collect::<Vec<_>>());
    }
    for (pollable, waker) in waiting {
        match pollable.ready() {
            true => waker.wake(),
            false => WAITING.with_borrow_mut(|waiting| waiting.push((Arc::downgrade(&pollable), waker))),
        }
    }
}
