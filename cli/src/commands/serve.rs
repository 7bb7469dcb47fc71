//! `gale serve`.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use gale_runtime::{Config, EtcdUrls, Joining, Node, Options, SharedCode};

use crate::listeners::{Listeners, parse_address};
use crate::signals::StopSignals;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder that holds all of the node's data
    #[arg(long, value_name = "FOLDER")]
    data: PathBuf,
    #[command(flatten)]
    listeners: Listeners,
    /// Where apps answer over TLS, with the certificates that gale.toml sets up [default: nowhere]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    https_listen: Option<SocketAddr>,
    /// Apps answer at APP.NAME
    #[arg(long, value_name = "NAME", default_value = "localhost")]
    domain: String,
    /// A gale.toml with the node's limits, certificates, mail relay and sign-in provider
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    cluster: Option<ClusterArguments>,
    /// For Gale's own tests, whose hundreds of nodes run the same few components
    #[arg(long, hide = true)]
    shared_code: Option<PathBuf>,
}

#[derive(clap::Args)]
#[group(requires_all = ["etcd", "node_listen", "cluster_key"])]
struct ClusterArguments {
    /// Join the cluster that these etcd members keep
    #[arg(long, value_name = "URL,…", required = false)]
    etcd: EtcdUrls,
    /// Where the cluster's other nodes reach this one
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address, required = false)]
    node_listen: SocketAddr,
    /// A file of at least 32 random bytes, the same on every node
    #[arg(long, value_name = "FILE", required = false)]
    cluster_key: PathBuf,
}

pub async fn run(
    Arguments { data, listeners, https_listen, domain, config, cluster, shared_code }: Arguments,
) -> Result<()> {
    let config = config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
    let mut signals = StopSignals::catch()?;
    let cluster = cluster.map(|ClusterArguments { etcd, node_listen, cluster_key }| Joining {
        etcd,
        node_listen,
        key_file: cluster_key,
    });
    let shared_code = shared_code.map(|folder| SharedCode { folder, files_kept: 200 });
    let options = Options {
        domain: domain.clone(),
        https_listen,
        config,
        cluster,
        shared_code,
        ..listeners.with_data(data)?
    };
    let node = tokio::select! {
        node = Node::start(options) => node?,
        () = signals.next() => return Ok(()),
    };
    println!("Apps:  http://{}, as {}", node.address, node.url_of("APP"));
    let scheme = if node.has_tls { "https" } else { "http" };
    println!(
        "Admin: {scheme}://{}, with the token in {}",
        node.admin_address,
        node.admin_token_file.display()
    );
    println!(
        "API:   {scheme}://{}, for Google's Datastore and Bigtable clients, with the same token",
        node.api_address
    );
    if let Some(address) = node.mail_address {
        println!("Mail:  smtp://{address}, for ANYONE@APP.{domain}");
    }
    if let Some(address) = node.https_address {
        println!("HTTPS: https://{address}, for apps");
    }
    if let Some(url) = &node.admin_url_by_acme {
        println!("Other machines reach the admin address as {url}");
    }
    if let Some(uri) = &node.redirect_uri {
        println!("The sign-in provider must allow the redirect URI {uri}");
    }
    signals.next().await;
    eprintln!("Stopping once the requests under way have finished");
    signals.drain(&node).await;
    Ok(())
}
