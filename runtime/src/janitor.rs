//! Frees what is no longer used: idle sandboxes and code, deleted apps' data and tokens, unnamed files,
//! old mail, the names of old tasks, and what unfinished blobs left.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use gale_entities::Database;
use gale_machine::{Micros, blocking};

use crate::apps::App;
use crate::backup;
use crate::changes::Changing;
use crate::data_folder::restore_reserve;
use crate::error::Result;
use crate::platform::Platform;
use crate::scaling::is_released_everywhere;
use crate::version::digests_of;

/// In each `idle_timeout`, so that nothing overstays by more than a quarter of it.
const IDLE_ROUNDS: u32 = 4;
const IDLE_ROUND_MIN: Duration = Duration::from_millis(50);
const RESERVE_EVERY: Duration = Duration::from_secs(60);
const CLEAN_EVERY: Duration = Duration::from_secs(3600);
const CLEAN_AGAIN_AFTER: Duration = Duration::from_secs(10);

pub async fn keep_unloading(platform: Arc<Platform>) {
    let idle_timeout = platform.config.idle_timeout;
    loop {
        tokio::time::sleep((idle_timeout / IDLE_ROUNDS).max(IDLE_ROUND_MIN)).await;
        platform.sandboxes.evict_sandboxes_idle_for(idle_timeout);
        for routes in platform.apps.awake() {
            routes.versions().iter().for_each(|version| version.count_idle_round(IDLE_ROUNDS));
        }
    }
}

/// A node that started on a full disk gets its reserve once there is room again.
pub async fn keep_reserve(reserve: PathBuf) {
    loop {
        let reserve = reserve.clone();
        blocking(move || restore_reserve(&reserve)).await;
        tokio::time::sleep(RESERVE_EVERY).await;
    }
}

pub async fn keep_deleting_old_mail(platform: Arc<Platform>) {
    // Starting has just read every message's record.
    tokio::time::sleep(CLEAN_AGAIN_AFTER).await;
    loop {
        if let Err(error) = platform.mail.collect_garbage().await {
            tracing::warn!("cannot delete old mail: {error}");
        }
        tokio::time::sleep(CLEAN_EVERY).await;
    }
}

/// It takes what no request can outlast, and on a single node all that began before it started.
pub async fn keep_sweeping(platform: Arc<Platform>) {
    let mut began_before =
        if platform.bigtable.cluster().is_alone() { platform.started } else { Micros::MIN };
    loop {
        began_before =
            began_before.max(platform.now() - platform.config.request_timeout.as_micros() as Micros);
        let apps: Vec<_> = platform.apps.all().iter().map(|routes| Arc::downgrade(&routes.app)).collect();
        for app in apps.iter().filter_map(Weak::upgrade) {
            let unpinned = backup::free_abandoned_pins(&platform, app.owner).await;
            if let Err(error) = unpinned.and(sweep(&platform, &app, began_before).await) {
                tracing::warn!("cannot clean up after {}: {error}", app.id);
            }
            tokio::task::yield_now().await;
        }
        tokio::time::sleep(CLEAN_EVERY).await;
    }
}

async fn sweep(platform: &Platform, app: &App, began_before: Micros) -> Result<()> {
    let has_used_services = || async {
        platform.datastore.databases_of(app.owner).await.map(|all| all.iter().any(Database::is_for_services))
    };
    if app.work.is_owned_here() && has_used_services().await? {
        app.work.sweep(began_before).await?;
    }
    Ok(())
}

pub async fn keep_cleaning(platform: Arc<Platform>) {
    loop {
        // Deploys that follow one another are cleaned up after together.
        tokio::time::sleep(CLEAN_AGAIN_AFTER).await;
        match async { collect_files(&platform).await.and(erase_deleted_apps(&platform).await) }.await {
            Ok(true) => drop(tokio::time::timeout(CLEAN_EVERY, platform.cleanup_wanted.notified()).await),
            Ok(false) => (),
            Err(error) => tracing::warn!("cannot clean up: {error}"),
        }
    }
}

/// Gives false if a deleted app still has a request running.
async fn erase_deleted_apps(platform: &Platform) -> Result<bool> {
    let mut is_done = true;
    for owner in platform.catalog.owners_to_erase().await? {
        if !is_released_everywhere(platform, owner).await {
            is_done = false;
            continue;
        }
        platform.datastore.erase(owner).await?;
        platform.erase_from_services(owner).await?;
        platform.catalog.finish_erasure(owner).await?;
    }
    Ok(is_done)
}

async fn collect_files(platform: &Arc<Platform>) -> Result<()> {
    let mut components = HashSet::new();
    {
        let changing = Changing::begin(platform).await?;
        platform.sandboxes.begin_collection();
        let mut wanted = HashSet::new();
        let apps = platform.catalog.apps_with_versions().await?;
        for (app, versions) in &apps {
            for version in versions {
                let digests = digests_of(platform, &app.id, version).await?;
                wanted.extend(digests.into_iter().map(|digest| (app.id.clone(), digest)));
                components.extend(version.component.map(|digest| digest.to_string()));
            }
            tokio::task::yield_now().await;
        }
        changing.confirm().await?;
        platform.tokens.sweep(&apps.iter().map(|(app, _)| app.serial).collect(), platform.now()).await?;
        // No version names the files of a restore until its end.
        if !backup::discard_abandoned_drafts(platform).await? {
            platform.objects.collect_garbage(&wanted).await?;
        }
    }
    platform.sandboxes.forget_code_except(components).await;
    Ok(())
}
