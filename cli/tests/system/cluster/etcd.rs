//! Real etcd members.

use std::sync::Arc;

use gale_chubby::{Cell, EtcdCell};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::peers::free_port;
use crate::support::*;

pub struct Etcd {
    members: Vec<Member>,
    folder: TempDir,
}

struct Member {
    client_url: String,
    peer_url: String,
    process: Option<Child>,
}

impl Etcd {
    pub async fn start(host: &str, count: usize) -> Self {
        let url = || format!("http://{host}:{}", free_port());
        let members =
            (0..count).map(|_| Member { client_url: url(), peer_url: url(), process: None }).collect();
        let mut etcd = Self { members, folder: TempDir::new().unwrap() };
        (0..count).for_each(|index| etcd.restart(index));
        etcd.leader().await;
        etcd
    }

    pub fn urls(&self) -> String {
        self.members.iter().map(|member| &*member.client_url).collect::<Vec<_>>().join(",")
    }

    pub fn cell(&self) -> Arc<dyn Cell> {
        let tls = rustls::ClientConfig::builder_with_provider(gale_network::crypto_provider());
        let tls = tls
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(rustls::RootCertStore::empty());
        EtcdCell::new(
            self.urls().split(',').map(|url| url.parse().unwrap()).collect(),
            tls.with_no_client_auth(),
        )
    }

    pub fn restart(&mut self, index: usize) {
        let peers =
            self.members.iter().enumerate().map(|(index, member)| format!("m{index}={}", member.peer_url));
        let peers = peers.collect::<Vec<_>>().join(",");
        let Member { client_url, peer_url, process } = &mut self.members[index];
        let arguments = format!(
            "--name m{index} --data-dir m{index} --initial-cluster {peers} --listen-client-urls {client_url} \
             --advertise-client-urls {client_url} --listen-peer-urls {peer_url} --initial-advertise-peer-urls {peer_url}"
        );
        let mut etcd = Command::new("etcd");
        etcd.args(arguments.split(' ')).current_dir(&self.folder).kill_on_drop(true);
        *process = Some(spawn_into(&mut etcd, &self.folder.path().join(format!("m{index}.log"))));
    }

    pub async fn kill(&mut self, index: usize) {
        self.members[index].process.take().unwrap().kill().await.unwrap();
    }

    /// Waits until all that run agree on one of them.
    pub async fn leader(&self) -> usize {
        eventually("etcd has a leader", async || {
            let statuses: Value =
                serde_json::from_str(&self.control("endpoint status -w json").await.ok()?).ok()?;
            let statuses = statuses.as_array()?;
            let leads = |it: &&Value| {
                statuses.iter().all(|other| other["Status"]["leader"] == it["Status"]["header"]["member_id"])
            };
            let leader = statuses.iter().find(leads)?;
            self.members.iter().position(|member| leader["Endpoint"] == *member.client_url)
        })
        .await
    }

    pub async fn control(&self, arguments: &str) -> Result<String, String> {
        let running = self.members.iter().filter(|member| member.process.is_some());
        let urls = running.map(|member| &*member.client_url).collect::<Vec<_>>().join(",");
        run(Command::new("etcdctl")
            .env("ETCDCTL_API", "3")
            .args(["--endpoints", &urls])
            .args(arguments.split(' ')))
        .await
    }
}
