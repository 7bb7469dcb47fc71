//! A cluster whose nodes a test starts, stops and breaks.

use std::fs;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::client::{APP, Client};
use super::etcd::Etcd;
use super::machines::{Machine, Switch};
use crate::support::*;

pub struct Rig {
    pub nodes: Vec<Member>,
    pub etcd: Etcd,
    pub switch: Switch,
    pub home: TempDir,
}

pub struct Member {
    pub machine: Machine,
    pub data: PathBuf,
    process: Option<Child>,
}

impl Rig {
    /// Three nodes that serve, with an app.
    pub async fn start(etcd_members: usize, config: &str) -> Self {
        let mut rig = Self::without_nodes(etcd_members).await;
        rig.start_three(config).await;
        rig
    }

    pub async fn without_nodes(etcd_members: usize) -> Self {
        let (switch, home) = (Switch::new().await, TempDir::new().unwrap());
        fs::write(home.path().join("key"), "k3y-".repeat(8)).unwrap();
        fs::write(home.path().join("gale.toml"), "").unwrap();
        let mut rig =
            Self { nodes: vec![], etcd: Etcd::start(&switch.address, etcd_members).await, switch, home };
        for index in 0..4 {
            let data = rig.home.path().join(format!("node{index}"));
            rig.nodes.push(Member { machine: rig.switch.attach(index).await, data, process: None });
        }
        rig
    }

    pub async fn start_three(&mut self, config: &str) {
        fs::write(self.home.path().join("gale.toml"), config).unwrap();
        (0..3).for_each(|node| self.launch(node));
        self.until_whole().await;
        let site = "runtime: wasm\nhandlers:\n- url: /\n  static_files: index.html\n  upload: index.html\n";
        let app = App(TempDir::new().unwrap()).with("app.yaml", site).with("index.html", "served");
        self.remote(0).deploy(APP, &app, &[]).await.unwrap();
    }

    /// `gale serve` on the node's machine, with all but the flags for the cluster.
    pub fn serve_alone(&self, node: usize) -> Command {
        let Member { machine, data, .. } = &self.nodes[node];
        let mut command = machine.command(GALE);
        let listeners = "--listen 0.0.0.0:8080 --admin-listen 0.0.0.0:8000 --api-listen 0.0.0.0:8081";
        command
            .args(["serve", "--config", "gale.toml"])
            .args(SHARED_CODE)
            .args(listeners.split(' '))
            .arg("--data")
            .arg(data);
        // So that the same load fills a node on any machine.
        command.current_dir(&self.home).env("TOKIO_WORKER_THREADS", "2");
        command
    }

    pub fn serve(&self, node: usize) -> Command {
        let mut command = self.serve_alone(node);
        command.args([
            "--etcd",
            &self.etcd.urls(),
            "--node-listen",
            &self.address(node),
            "--cluster-key",
            "key",
        ]);
        command
    }

    pub fn launch(&mut self, node: usize) {
        self.launch_as(node, self.serve(node));
    }

    pub fn launch_as(&mut self, node: usize, mut command: Command) {
        let log = fs::File::options().create(true).append(true).open(self.log_file(node)).unwrap();
        self.nodes[node].process =
            Some(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    }

    pub async fn kill(&mut self, node: usize) {
        self.nodes[node].process.take().unwrap().kill().await.unwrap();
    }

    /// As a service manager would.
    pub async fn stop(&mut self, node: usize) {
        self.signal(node, Signal::TERM);
        assert!(self.nodes[node].process.take().unwrap().wait().await.unwrap().success());
    }

    pub fn signal(&self, node: usize, signal: Signal) {
        let id = self.nodes[node].process.as_ref().unwrap().id().unwrap();
        kill_process(Pid::from_raw(id as i32).unwrap(), signal).unwrap();
    }

    pub fn address(&self, node: usize) -> String {
        format!("{}:8002", self.nodes[node].machine.address)
    }

    pub fn log(&self, node: usize) -> String {
        fs::read_to_string(self.log_file(node)).unwrap_or_default()
    }

    /// The chunk files whose names end like this.
    pub fn chunks(&self, node: usize, ending: &str) -> Vec<PathBuf> {
        let files =
            fs::read_dir(self.nodes[node].data.join("storage/chunks")).unwrap().map(|it| it.unwrap().path());
        files.filter(|path| path.to_str().unwrap().ends_with(ending)).collect()
    }

    /// With any node's token.
    pub fn remote(&self, node: usize) -> Remote {
        let host = &self.nodes[node].machine.address_for_clients;
        let token = self.nodes.iter().find_map(|node| fs::read_to_string(node.data.join("admin-token")).ok());
        Remote {
            address: format!("{host}:8080").parse().unwrap(),
            admin_url: format!("http://{host}:8000"),
            api_url: format!("http://{host}:8081"),
            mail_address: String::new(),
            token: token.unwrap_or_default(),
            http: http().build().unwrap(),
        }
    }

    pub fn client(&self, node: usize) -> Client {
        Client(self.remote(node))
    }

    pub async fn gale(&self, node: usize, line: &str) -> Result<String, String> {
        run(&mut self.remote(node).command(&line.split(' ').collect::<Vec<_>>())).await
    }

    pub async fn json(&self, node: usize, line: &str) -> Value {
        serde_json::from_str(&self.gale(node, &format!("{line} --json")).await.unwrap()).unwrap()
    }

    pub async fn until_status(&self, node: usize, what: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || {
            serde_json::from_str(&self.gale(node, "cluster status --json").await.ok()?).ok().filter(&is_so)
        })
        .await
    }

    pub async fn until_serving(&self, node: usize) {
        let remote = self.remote(node);
        let health = format!("{}/healthz", remote.admin_url);
        eventually("the node serves", async || remote.http.get(&health).send().await.ok()).await;
    }

    /// Every node that runs serves, and every chunk has its copies. Gives the leader.
    pub async fn until_whole(&self) -> usize {
        let running: Vec<_> =
            (0..self.nodes.len()).filter(|&node| self.nodes[node].process.is_some()).collect();
        for &node in &running {
            self.until_serving(node).await;
        }
        let is_whole = |status: &Value| {
            let nodes = status["nodes"].as_array().unwrap();
            nodes.len() == running.len()
                && nodes.iter().all(|node| node["state"] == "serving")
                && status["under_replicated_chunks"] == 0
                && status["leader"].is_string()
        };
        let status = self.until_status(running[0], "the cluster is whole", is_whole).await;
        running.into_iter().find(|&node| status["leader"] == self.address(node)).unwrap()
    }

    /// As another node sees it.
    pub async fn until_gone(&self, node: usize) {
        let lacks_it = |status: &Value| {
            status["nodes"].as_array().unwrap().iter().all(|it| it["address"] != self.address(node))
        };
        self.until_status((node + 1) % 3, "the node's lease has run out", lacks_it).await;
    }

    fn log_file(&self, node: usize) -> PathBuf {
        self.nodes[node].data.with_extension("log")
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        for node in (0..self.nodes.len()).filter(|_| std::thread::panicking()) {
            let log = self.log(node);
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- {}\n{}", self.address(node), lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}

pub fn flip_a_byte_in(file: &std::path::Path, random: &mut fastrand::Rng) {
    use std::os::unix::fs::FileExt;
    // It may have been collected meanwhile.
    let Ok(file) = fs::File::options().read(true).write(true).open(file) else { return };
    let (at, mut byte) = (random.u64(..file.metadata().unwrap().len().max(1)), [0]);
    if file.read_exact_at(&mut byte, at).is_ok() {
        file.write_all_at(&[!byte[0]], at).unwrap();
    }
}
