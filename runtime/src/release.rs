//! Moves traffic among the versions that are deployed, and deletes versions.

use std::sync::Arc;
use std::time::Duration;

use gale_machine::random_id;
use gale_services::local_apps::{Caller, status_at_end};
use http::uri::PathAndQuery;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use tokio::time::timeout;

use crate::api::{HealthCheck, ServiceTraffic, TrafficChange, TrafficMoved};
use crate::apps::Routes;
use crate::catalog::AppRecord;
use crate::changes::{Changing, publish_from_catalog};
use crate::error::{Error, Result, no_such_app};
use crate::platform::Platform;
use crate::traffic::{Split, Traffic, WHOLE};
use crate::version::Version;
use crate::{app_files, launch};

const CHECK_TIME_MAX: Duration = Duration::from_secs(60);

pub async fn set_traffic(
    platform: Arc<Platform>,
    (app, service): (String, String),
    TrafficChange { shares, split_by: by, check }: TrafficChange,
) -> Result<TrafficMoved> {
    let routes = current_routes(&platform, &app).await?;
    let mut traffic = traffic_of(&routes.record, &service)?.clone();
    let mut dated = Vec::new();
    for (name, share) in shares {
        dated.push((version_named(&routes, &service, &name)?.record.deployed, (name, share)));
    }
    dated.sort_by_key(|(deployed, _)| *deployed);
    traffic.move_to(Split::of(dated.into_iter().map(|(_, share)| share).collect(), by)?);
    replace_traffic(&platform, &routes, &service, traffic, &check).await
}

/// It asks nothing of the old version but that it starts, since whatever is wrong may fail it too.
pub async fn roll_back(platform: Arc<Platform>, (app, service): (String, String)) -> Result<TrafficMoved> {
    let routes = current_routes(&platform, &app).await?;
    let traffic = traffic_of(&routes.record, &service)?.clone().rolled_back().ok_or_else(|| {
        Error::Invalid(format!(
            "no version that had the traffic of {app}/{service} before is still there; name one with `gale promote`"
        ))
    })?;
    replace_traffic(&platform, &routes, &service, traffic, &HealthCheck::None).await
}

pub async fn delete_version(
    platform: Arc<Platform>,
    (app, service, name): (String, String, String),
) -> Result<()> {
    let changing = Changing::begin(&platform).await?;
    let mut record = changing.app(&app).await?;
    traffic_of(&record, &service)?;
    let mut versions = platform.catalog.versions(&app).await?.into_iter();
    let version = (versions.find(|version| version.service == service && version.name == name))
        .ok_or_else(|| no_such_version(&app, &service, &name))?;
    if record.share_of(&version) > 0 {
        return Err(Error::Invalid(format!(
            "{name} has traffic; move that to another version first, with `gale promote`"
        )));
    }
    record.serving.entry(service).and_modify(|traffic| traffic.forget(&name));
    record.versions_stamp = random_id();
    changing.commit(&app, platform.catalog.store_app(&record, &[], &[version])).await?;
    platform.cleanup_wanted.notify_one();
    Ok(())
}

pub fn describe(service: &str, split: &Split) -> ServiceTraffic {
    let fraction = |(name, share): &(String, u16)| (name.clone(), f64::from(*share) / f64::from(WHOLE));
    ServiceTraffic {
        service: service.into(),
        shares: split.shares.iter().map(fraction).collect(),
        split_by: split.by,
    }
}

/// Compiling, indexes and the check may take minutes, so they come before the lock.
async fn replace_traffic(
    platform: &Arc<Platform>,
    routes: &Routes,
    service: &str,
    traffic: Traffic,
    check: &HealthCheck,
) -> Result<TrafficMoved> {
    let (app, before) = (&routes.record.id, traffic_of(&routes.record, service)?);
    let versions = traffic.split.shares.iter().map(|(name, _)| version_named(routes, service, name));
    let versions = versions.collect::<Result<Vec<_>>>()?;
    let gains = |version: &Version| {
        traffic.split.share_of(&version.record.name) > before.split.share_of(&version.record.name)
    };
    for version in versions.iter().filter(|version| gains(version)) {
        prepare(platform, version, check).await?;
    }

    let changing = Changing::begin(platform).await?;
    let (mut record, stored) = (changing.app(app).await?, platform.catalog.versions(app).await?);
    if record.serving.get(service) != Some(before) || versions.iter().any(|it| !stored.contains(&it.record)) {
        return Err(Error::Invalid(format!("{app}/{service} was changed meanwhile, so this moved nothing")));
    }
    // A prune may have come in between.
    for version in &versions {
        platform.datastore.indexes(record.owner).build(&version.record.indexes).await?;
    }
    let needed = record.indexes.entry(service.into()).or_default();
    for index in versions.iter().flat_map(|version| &version.record.indexes) {
        needed.extend((!needed.contains(index)).then(|| index.clone()));
    }
    let lead = &version_named(routes, service, traffic.split.lead())?.record;
    let withdrawn = match lead.name == before.split.lead() && traffic != *before {
        true => Vec::new(),
        false => app_files::adopt(&mut record, lead, platform.now()),
    };
    let described = describe(service, &traffic.split);
    record.serving.insert(service.into(), traffic);
    changing.commit(app, platform.catalog.store_app(&record, &[], &[])).await?;
    drop(changing);

    let mut warnings = Vec::new();
    for version in versions {
        warnings.extend(launch::until_floor_runs(platform, &version.record).await);
    }
    Ok(TrafficMoved { traffic: described, withdrawn, warnings })
}

async fn prepare(platform: &Arc<Platform>, version: &Arc<Version>, check: &HealthCheck) -> Result<()> {
    let (app, record) = (&version.app, &version.record);
    if let Some(component) = record.component {
        launch::compile(platform, &app.id, &record.service, component).await?;
    }
    platform.datastore.indexes(app.owner).build(&record.indexes).await?;
    launch::try_out(platform, version).await?;
    let (path, is_healthy): (_, fn(&StatusCode) -> bool) = match check {
        HealthCheck::None => return Ok(()),
        HealthCheck::Root => ("/", |status| !status.is_server_error()),
        HealthCheck::Path(path) => (path.as_str(), StatusCode::is_success),
    };
    let target = path.parse::<PathAndQuery>().ok().filter(|_| path.starts_with('/'));
    let target =
        target.ok_or_else(|| Error::Invalid("the health check needs a path such as /healthz".into()))?;
    let mut status = ask(platform, version, "https", &target).await;
    // `secure: never` redirects.
    if status.is_some_and(|status| status.is_redirection()) {
        status = ask(platform, version, "http", &target).await;
    }
    let failure = match status {
        Some(status) if is_healthy(&status) => return Ok(()),
        Some(status) => format!("answered {status}"),
        None => format!("gave no whole answer in {CHECK_TIME_MAX:?}"),
    };
    Err(Error::Invalid(format!(
        "{0} failed its health check, so the traffic stays where it is: GET {target} {failure}; \
         `gale logs --version {0}` may say why",
        record.name
    )))
}

async fn ask(
    platform: &Platform,
    version: &Version,
    scheme: &str,
    target: &PathAndQuery,
) -> Option<StatusCode> {
    let url = format!("{scheme}://{}{target}", platform.addresses.authority(&version.label()));
    let request = Request::get(url).body(Empty::new().map_err(Into::into).boxed_unsync()).ok()?;
    let apps = platform.link.get()?;
    let exchange =
        async { status_at_end(apps.call(request, Caller::App { id: None, depth: 0 }).await).await };
    timeout(CHECK_TIME_MAX, exchange).await.ok()?
}

async fn current_routes(platform: &Platform, app: &str) -> Result<Arc<Routes>> {
    publish_from_catalog(platform, app).await?;
    platform.apps.get(app).ok_or_else(|| no_such_app(app))
}

fn traffic_of<'a>(app: &'a AppRecord, service: &str) -> Result<&'a Traffic> {
    app.serving.get(service).ok_or_else(|| {
        Error::NotFound(format!("{} has no service `{service:.63}`; `gale versions list` shows them", app.id))
    })
}

fn version_named<'a>(routes: &'a Routes, service: &str, name: &str) -> Result<&'a Arc<Version>> {
    routes.version(service, name).ok_or_else(|| no_such_version(&routes.record.id, service, name))
}

fn no_such_version(app: &str, service: &str, name: &str) -> Error {
    Error::NotFound(format!(
        "{app}/{service} has no version `{name:.63}`; `gale versions list` shows them, and --service names another service"
    ))
}
