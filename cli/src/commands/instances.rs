//! `gale instances`.

use anyhow::Result;
use gale_runtime::api::{InstanceSummary, ScalingDecision};

use crate::app_folder::AppArgument;
use crate::client::NodeArguments;
use crate::table;

const DECISIONS_UNDER_LIST: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    app: AppArgument,
    #[command(flatten)]
    node: NodeArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the app's instances on all nodes, with the requests that each has taken
    List,
    /// Show the scheduler's recent decisions about the app, each with its reason
    Decisions,
}

pub async fn run(Arguments { action, json, app, node }: Arguments) -> Result<()> {
    let (app, client) = (app.id()?, node.connect_as_anyone()?);
    match action {
        Action::List if json => table::print_json(&client.instances(&app).await?),
        Action::Decisions if json => table::print_json(&client.scaling_decisions(&app).await?),
        Action::List => {
            print_instances(&app, &client.instances(&app).await?)?;
            let decisions = client.scaling_decisions(&app).await?;
            table::print([[""]])?;
            print_decisions(&decisions[decisions.len().saturating_sub(DECISIONS_UNDER_LIST)..])
        }
        Action::Decisions => print_decisions(&client.scaling_decisions(&app).await?),
    }
}

fn print_instances(app: &str, instances: &[InstanceSummary]) -> Result<()> {
    if instances.is_empty() {
        eprintln!("{app} has no instances just now.");
        return Ok(());
    }
    let row = |one: &InstanceSummary| {
        let [running, requests] = [one.running.into(), one.requests].map(|count| count.to_string());
        [one.service.clone(), one.version.clone(), one.node.clone(), running, requests]
    };
    let heading = ["SERVICE", "VERSION", "NODE", "RUNNING", "REQUESTS"].map(String::from);
    Ok(table::print([heading].into_iter().chain(instances.iter().map(row)))?)
}

fn print_decisions(decisions: &[ScalingDecision]) -> Result<()> {
    if decisions.is_empty() {
        eprintln!("The scheduler has decided nothing about it lately.");
        return Ok(());
    }
    let row = |decision: &ScalingDecision| {
        let time = table::second(decision.at);
        [time, decision.service.clone(), decision.version.clone(), decision.reason.clone()]
    };
    let heading = ["TIME", "SERVICE", "VERSION", "DECISION"].map(String::from);
    Ok(table::print([heading].into_iter().chain(decisions.iter().map(row)))?)
}
