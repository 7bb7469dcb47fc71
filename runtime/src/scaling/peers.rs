//! What one node asks of the others about the apps that they run.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use gale_entities::OwnerId;
use gale_machine::uninterrupted;
use gale_network::{Address, CallError, Offer};
use tokio::time::timeout;

use super::{homes_of, name_of};
use crate::api::InstanceSummary;
use crate::platform::Platform;
use crate::version::load_code;
use crate::{Digest, spans};

const WAIT_FOR_PEER_MAX: Duration = Duration::from_secs(3);

gale_network::service! {
    trait HostService at "hosts", fails with CallError {
        async fn compile(&self, app: String, component: Digest) -> ();

        async fn instances(&self, app: OwnerId) -> Vec<InstanceSummary>;

        async fn memory_bytes(&self, app: OwnerId) -> u64;

        async fn store_spans(&self) -> ();

        /// For an app that is deleted. Gives false while the node still runs it.
        async fn release(&self, app: OwnerId) -> bool;
    }
}

struct Host(Weak<Platform>);

impl Host {
    fn platform(&self) -> Result<Arc<Platform>, CallError> {
        self.0.upgrade().ok_or_else(|| CallError::Undelivered("it is stopping".into()))
    }
}

#[async_trait]
impl HostService for Host {
    async fn compile(&self, app: String, component: Digest) -> Result<(), CallError> {
        let loaded = load_code(&*self.platform()?, &app, component).await;
        loaded.map(drop).map_err(|error| CallError::Unanswered(error.to_string()))
    }

    async fn instances(&self, app: OwnerId) -> Result<Vec<InstanceSummary>, CallError> {
        let platform = self.platform()?;
        let node = name_of(platform.cluster(), platform.cluster().network().address());
        let mut summaries = Vec::new();
        for hosting in platform.hosts.all().iter().filter(|hosting| hosting.version.app.owner == app) {
            summaries.extend(hosting.instances().iter().map(|instance| InstanceSummary {
                node: node.clone(),
                service: hosting.version.record.service.clone(),
                version: hosting.version.record.name.clone(),
                running: instance.running,
                requests: instance.requests,
            }));
        }
        Ok(summaries)
    }

    async fn memory_bytes(&self, app: OwnerId) -> Result<u64, CallError> {
        let routes = self.platform()?.apps.of_owner(app);
        Ok(routes.map_or(0, |routes| routes.app.meter.memory.used_bytes() as u64))
    }

    async fn store_spans(&self) -> Result<(), CallError> {
        let platform = self.platform()?;
        let stored = uninterrupted(async move { spans::store(&platform).await }).await;
        stored.map_err(|error| CallError::Unanswered(error.to_string()))
    }

    async fn release(&self, app: OwnerId) -> Result<bool, CallError> {
        let platform = self.platform()?;
        let is_running = platform.datastore.is_in_use(app) || platform.apps.of_owner(app).is_some();
        platform.memcache.erase(app);
        Ok(!is_running)
    }
}

pub fn offer(platform: &Arc<Platform>) -> Offer {
    platform.cluster().network().offer::<dyn HostService>(Arc::new(Host(Arc::downgrade(platform))))
}

/// A node that fails at it compiles when it first needs the code.
pub async fn compile_at_homes(platform: &Platform, app: &str, service: &str, component: Digest) {
    let (network, homes) =
        (platform.cluster().network(), homes_of(&platform.cluster().roster(), app, service));
    let others = homes.into_iter().filter(|&home| home != network.address());
    let compile = |host: Arc<dyn HostService>| async move { host.compile(app.into(), component).await };
    ask(platform, others, platform.config.compile_timeout, compile).await;
}

/// On the nodes that answer.
pub async fn instances_of(platform: &Platform, app: OwnerId) -> Vec<InstanceSummary> {
    let answers =
        ask(platform, members(platform), WAIT_FOR_PEER_MAX, |host| async move { host.instances(app).await });
    answers.await.into_iter().flatten().flatten().collect()
}

/// On the node where it has the most.
pub async fn most_memory_of(platform: &Platform, app: OwnerId) -> u64 {
    let answers =
        ask(
            platform,
            members(platform),
            WAIT_FOR_PEER_MAX,
            |host| async move { host.memory_bytes(app).await },
        );
    answers.await.into_iter().flatten().max().unwrap_or_default()
}

/// A read then finds every span that has ended on the nodes that answer.
pub async fn store_spans_everywhere(platform: &Platform) {
    ask(platform, members(platform), WAIT_FOR_PEER_MAX, |host| async move { host.store_spans().await }).await;
}

pub async fn is_released_everywhere(platform: &Platform, app: OwnerId) -> bool {
    let answers =
        ask(platform, members(platform), WAIT_FOR_PEER_MAX, |host| async move { host.release(app).await });
    answers.await.iter().all(|answer| *answer == Some(true))
}

fn members(platform: &Platform) -> Vec<Address> {
    platform.cluster().roster().members.iter().map(|member| member.address).collect()
}

async fn ask<T, F: Future<Output = Result<T, CallError>>>(
    platform: &Platform,
    nodes: impl IntoIterator<Item = Address>,
    wait_max: Duration,
    call: impl Fn(Arc<dyn HostService>) -> F,
) -> Vec<Option<T>> {
    let mut calls = Vec::new();
    for address in nodes {
        let call = platform.cluster().network().reach(address).map(&call);
        calls.push(async move { timeout(wait_max, call.ok()?).await.ok()?.ok() });
    }
    join_all(calls).await
}
