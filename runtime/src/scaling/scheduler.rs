//! Runs the scheduler's decision on the node that leads, and stores what it gives.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gale_chubby::{Cluster, Complaints, Member, Roster, Tenure, TenureId};
use gale_entities::OwnerId;
use gale_machine::blocking;
use gale_network::CallError;
use gale_scheduler::{Capacity, Decision, Node, Placement, Report, Situation, Version, Versions, decide};
use gale_services::logs::{Event, Level, RequestId};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::name_of;
use super::store::{self, StoredPage};
use super::view::{self, View};
use crate::platform::Platform;

/// A new scheduler that did not wait would give the work of a lost node to the first that reports.
const WAIT_FOR_REPORTS_MAX: Duration = Duration::from_millis(1500);
const REPORT_LASTS: Duration = Duration::from_secs(5);
const REST_MIN: Duration = Duration::from_millis(10);
/// So that deciding takes a small share of a core, however many reports come.
const REST_PER_WORK: u32 = 4;
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(200);
const WAIT_FOR_ANSWER_MAX: Duration = Duration::from_secs(2);

gale_network::service! {
    pub trait SchedulerService at "scheduler", fails with CallError {
        async fn report(&self, tenure: TenureId, report: Report) -> ();

        /// Of the nodes that may be given work. `None` until its first decision is stored.
        async fn capacities(&self) -> Option<Vec<Capacity>>;
    }
}

#[derive(Default)]
struct Inbox {
    reports: Mutex<HashMap<TenureId, (Instant, Arc<Report>)>>,
    news: Notify,
    capacities: Mutex<Option<Vec<Capacity>>>,
}

#[async_trait]
impl SchedulerService for Inbox {
    async fn report(&self, tenure: TenureId, report: Report) -> Result<(), CallError> {
        self.reports.lock().insert(tenure, (Instant::now(), report.into()));
        self.news.notify_one();
        Ok(())
    }

    async fn capacities(&self) -> Result<Option<Vec<Capacity>>, CallError> {
        Ok(self.capacities.lock().clone())
    }
}

/// `None` if no scheduler is at work.
pub async fn capacities(cluster: &Cluster) -> Option<Vec<Capacity>> {
    let scheduler = cluster.leader::<dyn SchedulerService>().ok()?;
    timeout(WAIT_FOR_ANSWER_MAX, scheduler.capacities()).await.ok()?.ok()?
}

/// The decisions about an app are a log of their own.
pub fn decisions_log(app: OwnerId) -> OwnerId {
    OwnerId(!app.0)
}

pub async fn run(platform: Arc<Platform>, tenure: Arc<Tenure>) {
    let (cluster, inbox, began) = (platform.cluster(), Arc::new(Inbox::default()), Instant::now());
    cluster.until_leading(&tenure).await;
    let _offer = cluster.network().offer::<dyn SchedulerService>(inbox.clone());
    let mut last = insist("read", || last_placement(&platform)).await;
    let until = Instant::now() + WAIT_FOR_REPORTS_MAX;
    while inbox.nodes(cluster, &cluster.roster()).iter().any(|node| node.report.is_none())
        && timeout_at(until, inbox.news.notified()).await.is_ok()
    {}

    let mut deploys = platform.apps.subscribe();
    let mut versions = Arc::new(versions_of(&platform));
    loop {
        let (roster, round_began) = (cluster.roster(), Instant::now());
        let nodes = inbox.nodes(cluster, &roster);
        let staying = nodes.iter().filter(|node| !node.is_draining).filter_map(|node| node.report.as_ref());
        let capacities = staying.filter(|report| !report.is_stopping).map(|report| report.capacity).collect();
        let (scale_down_after, share_count) = (platform.config.scale_down_after(), platform.shares.count());
        let known = versions.clone();
        let (next, decisions, pages) = blocking(move || {
            let situation = Situation {
                now: began.elapsed(),
                nodes: &nodes,
                versions: &known,
                scale_down_after,
                share_count,
            };
            let (next, decisions) = decide(&situation, &last);
            let pages =
                (!next.is_same_as(&last)).then(|| next.to_pages().into_iter().map(StoredPage::of).collect());
            (next, decisions, pages)
        })
        .await;
        let rest = REST_MIN.max(round_began.elapsed() * REST_PER_WORK);
        last = next;
        if let Some(pages) = pages {
            publish(&platform, &tenure, pages).await;
        }
        *inbox.capacities.lock() = Some(capacities);
        decisions.into_iter().for_each(|decision| log(&platform, decision));

        sleep(rest).await;
        tokio::select! {
            biased;
            _ = deploys.changed() => versions = versions_of(&platform).into(),
            () = inbox.news.notified() => (),
            () = cluster.until_roster_differs(&roster) => (),
        }
    }
}

impl Inbox {
    fn nodes(&self, cluster: &Cluster, roster: &Roster) -> Vec<Node> {
        let mut reports = self.reports.lock();
        reports.retain(|_, (received, _)| received.elapsed() < REPORT_LASTS);
        let describe = |member: &Member| Node {
            tenure: member.tenure,
            address: member.address,
            name: name_of(cluster, member.address),
            rack: member.rack.clone(),
            is_draining: member.is_draining,
            report: reports.get(&member.tenure).map(|(_, report)| report.clone()),
        };
        roster.members.iter().map(describe).collect()
    }
}

async fn last_placement(platform: &Platform) -> gale_chubby::Result<Placement> {
    let known = platform.view.borrow().clone();
    if platform.cluster().is_alone() {
        return Ok(known.to_placement());
    }
    let (view, _) = known.caught_up(platform).await?;
    // From here on, a holder that the roster lacks has left for good.
    platform.cluster().current_roster().await?;
    Ok(view.to_placement())
}

fn versions_of(platform: &Platform) -> Versions {
    let mut versions = Versions::default();
    for routes in platform.apps.all() {
        let records = routes.versions().iter().map(|version| &version.record);
        for record in records.filter(|record| record.component.is_some()) {
            let has_traffic = routes.record.share_of(record) > 0;
            versions.insert(record.id, Version { scaling: record.scaling, has_traffic });
        }
    }
    versions
}

async fn publish(platform: &Platform, tenure: &Tenure, pages: Vec<StoredPage>) {
    let cluster = platform.cluster();
    match cluster.is_alone() {
        true => view::adopt(platform, View::default().with(pages.into_iter().enumerate())).await,
        false => insist("store", || store::write(&**cluster.cell(), &tenure.sequencer, &pages)).await,
    }
}

fn log(platform: &Platform, Decision { version, text }: Decision) {
    if let Some(version) = platform.apps.version(version) {
        let event = Event::Message { level: Level::Info, text: text.into() };
        platform.logs.for_app(decisions_log(version.app.owner)).write(
            &version.source,
            RequestId::default(),
            event,
        );
    }
}

/// The end of the tenure drops it.
async fn insist<T, F: Future<Output = gale_chubby::Result<T>>>(verb: &str, attempt: impl Fn() -> F) -> T {
    let mut complaints = Complaints::default();
    loop {
        match attempt().await {
            Ok(done) => return done,
            Err(error) => complaints.add(format_args!("the scheduler cannot {verb} its placement: {error}")),
        }
        sleep(TRY_AGAIN_AFTER).await;
    }
}
