//! `gale promote`, `gale rollback` and `gale traffic`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use gale_runtime::api::{
    AppSummary, HealthCheck, ServiceSummary, SplitBy, TrafficChange, TrafficMoved, spell_split,
};
use reqwest::Method;

use super::deploy::parse_version;
use crate::app_folder::ServiceArguments;
use crate::client::NodeArguments;
use crate::{table, words};

#[derive(clap::Args)]
pub struct Place {
    #[command(flatten)]
    service: ServiceArguments,
    #[command(flatten)]
    node: NodeArguments,
}

#[derive(clap::Args)]
pub struct Promotion {
    #[arg(id = "name", value_name = "VERSION", value_parser = parse_version)]
    version: String,
    #[command(flatten)]
    check: Check,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Divide a service's traffic among versions, after a health check of those whose shares grow
    Set {
        /// Such as v1=0.9 v2=0.1, or v1=90% v2=10%. They must add up to 1
        #[arg(required = true, value_name = "VERSION=SHARE", value_delimiter = ',', value_parser = parse_share)]
        shares: Vec<(String, f64)>,
        /// What decides a request's version. With cookie or ip, a visitor stays with one
        #[arg(long, value_name = "random|cookie|ip", default_value = "random", value_parser = words::parse::<SplitBy>)]
        by: SplitBy,
        #[command(flatten)]
        check: Check,
    },
    /// Show how each service's traffic is divided
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
struct Check {
    /// A path that must answer GET with a 2xx [default: / must not answer with a 5xx]
    #[arg(long, value_name = "PATH")]
    check: Option<String>,
    /// Ask only that the version starts
    #[arg(long, conflicts_with = "check")]
    no_check: bool,
}

pub async fn promote(Promotion { version, check, place }: Promotion) -> Result<()> {
    let change =
        TrafficChange { shares: [(version, 1.0)].into(), split_by: SplitBy::default(), check: check.into() };
    move_traffic(place, Some(change)).await
}

pub async fn roll_back(place: Place) -> Result<()> {
    move_traffic(place, None).await
}

pub async fn run(Arguments { action, place }: Arguments) -> Result<()> {
    match action {
        Action::Set { shares: typed, by, check } => {
            let mut shares = BTreeMap::new();
            for (name, share) in typed {
                ensure!(
                    shares.insert(name.clone(), share).is_none(),
                    "{name} has two shares; name each version once"
                );
            }
            move_traffic(place, Some(TrafficChange { shares, split_by: by, check: check.into() })).await
        }
        Action::List { json } => {
            let chosen = place.service.service.clone();
            let mut app: AppSummary =
                place.node.connect_as_anyone()?.get(&format!("apps/{}", place.service.names()?.0)).await?;
            app.services.retain(|service| chosen.as_ref().is_none_or(|name| service.name == *name));
            let row =
                |service: ServiceSummary| [service.name, spell_split(&service.shares, service.split_by)];
            table::list(app.services, json, "The app has no version.", ["SERVICE", "TRAFFIC"], row)
        }
    }
}

/// With no change, back to where it was.
async fn move_traffic(Place { service, node }: Place, change: Option<TrafficChange>) -> Result<()> {
    let ((app, service), client) = (service.names()?, node.connect()?);
    let request = match change {
        Some(change) => {
            client.request(Method::PUT, &format!("apps/{app}/services/{service}/traffic")).json(&change)
        }
        None => client.request(Method::POST, &format!("apps/{app}/services/{service}/rollback")),
    };
    let TrafficMoved { traffic, withdrawn, warnings } = client.send(request).await?;
    for name in withdrawn {
        eprintln!("warning: the version with the most traffic came with no {name}, so the app has none now");
    }
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    println!("The traffic of {app}/{service} goes to {}", spell_split(&traffic.shares, traffic.split_by));
    Ok(())
}

fn parse_share(typed: &str) -> Result<(String, f64), String> {
    let advice = || "write a version and its share, such as v2=0.1 or v2=10%".to_owned();
    let (name, share) = typed.trim().split_once('=').ok_or_else(advice)?;
    let (number, whole) = share.strip_suffix('%').map_or((share, 1.0), |number| (number, 100.0));
    let number = number.parse::<f64>().ok().filter(|number| number.is_finite()).ok_or_else(advice)?;
    Ok((parse_version(name)?, number / whole))
}

impl From<Check> for HealthCheck {
    fn from(Check { check, no_check }: Check) -> Self {
        check.map_or(if no_check { Self::None } else { Self::Root }, Self::Path)
    }
}
