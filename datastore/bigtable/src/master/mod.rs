//! The master: sees that each tablet has a server, evens out their load, and sweeps up. It keeps
//! nothing and writes no live tablet's record, so a deposed one can only cause a needless move.

mod balance;
mod sweep;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use balance::Servers;
use futures_util::future::join_all;
use gale_chubby::{Cluster, Complaints, Member, Tenure};
use gale_network::Address;
use tokio::sync::{Mutex, Notify, mpsc};
use tokio::time::{Instant, sleep};

use crate::protocol::{MasterService, Place, ServerStatus, TabletService};
use crate::record::{Expected, Level, METADATA, ROOT, TabletRecord};
use crate::server::Host;
use crate::{Error, Result, Splitting};

const ROUND_EVERY: Duration = Duration::from_secs(5);
const BETWEEN_BUSY_ROUNDS: Duration = Duration::from_millis(50);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

struct Master {
    host: Arc<Host>,
    wanted: Notify,
    /// Held through a round. `None` when a sweep is due.
    last_sweep: Mutex<Option<Instant>>,
}

/// Serves from when this tenure leads. It tells `rounds` how each went, if it has room.
pub(crate) async fn run(host: Arc<Host>, tenure: Arc<Tenure>, rounds: mpsc::Sender<Result<()>>) {
    let master = Arc::new(Master { host, wanted: Notify::new(), last_sweep: Mutex::default() });
    let cluster = master.cluster();
    cluster.until_leading(&tenure).await;
    while master.host.router.local.read().is_none() {
        tokio::task::yield_now().await;
    }
    let _offer = cluster.network().offer::<dyn MasterService>(master.clone());
    let mut complaints = Complaints::default();
    loop {
        let roster = cluster.roster();
        let round = async {
            let outcome = master.round().await;
            let _ = rounds.try_send(outcome.clone().map(drop));
            if let Err(error) = outcome.as_ref().map(drop).or_else(Error::unless_passing) {
                complaints.add(format_args!("cannot tend the tablets, and will try again: {error}"));
            }
            sleep(BETWEEN_BUSY_ROUNDS).await;
            if outcome == Ok(false) {
                let _ = tokio::time::timeout(ROUND_EVERY, master.wanted.notified()).await;
            }
        };
        // A round may be waiting for the very node that has gone.
        tokio::select! {
            () = round => {}
            () = cluster.until_roster_differs(&roster) => {}
        }
    }
}

impl Error {
    fn unless_passing(&self) -> Result<()> {
        if matches!(self, Self::Elsewhere(_) | Self::Deposed) { Ok(()) } else { Err(self.clone()) }
    }
}

impl Master {
    fn cluster(&self) -> &Cluster {
        self.host.gfs.cluster()
    }

    fn server(&self, address: Address) -> Result<Arc<dyn TabletService>> {
        Ok(self.cluster().network().reach(address)?)
    }

    /// Those that answer.
    async fn statuses(&self) -> Vec<(Member, ServerStatus)> {
        let ask = async |member: Member| {
            let status = self.server(member.address).ok()?.status().await.ok()?;
            (status.tenure == member.tenure).then_some((member, status))
        };
        join_all(self.cluster().roster().members.clone().into_iter().map(ask))
            .await
            .into_iter()
            .flatten()
            .collect()
    }

    /// Says whether it moved a tablet.
    async fn round(&self) -> Result<bool> {
        let mut last_sweep = self.last_sweep.lock().await;
        let statuses = self.statuses().await;
        let mut servers = Servers::of(&statuses, self.host.settings.tablet_bytes);
        let mut has_assigned = false;
        for level in [Level::Root, Level::Metadata, Level::Data] {
            if self.assign(level, &statuses, &mut servers).await? {
                (has_assigned, *last_sweep) = (true, None);
            }
        }
        if let Some((place, from, to)) = servers.best_move().filter(|_| !has_assigned) {
            self.server(from)?.unload(place.clone()).await?;
            return self.server(to)?.load(vec![place]).await.map(|()| true);
        }
        if last_sweep.is_none_or(|last| last.elapsed() >= SWEEP_EVERY) {
            *last_sweep = Some(Instant::now());
            if let Err(error) = self.sweep().await.or_else(|error| error.unless_passing()) {
                tracing::warn!("cannot delete the files that no tablet needs, and will try again: {error}");
            }
        }
        Ok(false)
    }

    /// Says whether any tablet lacked a server.
    async fn assign(
        &self,
        level: Level,
        statuses: &[(Member, ServerStatus)],
        servers: &mut Servers,
    ) -> Result<bool> {
        let mut records = self.host.router.records_of(level).await?;
        if records.is_empty() && level != Level::Data {
            records.push(self.found(level).await?);
        }
        let served: HashSet<_> =
            statuses.iter().flat_map(|(_, status)| &status.tablets).map(|tablet| tablet.place()).collect();
        let (roster, mut loads) = (self.cluster().roster(), HashMap::<Address, Vec<Place>>::new());
        for record in records {
            let place = Place { table: record.schema.name, row: record.rows.start };
            let server = match record.owner.and_then(|owner| roster.tenure(owner)) {
                None => servers.take_one().ok_or_else(|| Error::elsewhere(&place.table))?,
                // Only the owner knows whether it has let the tablet go.
                Some(owner)
                    if !served.contains(&place) && statuses.iter().any(|(member, _)| member == owner) =>
                {
                    owner.address
                }
                Some(_) => continue,
            };
            loads.entry(server).or_default().push(place);
        }
        let load = async |(address, places)| self.server(address)?.load(places).await;
        let outcomes = join_all(loads.into_iter().map(load)).await;
        outcomes.iter().try_for_each(Clone::clone).map(|()| !outcomes.is_empty())
    }

    /// Makes the root tablet, or METADATA's first.
    async fn found(&self, level: Level) -> Result<TabletRecord> {
        if level == Level::Root && !self.host.gfs.list("/bigtable/").await?.is_empty() {
            return Err(Error::Damaged(
                "Chubby has no record of the root tablet, though GFS has its files".into(),
            ));
        }
        let record = match level {
            Level::Root => TabletRecord::of_new_catalog(ROOT, Splitting::Never),
            _ => TabletRecord::of_new_catalog(METADATA, Splitting::JustAfterRows),
        };
        self.host.router.swap(Expected::Absent, std::slice::from_ref(&record)).await?;
        Ok(record)
    }
}

#[async_trait]
impl MasterService for Master {
    async fn wake(&self) -> Result<()> {
        self.wanted.notify_one();
        Ok(())
    }

    async fn tend(&self) -> Result<()> {
        *self.last_sweep.lock().await = None;
        while self.round().await? {}
        Ok(())
    }
}
