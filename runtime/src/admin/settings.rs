//! The admin API's routes for an app's secrets, quotas, domains and pauses.

use axum::extract::{Path, State};
use axum::{Extension, Json};
use bytesize::ByteSize;
use gale_services::background::Pauses;

use super::audit::Act;
use super::{Node, app_named, id_of};
use crate::api::{
    Limit, PauseChange, QuotaChange, QuotaUse, Resource, SecretSummary, SecretValue, timestamp,
};
use crate::catalog::AppRecord;
use crate::changes::edit_app;
use crate::error::{Error, Result};
use crate::{domains, quotas, secrets};

/// Less would not start a sandbox.
const MEMORY_MIN: ByteSize = ByteSize::mib(16);

/// The app's id, and that of one of its things.
type Named = Path<(String, String)>;

pub async fn secrets(State(platform): Node, Path(app): Path<String>) -> Result<Json<Vec<SecretSummary>>> {
    let routes = platform.existing_app(&app)?;
    let all = routes.record.secrets.iter();
    Ok(Json(
        all.map(|(name, secret)| SecretSummary { name: name.clone(), changed: timestamp(secret.changed) })
            .collect(),
    ))
}

pub async fn set_secret(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path((app, name)): Named,
    Json(SecretValue { value }): Json<SecretValue>,
) -> Result<Json<()>> {
    secrets::check_name(&name)?;
    act.describe(format_args!("set the secret {name}"));
    secrets::set(platform.clone(), id_of(&platform, app)?, name, value).await.map(Json)
}

pub async fn delete_secret(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path((app, name)): Named,
) -> Result<Json<()>> {
    secrets::check_name(&name)?;
    act.describe(format_args!("delete the secret {name}"));
    let delete = move |app: &mut AppRecord| {
        let absent = || {
            Error::NotFound(format!("the app has no secret {name}; `gale secrets list` shows their names"))
        };
        app.secrets.remove(&name).map(drop).ok_or_else(absent)
    };
    edit_app(platform.clone(), id_of(&platform, app)?, delete).await.map(Json)
}

pub async fn quotas(State(platform): Node, Path(app): Path<String>) -> Result<Json<Vec<QuotaUse>>> {
    quotas::usage_of(&platform, &app_named(&platform, &app)?).await.map(Json)
}

pub async fn set_quotas(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path(app): Path<String>,
    Json(change): Json<QuotaChange>,
) -> Result<Json<()>> {
    let spell = |(resource, limit): (&Resource, &Limit)| match limit {
        Limit::Default => format!("{resource} to the default"),
        Limit::None => format!("{resource} to none"),
        Limit::Of(amount) => format!("{resource} to {}", resource.spell(*amount)),
    };
    act.describe(format_args!(
        "set the quota of {}",
        change.iter().map(spell).collect::<Vec<_>>().join(", ")
    ));
    if matches!(change.get(&Resource::Memory), Some(Limit::Of(size_bytes)) if *size_bytes < MEMORY_MIN.0) {
        return Err(Error::Invalid(format!("the quota of memory must be at least {MEMORY_MIN}")));
    }
    let set = move |app: &mut AppRecord| {
        for (resource, limit) in change {
            match limit {
                Limit::Default => app.quotas.remove(&resource),
                Limit::None => app.quotas.insert(resource, None),
                Limit::Of(amount) => app.quotas.insert(resource, Some(amount)),
            };
        }
        Ok(())
    };
    edit_app(platform.clone(), id_of(&platform, app)?, set).await.map(Json)
}

/// Gives its URL.
pub async fn add_domain(State(platform): Node, Path((app, domain)): Named) -> Result<Json<String>> {
    let (app, domain) = (id_of(&platform, app)?, domains::parse(&domain)?);
    let url = platform.addresses.url_at(domain.clone());
    tokio::spawn(domains::add(platform, app, domain)).await?.map(|()| Json(url))
}

pub async fn delete_domain(State(platform): Node, Path((app, domain)): Named) -> Result<Json<()>> {
    let domain = domains::parse(&domain)?;
    let delete = move |app: &mut AppRecord| {
        let absent =
            || Error::NotFound(format!("the app has no domain {domain}; `gale domains list` shows them"));
        app.domains.take(&domain).map(drop).ok_or_else(absent)
    };
    edit_app(platform.clone(), id_of(&platform, app)?, delete).await.map(Json)
}

pub async fn pause(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path(app): Path<String>,
    Json(PauseChange { queues, cron, mail }): Json<PauseChange>,
) -> Result<Json<Pauses>> {
    let spell = |(name, is_paused): (_, Option<bool>)| {
        Some(format!("{} {name}", if is_paused? { "pause" } else { "resume" }))
    };
    let changes = [("queues", queues), ("cron", cron), ("mail", mail)].into_iter().filter_map(spell);
    act.describe(changes.collect::<Vec<_>>().join(", "));
    let set = move |AppRecord { pauses, .. }: &mut AppRecord| {
        let before = *pauses;
        *pauses = Pauses {
            queues: queues.unwrap_or(before.queues),
            cron: cron.unwrap_or(before.cron),
            mail: mail.unwrap_or(before.mail),
        };
        Ok(*pauses)
    };
    edit_app(platform.clone(), id_of(&platform, app)?, set).await.map(Json)
}
