//! The admin API's routes for apps as wholes.

use axum::extract::{Path, State};
use axum::{Extension, Json};

use super::{Node, checked};
use crate::access::Holder;
use crate::api::{AppSummary, ServiceSummary, timestamp};
use crate::apps::Routes;
use crate::error::{Result, no_such_app};
use crate::platform::Platform;
use crate::{deploy, release};

pub async fn list(State(platform): Node, Extension(holder): Extension<Holder>) -> Json<Vec<AppSummary>> {
    let mut apps: Vec<_> =
        platform.apps.all().iter().filter_map(|routes| summarise(&platform, &holder, routes)).collect();
    apps.sort_by(|left, right| left.id.cmp(&right.id));
    Json(apps)
}

pub async fn show(
    State(platform): Node,
    Extension(holder): Extension<Holder>,
    Path(app): Path<String>,
) -> Result<Json<AppSummary>> {
    let summary = platform.app_named(&app).and_then(|routes| summarise(&platform, &holder, &routes));
    summary.map(Json).ok_or_else(|| no_such_app(&app))
}

pub async fn create(State(platform): Node, Path(app): Path<String>) -> Result<Json<()>> {
    tokio::spawn(deploy::create_app(platform, checked(app)?)).await?.map(Json)
}

pub async fn delete(State(platform): Node, Path(app): Path<String>) -> Result<Json<()>> {
    tokio::spawn(deploy::delete_app(platform, checked(app)?)).await?.map(Json)
}

fn summarise(platform: &Platform, holder: &Holder, routes: &Routes) -> Option<AppSummary> {
    let app = &routes.record;
    let services = routes.serving().map(|version| &version.record).map(|lead| {
        let traffic = release::describe(&lead.service, &app.serving[&lead.service].split);
        ServiceSummary {
            name: traffic.service,
            url: platform.addresses.url(&app.id, &lead.service, None),
            version: lead.name.clone(),
            deployed: timestamp(lead.deployed),
            shares: traffic.shares,
            split_by: traffic.split_by,
        }
    });
    Some(AppSummary {
        id: app.id.clone(),
        role: holder.role_in(Some(app.serial))?,
        created: timestamp(app.created),
        services: services.collect(),
        domains: app.domains.iter().cloned().collect(),
        paused: app.pauses,
    })
}
