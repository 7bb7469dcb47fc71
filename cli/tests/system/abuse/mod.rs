//! An app or a client does its worst. The node's memory stays bounded, and a neighbour keeps serving.

mod arguments;
mod clients;
mod floods;

use std::fs;

use axum::Router;
use axum::body::Body;
use axum::routing::any;
use futures_util::stream;
use tempfile::TempDir;

use crate::support::services::serve;
use crate::support::*;

const CONFIG: &str = r#"
    app_memory = "256 MiB"
    memcache = "32 MiB"
    storage_cache = "32 MiB"
    [fetch]
    allow = ["127.0.0.1"]"#;
/// The budgets above; a tablet server's, for large rows and for its log; and room for code, memtables,
/// buffers and the allocator's slack.
const MEMORY_MIB_MAX: u64 = (256 + 32 + 32) + (320 + 128) + 512;

/// A node with the apps `app`, which is the puppet, `streamer`, which is its twin with one call, and `neighbour`.
struct Victim {
    node: Node,
    /// A server that answers at `/`, never at `/hang`, and without end at `/flood`.
    remote: String,
}

impl Victim {
    async fn start() -> Self {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("gale.toml"), CONFIG).unwrap();
        let messages = fs::File::create(home.path().join("messages")).unwrap();
        let node = Node::start_logging_to(messages.into(), home, &[]).await;
        node.deploy("app", &puppet::app("request_timeout: 50s"), &[]).await.unwrap();
        node.deploy("streamer", &App::of("one_call_puppet", "request_timeout: 50s"), &[]).await.unwrap();
        node.deploy("neighbour", &App::of("probe", ""), &[]).await.unwrap();
        let flood = async || Body::from_stream(stream::repeat(Ok::<_, String>(vec![0; 1 << 16])));
        let router =
            Router::new().route("/hang", any(std::future::pending::<()>)).route("/flood", any(flood));
        Self { node, remote: serve(router.fallback(async || "answer")).await }
    }

    /// The neighbour must store and answer all the while.
    async fn endure(&self, what: &str, abuse: impl Future<Output = ()>) {
        let visit = async || self.node.text("neighbour/data/increment").await.parse::<u64>().unwrap();
        let keep_visiting = async {
            let mut count = visit().await;
            loop {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                count += 1;
                assert_eq!(visit().await, count, "during {what}");
            }
        };
        tokio::select! {
            () = abuse => (),
            () = keep_visiting => (),
        }
        visit().await;
        let messages = fs::read_to_string(self.node.home.path().join("messages")).unwrap();
        assert!(!messages.contains("panicked"), "after {what}: {messages}");
        let peak_mib = self.peak_memory_mib();
        println!("{peak_mib} MiB at most, after {what}");
        assert!(peak_mib <= MEMORY_MIB_MAX, "the node took {peak_mib} MiB for {what}");
    }

    fn peak_memory_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.node.process.id().unwrap())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
    }

    async fn run(&self, script: &str) -> Result<String, reqwest::StatusCode> {
        self.node.script("app", &script.replace("REMOTE", &self.remote)).await
    }
}
