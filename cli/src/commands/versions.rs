//! `gale versions`.

use anyhow::{Result, ensure};
use gale_runtime::api::VersionSummary;
use reqwest::Method;

use super::deploy::parse_version;
use crate::app_folder::ServiceArguments;
use crate::client::NodeArguments;
use crate::table;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    place: ServiceArguments,
    #[command(flatten)]
    node: NodeArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the versions of every service, with their shares of the traffic and their own URLs
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete versions that have no traffic
    Delete {
        #[arg(required = true, value_name = "VERSION", value_parser = parse_version)]
        names: Vec<String>,
    },
}

pub async fn run(Arguments { action, place, node }: Arguments) -> Result<()> {
    let (only, (app, service), client) = (place.service.clone(), place.names()?, node.connect_as_anyone()?);
    let mut versions: Vec<VersionSummary> = client.get(&format!("apps/{app}/versions")).await?;
    match action {
        Action::List { json } => {
            versions.retain(|version| only.as_ref().is_none_or(|only| *only == version.service));
            let row = |it: VersionSummary| {
                let traffic = if it.traffic > 0.0 { it.traffic.to_string() } else { "-".into() };
                [it.service, it.version, traffic, table::time(it.deployed), it.url]
            };
            let heading = ["SERVICE", "VERSION", "TRAFFIC", "DEPLOYED", "URL"];
            let place = only.map_or(app, |service| format!("The service {service}"));
            table::list(
                versions,
                json,
                &format!("{place} has no versions. `gale deploy` adds one."),
                heading,
                row,
            )
        }
        Action::Delete { mut names } => {
            names.sort();
            names.dedup();
            // So that a mistake in one name deletes none.
            for name in &names {
                let version = versions.iter().find(|it| it.service == service && it.version == *name);
                let advice = "`gale versions list` shows them, and --service names another service";
                ensure!(version.is_some(), "{app}/{service} has no version `{name}`; {advice}");
                ensure!(
                    version.is_some_and(|it| it.traffic == 0.0),
                    "{name} has traffic; move that to another version first, with `gale promote`"
                );
            }
            for name in names {
                let path = format!("apps/{app}/services/{service}/versions/{name}");
                client.send::<()>(client.request(Method::DELETE, &path)).await?;
                println!("Deleted version {name} of {app}/{service}");
            }
            Ok(())
        }
    }
}
