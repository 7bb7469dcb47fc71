//! `gale datastore copy`.

use anyhow::{Context, Result};
use gale_wire::Code;

use super::endpoint::{Endpoint, is_refused_as};
use super::loader::Loader;
use super::scan::{Scan, Selection};
use crate::client::parse_server;

const TOKEN_VARIABLE: &str = "GALE_FROM_TOKEN";

#[derive(clap::Args)]
pub struct Arguments {
    /// An emulator, another node, or https://datastore.googleapis.com. Its bearer token goes in GALE_FROM_TOKEN
    #[arg(long, value_name = "ADDRESS")]
    from: String,
    /// The project there [default: the app's id]
    #[arg(long, value_name = "ID")]
    from_project: Option<String>,
    /// A named database there [default: the same as --database]
    #[arg(long, value_name = "NAME")]
    from_database: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

pub async fn run(target: &Endpoint, arguments: Arguments) -> Result<()> {
    let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
    let project = arguments.from_project.unwrap_or_else(|| target.project.clone());
    let database = arguments.from_database.or_else(|| Some(target.database.clone()));
    let source = Endpoint::new(parse_server(&arguments.from)?, token.as_deref(), project, database)?;

    let (mut loader, mut is_storing) = (Loader::new(target), false);
    let store = async |entity| loader.add(None, entity).await.inspect_err(|_| is_storing = true);
    // Google keeps a snapshot for an hour, which a large copy outlasts, and its emulators keep none.
    let outcome = match Scan::new(&source, false).entities(arguments.selection, store).await {
        Err(error) if !is_storing && is_refused_as(&error, &[Code::Unauthenticated]) => {
            Err(error).with_context(|| format!("{} needs its token in {TOKEN_VARIABLE}", source.server))
        }
        Err(error) if !is_storing => {
            Err(error).with_context(|| format!("cannot copy from {}", source.server))
        }
        outcome => outcome,
    };
    let count = loader.finish(outcome).await?;
    println!("Copied {} from the project {} at {}", super::entities(count), source.project, source.server);
    if count == 0 {
        eprintln!("warning: nothing was there; if the project has another id, give it with --from-project");
    }
    Ok(())
}
