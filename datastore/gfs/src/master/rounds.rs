//! The master's own work. In each round it hears the disks, surveys them, and mends what it can.

use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use gale_chubby::Complaints;
use tokio::time::{Instant, sleep, timeout};

use super::Master;
use super::disks::Disk;
use super::garbage::GRACE;
use super::namespace::Files;
use super::survey::{Chore, Survey, survey};
use crate::protocol::{ChunkHandle, ChunkService, Holding, SealedChunk, Site, Urgency};
use crate::{Error, Result};

const ROUND_EVERY: Duration = Duration::from_secs(5);
/// After this no more chores are begun, since a new survey may find more urgent ones.
const CHORES_PER_ROUND: Duration = Duration::from_secs(10);
const CHORES_AT_ONCE: usize = 4;
const BETWEEN_BUSY_ROUNDS: Duration = Duration::from_millis(100);
const SWEEP_BUCKET_EVERY: Duration = Duration::from_secs(600);

impl Master {
    pub(super) async fn keep_tending(&self) {
        let mut complaints = Complaints::default();
        loop {
            let roster = self.cluster().roster();
            let (progress, failure) = self.round().await.unwrap_or_else(|error| (false, Some(error)));
            let failure = failure.map(|error| format!("cannot tend the chunks, and will try again: {error}"));
            failure.iter().for_each(|failure| complaints.add(failure));
            *self.last_rounds_failure.lock() = failure;
            let pause = if progress { BETWEEN_BUSY_ROUNDS } else { ROUND_EVERY };
            let _ = timeout(pause, self.cluster().until_roster_differs(&roster)).await;
        }
    }

    pub(super) async fn keep_sweeping_bucket(&self) {
        loop {
            sleep(SWEEP_BUCKET_EVERY).await;
            if let Err(error) = self.sweep_bucket().await {
                tracing::warn!("cannot sweep the bucket, and will try again: {error}");
            }
        }
    }

    pub(super) async fn hear(&self, is_wanted: impl Fn(&Disk) -> bool) {
        let _hearing = self.hearing.lock().await;
        let members = self.disks().expect_reports(is_wanted);
        let reports =
            members.iter().map(|member| Site::of(member).ask(self.network(), |server| server.report()));
        for (member, report) in members.iter().zip(join_all(reports).await) {
            self.disks().hear(member, report.ok());
        }
    }

    /// The disks are heard first, so a chunk that they have is named unless it is new or deleted.
    pub(super) async fn survey(&self) -> Result<(Files, Survey)> {
        self.hear(|_| true).await;
        let heard = |disk: &&Disk| disk.has_been_asked && !disk.is_silent;
        let seen: Vec<_> =
            self.disks().iter().filter(heard).map(|disk| (disk.site(), disk.witnessed)).collect();
        let files = self.namespace.files("/").await?;
        let halted = self.check_history(&seen, files.as_of).await?;
        let disks = self.disks().iter().cloned().collect();
        let mut survey = survey(&files, disks, self.copies());
        survey.health.collection_halted = halted;
        Ok((files, survey))
    }

    /// Says whether any chore was done, and why some other was not.
    pub(super) async fn round(&self) -> Result<(bool, Option<Error>)> {
        let _tending = self.tending.lock().await;
        let (roster, started) = (self.cluster().roster(), Instant::now());
        let Survey { chores, health, .. } = self.survey_and_collect(GRACE).await?;
        let is_current =
            || started.elapsed() < CHORES_PER_ROUND && self.cluster().roster().members == roster.members;
        let may_remove = health.collection_halted.is_none();
        let outcomes: Vec<_> = stream::iter(chores.into_iter().take_while(|_| is_current()))
            .map(|(_, chore)| self.carry_out(chore, may_remove))
            .buffer_unordered(CHORES_AT_ONCE)
            .boxed()
            .collect()
            .await;
        // A file may be deleted at any time.
        let mut failures = outcomes.iter().filter_map(|outcome| outcome.clone().err());
        Ok((outcomes.contains(&Ok(true)), failures.rfind(|error| !matches!(error, Error::NotFound(_)))))
    }

    pub(super) async fn survey_and_collect(&self, grace: Duration) -> Result<Survey> {
        let (files, mut survey) = self.survey().await?;
        if survey.health.collection_halted.is_some() {
            return Ok(survey);
        }
        let garbage = self.garbage_on_disks(&files, grace);
        let mut orders = Vec::new();
        for disk in self.disks().iter().filter(|disk| !disk.is_silent) {
            let mut unwanted = survey.surplus.remove(&disk.member.node).unwrap_or_default();
            unwanted.extend(garbage.iter().filter(|handle| disk.replicas.contains_key(handle)));
            orders.push((disk.site(), unwanted, survey.cached.remove(&disk.member.node).unwrap_or_default()));
        }
        orders.retain(|(_, unwanted, cached)| unwanted.len() + cached.len() > 0);
        // One that fails is asked again in the next round.
        join_all(orders.into_iter().map(|(site, unwanted, cached)| self.remove(site, unwanted, cached)))
            .await;
        Ok(survey)
    }

    pub(super) async fn copy(
        &self,
        chunk: SealedChunk,
        from: Vec<Site>,
        to: Site,
        urgency: Urgency,
    ) -> Result<()> {
        self.network().reach::<dyn ChunkService>(to.address)?.fetch(chunk, from, urgency).await?;
        self.disks().note(to.node, chunk.handle, Some(Holding::Sealed(chunk.length)));
        Ok(())
    }

    async fn remove(&self, site: Site, unwanted: Vec<ChunkHandle>, cached: Vec<ChunkHandle>) -> Result<()> {
        unwanted.iter().for_each(|handle| self.disks().note(site.node, *handle, None));
        site.ask(self.network(), |server| server.remove(unwanted, cached, self.namespace.mastership.clone()))
            .await
    }

    async fn carry_out(&self, chore: Chore, may_remove: bool) -> Result<bool> {
        match chore {
            Chore::Seal { path, handle } => {
                let record = self.namespace.get(&path).await?;
                if record.open.as_ref().is_some_and(|(open, _)| *open == handle) {
                    self.seal_tail(&path, record).await?;
                }
            }
            Chore::Copy { instead_of: Some(_), .. } if !may_remove => return Ok(false),
            Chore::Copy { chunk, to, instead_of } => {
                let from = self.disks().sites_of(chunk, to.node);
                self.copy(chunk, from, to, Urgency::Ordinary).await?;
                if let Some(site) = instead_of {
                    self.remove(site, vec![chunk.handle], vec![]).await?;
                }
            }
            Chore::Upload { path, chunk, from } => {
                self.network().reach::<dyn ChunkService>(from.address)?.upload(chunk).await?;
                self.namespace.set_in_bucket(&path, chunk.handle, true).await?;
            }
        }
        Ok(true)
    }
}
