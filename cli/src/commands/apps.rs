//! `gale apps`.

use anyhow::{Result, ensure};
use gale_runtime::api::{AppSummary, spell_split};
use reqwest::Method;

use super::pause;
use crate::app_folder::parse_app_id;
use crate::client::NodeArguments;
use crate::{prompt, table};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    node: NodeArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the apps, with the version that each service runs
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Create an app with no version, so that it can have tokens and secrets before its first deploy
    Create {
        #[arg(value_parser = parse_app_id)]
        id: String,
    },
    /// Delete an app for good, with its data and its log
    Delete {
        #[arg(value_parser = parse_app_id)]
        id: String,
        /// Do not ask first. Only a terminal is ever asked
        #[arg(long, short)]
        yes: bool,
    },
}

pub async fn run(Arguments { action, node }: Arguments) -> Result<()> {
    let client = node.connect_as_anyone()?;
    match action {
        Action::List { json: true } => table::print_json(&client.apps().await?)?,
        Action::List { json: false } => print_table(&client.apps().await?)?,
        Action::Create { id } => {
            client.send::<()>(client.request(Method::PUT, &format!("apps/{id}"))).await?;
            println!("Created {id}");
        }
        Action::Delete { id, yes } => {
            let question =
                format!("This deletes {id} and all its data from {}. Type its id to go on: ", client.server);
            ensure!(
                yes || prompt::is_answered(&question, &id)?,
                "that is not the app's id, so nothing was deleted"
            );
            client.delete_app(&id).await?;
            println!("Deleted {id}");
        }
    }
    Ok(())
}

fn print_table(apps: &[AppSummary]) -> Result<()> {
    if apps.is_empty() {
        eprintln!("The node has no apps that the token may view. `gale deploy` adds one.");
        return Ok(());
    }
    let mut rows = vec![["APP", "SERVICE", "VERSION", "DEPLOYED", "URL"].map(String::from)];
    for app in apps {
        if app.services.is_empty() {
            rows.push([&*app.id, "-", "-", "-", "-"].map(String::from));
        }
        for service in &app.services {
            rows.push([
                app.id.clone(),
                service.name.clone(),
                spell_split(&service.shares, service.split_by),
                table::time(service.deployed),
                service.url.clone(),
            ]);
        }
    }
    table::print(rows)?;
    for (app, paused) in apps.iter().filter_map(|app| Some((&app.id, pause::spell(app.paused)?))) {
        eprintln!("Paused in {app}: {paused}");
    }
    Ok(())
}
