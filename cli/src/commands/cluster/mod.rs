//! `gale cluster`

mod up;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use gale_runtime::api::{ClusterStatus, Drain, NodeState, NodeStatus};
use gale_runtime::{Config, EtcdUrls};

use crate::client::{Client, NodeArguments};
use crate::table;

const ASK_EVERY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    node: NodeArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Run a whole cluster on this machine, etcd included, until Ctrl-C
    Up(up::Arguments),
    /// Show the nodes, the leader, and whether every chunk has its copies
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Move a node's instances, tablets and chunks to the others, and wait until it can be stopped for good
    Drain {
        /// Its --node-listen address, or its id
        #[arg(value_name = "NODE")]
        name: String,
        /// Put it back to work instead
        #[arg(long)]
        undo: bool,
    },
    /// Make a stopped single node's data folder the first node of a new cluster
    Convert {
        /// The node's data folder
        #[arg(long, value_name = "FOLDER")]
        data: PathBuf,
        /// The new cluster's etcd members
        #[arg(long, value_name = "URL,…")]
        etcd: EtcdUrls,
        /// A gale.toml with the certificates for etcd
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
}

pub async fn run(Arguments { action, node }: Arguments) -> Result<()> {
    match action {
        Action::Up(arguments) => up::run(arguments).await?,
        Action::Status { json: true } => table::print_json(&node.connect()?.cluster_status().await?)?,
        Action::Status { json: false } => print_status(&node.connect()?.cluster_status().await?)?,
        Action::Drain { name, undo } => drain(&node.connect()?, &name, !undo).await?,
        Action::Convert { data, etcd, config } => {
            let config = config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
            gale_runtime::convert_to_cluster(&data, etcd, &config).await?;
            println!(
                "Converted. Start this node with --etcd, --node-listen and --cluster-key, and two more with \
                 empty folders.\nKeep this folder until `gale cluster status` shows no under-replicated chunks."
            );
        }
    }
    Ok(())
}

async fn drain(client: &Client, name: &str, is_draining: bool) -> Result<()> {
    let node =
        crate::listeners::parse_address(name).map_or_else(|_| name.into(), |address| address.to_string());
    let id = client.drain(&Drain { node, is_draining }).await?;
    if !is_draining {
        println!("{name} takes work again");
        return Ok(());
    }
    eprintln!("Draining {name}. If you stop waiting, that goes on");
    let status = loop {
        let status = client.cluster_status().await?;
        let node = status.nodes.iter().find(|node| node.id == id);
        match node
            .with_context(|| format!("{name} has left; the others copy what it held by themselves"))?
            .state
        {
            NodeState::Drained => break status,
            NodeState::Serving => anyhow::bail!("{name} was started again or put back to work"),
            NodeState::Draining | NodeState::Silent => tokio::time::sleep(ASK_EVERY).await,
        }
    };
    status.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    println!("{name} is drained, and can be stopped for good");
    Ok(())
}

fn print_status(status: &ClusterStatus) -> Result<()> {
    let known = |figure: Option<String>| figure.unwrap_or_else(|| "?".into());
    let size = |bytes: Option<u64>| known(bytes.map(|bytes| ByteSize(bytes).to_string()));
    let row = |node: &NodeStatus| {
        let state = match node.state {
            NodeState::Serving => "serving",
            NodeState::Draining => "draining",
            NodeState::Drained => "drained",
            NodeState::Silent => "silent",
        };
        let leads = status.leader.as_ref() == Some(&node.address);
        [
            node.address.clone(),
            node.id.clone(),
            format!("{state}{}", if leads { ", leader" } else { "" }),
            node.release.clone(),
            node.rack.clone().unwrap_or_default(),
            known(node.tablets.map(|count| count.to_string())),
            known(node.chunks.map(|count| count.to_string())),
            size(node.used_bytes),
            size(node.free_bytes),
        ]
    };
    let heading =
        ["NODE", "ID", "STATE", "RELEASE", "RACK", "TABLETS", "CHUNKS", "USED", "FREE"].map(String::from);
    table::print([heading].into_iter().chain(status.nodes.iter().map(row)))?;
    if let (Some(all), Some(short), Some(in_bucket)) =
        (status.chunks, status.under_replicated_chunks, status.chunks_in_bucket)
    {
        table::print([[format!("{all} chunks: {short} under-replicated, {in_bucket} in the bucket")]])?;
    }
    status.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(())
}
