//! `gale dev`: a node in this process, to which the app is deployed whenever its files change.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use futures_util::future::join_all;
use gale_entities::{IndexDefinition, MissingIndexes};
use gale_runtime::api::{IndexPruning, LogQuery};
use gale_runtime::{Node, Options};
use tokio::sync::Notify;

use super::logs;
use crate::app_folder::AppFolder;
use crate::build::shared_code;
use crate::client::Client;
use crate::index_yaml::{self, IndexYaml};
use crate::listeners::Listeners;
use crate::local_node::{self, Loaded, NAME, client_of};
use crate::signals::StopSignals;
use crate::terminal;
use crate::watch::{self, Snapshot};

#[derive(clap::Args)]
pub struct Arguments {
    /// The app's folder. For an app of several services, the folder or the YAML file of each
    #[arg(default_value = ".", value_name = "DIR")]
    dirs: Vec<PathBuf>,
    #[command(flatten)]
    listeners: Listeners,
    /// Where the app's data is kept between runs [default: .gale in the first DIR]
    #[arg(long, value_name = "FOLDER")]
    data: Option<PathBuf>,
}

pub async fn run(Arguments { dirs, listeners, data }: Arguments) -> Result<()> {
    // A mistake inside app.yaml can be mended while this runs, but a wrong folder cannot.
    for dir in dirs.iter().filter(|dir| !dir.join("app.yaml").exists()) {
        AppFolder::open(dir)?;
    }
    let folders = dirs.iter().map(|dir| AppFolder::folder_of(dir)).collect::<Result<Vec<_>>>()?;
    let folder = &folders[0];
    let options = Options {
        is_development: true,
        shared_code: shared_code(folder),
        missing_indexes: record_in(folder.join(index_yaml::NAME)),
        ..listeners.with_data(data.unwrap_or_else(|| folder.join(".gale")))?
    };
    let mut signals = StopSignals::catch()?;
    let started = jiff::Timestamp::now().as_microsecond();
    let node = Node::start(options).await?;
    let client = client_of(&node)?;
    eprintln!(
        "For Google's clients: DATASTORE_EMULATOR_HOST={0} BIGTABLE_EMULATOR_HOST={0}",
        node.api_address
    );
    eprintln!("The console is at http://{}/", node.admin_address);
    if let Some(address) = node.mail_address {
        eprintln!("Mail for ANYONE@{NAME}.localhost arrives at smtp://{address}");
    }
    let loaded = Notify::new();
    let show_log = async {
        loaded.notified().await;
        logs::follow(&client, NAME, LogQuery { after: started, ..LogQuery::default() }, false).await
    };
    let services = dirs.iter().zip(&folders).map(|(dir, folder)| keep_loading(dir, folder, &client, &loaded));
    let outcome = tokio::select! {
        _ = join_all(services) => Ok(()),
        outcome = show_log => outcome,
        () = signals.next() => Ok(()),
    };
    signals.drain(&node).await;
    outcome
}

async fn keep_loading(dir: &Path, folder: &Path, client: &Client, loaded: &Notify) {
    let (mut sources, mut listed) = (Vec::new(), None);
    loop {
        // Taken first, so that what is saved during the build is not missed.
        let mut snapshots = vec![Snapshot::of(folder)];
        let began = Instant::now();
        match load(dir, client, &mut sources, &mut listed).await {
            Ok(url) => {
                println!("Serving at {url} (ready in {:.1} s)", began.elapsed().as_secs_f64());
                loaded.notify_one();
            }
            Err(error) => {
                terminal::print_error(&error);
                eprintln!("Waiting for a change. What served before still does.");
            }
        }
        snapshots.extend(sources.iter().map(|source| Snapshot::of(source)));
        watch::until_changed(snapshots).await;
    }
}

/// `listed` is what `index.yaml` had at the last load.
async fn load(
    dir: &Path,
    client: &Client,
    sources: &mut Vec<PathBuf>,
    listed: &mut Option<Vec<IndexDefinition>>,
) -> Result<String> {
    let Loaded { url, index_yaml: IndexYaml { indexes, .. }, .. } =
        local_node::load(dir, client, sources).await?;
    // An index that the user took out must be missed, or it would not be written back when needed.
    if listed.as_ref().is_none_or(|listed| listed.iter().any(|index| !indexes.contains(index))) {
        client.prune_indexes(NAME, &IndexPruning { file: None, is_dry_run: false }).await?;
    }
    *listed = Some(indexes);
    Ok(url)
}

fn record_in(file: PathBuf) -> MissingIndexes {
    let one_at_a_time = Mutex::new(());
    MissingIndexes::Build(Arc::new(move |index| {
        let _turn = one_at_a_time.lock();
        match index_yaml::add(&file, index) {
            Ok(true) => eprintln!("Added the index {} to index.yaml", terminal::inert(&index.to_string())),
            Ok(false) => (),
            Err(error) => {
                eprintln!("warning: {error:#}\nAdd this to index.yaml yourself:\n{}", index.to_yaml(""))
            }
        }
    }))
}
