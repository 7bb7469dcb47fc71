//! A thread for one task that does little but wait for the disk. It can wait where it is, which
//! saves two changes of thread for each sync.

use std::cell::RefCell;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::oneshot;

use crate::blocking;

thread_local! {
    /// On such a thread. It closes when the task is no longer wanted.
    static WANTED: RefCell<Option<oneshot::Sender<()>>> = const { RefCell::new(None) };
}

/// The work's timers, sockets and tasks stay with the caller's runtime. It stops if this is dropped.
/// A runtime that has only one thread keeps the work, so that it can be simulated.
pub async fn on_disk_thread(name: &str, work: impl Future<Output = ()> + Send + 'static) {
    let runtime = Handle::current();
    if runtime.runtime_flavor() == RuntimeFlavor::CurrentThread {
        return work.await;
    }
    let ((wanted, ended), (_here, gone)) = (oneshot::channel(), oneshot::channel::<()>());
    let run = move || {
        WANTED.set(Some(wanted));
        runtime.block_on(async {
            tokio::select! {
                biased;
                _ = gone => (),
                () = work => (),
            }
        })
    };
    std::thread::Builder::new().name(name.into()).spawn(run).expect("a node can start a thread");
    let _ = ended.await;
}

/// If so, the caller may block.
pub fn is_on_disk_thread() -> bool {
    WANTED.with_borrow(Option::is_some)
}

/// As [`blocking`], but a disk thread does the work itself.
pub async fn blocking_in_place<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    if !is_on_disk_thread() {
        return blocking(work).await;
    }
    let outcome = work();
    // The runtime may have shut down meanwhile, and its timers would then panic.
    if WANTED.with_borrow(|wanted| wanted.as_ref().is_some_and(oneshot::Sender::is_closed)) {
        return std::future::pending().await;
    }
    outcome
}

#[cfg(test)]
mod tests {
    use std::thread::current;

    use super::*;
    use crate::BackgroundTask;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn it_blocks_no_other_task_and_goes_no_further_once_it_is_dropped() {
        let ((began, has_begun), (end, may_end)) = (oneshot::channel(), std::sync::mpsc::channel());
        let (went_on, has_gone_on) = oneshot::channel();
        let work = async move {
            let wait = move || (began.send(current().name().map(String::from)), may_end.recv());
            let _ = went_on.send(blocking_in_place(wait).await);
        };
        let (alive, is_dropped) = oneshot::channel::<()>();
        let task = BackgroundTask::spawn(async move {
            let _alive = alive;
            on_disk_thread("slow", work).await
        });
        assert_eq!(has_begun.await.unwrap().as_deref(), Some("slow"));
        drop(task);
        is_dropped.await.unwrap_err();
        end.send(()).unwrap();
        has_gone_on.await.unwrap_err();
    }
}
