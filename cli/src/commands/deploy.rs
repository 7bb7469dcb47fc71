//! `gale deploy`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gale_runtime::api::Deployment;
use indicatif::ProgressBar;

use super::indexes;
use crate::app_folder::{AppFolder, parse_app_id};
use crate::build::{self, Recipe};
use crate::client::NodeArguments;
use crate::index_yaml::{self, IndexYaml};
use crate::upload::Upload;
use crate::walk;

#[derive(clap::Args)]
pub struct Arguments {
    /// The app's folder, the YAML file of one of its services, or its index.yaml alone
    #[arg(default_value = ".", value_name = "DIR or FILE.yaml")]
    place: PathBuf,
    /// The app's id [default: `application` in app.yaml, or the folder's name]
    #[arg(long, value_name = "ID", value_parser = parse_app_id)]
    app: Option<String>,
    /// The version's name. A version of that name is replaced [default: the time]
    #[arg(long, value_name = "NAME", value_parser = parse_version)]
    version: Option<String>,
    /// Leave the traffic with the version that has it
    #[arg(long)]
    no_promote: bool,
    /// Only check the configuration, with no build and no node
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    node: NodeArguments,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    if arguments.place.ends_with(index_yaml::NAME) {
        return deploy_indexes(arguments).await;
    }
    let app = AppFolder::open(&arguments.place)?;
    let index_yaml = app.index_yaml()?;
    if arguments.dry_run {
        dry_run(&app, arguments.app);
        return Ok(());
    }
    check_manifest(&app)?;
    let id = app.id(arguments.app)?;
    let client = arguments.node.connect()?;
    // A wrong address or token should not show only after a long build.
    let is_deployed = client.apps().await?.iter().any(|known| known.id == id);

    let component = build::build(&app).await?.component;
    let mut upload = Upload::prepare(component, checked_files(&app)?)?;
    upload.send(&client, &id, false).await?;
    if is_deployed && !index_yaml.indexes.is_empty() {
        indexes::build(&client, &id, &index_yaml, None).await?;
    }
    eprintln!("Compiling and starting it on the node");
    let spinner = ProgressBar::new_spinner();
    spinner.enable_steady_tick(Duration::from_millis(100));
    let deployment = Deployment {
        manifest: app.manifest_text,
        indexes: index_yaml.text,
        version: arguments.version,
        promote: !arguments.no_promote,
        component: upload.component,
        files: upload.files,
    };
    let deployed = client.deploy(&id, &deployment).await;
    spinner.finish_and_clear();
    let deployed = deployed?;
    let traffic = if deployed.has_traffic { "" } else { ", without traffic" };
    println!("Deployed version {} of {id}/{}{traffic}: {}", deployed.version, deployed.service, deployed.url);
    Ok(())
}

async fn deploy_indexes(arguments: Arguments) -> Result<()> {
    let file = IndexYaml::read(&arguments.place)?;
    if arguments.dry_run {
        println!("The configuration is valid. Nothing was deployed.");
        return Ok(());
    }
    let manifest = arguments.place.with_file_name("app.yaml");
    let app = manifest.exists().then(|| AppFolder::open(&manifest)).transpose()?;
    let id = match &app {
        Some(app) => app.id(arguments.app)?,
        None => arguments.app.context("there is no app.yaml beside it, so name the app with --app")?,
    };
    let service = app.map(|app| app.manifest.service).unwrap_or_default();
    indexes::build(&arguments.node.connect()?, &id, &file, (!arguments.no_promote).then_some(service))
        .await?;
    println!("The indexes of {id} are ready");
    Ok(())
}

pub fn check_manifest(app: &AppFolder) -> Result<()> {
    app.warn_of(&app.manifest.warnings);
    let obstacles: Vec<_> = app.manifest.obstacles.iter().map(|obstacle| app.describe(obstacle)).collect();
    if !obstacles.is_empty() {
        bail!("{}", obstacles.join("\nerror: "));
    }
    Ok(())
}

/// The files to upload. It warns of handlers that will find none.
pub fn checked_files(app: &AppFolder) -> Result<BTreeMap<String, PathBuf>> {
    app.warn_of_other_files();
    let files = walk::files_to_upload(app)?;
    app.warn_of(&app.manifest.absent_files(&files.keys().map(String::as_str).collect::<Vec<_>>()));
    Ok(files)
}

fn dry_run(app: &AppFolder, chosen_id: Option<String>) {
    app.warn_of(app.manifest.warnings.iter().chain(&app.manifest.obstacles));
    let hindrances: Vec<_> = [app.id(chosen_id).err(), Recipe::of(app).err(), checked_files(app).err()]
        .into_iter()
        .flatten()
        .collect();
    hindrances.iter().for_each(|hindrance| eprintln!("warning: {hindrance:#}"));
    match hindrances.len() + app.manifest.obstacles.len() {
        0 => println!("The configuration is valid. Nothing was deployed."),
        count => println!("The configuration is valid, but {count} of the warnings would stop a deploy."),
    }
}

fn parse_version(name: &str) -> Result<String, String> {
    gale_manifest::check_version(name).map(|()| name.into())
}
