//! Gives this node the instances that the placement names, and tells the scheduler how they fare.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gale_scheduler::{Capacity, Load, Report, SiteState, VersionId};
use tokio::time::{sleep, timeout};

use super::meter::Meter;
use super::scheduler::SchedulerService;
use super::view::View;
use crate::platform::Platform;

const REPORT_EVERY: Duration = Duration::from_millis(500);
const REPORT_WHEN_IDLE_EVERY: Duration = Duration::from_secs(2);
/// While requests wait, or no scheduler answers.
const REPORT_IN_NEED_EVERY: Duration = Duration::from_millis(100);
/// So that the request which starts an instance does not wait behind the report of it.
const TELL_NEWS_AFTER: Duration = Duration::from_millis(5);
const WAIT_FOR_SCHEDULER_MAX: Duration = Duration::from_secs(1);
/// The front end's work is charged to the versions, but none pays more than this times its own.
const CHARGE_MAX: f32 = 4.0;

pub async fn run(platform: Arc<Platform>) {
    let (cluster, hosts, mut meter) = (platform.cluster(), &platform.hosts, Meter::new());
    let capacity = Capacity {
        memory_bytes: platform.config.memory_bytes() as u64,
        app_memory_bytes: platform.config.app_memory_bytes() as u64,
        app_sandboxes: platform.config.app_sandboxes(),
    };
    let (mut views, mut deploys) = (platform.view.subscribe(), platform.apps.subscribe());
    let (here, mut own_sites): (_, (Arc<View>, _)) = (cluster.network().address(), Default::default());
    loop {
        let (view, roster) = (views.borrow_and_update().clone(), cluster.roster());
        if !Arc::ptr_eq(&view, &own_sites.0) {
            own_sites = (view.clone(), view.sites_at(here).map(|(id, site)| (id, site.instances)).collect());
        }
        follow(&platform, &view, &own_sites.1);
        let report = report(&platform, capacity, &mut meter);
        let (is_idle, has_waiters) =
            (report.loads.is_empty(), report.loads.iter().any(|(_, load)| load.waiting > 0));
        let send = async {
            let scheduler = cluster.leader::<dyn SchedulerService>().ok()?;
            scheduler.report(cluster.tenure().ok()?.id, report).await.ok()
        };
        let period = match timeout(WAIT_FOR_SCHEDULER_MAX, send).await {
            Ok(Some(())) if is_idle => REPORT_WHEN_IDLE_EVERY,
            Ok(Some(())) if !has_waiters => REPORT_EVERY,
            _ => REPORT_IN_NEED_EVERY,
        };
        let news = async {
            if has_waiters {
                sleep(REPORT_IN_NEED_EVERY).await;
            }
            hosts.until_news().await;
            sleep(TELL_NEWS_AFTER).await
        };
        tokio::select! {
            () = sleep(period) => (),
            () = news => (),
            _ = views.changed() => (),
            _ = deploys.changed() => (),
            () = cluster.until_roster_differs(&roster) => (),
            () = platform.shares.until_released() => (),
        }
    }
}

fn follow(platform: &Arc<Platform>, view: &View, placed: &HashMap<VersionId, u32>) {
    for (id, instances) in placed {
        platform.apps.version(*id).inspect(|version| platform.hosts.place(platform, version, *instances));
    }
    // Otherwise the placement may name nodes that have died.
    let is_current = platform.cluster().is_member();
    for hosting in platform.hosts.all() {
        let record = &hosting.version.record;
        let is_removed = platform.apps.version(record.id).is_none();
        if is_removed || !placed.contains_key(&record.id) {
            let is_needless = is_removed
                || (is_current && view.sites(record.id).iter().any(|site| site.state == SiteState::Ready));
            hosting.unplace(
                record.scaling.idle_timeout.unwrap_or(platform.config.scale_down_after()),
                is_needless,
            );
        }
    }
}

fn report(platform: &Platform, capacity: Capacity, meter: &mut Meter) -> Report {
    let (busy, span) = meter.read();
    let hostings = platform.hosts.all();
    let mut loads: Vec<(VersionId, Load)> =
        hostings.iter().map(|hosting| (hosting.version.record.id, hosting.sample(span))).collect();
    let in_guests: f32 = loads.iter().map(|(_, load)| load.cpu).sum();
    let charge = (busy / in_guests.max(f32::EPSILON)).clamp(1.0, CHARGE_MAX);
    loads.iter_mut().for_each(|(_, load)| load.cpu *= charge);
    Report {
        capacity,
        busy: busy.max(in_guests).min(1.0),
        is_stopping: platform.hosts.is_stopping(),
        loads,
        released_shares: platform.shares.released(),
        busy_shares: platform.shares.busy(),
    }
}
