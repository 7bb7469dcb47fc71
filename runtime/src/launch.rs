//! What a deploy does so that a new version can serve as soon as it has the traffic.

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use futures_util::FutureExt;
use gale_machine::random_id;
use gale_sandbox::Failure;
use gale_scheduler::{Scaling, Site, SiteState};
use gale_services::logs::{Event, RequestId};
use tokio::time::timeout;

use crate::catalog::VersionRecord;
use crate::error::{Error, Result};
use crate::platform::Platform;
use crate::version::{Version, load_code};
use crate::{Digest, scaling};

const START_MESSAGES_MAX: usize = 20;
const WAIT_FOR_FLOOR_MAX: Duration = Duration::from_secs(10);

/// Refuses more instances than the nodes could hold with nothing else on them. A deploy does not
/// wait for a scheduler to say so.
pub async fn check_room(platform: &Platform, scaling: &Scaling) -> Result<()> {
    let (floor, instance_bytes) = (scaling.floor(), scaling.assumed_memory_bytes());
    if floor == 0 {
        return Ok(());
    }
    let capacities = scaling::capacities(platform.cluster()).await.unwrap_or_default();
    let room: u64 = capacities.iter().map(|capacity| u64::from(capacity.instances_max(instance_bytes))).sum();
    if capacities.is_empty() || room >= floor.into() {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "`{}` in app.yaml asks for {floor} instances, and there is room for {room}: each takes one of a node's \
         `app_sandboxes`, and {} of its `app_memory`. Ask for fewer, raise those in gale.toml, or add nodes",
        scaling.floor_key(),
        ByteSize(instance_bytes)
    )))
}

/// On this node, and on those that would start the version for its first request.
pub async fn compile(platform: &Platform, app: &str, service: &str, component: Digest) -> Result<()> {
    let elsewhere = scaling::compile_at_homes(platform, app, service, component);
    tokio::try_join!(load_code(platform, app, component), elsewhere.map(Ok)).map(drop)
}

/// Waits for the instances that run with no load. Gives a warning if they do not come.
pub async fn until_floor_runs(platform: &Platform, record: &VersionRecord) -> Option<String> {
    if record.component.is_none() || record.scaling.floor() == 0 {
        return None;
    }
    let are_all = |sites: &[Site], test: fn(SiteState) -> bool| {
        !sites.is_empty() && sites.iter().all(|site| test(site.state))
    };
    let mut views = platform.view.subscribe();
    let settled = views.wait_for(|view| are_all(view.sites(record.id), |state| state != SiteState::Starting));
    let _ = timeout(WAIT_FOR_FLOOR_MAX, settled).await;
    let view = platform.view.borrow().clone();
    let ready = view.sites(record.id).iter().filter(|site| site.state == SiteState::Ready);
    (ready.map(|site| site.instances).sum::<u32>() < record.scaling.floor()).then(|| {
        "not all of its instances have started; `gale instances list` and `gale logs` say why".into()
    })
}

/// Starts a sandbox, in an instance that takes no request.
pub async fn try_out(platform: &Arc<Platform>, version: &Arc<Version>) -> Result<()> {
    if version.record.component.is_none() {
        return Ok(());
    }
    let loaded = version.load(platform).await?;
    let (id, began) = (RequestId(random_id()), platform.now());
    // An app that is too busy to try must still be able to take the version that mends it.
    let Err(Failure::Crashed(cause)) =
        version.program(platform, &loaded).await?.start_instance().warm_up(id).await
    else {
        return Ok(());
    };
    let mut report = format!("the version {} does not start:", version.record.name);
    let tail = platform.logs.tail(version.app.owner, began - 1, crate::api::LOG_ENTRIES_MAX).await?;
    for entry in tail.entries.iter().filter(|entry| entry.request == id).take(START_MESSAGES_MAX) {
        if let Event::Message { text, .. } = &entry.event {
            report += &format!("\n{text}");
        }
    }
    Err(Error::Invalid(format!("{report}\n{cause}")))
}
