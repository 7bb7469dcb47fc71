//! `gale bigtable`. A single command and a line of the shell both become a statement, which the node
//! carries out.

mod escapes;
mod help;
mod session;
mod shell;
mod show;
mod single;
mod syntax;

use std::path::PathBuf;

use anyhow::Result;
use session::Session;

use crate::app_folder::AppArgument;
use crate::client::NodeArguments;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    app: AppArgument,
    /// Which of the emulator's instances. A node has one for each app
    #[arg(long, value_name = "NAME", default_value = "default", global = true)]
    instance: String,
    #[command(flatten)]
    node: NodeArguments,
    /// Print JSON, with a line for each row
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Take commands as HBase's shell does, from a terminal, standard input or a file. This is the default
    Shell {
        file: Option<PathBuf>,
        /// Run these commands
        #[arg(short = 'e', long, value_name = "COMMANDS", conflicts_with = "file")]
        execute: Option<String>,
    },
    #[command(flatten)]
    Single(Box<single::Command>),
}

pub async fn run(Arguments { action, app, instance, node, json }: Arguments) -> Result<()> {
    let session = Session::new(node.connect_as_anyone()?, app.project()?, &instance, json)?;
    match action {
        Some(Action::Single(command)) => session.run(command.into_statement()?).await,
        Some(Action::Shell { execute: Some(commands), .. }) => {
            shell::run_script(&session, commands.as_bytes()).await
        }
        Some(Action::Shell { file: Some(file), .. }) => shell::run_file(&session, &file).await,
        _ => shell::run(&session).await,
    }
}
