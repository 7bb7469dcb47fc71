//! `gale datastore`. It is a client of the Datastore API, so it works on a node, on `gale dev` and on
//! `gale emulator` alike.

mod copy;
mod endpoint;
mod export;
mod import;
mod loader;
mod portable;
mod query;
mod scan;
mod show;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use crate::app_folder::AppArgument;
use crate::client::NodeArguments;
use endpoint::Endpoint;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    app: AppArgument,
    /// One of the app's named databases [default: its default one]
    #[arg(long, value_name = "NAME", global = true)]
    database: Option<String>,
    #[command(flatten)]
    node: NodeArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Run a GQL query
    Query(query::Arguments),
    /// Write a database's entities, as they are at one moment, as JSON Lines
    Export(export::Arguments),
    /// Store the entities of such a file, in place of any with the same keys
    Import(import::Arguments),
    /// Store the entities of another Datastore, in place of any with the same keys
    Copy(copy::Arguments),
}

pub async fn run(Arguments { action, app, database, node }: Arguments) -> Result<()> {
    let server = node.server()?;
    let token = NodeArguments::token_for(&server)?;
    let endpoint = Endpoint::new(server, token.as_deref(), app.project()?, database)?;
    match action {
        Action::Query(arguments) => query::run(&endpoint, arguments).await,
        Action::Export(arguments) => export::run(&endpoint, arguments).await,
        Action::Import(arguments) => import::run(&endpoint, arguments).await,
        Action::Copy(arguments) => copy::run(&endpoint, arguments).await,
    }
}

fn entity_counter() -> ProgressBar {
    let style =
        ProgressStyle::with_template("{spinner} {human_pos} entities").expect("the template is valid");
    ProgressBar::new_spinner().with_style(style).with_finish(indicatif::ProgressFinish::AndClear)
}

fn entities(count: u64) -> String {
    if count == 1 { "1 entity".into() } else { format!("{count} entities") }
}
