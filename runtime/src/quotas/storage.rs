//! Counts an app's stored bytes by reading them, after it has written and when someone asks.

use std::sync::Arc;
use std::time::Duration;

use gale_machine::Micros;
use gale_services::usage::StorageCount;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::apps::App;
use crate::error::Result;
use crate::platform::Platform;

/// After a count, none begins for this many times as long as it took.
const REST_FACTOR: Micros = 20;
const WAIT_FOR_COUNT_MAX: Duration = Duration::from_secs(5);

pub async fn follow(platform: &Arc<Platform>, app: &Arc<App>) -> Result<()> {
    let (now, last) = (platform.now(), platform.usage.storage(app.owner).await?);
    last.inspect(|last| app.meter.learn_size(last.size_bytes));
    let written = app.meter.written(now);
    if last.is_none_or(|last| last.began < written && has_rested(&last, now)) {
        drop(start_count(platform, app));
    }
    Ok(())
}

/// `None` until the first count has ended.
pub async fn size_for_display(platform: &Arc<Platform>, app: &Arc<App>) -> Result<Option<u64>> {
    let last = platform.usage.storage(app.owner).await?;
    if last.is_none_or(|last| has_rested(&last, platform.now()))
        && let Some(count) = start_count(platform, app)
        && let Ok(counted) = timeout(WAIT_FOR_COUNT_MAX, count).await
    {
        return counted?.map(Some);
    }
    Ok(last.map(|last| last.size_bytes))
}

fn has_rested(last: &StorageCount, now: Micros) -> bool {
    now - last.ended >= (last.ended - last.began) * REST_FACTOR
}

/// `None` if one is under way.
fn start_count(platform: &Arc<Platform>, app: &Arc<App>) -> Option<JoinHandle<Result<u64>>> {
    let (turn, platform, app) =
        (app.meter.counting.clone().try_lock_owned().ok()?, platform.clone(), app.clone());
    Some(tokio::spawn(async move {
        let (_turn, outcome) = (turn, count(&platform, &app).await);
        outcome.inspect_err(|error| tracing::warn!("cannot count what {} has stored: {error}", app.id))
    }))
}

async fn count(platform: &Platform, app: &App) -> Result<u64> {
    let (began, owner) = (platform.now(), app.owner);
    let mut size_bytes = platform.blobstore.file_bytes(owner).await?;
    size_bytes += platform.tables.for_app(owner).size_bytes().await?;
    for database in platform.datastore.databases_of(owner).await? {
        size_bytes += database.size_bytes().await?;
    }
    platform.usage.set_storage(owner, StorageCount { size_bytes, began, ended: platform.now() }).await?;
    app.meter.learn_size(size_bytes);
    Ok(size_bytes)
}
