//! The admin API's routes for versions and their traffic.

use axum::extract::{Path, State};
use axum::{Extension, Json};

use super::audit::Act;
use super::{Node, checked};
use crate::api::{TrafficChange, TrafficMoved, VersionSummary, spell_split, timestamp};
use crate::error::Result;
use crate::release;
use crate::traffic::WHOLE;

/// By service, and then newest first.
pub async fn versions(State(platform): Node, Path(app): Path<String>) -> Result<Json<Vec<VersionSummary>>> {
    let routes = platform.existing_app(&app)?;
    let mut records: Vec<_> = routes.versions().iter().map(|version| &version.record).collect();
    records.sort_by_key(|record| (&record.service, -record.deployed));
    let summaries = records.into_iter().map(|record| VersionSummary {
        service: record.service.clone(),
        version: record.name.clone(),
        deployed: timestamp(record.deployed),
        traffic: f64::from(routes.record.share_of(record)) / f64::from(WHOLE),
        url: platform.addresses.url(&routes.app.id, &record.service, Some(&record.name)),
    });
    Ok(Json(summaries.collect()))
}

pub async fn set_traffic(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path((app, service)): Path<(String, String)>,
    Json(change): Json<TrafficChange>,
) -> Result<Json<TrafficMoved>> {
    act.describe(format_args!(
        "move the traffic of {service} to {}",
        spell_split(&change.shares, change.split_by)
    ));
    tokio::spawn(release::set_traffic(platform, (checked(app)?, service), change)).await?.map(Json)
}

pub async fn roll_back(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path((app, service)): Path<(String, String)>,
) -> Result<Json<TrafficMoved>> {
    let moved = tokio::spawn(release::roll_back(platform, (checked(app)?, service))).await??;
    let traffic = &moved.traffic;
    act.describe(format_args!(
        "roll {} back to {}",
        traffic.service,
        spell_split(&traffic.shares, traffic.split_by)
    ));
    Ok(Json(moved))
}

pub async fn delete_version(
    State(platform): Node,
    Path((app, service, version)): Path<(String, String, String)>,
) -> Result<Json<()>> {
    tokio::spawn(release::delete_version(platform, (checked(app)?, service, version))).await?.map(Json)
}
