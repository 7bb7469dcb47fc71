//! `gale indexes`, and the wait for indexes that a deploy shares.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use gale_entities::{IndexDefinition, IndexState, IndexStatus};
use gale_runtime::api::{IndexDeclaration, IndexPruning};
use indicatif::{ProgressBar, ProgressStyle};

use crate::app_folder::AppArgument;
use crate::client::{Client, NodeArguments};
use crate::index_yaml::IndexYaml;
use crate::prompt;
use crate::table;
use crate::terminal::inert;

const POLL_EVERY: Duration = Duration::from_millis(100);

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
    /// List the composite indexes, with how far each is built
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove the indexes that the deployed index.yaml does not list
    Prune {
        /// Keep the indexes of this index.yaml instead
        file: Option<PathBuf>,
        /// Only show what would be removed
        #[arg(long)]
        dry_run: bool,
        /// Do not ask first. Only a terminal is ever asked
        #[arg(long, short)]
        yes: bool,
    },
}

pub async fn run(Arguments { action, app, node }: Arguments) -> Result<()> {
    let (app, client) = (app.id()?, node.connect_as_anyone()?);
    match action {
        Action::List { json: true } => table::print_json(&client.indexes(&app).await?)?,
        Action::List { json: false } => print_table(&app, client.indexes(&app).await?)?,
        Action::Prune { file, dry_run, yes } => {
            let file = file.as_deref().map(IndexYaml::read).transpose()?.map(|file| file.text);
            prune(&client, &app, file, dry_run, yes).await?
        }
    }
    Ok(())
}

/// Starts the builds on the node, and shows their progress until all are ready.
pub async fn build(client: &Client, app: &str, file: &IndexYaml, record_for: Option<String>) -> Result<()> {
    client.declare_indexes(app, &IndexDeclaration { file: file.text.clone(), record_for }).await?;
    let progress = ProgressBar::new(0)
        .with_style(ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} entities")?);
    let mut announced: Vec<IndexDefinition> = Vec::new();
    loop {
        let mut unready = client.indexes(app).await?;
        unready.retain(|index| {
            file.indexes.contains(&index.definition)
                && !matches!(index.state, IndexState::Ready | IndexState::Deleting)
        });
        let mut totals = (0, 0);
        for IndexStatus { definition, state } in &unready {
            match state {
                IndexState::Failed { cause } => bail!("the index {definition} cannot be built: {cause}"),
                IndexState::Building { done, total } if *total > totals.1 => totals = (*done, *total),
                _ => (),
            }
            if !announced.contains(definition) {
                progress.suspend(|| eprintln!("Building the index {}", inert(&definition.to_string())));
                announced.push(definition.clone());
            }
        }
        if unready.is_empty() {
            return Ok(());
        }
        progress.set_length(totals.1);
        progress.set_position(totals.0);
        tokio::time::sleep(POLL_EVERY).await;
    }
}

async fn prune(client: &Client, app: &str, file: Option<String>, dry_run: bool, yes: bool) -> Result<()> {
    let mut pruning = IndexPruning { file, is_dry_run: true };
    let unlisted = client.prune_indexes(app, &pruning).await?;
    let shown = |index: &IndexDefinition| inert(&index.to_string());
    if unlisted.is_empty() {
        let advice = if pruning.file.is_some() {
            ""
        } else {
            " To drop one, take it out of index.yaml and deploy first."
        };
        println!("No index of {app} is unlisted.{advice}");
    } else if dry_run {
        unlisted.iter().for_each(|index| println!("Would remove {}", shown(index)));
    } else {
        let listed: String = unlisted.iter().map(|index| format!("  {}\n", shown(index))).collect();
        let question = format!(
            "Queries that need these indexes will fail, in older versions too:\n{listed}Type yes to remove them: "
        );
        ensure!(yes || prompt::is_answered(&question, "yes")?, "nothing was removed");
        pruning.is_dry_run = false;
        client
            .prune_indexes(app, &pruning)
            .await?
            .iter()
            .for_each(|index| println!("Removed {}", shown(index)));
    }
    Ok(())
}

fn print_table(app: &str, indexes: Vec<IndexStatus>) -> Result<()> {
    if indexes.is_empty() {
        eprintln!("{app} has no composite indexes. Deploying an index.yaml adds them.");
        return Ok(());
    }
    let rows = indexes.into_iter().map(|IndexStatus { definition, state }| {
        let state = match state {
            IndexState::Building { total: 0, .. } => "building: starting".into(),
            IndexState::Building { done, total } => {
                format!("building: {}%, {done} of {total} entities", 100 * done / total)
            }
            IndexState::Ready => "ready".into(),
            IndexState::Failed { cause } => format!("failed: {cause}"),
            IndexState::Deleting => "deleting".into(),
        };
        [definition.to_string(), state]
    });
    Ok(table::print([["INDEX", "STATE"].map(String::from)].into_iter().chain(rows))?)
}
