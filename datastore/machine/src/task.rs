//! Work that runs beside the caller.

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

/// A task that stops when its owner is dropped.
pub struct BackgroundTask(JoinHandle<()>);

impl BackgroundTask {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }

    pub fn spawn_on(runtime: &Handle, work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(runtime.spawn(work))
    }
}

impl Drop for BackgroundTask {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Runs disk work off the async threads. It runs to its end even if the caller is dropped.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    outcome_of(tokio::task::spawn_blocking(work)).await
}

/// For steps that must not stop halfway when their caller leaves.
pub async fn uninterrupted<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    outcome_of(tokio::spawn(gale_trace::follow(work))).await
}

async fn outcome_of<T>(task: JoinHandle<T>) -> T {
    match task.await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop the caller.
        Err(_) => std::future::pending().await,
    }
}
