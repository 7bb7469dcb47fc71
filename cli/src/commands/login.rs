//! `gale login`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::client::{Client, NodeArguments, token_from_environment};
use crate::login_file::LoginFile;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    node: NodeArguments,
    /// The node's `admin-token` file [default: GALE_TOKEN, or else a line of standard input]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let server = arguments.node.server()?;
    let token = match arguments.token_file {
        Some(file) => {
            std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?
        }
        None => token_from_environment().map_or_else(|| ask_for_token(&server), Ok)?,
    };
    ensure!(
        !token.trim().is_empty(),
        "no token was given; it is in `admin-token`, in the node's data folder"
    );
    Client::new(server.clone(), &token)?.apps().await?;
    let mut saved = LoginFile::read()?;
    saved.tokens.insert(server.clone(), token.trim().into());
    saved.server = Some(server.clone());
    println!("Logged in to {server}. The token is saved in {}", saved.write()?.display());
    Ok(())
}

fn ask_for_token(server: &str) -> Result<String> {
    if std::io::stdin().is_terminal() {
        eprint!("The token for {server}, from `admin-token` in its data folder: ");
    }
    let mut line = String::new();
    std::io::stdin().read_line(&mut line)?;
    Ok(line)
}
