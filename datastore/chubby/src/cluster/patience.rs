use std::time::Duration;

use tokio::time::{Instant, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const PAUSE_MAX: Duration = Duration::from_millis(50);

/// Paces the attempts at something that a failover or a move interrupts.
pub struct Patience {
    span: Duration,
    first_failure: Option<Instant>,
    pause: Duration,
}

impl Patience {
    /// Room for a lease to run out during an election in etcd, and for recovery after that.
    pub const FAILOVER: Duration = Duration::from_secs(10);

    pub fn of(span: Duration) -> Self {
        Self { span, first_failure: None, pause: FIRST_PAUSE }
    }

    /// Pauses, and says whether to try again.
    pub async fn wait(&mut self) -> bool {
        if self.first_failure.get_or_insert_with(Instant::now).elapsed() >= self.span {
            return false;
        }
        Box::pin(sleep(self.pause)).await;
        self.pause = PAUSE_MAX.min(2 * self.pause);
        true
    }
}
