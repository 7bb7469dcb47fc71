//! Work that runs beside the caller.

use tokio::task::JoinHandle;

/// A task that stops when its owner is dropped.
pub struct BackgroundTask(JoinHandle<()>);

impl BackgroundTask {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for BackgroundTask {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Runs disk work off the async threads. It runs to its end even if the caller is dropped.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop the caller.
        Err(_) => std::future::pending().await,
    }
}
