//! Real storage on a simulated disk, with a clock and an app that the test controls.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use gale_bigtable::Bigtable;
use gale_entities::{Datastore, MissingIndexes, OwnerId};
use gale_machine::{Clock, ManualClock, Micros, SimulatedDisk};
use http::{HeaderMap, Request, Response, Uri};
use http_body_util::{BodyExt, Empty};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::{AppContext, Background};
use crate::Result;
use crate::cron::AppCron;
use crate::jobs::{AppJobs, JobCode, Origin};
use crate::local_apps::{Caller, Link, LocalApps, NotRun, Stream};
use crate::logs::Logs;
use crate::shares::{Grant, Shares};
use crate::tasks::AppQueues;

pub const OWNER: OwnerId = OwnerId(1);
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Rig {
    pub disk: SimulatedDisk,
    pub clock: Arc<ManualClock>,
    pub bigtable: Bigtable,
    pub datastore: Arc<Datastore>,
    pub background: Background,
    pub shares: Arc<Shares>,
    pub grant: Grant,
    calls: Mutex<mpsc::UnboundedReceiver<Call>>,
    _app: Arc<App>,
}

struct App(mpsc::UnboundedSender<Call>, Arc<ManualClock>);

/// Dropping it answers as a node does that has no instance.
pub struct Call {
    pub path: String,
    pub at: Micros,
    headers: HeaderMap,
    status: oneshot::Sender<u16>,
}

impl Rig {
    pub async fn at(time: &str) -> Self {
        let now = time.parse::<jiff::Timestamp>().unwrap().as_microsecond();
        Self::open(SimulatedDisk::default(), Arc::new(ManualClock::starting_at(now))).await
    }

    pub async fn new() -> Self {
        Self::at("2027-01-04T00:00:00Z").await
    }

    pub async fn after_power_loss(self, down_for: Duration) -> Self {
        let (disk, now) = (self.disk.lose_power(), super::later(self.clock.now(), down_for));
        drop(self);
        Self::open(disk, Arc::new(ManualClock::starting_at(now))).await
    }

    async fn open(disk: SimulatedDisk, clock: Arc<ManualClock>) -> Self {
        let bigtable = Bigtable::on_one_node(&disk, clock.clone(), Default::default(), Default::default())
            .await
            .unwrap();
        let datastore = Arc::new(Datastore::open(&bigtable, MissingIndexes::Refuse).await.unwrap());
        let (link, (sender, calls)) = (Link::default(), mpsc::unbounded_channel());
        let _app = Arc::new(App(sender, clock.clone()));
        link.set(Arc::downgrade(&_app) as _);
        let logs = Logs::open(&bigtable).await.unwrap().into();
        let (cluster, shares) = (bigtable.cluster(), Shares::new(bigtable.cluster().clone(), PATIENCE));
        let (holder, address) = (cluster.tenure().unwrap().id, cluster.network().address());
        let grant = Grant { holder, address, serial: 1, is_ending: false };
        shares.follow(&[grant]);
        let background = Background::new(datastore.clone(), shares.clone(), logs, link);
        Self { disk, clock, bigtable, datastore, background, shares, grant, calls: calls.into(), _app }
    }

    /// Each is like another node's, over the same data.
    pub fn context(&self) -> Arc<AppContext> {
        self.background.for_app("app", OWNER)
    }

    pub async fn call(&self) -> Call {
        tokio::time::timeout(PATIENCE, self.calls.lock().await.recv()).await.expect("no call came").unwrap()
    }

    /// Stops the node, and gives the paths of the calls that the test has not taken.
    pub async fn calls_left(&self) -> Vec<String> {
        let (mut calls, mut paths) = (self.calls.lock().await, Vec::new());
        let take = async {
            while let Some(call) = calls.recv().await {
                paths.push(call.path);
            }
        };
        tokio::select! {
            () = self.background.drain() => (),
            () = take => (),
        }
        paths
    }
}

impl Call {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(format!("x-appengine-{name}")).map_or("", |value| value.to_str().unwrap())
    }

    pub fn answer(self, status: u16) -> String {
        let _ = self.status.send(status);
        self.path
    }
}

impl LocalApps for App {
    fn serves(&self, _: &Uri) -> bool {
        true
    }

    fn url_of(&self, _: &str, _: OwnerId, _: Option<&str>) -> Option<String> {
        Some("http://app.localhost".into())
    }

    fn seats_of(&self, _: &str, _: Option<&str>) -> Option<u32> {
        None
    }

    fn is_mail_paused(&self, _: &str) -> bool {
        false
    }

    fn work_of(&self, _: &str, _: OwnerId) -> Option<(Arc<AppQueues>, Arc<AppCron>)> {
        unreachable!("there is no other node")
    }

    fn jobs_of(&self, _: &str, _: OwnerId) -> Option<Arc<AppJobs>> {
        unreachable!("there are no jobs")
    }

    fn job_code<'a>(&'a self, _: &'a str, _: &'a Origin) -> BoxFuture<'a, Result<Box<dyn JobCode>>> {
        unreachable!("there are no jobs")
    }

    fn mail_receiver<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<(String, OwnerId)>> {
        unreachable!("there is no mail")
    }

    fn call(&self, request: Request<Stream>, caller: Caller) -> BoxFuture<'_, Response<Stream>> {
        let headers = if let Caller::Task(headers) = caller { headers } else { HeaderMap::new() };
        let (status, answer) = oneshot::channel();
        let _ = self.0.send(Call { path: request.uri().path().into(), at: self.1.now(), headers, status });
        Box::pin(async {
            let response = match answer.await {
                Ok(status) => Response::builder().status(status),
                Err(_) => Response::builder().status(503).extension(NotRun),
            };
            response.body(Empty::new().map_err(|never| match never {}).boxed_unsync()).unwrap()
        })
    }
}

pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.expect("it never came to hold")
}
