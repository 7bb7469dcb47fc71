//! Holds apps to their quotas. Each node reports what its apps have used every few seconds, and reads
//! what the others have reported.

mod meter;
mod storage;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use gale_chubby::Complaints;
use gale_machine::Micros;
use gale_services::usage::day_of;
pub use meter::Meter;

use crate::api::{QuotaUse, Resource};
use crate::apps::{App, Routes};
use crate::error::Result;
use crate::platform::Platform;
use crate::scaling;

/// Rounds begin at multiples of this on every node, so that a chart's steps have equally many.
pub const ROUND_MICROS: Micros = 5_000_000;
const HOUR_MICROS: Micros = 3_600_000_000;
const NANOS_PER_MILLI: u64 = 1_000_000;

pub async fn keep_accounts(platform: Arc<Platform>) {
    let (mut complaints, mut changes) = (Complaints::default(), platform.apps.subscribe());
    let (mut hour, mut with_quotas) = (platform.now() / HOUR_MICROS, Vec::new());
    changes.mark_changed();
    loop {
        // For what is logged of an app that sleeps, and for the start of its day.
        if std::mem::replace(&mut hour, platform.now() / HOUR_MICROS) != hour {
            platform.apps.note_all_awake();
        }
        let reported = report(&platform).await;
        if changes.has_changed().unwrap_or(false) {
            changes.mark_unchanged();
            let apps = platform.apps.all().into_iter().filter(|routes| has_shared_quota(&routes.app));
            with_quotas = apps.map(|routes| routes.app.owner).collect();
        }
        let mut outcome = Ok(());
        for routes in with_quotas.iter().filter_map(|owner| platform.apps.of_owner(*owner)) {
            outcome = outcome.and(hear_from_others(&platform, &routes.app).await);
        }
        if let Err(error) = reported.and(outcome) {
            complaints.add(format_args!("cannot keep count of what apps use: {error}"));
        }
        let wait_micros = ROUND_MICROS - platform.now().rem_euclid(ROUND_MICROS);
        tokio::time::sleep(Duration::from_micros(wait_micros as u64)).await;
    }
}

/// What cannot be stored now goes with the next report.
pub async fn report(platform: &Platform) -> Result<()> {
    let (_turn, now, apps) = (platform.reporting.lock().await, platform.now(), platform.apps.take_awake());
    let has_news = |routes: &'_ Arc<Routes>| routes.app.meter.news(routes, day_of(now));
    let (reports, receipts): (Vec<_>, Vec<_>) = apps.iter().filter_map(has_news).unzip();
    if !reports.is_empty() {
        // Until what they have used is stored.
        reports.iter().for_each(|report| platform.apps.note_awake(report.owner));
        platform.usage.report(now, &reports).await?;
    }
    receipts.into_iter().for_each(meter::Receipt::file);
    Ok(())
}

/// The times of the reports that cover `during`, whose ends must be multiples of a round.
pub fn reports_for(during: Range<Micros>) -> Range<Micros> {
    during.start + ROUND_MICROS / 2..during.end + ROUND_MICROS / 2
}

pub async fn usage_of(platform: &Arc<Platform>, app: &Arc<App>) -> Result<Vec<QuotaUse>> {
    let (meter, day) = (&app.meter, day_of(platform.now()));
    meter.learn(day, platform.usage.spent_elsewhere(app.owner, day).await?);
    let spent = meter.spent_today(day);
    let used = [
        (Resource::Storage, storage::size_for_display(platform, app).await?),
        (Resource::Cpu, Some(spent.cpu_nanos / NANOS_PER_MILLI)),
        (Resource::Memory, Some(scaling::most_memory_of(platform, app.owner).await)),
        (Resource::Mail, Some(platform.mail.recipients_today(app.owner).await?)),
        (Resource::Logs, Some(spent.log_bytes)),
    ];
    Ok(used.map(|(resource, used)| QuotaUse { resource, used, limit: meter.limit(resource) }).into())
}

fn has_shared_quota(app: &App) -> bool {
    [Resource::Cpu, Resource::Logs, Resource::Storage].into_iter().any(|it| app.meter.limit(it).is_some())
}

async fn hear_from_others(platform: &Arc<Platform>, app: &Arc<App>) -> Result<()> {
    let (meter, day) = (&app.meter, day_of(platform.now()));
    if meter.limit(Resource::Cpu).or(meter.limit(Resource::Logs)).is_some() {
        meter.learn(day, platform.usage.spent_elsewhere(app.owner, day).await?);
    }
    if meter.limit(Resource::Storage).is_some() {
        storage::follow(platform, app).await?;
    }
    Ok(())
}
