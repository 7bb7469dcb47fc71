//! Steady requests to chosen nodes, with a record of those that fail.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::Method;
use tokio::task::JoinSet;

use super::*;

/// So that the load leaves the nodes and etcd some CPU.
const PAUSE: Duration = Duration::from_millis(10);

pub struct Traffic {
    tally: Arc<Tally>,
    clients: JoinSet<()>,
}

#[derive(Default)]
struct Tally {
    is_over: AtomicBool,
    answers: AtomicUsize,
    failures: Mutex<Vec<String>>,
}

impl Traffic {
    /// One client for each of `nodes`.
    pub fn to(nodes: impl IntoIterator<Item = Remote>, method: Method, place: &'static str) -> Self {
        let tally = Arc::<Tally>::default();
        let client = |node: Remote| {
            let (tally, method) = (tally.clone(), method.clone());
            async move {
                while !tally.is_over.load(Relaxed) {
                    match async {
                        node.request(method.clone(), place).send().await?.error_for_status()?.text().await
                    }
                    .await
                    {
                        Ok(_) => _ = tally.answers.fetch_add(1, Relaxed),
                        Err(error) => tally.failures.lock().unwrap().push(format!("{error:?}")),
                    }
                    tokio::time::sleep(PAUSE).await;
                }
            }
        };
        Self { clients: nodes.into_iter().map(client).collect(), tally }
    }

    pub async fn until_more_answers(&self) {
        let enough = self.tally.answers.load(Relaxed) + 20;
        eventually("requests are answered", async || {
            (self.tally.answers.load(Relaxed) >= enough).then_some(())
        })
        .await;
    }

    pub async fn assert_none_failed(self) {
        self.until_more_answers().await;
        self.tally.is_over.store(true, Relaxed);
        self.clients.join_all().await;
        assert_eq!(*self.tally.failures.lock().unwrap(), [""; 0]);
    }
}
