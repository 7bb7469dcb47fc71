//! A node that reaches the cell but no other node would keep its tablets, or the lead, from
//! everyone. It finds that out here.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use gale_network::{Address, CallError, Network, Offer, service};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{Roster, Shared};

const TRY_EVERY: Duration = Duration::from_millis(500);
/// Longer than a lease, by the end of which nodes that have died are off the roster.
const SOLITUDE_MAX: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Unreachable(String);

impl From<CallError> for Unreachable {
    fn from(error: CallError) -> Self {
        Self(error.to_string())
    }
}

service! {
    trait Echo at "echo", fails with Unreachable {
        async fn echo(&self, call_back: Option<Address>) -> ();
    }
}

struct Echoer(Weak<Network>);

#[async_trait]
impl Echo for Echoer {
    async fn echo(&self, call_back: Option<Address>) -> Result<(), Unreachable> {
        let Some((network, caller)) = self.0.upgrade().zip(call_back) else { return Ok(()) };
        network.reach::<dyn Echo>(caller)?.echo(None).await
    }
}

pub(super) fn offer(network: &Arc<Network>) -> Offer {
    network.offer::<dyn Echo>(Arc::new(Echoer(Arc::downgrade(network))))
}

impl Shared {
    /// Gives a cause if two or more others are members, and none can be called and call back.
    pub(super) async fn isolation(&self, roster: &Roster) -> Option<String> {
        let others = roster.members.iter().filter(|member| member.node != self.node);
        let echo =
            async |address| self.network.reach::<dyn Echo>(address)?.echo(Some(self.network.address())).await;
        let mut echoes: FuturesUnordered<_> = others.map(|member| member.address).map(echo).collect();
        let mut cause = None;
        if echoes.len() >= 2 {
            while let Some(outcome) = echoes.next().await {
                cause = Some(outcome.err()?.0);
            }
        }
        cause
    }

    pub(super) async fn until_isolated(&self) -> String {
        if self.network.is_alone() {
            return std::future::pending().await;
        }
        let mut last_in_touch = Instant::now();
        loop {
            sleep(TRY_EVERY).await;
            match self.isolation(&self.roster()).await {
                None => last_in_touch = Instant::now(),
                Some(cause) if last_in_touch.elapsed() > SOLITUDE_MAX => return cause,
                Some(_) => {}
            }
        }
    }
}
