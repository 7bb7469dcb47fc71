//! `gale domains`.

use anyhow::Result;
use gale_runtime::api::AppSummary;
use reqwest::Method;

use crate::app_folder::AppArgument;
use crate::client::NodeArguments;
use crate::table;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    app: AppArgument,
    #[command(flatten)]
    node: NodeArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Have the app answer at a host name of its own, whose DNS record leads to the nodes
    Add {
        #[arg(value_parser = parse_domain)]
        domain: String,
    },
    /// List the app's own host names
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Take a host name from the app
    Delete {
        #[arg(value_parser = parse_domain)]
        domain: String,
    },
}

pub async fn run(Arguments { action, app, node }: Arguments) -> Result<()> {
    let (app, client) = (app.id()?, node.connect_as_anyone()?);
    let request = |method, domain: &str| client.request(method, &format!("apps/{app}/domains/{domain}"));
    match action {
        Action::Add { domain } => {
            println!("{app} answers at {}", client.send::<String>(request(Method::PUT, &domain)).await?)
        }
        Action::List { json } => {
            let AppSummary { domains, .. } = client.get(&format!("apps/{app}")).await?;
            table::list(
                domains,
                json,
                "The app has no domain of its own. `gale domains add` adds one.",
                ["DOMAIN"],
                |name| [name],
            )?;
        }
        Action::Delete { domain } => {
            client.send::<()>(request(Method::DELETE, &domain)).await?;
            println!("{app} no longer answers at {domain}");
        }
    }
    Ok(())
}

fn parse_domain(typed: &str) -> Result<String, String> {
    gale_runtime::parse_domain(typed).map_err(|error| error.to_string())
}
